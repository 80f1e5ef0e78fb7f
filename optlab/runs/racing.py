"""Builds the entrants of a race, tunes them if asked, and runs them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, Unpack

import numpy as np

from optlab.engine.devices import array_module
from optlab.engine.loop import Job
from optlab.engine.rounding import with_types
from optlab.engine.training import History, Outcome, train
from optlab.optimizers import Optimizer
from optlab.plots.labels import short_labels
from optlab.plots.overlays import listed
from optlab.problems.problem import Problem, about_seeds
from optlab.runs.results import Race, Run
from optlab.specs import building
from optlab.specs.checks import checked
from optlab.specs.overrides import Overrides
from optlab.specs.parameters import Count, Steps
from optlab.specs.request import RunOptions
from optlab.specs.sources import Source, Spec
from optlab.specs.swept import Split
from optlab_schedules import Schedule, SpecError
lazy from optlab.runs.tuning import Tuning, tuned
lazy from optlab.sweeps.sweeping import sweep

MAX_STEPS = 10**9
MAX_SEEDS = 10_000
MAX_HISTORY = 2**26
"""Numbers that a race may keep, over all its runs and seeds."""
_SAMPLES, _USUAL_HISTORY = 20_000, 2**24

type Progress = Callable[[float, float], None]


@dataclass(frozen=True)
class Entrant:
    optimizer: Source | Optimizer
    schedule: Source | Schedule | None


def run(optimizer: Spec | Optimizer, problem: Any = "rosenbrock", steps: int = 1000, **options: Any) -> Run:
    """One optimizer on one problem. It takes the keywords of `race`."""
    if isinstance(options.get("schedule"), list | tuple):
        raise SpecError("run takes one schedule. Use optlab.race for several.")
    return race([optimizer], problem, steps, **options)[0]


def race(
    optimizers: Spec | Optimizer | Sequence[Spec | Optimizer],
    problem: Spec | Problem | Callable[..., Any] = "rosenbrock",
    steps: int = 1000,
    *,
    schedule: Spec | Schedule | Sequence[Spec | Schedule] | None = None,
    lr: float | None = None,
    overrides: building.Given = None,
    start: Any = None,
    seed: int = 0,
    seeds: int = 1,
    tune: bool = False,
    every: int | None = None,
    history: bool = True,
    dtype: str | None = None,
    state_dtype: str | None = None,
    compute_dtype: str | None = None,
    device: str = "cpu",
    progress: Progress | None = None,
    **options: Unpack[RunOptions],
) -> Race:
    """Each optimizer with each schedule, on the same problem with the same noise: seeds `seed`, `seed + 1` and so on.

    `tune` first finds each one's best rate. The history holds `every` so many steps: by default all of a short run,
    and a bounded sample of a long or large one. `progress` is called with the work done and the total.
    """
    steps, seeds = _at_most("steps", steps, MAX_STEPS), _at_most("seeds", seeds, MAX_SEEDS)
    seed = checked("seed", seed, Count)
    array_module(device)  # a missing GPU is reported before any other work
    shared, entrants = Overrides.of(overrides), _entrants(optimizers, schedule)
    if tune and (lr is not None or any(key.rpartition(".")[2] == "lr" for key in shared.values)):
        raise SpecError("--tune chooses the rate, and one is given too. Keep one.")

    def build(entrant: Entrant, rate: float | None) -> Optimizer:
        built = building.optimizer(entrant.optimizer, entrant.schedule, shared, lr=rate, steps=steps, **options)
        return with_types(built, state_dtype, compute_dtype)

    builders: list[Callable[[], Any]] = [partial(building.problem, problem, shared, steps=steps, start=start)]
    task, *built = shared.gather(builders + [partial(build, entrant, 1e-3 if tune else lr) for entrant in entrants])
    stride = _stride(every, steps, (task.size + 4) * seeds * len(entrants), history)
    jobs = [Job(each, task, steps, seed + np.arange(seeds), dtype or "float64", device, every=stride) for each in built]

    def tuning_of(entrant: Entrant, report: Callable[[float], None]) -> Tuning:
        alike: dict[str, Any] = {"steps": steps, "seed": seed, "seeds": seeds, "device": device, **options}
        alike |= {"dtype": dtype, "state_dtype": state_dtype, "compute_dtype": compute_dtype}
        alike |= {"schedule": entrant.schedule, "overrides": shared}
        alike["progress"] = lambda done, total: report(done / total)
        return tuned(lambda rates: sweep(entrant.optimizer, task, grid={"lr": rates}, **alike), _first_loss(task))

    runs, meter = [], _Meter(progress, len(jobs) * (1 + bool(tune)))
    for entrant, label, job in zip(entrants, _labels(entrants, tune), jobs, strict=True):
        if tuning := tuning_of(entrant, meter.next_part()) if tune else None:
            job, label = replace(job, optimizer=build(entrant, tuning.lr)), f"{label} at {tuning.lr:g}"
        outcome = _trained(job, meter.next_steps(steps))
        notes = (*task.notes, *about_seeds(task, seeds), *job.optimizer.notes, *(tuning.notes(label) if tuning else ()))
        names = entrant.optimizer.name, entrant.schedule.name if entrant.schedule else None
        runs.append(Run(*names, label, job, outcome, tuning, notes))
    return Race(runs)


def _trained(job: Job, progress: Callable[[float], None]) -> Outcome:
    try:
        return train(job, progress=progress)
    except Split:  # sparse gradients: each seed touches rows of its own
        alone = (replace(job, seeds=seeds) for seeds in np.split(job.seeds, job.trials))
        work, report = job.steps * job.trials, lambda more: progress(more / job.trials)
        return _side_by_side([train(each, work=work, progress=report) for each in alone])


def _side_by_side[T: (Outcome, History)](parts: Sequence[T]) -> T:
    joined: dict[str, Any] = {}
    for name, first in vars(parts[0]).items():
        if name != "step" and first is not None:
            values = [getattr(part, name) for part in parts]
            joined[name] = _side_by_side(values) if isinstance(first, History) else np.concat(values, axis=-1)
    return replace(parts[0], **joined)


def _at_most(name: str, count: int, limit: int) -> int:
    if (count := int(checked(name, count, Steps))) > limit:
        raise SpecError(f"{name} is {count:,}, but a run may have {limit:,} at most. Ask for fewer.", argument=name)
    return count


def _entrants(optimizers: Any, schedules: Any) -> list[Entrant]:
    """Each source is read once, since standard input cannot be read again."""
    rules = [spec if isinstance(spec, Optimizer) else Source.of(spec) for spec in listed(optimizers, "optimizer")]
    rates = [s if isinstance(s, Schedule | None) else Source.of(s) for s in listed(schedules or None, "schedule")]
    return listed([Entrant(*pair) for pair in product(rules, rates)], "run")


def _labels(entrants: Sequence[Entrant], tuned: bool) -> list[str]:
    """What differs between them: the optimizer, the schedule, or both."""

    def shortened(names: list[str], rate_comes_first: bool) -> list[str]:
        names = [_without_rate(name, rate_comes_first) for name in names] if tuned else names
        distinct = list(dict.fromkeys(names))
        return [*map(dict(zip(distinct, short_labels(distinct), strict=True)).__getitem__, names)]

    rules = shortened([entrant.optimizer.name for entrant in entrants], True)
    rates = shortened([entrant.schedule.name if entrant.schedule else "" for entrant in entrants], False)
    if len(set(rates)) > 1:
        rules = rates if len(set(rules)) == 1 else [f"{a}, {b}" for a, b in zip(rules, rates, strict=True)]
    return short_labels(rules) if len(set(rules)) < len(rules) else rules


def _without_rate(spec: str, comes_first: bool) -> str:
    """After tuning, the rate that was written is not the one that is run."""
    by_name = re.sub(r"\b(lr|learning_rate) ?= ?[\w.+-]+ ?(,|(?=\)))", "", spec)
    if by_name != spec or not comes_first:
        return by_name
    return re.sub(r"^([\w.]+\((?:[A-Za-z_][\w.]*(?:\(\))?, ?)?)[\d.][\d.e+-]*(?=[,)])", r"\1lr", spec)


def _stride(every: int | None, steps: int, per_row: int, history: bool) -> int | None:
    """How often to record, where each record holds `per_row` numbers."""
    if 3 * per_row > MAX_HISTORY:
        raise SpecError("that is too many parameters, seeds and optimizers for one race. Use fewer, or `optlab sweep`.")
    if every is None:
        stride = -(-steps // min(max(_USUAL_HISTORY // per_row, 2), _SAMPLES))
        return stride | 1 if history else None  # odd, so that a run which bounces between two points shows both
    if (steps // checked("every", every, Steps) + 2) * per_row > MAX_HISTORY:
        least = -(-steps // (MAX_HISTORY // per_row - 2))
        raise SpecError(f"that history would hold over {MAX_HISTORY:,} numbers. Use --every {least} or more.")
    return int(every)


def _first_loss(problem: Problem) -> float:
    with np.errstate(all="ignore"):
        return float(np.ravel(problem.loss(list(problem.start.values())))[0])


class _Meter:
    """Reports on work that comes in equal parts."""

    def __init__(self, progress: Progress | None, parts: int) -> None:
        self.progress, self.parts, self.part, self.done = progress, parts, -1, 0.0

    def next_part(self) -> Callable[[float], None]:
        """A function to call with the share of the part that is done."""
        self.part += 1
        return self._reached

    def next_steps(self, steps: int) -> Callable[[float], None]:
        """A function to call with each further number of steps."""
        self.part += 1
        self.done = self.part
        return lambda more: self._reached(self.done - self.part + more / steps)

    def _reached(self, share: float) -> None:
        self.done = max(self.done, self.part + min(share, 1))
        if self.progress:
            self.progress(self.done, self.parts)
