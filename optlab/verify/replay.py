"""Runs a case through the engine's own update, in whichever arithmetic a question calls for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from optlab.arrays import Array
from optlab.engine.rounding import Arithmetic
from optlab.engine.stepping import at_update, new_slot, stored_slots, with_trial_axis
from optlab.engine.update import Tensor, Working, merged, update_all, update_tensor
from optlab.optimizers import Optimizer
from optlab.rules.rule import Slots, Step, Wrapper
from optlab.verify.cases import PARAMETER, Case, Track, Values, cast
from optlab.verify.sums import KnownSums

FLOAT64, FLOAT32 = np.dtype(np.float64), np.dtype(np.float32)


class Exactly:
    """In float64, from inputs that are rounded to their types. The other ways of replaying build on this."""

    def prepared(self, tensor: Tensor, track: Track, n: int) -> Tensor:
        """The tensor, with the arithmetic for update n."""
        return tensor

    def held(self, array: Array, track: Track) -> Array:
        """A stored array, in a form that can take the results."""
        return array.astype(FLOAT64, copy=False)

    def stored(self, array: Array, dtype: np.dtype[Any], slot: str) -> Array:
        return array

    def summed(self, bounds: Array) -> Array:
        """A sum that is known as an interval."""
        return (bounds.real + bounds.imag) / 2


class AsTyped(Exactly):
    """As the framework would, rounding after every operation."""

    def prepared(self, tensor: Tensor, track: Track, n: int) -> Tensor:
        return replace(tensor, working=Arithmetic(track.types.compute, np, track.optimizer.precision.rounds_settings))

    def held(self, array: Array, track: Track) -> Array:
        return array

    def stored(self, array: Array, dtype: np.dtype[Any], slot: str) -> Array:
        return array.astype(dtype, copy=False)


EXACTLY, AS_TYPED = Exactly(), AsTyped()


def replay(case: Case, mode: Exactly = EXACTLY, updates: int | None = None) -> list[Values]:
    """Each tensor's parameter and slots after the updates, or the first few of them."""
    values = [starting_values(track) for track in case.tracks]
    for update in range(case.updates if updates is None else updates):
        values = advance(case, values, update, mode)
    return values


def slot_layout(track: Track) -> dict[str, tuple[Any, np.dtype[Any]]]:
    return stored_slots(track.optimizer, np.broadcast_to(np.zeros((), track.dtype), track.shape))


def starting_values(track: Track) -> Values:
    w = cast(track.w, track.dtype)
    values = {PARAMETER: w}
    for name, (slot, dtype) in slot_layout(track).items():
        usual = new_slot(slot, w[:0] if name in track.start and w.ndim else w, dtype)
        values[name] = cast(track.start[name], usual.dtype) if name in track.start else usual
    return values


def tensors_at(case: Case, values: list[Values], update: int, mode: Exactly) -> list[Tensor]:
    """What the engine needs for one of the updates."""
    wrong = case.miscount
    n = case.count + update + wrong.in_schedule
    now: dict[int, tuple[Optimizer, np.float64]] = {}
    tensors = []
    for track, held in zip(case.tracks, values, strict=True):
        if id(track.optimizer) not in now:
            now[id(track.optimizer)] = at_update(track.optimizer, n)
        optimizer, lr = now[id(track.optimizer)]
        t = case.count + 1 + wrong.in_rule + (0 if wrong.stuck else update) - _skipped(track, update)
        names = {slot.name: optimizer.stored_as(slot.name)[0] for slot in optimizer.slots_for(track.shape)}
        tensor = Tensor(
            optimizer,
            mode.held(held[track.types.master or PARAMETER], track)[..., None],
            with_trial_axis(cast(track.grads[update % len(track.grads)], track.dtype)),
            {slot: mode.held(held[name], track)[..., None] for slot, name in names.items()},
            Step(np.float64(t), lr),
            Arithmetic(FLOAT64),
        )
        tensor = mode.prepared(tensor, track, n)
        if track.sums is not None:
            known = KnownSums(tensor.working, map(mode.summed, track.sums.get(update, ())), update, track.shape)
            tensor = replace(tensor, working=known, step=replace(tensor.step, across=known.across))
        tensors.append(tensor)
    return tensors


def _skipped(track: Track, update: int) -> int:
    if track.optimizer.counts_skips:
        return 0
    rounds, rest = divmod(update, len(track.grads))
    skips = [g is None for g in track.grads]
    return track.skipped + rounds * sum(skips) + sum(skips[:rest])


def advance(case: Case, values: list[Values], update: int, mode: Exactly) -> list[Values]:
    tensors = tensors_at(case, values, update, mode)
    results = update_all(tensors) if case.joint else map(update_tensor, tensors)
    advanced = []
    for track, held, tensor, result in zip(case.tracks, values, tensors, results, strict=True):
        whole, types = merged(tensor, result), track.types
        new = {PARAMETER: (whole.w, track.dtype)} | ({types.master: (whole.w, FLOAT32)} if types.master else {})
        for slot, value in whole.state.items():
            name = track.optimizer.stored_as(slot)[0]
            once_a_tensor = held[name].shape == () != track.shape
            new[name] = value, max(types.state, FLOAT32, key=lambda d: d.itemsize) if once_a_tensor else types.state
        advanced.append(
            held | {k: mode.stored(np.broadcast_to(a, (*held[k].shape, 1))[..., 0], d, k) for k, (a, d) in new.items()}
        )
    return advanced


type Watcher = Callable[[str, Any, Any], None]
"""Takes a slot's name, its old value and its new one."""


class WatchedSlots(dict[str, Any]):
    def __init__(self, slots: Slots, watcher: Watcher) -> None:
        super().__init__(slots)
        self.watcher = watcher

    def __setitem__(self, slot: str, value: Array) -> None:
        if value is not self[slot]:
            self.watcher(slot, self[slot], value)
        super().__setitem__(slot, value)


@dataclass(frozen=True)
class _Watched(Wrapper):
    watcher: Watcher

    def update(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        watched = WatchedSlots(state, self.watcher)
        w = self.inner.update(w, g, watched, step)
        state.update(watched)
        return w


def watching(tensor: Tensor, working: Working, watcher: Watcher) -> Tensor:
    """The tensor in that arithmetic, with `watcher` told of each slot as it is stored and before it is used."""
    optimizer = tensor.optimizer
    after = optimizer.after and _Watched(optimizer.after, watcher)
    return replace(
        tensor, optimizer=replace(optimizer, rule=_Watched(optimizer.rule, watcher), after=after), working=working
    )
