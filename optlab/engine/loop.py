"""One pass through a training loop, and the memory that it carries. Every engine runs this same code."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from optlab.arrays import Array, Shape, SparseGrad, total
from optlab.engine.rounding import Arithmetic, dtype_named
from optlab.engine.stepping import Types, slot_type, types_for
from optlab.engine.update import Tensor, Working, merged, update_all
from optlab.optimizers import Optimizer
from optlab.problems.problem import Draws, Problem
from optlab.rules.rule import Step
from optlab_schedules import Schedule

LEAST_POWER = 1e-100
"""A running power stops here, long after it has ceased to matter: denormal numbers are slow."""

type Memory = dict[str, Array]
"""All that one step hands to the next, each array with the trial axis."""


@dataclass(frozen=True)
class Job:
    """Trials that differ only in their seeds, and in settings that are `Swept`."""

    optimizer: Optimizer
    problem: Problem
    steps: int
    seeds: NDArray[np.int64]
    """One for each trial."""
    dtype: str = "float64"
    device: str = "cpu"
    target: float | None = None
    every: int | None = None
    """Keep a history, of every so many steps."""

    @property
    def trials(self) -> int:
        return len(self.seeds)

    @cached_property
    def members(self) -> list[Optimizer]:
        """Each tensor's optimizer."""
        start = self.problem.start
        return self.optimizer.for_tensors(list(start), [w.shape[:-1] for w in start.values()])

    @cached_property
    def schedules(self) -> list[Schedule]:
        """Each tensor's schedule. Tensors that share an optimizer share the object."""
        distinct = {id(member): member.schedule for member in self.members}
        return [distinct[id(member)] for member in self.members]

    @cached_property
    def types(self) -> Types:
        return types_for(self.optimizer.precision, dtype_named(self.dtype))

    def arithmetic(self, dtype: np.dtype[Any], xp: ModuleType = np) -> Arithmetic:
        return Arithmetic(dtype, xp, self.optimizer.precision.rounds_settings)

    @cached_property
    def loss_type(self) -> np.dtype[Any]:
        """Half precision applies to the optimizer. The problem is evaluated in float32, as under autocast."""
        return np.dtype(np.float64 if self.dtype == "float64" else np.float32)


@dataclass(frozen=True)
class Tick:
    """What an engine supplies for one step."""

    n: Array
    rates: Sequence[Array]
    momenta: Sequence[Array | None]
    draws: Draws
    powers: Callable[[Array], Array]


def start_memory(job: Job) -> Memory:
    """On the host. What all the trials start with has a trial axis of 1, for the engine to widen."""
    memory = {"best": _filled(np.inf, (), job.loss_type)}
    if job.target is not None:
        memory["missed"] = _filled(0, (), np.float64)
    for i, (start, member) in enumerate(zip(job.problem.start.values(), job.members, strict=True)):
        shape = start.shape[:-1]
        w = memory[f"w{i}"] = _filled(start, shape, dtype_named(job.dtype))
        if job.types.master:
            memory[f"master{i}"] = w.astype(np.float32)
        for slot in member.slots_for(shape):
            memory[f"slot{i}/{slot.name}"] = _filled(
                w if isinstance(slot.start, str) else slot.start,
                shape if slot.shape is None else slot.shape,
                slot_type(slot, job.types.state),
            )
        if feedback := job.schedules[i].feedback:
            memory |= {f"feedback{i}/{name}": _filled(v, (), np.float64) for name, v in feedback.start().items()}
    return memory


def _filled(value: Array, shape: Shape, dtype: DTypeLike) -> Array:
    return np.broadcast_to(np.asarray(value).astype(dtype), np.broadcast_shapes((*shape, 1), np.shape(value)))


def advance(job: Job, memory: Memory, tick: Tick, working: Callable[[np.dtype[Any]], Working]) -> tuple[Memory, Memory]:
    """The memory after one update; and, if a history is kept, what it records of this step."""
    problem, count = job.problem, len(job.members)
    outer, inner, exact = working(job.loss_type), working(job.types.compute), working(np.dtype(np.float64))
    stored = working(dtype_named(job.dtype))
    params = [outer.enter(memory[f"w{i}"]) for i in range(count)]
    loss, gradients = problem.evaluate(params, tick.draws)
    new = {"best": outer.leave(np.fmin(outer.enter(memory["best"]), loss))}
    if job.target is not None:
        missed = exact.enter(memory["missed"])
        new["missed"] = exact.leave(np.where(exact.enter(new["best"]) <= job.target, missed, missed + 1))

    tensors = []
    for i, (member, g) in enumerate(zip(job.members, gradients, strict=True)):
        lr = tick.rates[i]
        if feedback := job.schedules[i].feedback:
            state = {name: exact.enter(value) for name, value in _part(memory, f"feedback{i}/").items()}
            lr = inner.enter(memory[f"feedback{i}/rate"]) * lr
            feedback.observe(state, exact.enter(outer.leave(loss)), tick.n)
            new |= {f"feedback{i}/{name}": exact.leave(value) for name, value in state.items()}
        if tick.momenta[i] is not None:
            member = replace(member, rule=member.rule.with_momentum(tick.momenta[i]))
        values = g.values if isinstance(g, SparseGrad) else g
        values = values if member.loss_scale == 1 else member.loss_scale * values
        values = stored.leave(stored.enter(outer.leave(values)))
        g = replace(g, values=values) if isinstance(g, SparseGrad) else values
        w, step = memory[f"master{i}" if job.types.master else f"w{i}"], Step(tick.n + 1, lr, powers=tick.powers)
        tensors.append(Tensor(member, w, g, _part(memory, f"slot{i}/"), step, inner))

    results = [merged(*pair) for pair in zip(tensors, update_all(tensors), strict=True)]
    after = problem.project([inner.enter(result.w) for result in results])
    for i, (w, result) in enumerate(zip(after, results, strict=True)):
        new |= dict.fromkeys([f"w{i}", f"master{i}"] if job.types.master else [f"w{i}"], inner.leave(w))
        new |= {f"slot{i}/{name}": value for name, value in result.state.items()}
    if job.every is None:
        return new, {}

    moves = [outer.enter(stored.leave(stored.enter(new[f"w{i}"]))) - w for i, w in enumerate(params)]
    listed = [g.values if isinstance(g, SparseGrad) else g for g in gradients]
    seen = {"loss": loss, "lr": tensors[0].step.lr, "gradient_norm": _norm(listed), "update_norm": _norm(moves)}
    return new, {name: outer.leave(value) for name, value in seen.items()} | {
        f"w{i}": memory[f"w{i}"] for i in range(count)
    }


def _part(memory: Mapping[str, Array], prefix: str) -> Memory:
    return {name.removeprefix(prefix): value for name, value in memory.items() if name.startswith(prefix)}


def _norm(tensors: Sequence[Array]) -> Array:
    squares = [total(x * x) for x in tensors]
    return np.sqrt(sum(squares[1:], squares[0]))
