"""Whether a run followed its schedule, and if not, why; or, with no spec, which schedule it followed."""

import os
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, Unpack

import numpy as np
from numpy.typing import ArrayLike

from optlab.analysis.matching.causes import Cause, Explanation, explain
from optlab.analysis.matching.expectation import Expectation, expect
from optlab.analysis.matching.following import OFFSETS, Following, allowances, follow, rates_at
from optlab.analysis.matching.tolerance import gaps, misfits
from optlab.logs import Log, read_log
from optlab.specs import building
from optlab.specs.notes import NoRate
from optlab.specs.overrides import Overrides
from optlab.specs.request import RunOptions
from optlab.specs.sources import Source, Spec
from optlab_schedules import Schedule, SpecError
from optlab_schedules.curves import Array
lazy from optlab.analysis.matching.recovery import recover
lazy from optlab.plots.charts import Axis, Chart, Layer, Line, Picture, Points

__all__ = ["Cause", "Matched", "match"]

FEW_ROWS = 8
DOTS = 300
"""A log with more rows than this is drawn as a line."""

type GivenLog = str | os.PathLike[str] | tuple[ArrayLike, ArrayLike] | Log


@dataclass(frozen=True, eq=False)
class Matched:
    verdict: Literal["match", "mismatch"]
    spec: str | None
    """As given, or as recovered; None if no schedule fits."""
    lr: float | None
    cause: Cause | None
    max_error: float | None
    """The largest gap between the log and the spec, after offset and skips, as a share of the peak."""
    log: Log = field(repr=False)
    schedule: Schedule | None = field(default=None, repr=False)
    offset: int | None = None
    """The row of step s holds lr(s + offset). None where the log cannot tell."""
    skipped: tuple[int, ...] = ()
    """The logged steps by which the schedule had fallen further behind."""
    notes: tuple[str, ...] = ()

    @property
    def picture(self) -> Picture:
        """The log over the expected curve."""
        log, layers = self.log, list[Layer]()
        if self.schedule:
            steps = np.union1d(np.rint(np.linspace(0, log.steps[-1], 2000)), log.outline(2000).steps)
            layers.append(Line(steps, rates_at(self.schedule.curve, steps + (self.offset or 0)), "expected"))
        layers.append((Line if len(log) > DOTS else Points)(log.steps, log.rates, "logged"))
        return Picture([Chart(layers, Axis(log.unit), Axis("lr"))])

    def plot(self, ax: Any = None) -> Any:
        return self.picture.plot(ax)


def match(
    spec: Spec | Schedule | GivenLog | None = None,
    log: GivenLog | None = None,
    *,
    column: str | None = None,
    step_column: str | None = None,
    lr: float | None = None,
    steps: int | None = None,
    overrides: building.Given = None,
    **options: Unpack[RunOptions],
) -> Matched:
    """`match(spec, log)` holds a log to a spec or config, and `match(log)` recovers a spec from it.

    A log is a file, a run's folder, or a pair of steps and rates.
    """
    if log is None:
        spec, log = None, spec
    source = spec if isinstance(spec, Schedule | None) else Source.of(spec)  # type: ignore[arg-type]
    if isinstance(source, Schedule):  # it is built already, and can take no other rate
        source = replace(source, notes=tuple(map(str, source.notes)))
    if isinstance(log, tuple) and len(log) == 2:
        log = Log.of(*log)
    rows = log if isinstance(log, Log) else read_log(log, column, step_column)  # type: ignore[arg-type]
    given: dict[str, Any] = {"lr": lr, "steps": steps, **options}
    if rows.unit == "epoch":
        rows = _by_epoch(rows, given)
    if source is not None:
        values = Overrides.of(overrides).values
        given["lr"] = values.get("lr", lr)
        rest = {name: value for name, value in values.items() if name != "lr"}
        return _compare(expect(partial(building.schedule, source, overrides=rest), given, rows), rows)
    for name in [
        *(name for name, value in given.items() if value is not None and name != "steps"),
        *Overrides.of(overrides).values,
    ]:
        raise SpecError(f"{name} is given, but there is no spec for it to apply to. Put the spec before the log.")
    return _recovered(replace(rows, length=steps or rows.length))


def _by_epoch(log: Log, given: dict[str, Any]) -> Log:
    """As Keras writes it: one row for each epoch, and no count of updates."""
    if not (length := given.get("steps_per_epoch")):
        note = "the log counts epochs, each one step of the schedule; if that counts updates, add --steps-per-epoch"
        return replace(log, notes=(*log.notes, note))
    note = "the log counts epochs, so each row is taken for the last update of its epoch"
    last_updates = (log.steps + (log.steps[0] == 0)) * length - 1
    return replace(log, steps=last_updates, unit="step", notes=(*log.notes, note))


def _recovered(log: Log) -> Matched:
    if not (found := recover(log)):
        message = (
            "no schedule fits this log within 0.1% of its peak. Tried: a warmup and then constant, linear, cosine, "
            "polynomial, exponential, inverse square root, steps or WSD; one-cycle; and restarts. Give the run's spec "
            "or config before the log, to look for a fault in how it was stepped or resumed."
        )
        return Matched("mismatch", None, None, Cause("unexplained", message), None, log, notes=log.notes)
    notes = []
    if len(log) < FEW_ROWS:
        notes.append(f"with only {len(log)} row(s), other schedules fit as well")
    elif (found.schedule.horizon or found.schedule.warmup) > 1.1 * log.steps[-1]:
        notes.append(f"the log ends at {log.unit} {log.steps[-1]:.0f}; what the spec says of later ones is a guess")
    return _matched(log, found.spec, found.lr, found.schedule, found.following, notes)


def _matched(log: Log, spec: str, lr: float, schedule: Schedule, found: Following, notes: list[str]) -> Matched:
    skipped = tuple(step for step, _ in found.skips)
    notes = [*log.notes, *notes, *allowances(log, found)]
    error = _share(log, found.rates)
    return Matched("match", spec, lr, None, error, log, schedule, found.offset, skipped, tuple(notes))


def _share(log: Log, rates: Array) -> float:
    peak = np.max(np.abs(rates), initial=0, where=np.isfinite(rates)) or log.peak or 1.0
    return float(gaps(log, rates).max()) / float(peak)


def _compare(expectation: Expectation, log: Log) -> Matched:
    found = follow(log, expectation.schedule.curve)
    explanations = explain(log, expectation.expected, expectation.rescaled()) if found.misfit > 1 else []
    if explanations and expectation.rate_is_open and explanations[0].lr > 0:
        expectation = expectation.given(lr=float(f"{explanations[0].lr:.6g}"))
        found = follow(log, expectation.schedule.curve)
    schedule = expectation.schedule
    notes = [*(note for note in schedule.notes if not isinstance(note, NoRate)), *expectation.notes]
    if expectation.rate_is_open:
        notes.append(f"the spec has no rate, so lr={expectation.lr:g} is taken from the log")
    if found.misfit <= 1:
        return _matched(log, schedule.name, expectation.lr, schedule, found, notes)
    cause = explanations[0].cause if explanations else _unexplained(log, schedule, found)
    notes += _other_causes(explanations)
    offset = explanations[0].offset if explanations else None
    error = _share(log, found.rates)
    return Matched(
        "mismatch", schedule.name, expectation.lr, cause, error, log, schedule, offset, (), (*log.notes, *notes)
    )


def _other_causes(explanations: list[Explanation]) -> list[str]:
    return [f"{other.cause.kind} fits as well: {other.cause.message.partition('. ')[0]}" for other in explanations[1:]]


def _unexplained(log: Log, schedule: Schedule, found: Following) -> Cause:
    """The log leaves the curve where the logging offset that holds longest fails."""
    readings = [*(rates_at(schedule.curve, log.steps + offset) for offset in OFFSETS), found.rates]
    row, rates = max(((int(np.argmax(misfits(log, each) > 1)), each) for each in readings), key=lambda pair: pair[0])
    message = (
        f"the log leaves the curve at {log.unit} {log.steps[row]:.0f}, with {log.rates[row]:.4g} where the spec has "
        f"{rates[row]:.4g}, and no wrong clock, restart, scale or shift explains it. "
    )
    if len(log) > 1 and log.rates.min() == log.rates.max():
        message += "The rate never moves: see that scheduler.step() is called, on the optimizer that is logged."
    elif other := recover(log):
        message += f"The run followed {other.spec}"
    else:
        message += "No usual schedule fits it either: look for code that sets the rate itself."
    return Cause("unexplained", message, {"first_step": int(log.steps[row])})
