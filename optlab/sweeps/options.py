"""What a sweep can be told, and the checks that turn it into a plan."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

from optlab.optimizers import Optimizer
from optlab.problems.problem import Problem
from optlab.specs import building
from optlab.specs.checks import checked
from optlab.specs.overrides import Overrides
from optlab.specs.parameters import Count, Range, Steps
from optlab.specs.request import RunOptions
from optlab.specs.sources import Source, Spec
from optlab.sweeps.axes import read_axis
from optlab.sweeps.effects import make_plan
from optlab.sweeps.plans import Grid, Plan
from optlab.sweeps.study import Study
from optlab.sweeps.tables import FIXED_COLUMNS
from optlab.text import printable
from optlab_schedules import Schedule
from optlab_schedules.errors import SpecError, brief, suggest

MAX_TRIALS = 10**9
MAX_SEEDS = 10**5
MAX_NAMES = 32
MAX_JOBS = 1024

type Optimizers = Spec | Optimizer | Sequence[Spec | Optimizer]
type Dtype = Literal["float64", "float32", "float16", "bfloat16"]


class SweepOptions(RunOptions, total=False):
    steps: int | None
    schedule: Spec | Schedule | None
    lr: float | None
    overrides: Mapping[str, Any] | Overrides | None
    samples: int | None
    """How many times to draw the names whose values are random."""
    seed: int | None
    seeds: int | None
    """Run each setting with this many seeds, counting up from `seed`."""
    target: float | None
    """Record how many updates each trial takes to bring the loss down to this."""
    dtype: Dtype | None
    state_dtype: Dtype | None
    compute_dtype: Dtype | None
    device: str | None
    jobs: int | None
    """Threads for each job: by default all cores, or 1 on a cluster."""
    cluster: str | None
    """The address of a dask scheduler."""
    out: str | os.PathLike[str] | None
    """The folder to save in, and to resume from."""
    progress: Callable[[float, float], None] | None
    """Is told the trial-steps that are done, and the total."""


PLAIN_OPTIONS: dict[str, Any] = {
    "steps": Steps,
    "samples": Steps,
    "seed": Count,
    "seeds": Annotated[int, Range(1, MAX_SEEDS)],
    "target": float,
    "jobs": Annotated[int, Range(1, MAX_JOBS)],
    **dict.fromkeys(["dtype", "state_dtype", "compute_dtype"], Dtype),
    **dict.fromkeys(["device", "cluster"], str),
}
SPEC_OPTIONS = ("lr", *RunOptions.__annotations__)
_ALL_OPTIONS = ("optimizers", "problem", "grid", *SweepOptions.__annotations__)
_INSTEAD = {
    "seed": "Use --seeds K to vary the noise, or sweep problem.seed to vary the data",
    "optimizer": "Name several, as in `optlab sweep adam sgd`",
}


def checked_options(given: Mapping[str, Any]) -> dict[str, Any]:
    for name in given.keys() - set(_ALL_OPTIONS):
        raise SpecError(f"there is no option {name}. {suggest(name, _ALL_OPTIONS)}")
    if "progress" in given and not callable(given["progress"]):
        raise SpecError(f"progress must be a function, not {brief(repr(given['progress']))}.")
    return {name: checked(name, value, PLAIN_OPTIONS.get(name, Any)) for name, value in given.items()}


def plan_for(options: Mapping[str, Any]) -> Plan:
    overrides = Overrides.of(options.get("overrides"))
    if overrides.changing:
        raise SpecError("a sweep's overrides must be values, not functions. Write a schedule instead.")
    grid = _grid(options, fixed={*overrides.values, *options.keys() & {"lr"}})
    schedule, problem = options.get("schedule"), options.get("problem", "rosenbrock")
    study = Study(
        _labelled(options["optimizers"]),
        building.problem(problem) if isinstance(problem, Problem) or callable(problem) else Source.of(problem),
        schedule if isinstance(schedule, Schedule | None) else Source.of(schedule),
        options.get("steps", 1000),
        overrides.values,
        {name: options[name] for name in SPEC_OPTIONS if name in options},
        options.get("dtype", "float64"),
        options.get("state_dtype"),
        options.get("compute_dtype"),
        options.get("device", "cpu"),
        options.get("target"),
    )
    plan = make_plan(study, grid, overrides.used)
    if plan.trials > MAX_TRIALS:
        raise SpecError(
            f"this sweep has {plan.trials:,} trials, and may have {MAX_TRIALS:,} at most. "
            "Use fewer values, or a random search with --samples."
        )
    if "steps" not in options:
        plan = replace(plan, notes=(f"no --steps is given, so each trial runs {study.steps} updates", *plan.notes))
    return plan


def _labelled(specs: list[Source | Optimizer]) -> dict[str, Source | Optimizer]:
    if not specs:
        raise SpecError("there is no optimizer to sweep. Name one, such as adam.")
    names = [printable(spec.name) or "optimizer" for spec in specs]
    for i, spec in enumerate(specs):
        if spec in specs[:i]:
            raise SpecError(f"{brief(names[i])} is given twice. Keep one; --seeds repeats a trial.")
    return {
        f"{name} #{names[: i + 1].count(name)}" if names.count(name) > 1 else name: spec
        for i, (name, spec) in enumerate(zip(names, specs, strict=True))
    }


def _grid(options: Mapping[str, Any], fixed: set[str]) -> Grid:
    given = options.get("grid", {})
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise SpecError("grid must map names to values, such as {'lr': [0.01, 0.1]}.")
    if len(given) > MAX_NAMES:
        raise SpecError(f"a grid may have {MAX_NAMES} names at most. Fix the others with --set.")
    for name in given.keys() & fixed:
        raise SpecError(f"{name} is both swept and set. Keep one.")
    for name in given.keys() & set(FIXED_COLUMNS):
        fix = _INSTEAD.get(name, "Give the setting another name")
        raise SpecError(f"{name} is a column of every sweep, so it cannot be swept. {fix}.")
    axes = {name: read_axis(name, values) for name, values in given.items()}
    drawn = [name for name, axis in axes.items() if not axis.count]
    if drawn and "samples" not in options:
        raise SpecError(f"{drawn[0]} is drawn at random. Say how many times with --samples N.")
    if "samples" in options and not drawn:
        raise SpecError(
            "--samples is given, but nothing is drawn at random. "
            "Write a name's values as loguniform(1e-4, 1), uniform(0, 1), randint(1, 9) or choice(0.8, 0.9)."
        )
    return Grid(axes, **{name: options[name] for name in ("samples", "seed", "seeds") if name in options})
