"""Runs a job from start to end, a block of steps at a time."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from types import ModuleType
from typing import TypedDict, Unpack

import numpy as np
from numpy.typing import NDArray

from optlab.arrays import Array
from optlab.engine.choice import compiles_loop
from optlab.engine.devices import array_module, check_types, memory_errors, to_host, wait_for
from optlab.engine.loop import Job, Memory, start_memory
from optlab.engine.on_arrays import ArrayEngine
from optlab.engine.rounding import Arithmetic, dtype_named
from optlab_schedules.errors import SpecError
lazy from optlab.engine.compiled.graph import Unrecordable
lazy from optlab.engine.compiled.loops import CompiledEngine

type Floats = NDArray[np.float64]
type Engine = ArrayEngine | CompiledEngine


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
class Scores:
    """Arrays with one entry per trial."""

    final_loss: Floats
    best_loss: Floats
    diverged: NDArray[np.bool_]
    steps_to_target: Floats | None
    """The updates done when the loss first was at most the job's target, or NaN."""


@dataclass(frozen=True)
class Outcome(Scores):
    params: Floats
    """As (element, trial), the tensors flattened in order."""
    history: History | None


class Options(TypedDict, total=False):
    work: float | None
    """The trial-steps of the whole sweep that the job is part of, which decides whether compiling pays."""
    threads: int | None
    progress: Callable[[int], None] | None
    """Is told how many more steps are done, and may raise to stop the job."""


def score(job: Job, **options: Unpack[Options]) -> Scores:
    """Run the job. Raises `Split` if its trials cannot go side by side after all."""
    return _run(job, **options)[0]


def train(job: Job, **options: Unpack[Options]) -> Outcome:
    """As `score`, and also fetch the parameters and the history."""
    scores, engine, blocks = _run(job, **options)
    params = _flat(job, map(engine.read, _parameter_names(job)))
    history = _history(job, blocks, scores.final_loss, params) if job.every else None
    return Outcome(**vars(scores), params=params, history=history)


def _run(
    job: Job, work: float | None = None, threads: int | None = None, progress: Callable[[int], None] | None = None
) -> tuple[Scores, Engine, list[Memory]]:
    if any(schedule.unit == "epoch" for schedule in job.schedules):
        raise SpecError("the schedule counts epochs, and a run counts updates. Add --steps-per-epoch N.")
    check_types(array_module(job.device), dtype_named(job.dtype), job.types.state, job.types.compute)
    with np.errstate(all="ignore"), memory_errors():
        engine = _engine(job, memory := start_memory(job), work, threads)
        first_loss, block = _loss(job, [memory[name] for name in _parameter_names(job)], engine.xp), engine.block
        blocks: list[Memory] = []
        for first in range(0, job.steps, block):
            count = min(block, job.steps - first)
            blocks += filter(None, [engine.run(first, count)])
            if progress:
                wait_for(engine.xp)
                progress(count)
        return _scores(job, engine, first_loss), engine, blocks


def _engine(job: Job, memory: Memory, work: float | None, threads: int | None) -> Engine:
    data = sum(value.size for value in vars(job.problem).values() if isinstance(value, np.ndarray))
    elements = job.problem.footprint + data // 16  # a product with the data costs about that much
    if compiles_loop(job.steps, work or job.steps * job.trials, len(job.members), elements, job.device != "cpu"):
        with suppress(Unrecordable, RecursionError):
            return CompiledEngine(job, memory, threads)
    return ArrayEngine(job, memory)


def _parameter_names(job: Job) -> list[str]:
    return [f"w{i}" for i in range(len(job.members))]


def _loss(job: Job, params: list[Array], xp: ModuleType) -> Array:
    """In float64, on the device."""
    working = Arithmetic(job.loss_type, xp)
    return working.leave(job.problem.loss(list(map(working.enter, params)))).astype(np.float64, copy=False)


def _scores(job: Job, engine: Engine, first_loss: Array) -> Scores:
    params = [np.copy(engine.read(name), order="C") for name in _parameter_names(job)]
    if job.trials == 1:  # NumPy would sum a lone column in another order
        params = [np.repeat(w, 2, axis=-1) for w in params]
    final = _loss(job, params, engine.xp)[: job.trials]
    best = np.fmin(engine.read("best"), final)
    diverged = ~np.isfinite(final) | (final > first_loss + 1e6 * np.maximum(1, np.abs(first_loss)))
    reached = None if job.target is None else to_host(np.where(best <= job.target, engine.read("missed"), np.nan))
    return Scores(_per_trial(job, final), _per_trial(job, best), np.asarray(to_host(diverged)), reached)


def _per_trial(job: Job, array: Array) -> Floats:
    return np.asarray(to_host(array), float)[..., : job.trials]


def _flat(job: Job, tensors: Iterable[Array], leading: tuple[int, ...] = ()) -> Floats:
    return np.concat([_per_trial(job, w).reshape(*leading, -1, job.trials) for w in tensors], axis=-2)


def _history(job: Job, blocks: list[Memory], final_loss: Floats, final_params: Floats) -> History:
    seen = {name: np.concat([block[name] for block in blocks]) for name in blocks[0]}
    no_update = np.full(job.trials, np.nan)
    updates = {k: np.vstack([_per_trial(job, seen[k]), no_update]) for k in ("lr", "gradient_norm", "update_norm")}
    params = _flat(job, (seen[name] for name in _parameter_names(job)), (len(seen["loss"]),))
    return History(
        np.append(np.arange(0, job.steps, job.every), job.steps),
        np.vstack([_per_trial(job, seen["loss"]), final_loss]),
        params=np.concat([params, final_params[None]]),
        **updates,
    )
