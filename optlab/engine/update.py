"""One update of all tensors, as a pure function. Every engine runs this same code."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from optlab.arrays import Array, SparseGrad
from optlab.engine.devices import module_of
from optlab.optimizers import Optimizer
from optlab.rules.rule import Slots, Step
from optlab_schedules.errors import SpecError


class Working(Protocol):
    """Turns stored arrays into those that a rule works on, and back."""

    def enter(self, array: Array) -> Array: ...
    def leave(self, value: Array) -> Array: ...


@dataclass(frozen=True)
class Tensor:
    """One tensor's part in an update. Its arrays have the trial axis, and a sparse gradient has flat host indices."""

    optimizer: Optimizer
    w: Array
    g: Array | SparseGrad | None
    state: Slots
    step: Step
    working: Working


@dataclass(frozen=True)
class Updated:
    w: Array
    state: Slots
    rows: Array | None = None
    """If only these rows changed: `w` and the full-size slots then hold just them."""


def update_all(tensors: Sequence[Tensor]) -> list[Updated]:
    return for_all(tensors, [update_tensor] * len(tensors))


def for_all[R](tensors: Sequence[Tensor], work: Sequence[Callable[[Tensor], R]]) -> list[R]:
    """Each tensor's work, with `step.across` summing over the tensors that belong together."""
    scopes: dict[int | None, list[int]] = {}
    for i, tensor in enumerate(tensors):
        scopes.setdefault(id(tensor.optimizer.before) if tensor.optimizer.clips_by_group else None, []).append(i)
    results: dict[int, R] = {}
    for scope in scopes.values():
        results |= zip(scope, _with_sums([tensors[i] for i in scope], [work[i] for i in scope]), strict=True)
    return [results[i] for i in range(len(tensors))]


class _SumNeeded(Exception):
    def __init__(self, part: Array) -> None:
        self.part = part


def _with_sums[R](tensors: Sequence[Tensor], work: Sequence[Callable[[Tensor], R]]) -> list[R]:
    """A tensor that asks for a sum that is not known yet is stopped, and run again once every part is in.

    Rules are pure, so that is safe; it keeps them free of the loop over tensors, and holds no arrays in between.
    """
    if len(tensors) == 1:
        return [work[0](tensors[0])]
    sums: list[Array] = []
    done: dict[int, R] = {}
    while len(done) < len(tensors):
        parts = []
        for i, tensor in enumerate(tensors):
            try:
                if i not in done:
                    done[i] = work[i](
                        replace(tensor, step=replace(tensor.step, across=_answering(sums, tensor.working)))
                    )
            except _SumNeeded as needed:
                parts.append(tensor.working.leave(needed.part))
        sums += [sum(parts[1:], parts[0])] if parts else []
    return [done[i] for i in range(len(tensors))]


def _answering(sums: list[Array], working: Working) -> Callable[[Array], Array]:
    known = iter(sums)

    def across(part: Array) -> Array:
        if (answer := next(known, None)) is None:
            raise _SumNeeded(part)
        return working.enter(answer)

    return across


def update_tensor(tensor: Tensor) -> Updated:
    optimizer, g = tensor.optimizer, tensor.g
    if g is None:
        result = Updated(tensor.w, tensor.state)
    elif isinstance(g, SparseGrad):
        result = _sparse(tensor, g)
    elif optimizer.sparse.required:
        raise SpecError(f"{optimizer.name} takes only sparse gradients. Give the rows with --indices or SparseGrad.")
    else:
        result = _apply(tensor, optimizer.rule.update, tensor.w, _transformed(tensor, g), tensor.state)
    if optimizer.after is None:
        return result
    whole = merged(tensor, result)
    return _apply(tensor, optimizer.after.update, whole.w, None, whole.state)


def _transformed(tensor: Tensor, g: Array) -> Array:
    g = tensor.working.enter(g)
    for transform in tensor.optimizer.before:
        g = transform(g, tensor.step)
    return g


def _apply(tensor: Tensor, update: Callable[..., Array], w: Array, g: Array, stored: Slots) -> Updated:
    enter, leave = tensor.working.enter, tensor.working.leave
    negated = [slot for slot, name in tensor.optimizer.slots.items() if name.startswith("-") and slot in stored]
    state = {slot: -enter(value) if slot in negated else enter(value) for slot, value in stored.items()}
    w = update(enter(w), g, state, tensor.step)
    return Updated(leave(w), {slot: leave(-value if slot in negated else value) for slot, value in state.items()})


def _summed(values: Array, positions: Array, length: int) -> Array:
    xp = module_of(values)
    total = xp.zeros((length, *values.shape[1:]), values.dtype)
    xp.add.at(total, xp.asarray(positions), values)
    return total


def _sparse(tensor: Tensor, g: SparseGrad) -> Updated:
    optimizer, working, sparse = tensor.optimizer, tensor.working, tensor.optimizer.sparse
    rows, positions, counts = np.unique(g.indices, return_inverse=True, return_counts=True)
    if sparse.absent == "refuse" or (sparse.repeats == "refuse" and len(rows) < len(positions)):
        what = "sparse gradients" if sparse.absent == "refuse" else "repeated indices"
        raise SpecError(f"{optimizer.name} does not take {what}. Give a dense gradient.")
    listed = sparse.clips_listed or sparse.repeats == "in_turn"
    values = working.leave(_transformed(tensor, g.values) if listed else working.enter(g.values))
    xp, each = module_of(values), working.enter(values)
    if sparse.repeats != "in_turn":
        values = _summed(values, positions, len(rows))
        values = values if listed else working.leave(_transformed(tensor, values))
    skips = optimizer.skips_absent_rows
    if sparse.repeats == "square_first" and len(rows) < len(positions):
        places, length = (positions, len(rows)) if skips else (g.indices, tensor.w.shape[0])

        def sum_of(function: np.ufunc) -> Array:
            return working.enter(_summed(working.leave(function(each)), places, length))

        tensor = replace(tensor, step=replace(tensor.step, listed=sum_of))
    if not skips:
        dense = working.enter(_summed(values, rows, tensor.w.shape[0]))
        return _apply(tensor, optimizer.rule.update, tensor.w, dense, tensor.state)
    part = replace(tensor, w=tensor.w[xp.asarray(rows)], state=_rows_of(tensor, xp.asarray(rows)))
    if not len(rows):
        return Updated(part.w, part.state, xp.asarray(rows))
    if sparse.repeats != "in_turn":
        result = _apply(part, optimizer.rule.update, part.w, working.enter(values), part.state)
        return replace(result, rows=xp.asarray(rows))
    in_order, firsts = np.argsort(positions, kind="stable"), np.cumsum(counts) - counts
    pending = np.arange(len(rows))
    for turn in range(counts.max()):
        pending = pending[counts[pending] > turn]
        at, once = xp.asarray(pending), working.enter(values[xp.asarray(in_order[firsts[pending] + turn])])
        write(part, replace(_apply(part, optimizer.rule.update, part.w[at], once, _rows_of(part, at)), rows=at))
    return Updated(part.w, part.state, xp.asarray(rows))


def _rows_of(tensor: Tensor, rows: Array) -> Slots:
    return {slot: value[rows] if value.shape == tensor.w.shape else value for slot, value in tensor.state.items()}


def write(tensor: Tensor, result: Updated) -> None:
    """Store the result in the tensor's own arrays."""
    pairs = [(tensor.w, result.w), *((tensor.state[slot], value) for slot, value in result.state.items())]
    # A rule may hand one stored array on as another's new value, so views are copied before anything changes.
    pairs = [(old, new if getattr(new, "base", None) is None else new.copy()) for old, new in pairs if new is not old]
    for old, new in pairs:
        old[result.rows if result.rows is not None and old.shape == tensor.w.shape else ...] = new


def merged(tensor: Tensor, result: Updated) -> Updated:
    """The result for whole tensors, even if only some rows changed."""
    if result.rows is None:
        return result
    whole = replace(tensor, w=tensor.w.copy(), state={slot: value.copy() for slot, value in tensor.state.items()})
    write(whole, result)
    return Updated(whole.w, whole.state)
