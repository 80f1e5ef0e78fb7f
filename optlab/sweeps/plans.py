"""Numbers the trials of a sweep: by optimizer, then the grid's names in order, then the sample, then the seed."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optlab.engine.loop import Job
from optlab.optimizers import Optimizer
from optlab.problems.problem import Problem
from optlab.sweeps.axes import Axis
from optlab.sweeps.study import Study, Task

type Trials = NDArray[np.int64]
type Bound = tuple[Optimizer, Problem]

_TRIALS_PER_WINDOW = 2**18  # part of the folder format: no part spans two windows


@dataclass(frozen=True)
class Grid:
    axes: Mapping[str, Axis]
    samples: int = 1
    seed: int = 0
    seeds: int = 1

    def length(self, name: str) -> int:
        return self.axes[name].count or self.samples

    def values(self, name: str, positions: NDArray[np.int64]) -> NDArray[Any]:
        return self.axes[name].values(positions, f"{self.seed} {name}")

    def value(self, name: str, position: int) -> Any:
        value, items = self.values(name, np.array([position])).item(), self.axes[name].items
        return items[value] if items else value

    def point(self, positions: Mapping[str, int]) -> dict[str, Any]:
        """A value for every name: its first, unless a position is given."""
        return {name: self.value(name, positions.get(name, 0)) for name in self.axes}


@dataclass(frozen=True)
class Block:
    """One optimizer's trials."""

    grid: Grid
    label: str
    names: tuple[str, ...]
    """Those that have an effect on it."""
    first: int
    example: Bound
    """As bound with each name's first value."""

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """Random names are drawn together, so they share the last axis but one."""
        counts = [self.grid.axes[name].count for name in self.names]
        return (*filter(None, counts), 1 if all(counts) else self.grid.samples, self.grid.seeds)

    @property
    def stop(self) -> int:
        return self.first + math.prod(self.shape)

    def seeds(self, trials: Trials) -> NDArray[np.int64]:
        if self.grid.seeds == 1:
            return np.broadcast_to(np.int64(self.grid.seed), trials.shape)
        return self.grid.seed + self._positions(len(self.shape) - 1, trials)

    def values(self, name: str, trials: Trials) -> NDArray[Any]:
        listed = [other for other in self.names if self.grid.axes[other].count]
        return self.grid.values(name, self._positions(listed.index(name) if name in listed else len(listed), trials))

    def _positions(self, axis: int, trials: Trials) -> NDArray[np.int64]:
        """`np.unravel_index` for one axis, with no pass over the trials that would change nothing."""
        stride, length = math.prod(self.shape[axis + 1 :]), self.shape[axis]
        positions = trials - self.first if self.first else trials
        positions = positions // stride if stride > 1 else positions
        return positions - positions // length * length if math.prod(self.shape[:axis]) > 1 else positions

    def settings(self, trials: Trials) -> dict[str, Any]:
        """For trials that agree in whatever is not a number."""
        settings = {}
        for name, axis in self.grid.axes.items():
            if name not in self.names or axis.count == 1:
                settings[name] = self.grid.value(name, 0)
            elif axis.items:
                settings[name] = axis.items[self.values(name, trials[:1]).item()]
            else:
                settings[name] = self.values(name, trials)
        return settings


@dataclass(frozen=True)
class Plan:
    study: Study
    grid: Grid
    blocks: tuple[Block, ...]
    notes: tuple[str, ...] = ()

    @property
    def trials(self) -> int:
        return self.blocks[-1].stop

    @property
    def window(self) -> int:
        """So many trials are planned, resumed and ranked at a time. The seeds of a setting stay together."""
        return max(_TRIALS_PER_WINDOW // self.grid.seeds, 1) * self.grid.seeds

    def windows(self, together: int = 1) -> Iterator[range]:
        length = together * self.window
        return (range(first, min(first + length, self.trials)) for first in range(0, self.trials, length))

    def bind(self, block: Block, trials: Trials) -> Bound:
        return self.study.bind(block.label, block.settings(trials))

    def task(self, block: Block, trials: Trials, bound: Bound | None = None) -> Task:
        study, (optimizer, problem) = self.study, bound or self.bind(block, trials)
        job = Job(optimizer, problem, study.steps, block.seeds(trials), study.dtype, study.device, study.target)
        return Task(job, self.trials * study.steps)
