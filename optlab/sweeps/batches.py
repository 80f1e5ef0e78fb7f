"""Sorts trials into batches that the engine can run side by side."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optlab.problems.problem import Problem
from optlab.specs.swept import Split
from optlab.sweeps.plans import Block, Bound, Plan, Trials
from optlab_schedules.errors import SpecError

_ROOM = {"cpu": (2**16, 2**20), "gpu": (2**21, 2**25)}
"""The trials, and the numbers, that one job may hold."""
_TRIALS_PER_SEED = 32
_SEEDS_PER_BATCH = 256


@dataclass(frozen=True)
class Batch:
    block: Block
    trials: Trials
    size: int = 1
    """The numbers that one trial holds."""
    most: int = 1
    """The trials that fit in one job."""
    notes: tuple[str, ...] = ()
    bound: Bound | None = None
    """For just these trials, if that is at hand."""

    def only(self, which: slice | NDArray[Any]) -> Batch:
        """Some of the trials, in the same order."""
        trials = self.trials[which]
        return self if len(trials) == len(self.trials) else replace(self, trials=trials, bound=None)

    def split(self, labels: NDArray[Any]) -> list[Batch]:
        order = np.argsort(labels, kind="stable")
        edges = np.flatnonzero(labels[order][1:] != labels[order][:-1]) + 1
        return [self.only(alike) for alike in np.split(order, edges)]

    def cut(self, count: int) -> tuple[Batch, Batch]:
        return self.only(slice(count)), self.only(slice(count, None))


def batches(plan: Plan, trials: range) -> Iterator[Batch]:
    """Every one of these trials, each in a batch that has been bound without error."""
    for block in plan.blocks:
        alike = [Batch(block, np.arange(max(trials.start, block.first), min(trials.stop, block.stop)))]
        for name in block.names:
            if block.grid.axes[name].items:
                alike = [part for batch in alike for part in batch.split(block.values(name, batch.trials))]
        yield from _bound(plan, alike[::-1])


def _bound(plan: Plan, pending: list[Batch]) -> Iterator[Batch]:
    while pending:
        batch = pending.pop()
        if not batch.trials.size:
            continue
        block = batch.block
        # One trial's problem first, as it tells how many fit in memory.
        problem = plan.study.built_problem or plan.bind(block, batch.trials[:1])[1]
        if len(by_seed := _by_seed(batch, problem)) > 1:
            pending += reversed(by_seed)
            continue
        trials, numbers = _ROOM["cpu" if plan.study.device == "cpu" else "gpu"]
        most = min(max(numbers // problem.footprint, 1), trials)
        batch = replace(batch, size=problem.footprint, most=most)
        if plan.study.built_problem is None:  # binding a swept problem takes memory too
            batch, rest = batch.cut(most)
            pending.append(rest)
        try:
            optimizer, problem = plan.bind(block, batch.trials)
        except Split as split:
            pending += reversed(batch.split(split.labels))
        except SpecError:
            if len(batch.trials) == 1:
                raise
            pending += reversed(batch.cut(len(batch.trials) // 2))  # find the trial at fault
        else:
            is_one_job = plan.study.built_problem is not None and len(batch.trials) <= most
            bound = (optimizer, problem) if is_one_job else None
            yield replace(batch, notes=(*optimizer.notes, *problem.notes), bound=bound)


def _by_seed(batch: Batch, problem: Problem) -> list[Batch]:
    """Trials with one seed share their noise, which is much faster; and they must, where it picks rows."""
    if batch.block.grid.seeds == 1:
        return [batch]
    draws = problem.draw(np.random.default_rng(0), np.arange(1)).values()
    seeds, plenty = batch.block.seeds(batch.trials), len(batch.trials) >= _TRIALS_PER_SEED * batch.block.grid.seeds
    if any(plenty or draw.dtype.kind == "i" for draw in draws):
        return batch.split(seeds)
    return batch.split(seeds // _SEEDS_PER_BATCH) if draws else [batch]
