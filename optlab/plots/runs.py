"""The pictures of a race: quantities against the step, and the loss against the rate."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from optlab.arrays import SparseGrad
from optlab.engine.draws import draws_for, numbers_per_step
from optlab.plots.charts import Axis, Band, Chart, Layer, Line, Picture, Points
from optlab.plots.labels import parameter_names, title_of
from optlab.plots.paths import path_chart
from optlab.runs.results import Run
from optlab_schedules.curves import Array
from optlab_schedules.errors import SpecError, brief, suggest

_PARAMETERS = 4  # that get a panel each
_RUNAWAY = 1e6
_DEPTH = 1e-16  # of a logarithmic axis; a run that converges exactly would otherwise flatten the rest


def picture_of(runs: Sequence[Run], kinds: Sequence[str] = ()) -> Picture:
    runs = [run if run.status == "ok" else replace(run, label=f"{run.label} (diverged)") for run in runs]
    job = runs[0].job
    kinds = kinds or (["tune", "loss"] if runs[0].tuning else ["path", "loss"] if job.problem.size == 2 else ["loss"])
    for kind in kinds:
        if kind not in KINDS:
            raise SpecError(f"there is no plot {brief(repr(kind))}. {suggest(str(kind), KINDS)}")
    with np.errstate(all="ignore"):
        charts = [chart for kind in dict.fromkeys(kinds) for chart in KINDS[kind](runs)]
    title = title_of(job.problem)
    if job.trials > 1:
        title += f": mean and range of {job.trials} seeds"
    if "params" in kinds and job.problem.size > _PARAMETERS:
        title += f"; the first {_PARAMETERS} of {job.problem.size} parameters"
    side_by_side = len(charts) > 3 or (len(charts) > 1 and {"path", "tune"} & set(kinds))
    return Picture(charts, 2 if side_by_side else 1, title)


def _against_step(runs: Sequence[Run], series: Sequence[Array], name: str, log: bool = True) -> Chart:
    """Each series is (sample, seed). The view is of the runs that did not diverge."""
    layers: list[Layer] = []
    for run, values in zip(runs, series, strict=True):
        if values.shape[1] > 1:
            layers.append(Band(run.history.step, values.min(axis=1), values.max(axis=1), run.label))
        layers.append(Line(run.history.step, values.mean(axis=1), run.label))
    sound = [values if run.status == "ok" else values[:1] for run, values in zip(runs, series, strict=True)]
    steps = Axis("step")
    if all(run.status != "ok" for run in runs):  # then show how they go
        sound = [np.where(np.abs(values) < 1e12 * (1 + np.abs(values[:1])), values, np.nan) for values in series]
        reach = max(np.flatnonzero(np.isfinite(values).any(axis=1)).max(initial=0) for values in sound)
        steps = Axis("step", limits=(0, runs[0].history.step[: reach + 3][-1]))
    seen, size = np.concat(sound).ravel(), max(1, np.abs(series[0][0, 0]))
    if runs[0].job.problem.least is None and ((-seen if log else np.abs(seen)) > _RUNAWAY * size).any():
        seen = seen[np.abs(seen) <= 20 * size]  # the loss has no floor, and what matters is when each one leaves
    return Chart(layers, steps, _view(seen, name, log, headroom=any(run.status != "ok" for run in runs)))


def _view(values: Array, name: str, log: bool, headroom: bool = False) -> Axis:
    values = values[np.isfinite(values)]
    log = log and bool((values > 0).any() and values.min() >= -1e-9 * values.max())
    if not (values := values[values > 0] if log else values).size:
        return Axis(name)
    low, high = float(values.min()), float(values.max())
    if not log:
        margin = (high - low) * (0.3 if headroom else 0.06)
        return Axis(name, limits=(low - margin, high + margin))
    low = max(low, _DEPTH * high)
    margin = (high / low) ** 0.05
    return Axis(name, True, (low / margin, high * margin * (100 if headroom else 1)))


def _excess(runs: Sequence[Run]) -> tuple[float, str]:
    """A logarithmic axis shows convergence only when the least loss is taken off."""
    least = runs[0].job.problem.least or 0.0
    return least, "loss above the minimum" if least else "loss"


def _loss(runs: Sequence[Run]) -> Iterator[Chart]:
    least, name = _excess(runs)
    yield _against_step(runs, [run.history.loss - least for run in runs], name)


def _rate(runs: Sequence[Run]) -> Iterator[Chart]:
    peaks = [peak for run in runs if (peak := np.fmax.reduce(run.history.lr, axis=None)) > 0]
    log = bool(peaks) and max(peaks) > 20 * min(peaks)
    yield _against_step(runs, [run.history.lr for run in runs], "learning rate", log)._replace(
        y=Axis("learning rate", log)
    )


def _params(runs: Sequence[Run]) -> Iterator[Chart]:
    for i, name in enumerate(parameter_names(runs[0].job.problem, _PARAMETERS)):
        yield _against_step(runs, [run.history.params[:, i] for run in runs], name, log=False)


def _gradient(runs: Sequence[Run]) -> Iterator[Chart]:
    yield _against_step(runs, [run.history.gradient_norm for run in runs], "gradient norm")


def _update(runs: Sequence[Run]) -> Iterator[Chart]:
    yield _against_step(runs, [run.history.update_norm for run in runs], "update size")


def _effective(runs: Sequence[Run]) -> Iterator[Chart]:
    """The rate at which plain gradient descent would have moved as far: for each parameter, if there are few."""
    job = runs[0].job
    if job.every == 1 and job.problem.size <= _PARAMETERS:
        rates = [np.abs(np.diff(run.history.params, axis=0, append=np.nan) / _gradients(run)) for run in runs]
        for i, name in enumerate(parameter_names(job.problem, _PARAMETERS)):
            yield _against_step(runs, [each[:, i] for each in rates], f"effective rate of {name}")
    else:
        ratios = [run.history.update_norm / run.history.gradient_norm for run in runs]
        yield _against_step(runs, ratios, "effective rate (of the norms)")


def _gradients(run: Run) -> Array:
    """Worked out again from the history, with the steps as trials. They have the shape of its `params`."""
    problem, params = run.job.problem, run.history.params
    gradients = np.full_like(params, np.nan)
    block = max(2**20 // max(numbers_per_step(problem), 64), 1)
    for seed in range(run.job.trials):
        for first in range(0, run.job.steps, block):
            count = min(block, run.job.steps - first)
            draws = draws_for(problem, run.job.seeds[seed : seed + 1], first, count)
            tensors = problem.tensors(params[first : first + count, :, seed].T)
            found: Array = problem.gradient(tensors, {name: np.moveaxis(x[..., 0], 0, -1) for name, x in draws.items()})
            if not any(isinstance(g, SparseGrad) for g in found):
                flat = [np.broadcast_to(g, w.shape).reshape(-1, count) for g, w in zip(found, tensors, strict=True)]
                gradients[first : first + count, :, seed] = np.concat(flat).T
    return gradients


def _tuning(runs: Sequence[Run]) -> Iterator[Chart]:
    tunings = {run.label: run.tuning for run in runs if run.tuning}
    if not tunings:
        raise SpecError("there is no tuning to plot. Add --tune.")
    least, name = _excess(runs)
    losses = np.concat([[tuning.first_loss, tuning.losses.min()] for tuning in tunings.values()]) - least
    view = _view(losses, f"final {name}", log=True)
    layers: list[Layer] = []
    for label, tuning in tunings.items():
        good = (tuning.good[0] <= tuning.rates) & (tuning.rates <= tuning.good[1])
        excess = np.maximum(tuning.losses - least, view.limits[0] or 0) if view.log else tuning.losses - least
        layers += [Line(tuning.rates, excess, label, dashed=True), Line(tuning.rates[good], excess[good], label)]
        layers.append(Points([tuning.lr], excess[tuning.rates == tuning.lr], label, "star"))
    yield Chart(layers, Axis("learning rate", log=True), view, "solid where good")


KINDS: dict[str, Callable[[Sequence[Run]], Iterator[Chart]]] = {
    "loss": _loss,
    "lr": _rate,
    "path": lambda runs: iter([path_chart(runs)]),
    "params": _params,
    "gradient": _gradient,
    "update": _update,
    "effective": _effective,
    "tune": _tuning,
}
