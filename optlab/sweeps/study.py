"""What all the trials of a sweep share, and how a batch of them becomes a job for the engine."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optlab.engine.loop import Job
from optlab.engine.rounding import with_types
from optlab.engine.training import Scores, score
from optlab.optimizers import Optimizer
from optlab.problems.problem import Problem
from optlab.specs import building
from optlab.specs.overrides import Overrides
from optlab.specs.sources import Source
from optlab.specs.swept import Split, Swept
from optlab_schedules import Schedule


@dataclass(frozen=True)
class Study:
    optimizers: Mapping[str, Source | Optimizer]
    """By the label that their rows get."""
    problem: Source | Problem
    schedule: Source | Schedule | None
    steps: int
    overrides: Mapping[str, Any]
    options: Mapping[str, Any]
    """For `optlab.optimizer`."""
    dtype: str
    state_dtype: str | None
    compute_dtype: str | None
    device: str
    target: float | None
    built_problem: Problem | None = None
    """Kept where no swept name changes it, since making its data can take longer than a job."""

    def bind_optimizer(self, label: str, overrides: Overrides) -> Optimizer:
        built = building.optimizer(self.optimizers[label], self.schedule, overrides, steps=self.steps, **self.options)
        return with_types(built, self.state_dtype, self.compute_dtype)

    def bind_problem(self, overrides: Overrides) -> Problem:
        return self.built_problem or building.problem(self.problem, overrides, steps=self.steps)

    def bind(self, label: str, settings: Mapping[str, Any]) -> tuple[Optimizer, Problem]:
        """A setting is a value, or an array with one for each trial."""
        swept = {name: Swept.of(value) if isinstance(value, np.ndarray) else value for name, value in settings.items()}
        overrides = Overrides({**self.overrides, **swept})
        overrides.used |= overrides.values.keys()  # some are meant for the other optimizers
        builders: list[Callable[[], Any]] = [
            partial(self.bind_optimizer, label, overrides),
            partial(self.bind_problem, overrides),
        ]
        optimizer, problem = overrides.gather(builders)
        return optimizer, problem


@dataclass(frozen=True)
class Finished:
    scores: Scores
    seconds: float


type Answer = Finished | NDArray[Any]
"""If the trials cannot go side by side after all, labels that tell which of them can."""


@dataclass(frozen=True)
class Task:
    """All that a worker needs to run a batch of trials. It is bound already, so a worker reads no file."""

    job: Job
    work: int
    """The trial-steps of the whole sweep, so that every batch gets the same engine."""

    def run(self, threads: int | None, progress: Callable[[int], None] | None = None) -> Answer:
        began = time.perf_counter()
        try:
            scores = score(self.job, work=self.work, threads=threads, progress=progress)
        except Split as split:
            return split.labels
        return Finished(scores, time.perf_counter() - began)

    def try_one_step(self) -> None:
        """Some optimizers refuse a problem only when they meet it."""
        score(replace(self.job, steps=1, device="cpu"), work=1)
