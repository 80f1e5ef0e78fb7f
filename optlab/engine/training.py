"""Runs a job from start to end, a block of steps at a time."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optlab.engine.choice import compiles_loop
from optlab.engine.devices import array_module, memory_errors, to_host
from optlab.engine.loop import Job, Memory, start_memory
from optlab.engine.on_arrays import ArrayEngine
from optlab.engine.rounding import Arithmetic
from optlab_schedules.errors import SpecError
lazy from optlab.engine.compiled.graph import Unrecordable
lazy from optlab.engine.compiled.loops import CompiledEngine

type Floats = NDArray[np.float64]


@dataclass(frozen=True)
class History:
    """Every `job.every`-th step, and the end. Arrays are (sample, trial), and `params` (sample, element, trial).

    A row holds the loss and parameters that the step began with, and the rate and norms of its update.
    The last row has no update, so those are NaN.
    """

    step: NDArray[np.int64]
    loss: Floats
    lr: Floats
    gradient_norm: Floats
    update_norm: Floats
    params: Floats


@dataclass(frozen=True)
class Outcome:
    """Arrays have one entry per trial; `params` is (element, trial), the tensors flattened in order."""

    params: Floats
    first_loss: Floats
    final_loss: Floats
    best_loss: Floats
    steps_to_target: Floats
    """The updates done when the loss first was at most the target, or NaN."""
    history: History | None

    @property
    def diverged(self) -> NDArray[np.bool_]:
        with np.errstate(all="ignore"):
            limit = self.first_loss + 1e6 * np.maximum(1, np.abs(self.first_loss))
        return np.asarray(~np.isfinite(self.final_loss) | (self.final_loss > limit))


def train(
    job: Job, *, work: float | None = None, threads: int | None = None, progress: Callable[[int], None] | None = None
) -> Outcome:
    """Run the job. Raises `Split` if its trials cannot go side by side after all.

    `work` is the trial-steps of the whole sweep that the job is part of, which decides whether compiling pays.
    `progress` is told how many more steps are done, and may raise to stop the job.
    """
    if any(schedule.unit == "epoch" for schedule in job.schedules):
        raise SpecError("the schedule counts epochs, and a run counts updates. Add --steps-per-epoch N.")
    with np.errstate(all="ignore"), memory_errors():
        memory = start_memory(job, max(job.trials, 2))  # NumPy would sum a lone column in another order
        first_loss = _loss(job, memory)
        blocks: list[Memory] = []
        engine = _engine(job, memory, work, threads)
        block = engine.block
        for first in range(0, job.steps, block):
            count = min(block, job.steps - first)
            blocks += filter(None, [engine.run(first, count)])
            if progress:
                progress(count)
        return _outcome(job, engine.memory, first_loss, blocks)


def _engine(job: Job, memory: Memory, work: float | None, threads: int | None) -> ArrayEngine | CompiledEngine:
    data = sum(value.size for value in vars(job.problem).values() if isinstance(value, np.ndarray))
    elements = job.problem.footprint + data // 16  # a product with the data costs about that much
    if compiles_loop(job.steps, work or job.steps * job.trials, len(job.members), elements, job.device != "cpu"):
        with suppress(Unrecordable, RecursionError):
            return CompiledEngine(job, memory, threads)
    return ArrayEngine(job, memory)


def _loss(job: Job, memory: Memory) -> Floats:
    working = Arithmetic(job.loss_type, array_module(job.device))
    params = [memory[f"w{i}"] for i in range(len(job.members))]
    loss = job.problem.loss([working.enter(w if w.shape[-1] > 1 else np.repeat(w, 2, axis=-1)) for w in params])
    return _per_trial(job, working.leave(loss))


def _per_trial(job: Job, array: Any) -> Floats:
    return np.asarray(to_host(array), float)[..., : job.trials]


def _flat(job: Job, arrays: Memory, leading: tuple[int, ...] = ()) -> Floats:
    tensors = [_per_trial(job, arrays[f"w{i}"]) for i in range(len(job.members))]
    return np.concat([w.reshape(*leading, -1, job.trials) for w in tensors], axis=-2)


def _outcome(job: Job, memory: Memory, first_loss: Floats, blocks: list[Memory]) -> Outcome:
    final_loss, params = _loss(job, memory), _flat(job, memory)
    best = np.fmin(_per_trial(job, memory["best"]), final_loss)
    reached = np.full(job.trials, np.nan)
    if job.target is not None:
        reached = np.where(best <= job.target, _per_trial(job, memory["missed"]), np.nan)
    history = None
    if job.every:
        seen = {name: np.concat([block[name] for block in blocks]) for name in blocks[0]}
        no_update = np.full(job.trials, np.nan)
        updates = {k: np.vstack([_per_trial(job, seen[k]), no_update]) for k in ("lr", "gradient_norm", "update_norm")}
        history = History(
            np.append(np.arange(0, job.steps, job.every), job.steps),
            np.vstack([_per_trial(job, seen["loss"]), final_loss]),
            params=np.concat([_flat(job, seen, (len(seen["loss"]),)), params[None]]),
            **updates,
        )
    return Outcome(params, first_loss, final_loss, best, reached, history)
