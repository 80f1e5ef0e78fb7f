"""`Optimizer.init` and `Optimizer.step`: checks the user's arrays, and then updates them in place."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from optlab.arrays import Array, Shape, SparseGrad
from optlab.engine.devices import device_of, memory_errors, module_of
from optlab.engine.in_place import update_in_place
from optlab.engine.inputs import Tensors, as_gradient, as_parameters, as_shaped, check_apart, lined_up, tensor_names
from optlab.engine.rounding import Arithmetic, dtype_named
from optlab.engine.update import Tensor
from optlab.optimizers import Optimizer, Precision
from optlab.rules.rule import Slot, Step
from optlab.specs.checks import checked
from optlab.specs.parameters import Count
from optlab_schedules.errors import SpecError, brief, suggest
from optlab_schedules.schedule import values_at

__all__ = ["State", "Tensors", "init", "step"]


@dataclass
class State:
    count: int
    """The number of updates done."""
    slots: dict[str, Any]
    """By the framework's names. Each is a list or a dict like the parameters, with None for a tensor that lacks it."""
    skipped: dict[str | int, int] = field(default_factory=dict)
    """How many of the updates passed a tensor over."""


@dataclass(frozen=True)
class Types:
    state: np.dtype[Any]
    compute: np.dtype[Any]
    master: str | None


def types_for(precision: Precision, dtype: np.dtype[Any]) -> Types:
    master = precision.master if dtype.itemsize < 4 else None
    usual = np.dtype(np.float32) if master else dtype
    kept = np.dtype(np.float32) if precision.widens_state and usual.itemsize < 4 else usual
    state = dtype_named(precision.state) if precision.state else kept
    widest = state if state.itemsize > usual.itemsize else usual
    widest = np.dtype(np.float32) if precision.widens_half and widest.itemsize < 4 else widest
    return Types(state, dtype_named(precision.compute) if precision.compute else widest, master)


def slot_type(slot: Slot, dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Frameworks keep counts and products out of half precision."""
    return np.dtype(np.float32) if slot.shape == () and dtype.itemsize < 4 else dtype


def new_slot(slot: Slot, w: Array, dtype: np.dtype[Any], trials: Shape = ()) -> Array:
    """`trials` is the shape of the trial axis, if `w` has one."""
    if isinstance(slot.start, str):
        return w.astype(dtype)
    xp, shape, dtype = module_of(w), w.shape if slot.shape is None else (*slot.shape, *trials), slot_type(slot, dtype)
    if getattr(slot.start, "ndim", 0):
        return xp.broadcast_to(xp.asarray(np.asarray(slot.start, dtype)), shape).copy()
    return xp.full(shape, slot.start, dtype) if slot.start else xp.zeros(shape, dtype)


def stored_slots(optimizer: Optimizer, w: Array, count: int = 0) -> dict[str, tuple[Slot, np.dtype[Any]]]:
    """What is kept for one tensor, by the framework's names."""
    types = types_for(optimizer.precision, w.dtype)
    slots = (*optimizer.slots_for(w.shape, count), *map(Slot, optimizer.idle_slots))
    stored = {optimizer.stored_as(slot.name)[0]: (slot, types.state) for slot in slots}
    return stored | ({types.master: (Slot(types.master, "parameter"), np.dtype(np.float32))} if types.master else {})


def init(optimizer: Optimizer, params: Tensors, given: Mapping[str, Any] | None, count: int) -> State:
    arrays, count = as_parameters(params, writable=False), checked("count", count, Count)
    check_apart(arrays)
    members = optimizer.for_tensors(tensor_names(arrays), [w.shape for w in arrays.values()])
    kinds = {key: (id(member), w.shape, w.dtype) for (key, w), member in zip(arrays.items(), members, strict=True)}
    examples = dict(zip(kinds.values(), zip(members, arrays.values(), strict=True), strict=True))
    layouts = {kind: stored_slots(member, w, count) for kind, (member, w) in examples.items()}
    layout = {key: layouts[kind] for key, kind in kinds.items()}
    names = list(dict.fromkeys(name for stored in layouts.values() for name in stored))
    if not isinstance(given, Mapping | None):
        raise SpecError(f"slots must map slot names to arrays like the parameters, not {brief(repr(given))}.")
    for name in (given or {}).keys() - set(names):
        raise SpecError(f"{optimizer.name or 'the optimizer'} has no slot {name}. {suggest(str(name), names)}")
    slots: dict[str, Any] = {}
    for name in names:
        start = lined_up(given[name], arrays, f"slot {name}", partial=True) if given and name in given else {}
        values = {}
        with np.errstate(all="ignore"), memory_errors():
            for key, w in arrays.items():
                kept = layout[key].get(name)
                with device_of(w):
                    value = values[key] = new_slot(kept[0], w, kept[1]) if kept else None
                if start.get(key) is not None:
                    if value is None:
                        raise SpecError(f"tensor {key} has no slot {name}. Leave it out.")
                    value[...] = as_shaped(start[key], value, f"slot {name} of tensor {key}")
        slots[name] = values if isinstance(params, Mapping) else list(values.values())
    return State(count, slots)


def step(optimizer: Optimizer, params: Tensors, grads: Tensors, state: State) -> None:
    with np.errstate(all="ignore"), memory_errors():
        tensors, stored = _prepare(optimizer, params, grads, state)
        with device_of(next((tensor.w for tensor in tensors.values()), None)):
            update_in_place(list(tensors.values()))
        for key, tensor in tensors.items():
            if key in stored:
                stored[key][...] = tensor.w[..., 0]
            if tensor.g is None:
                state.skipped[key] = state.skipped.get(key, 0) + 1
    state.count += 1


def _prepare(
    optimizer: Optimizer, params: Tensors, grads: Tensors, state: State
) -> tuple[dict[str | int, Tensor], dict[str | int, Array]]:
    """The checked inputs of the next update; and the parameters that a master copy stands in for."""
    if not isinstance(state, State):
        raise SpecError(f"state must be what init returned, not {brief(repr(state))}.")
    arrays = as_parameters(params, writable=True)
    gradients = lined_up(optimizer.aggregate(grads) if optimizer.aggregate else grads, arrays, "the gradients")
    members = optimizer.for_tensors(tensor_names(arrays), [w.shape for w in arrays.values()])
    shared: dict[tuple[int, Shape, np.dtype[Any], int], _Shared] = {}
    now = {id(member): at_update(member, state.count) for member in {id(m): m for m in members}.values()}
    tensors, copied = {}, {}
    for (key, w), member in zip(arrays.items(), members, strict=True):
        t = state.count + 1 - (0 if member.counts_skips else state.skipped.get(key, 0))
        if (kind := (id(member), w.shape, w.dtype, t)) not in shared:
            shared[kind] = _Shared.of(*now[id(member)], w, t, state.count)
        alike, g = shared[kind], as_gradient(gradients[key], w, key)
        slots = {slot: _held(state, name, key, shape)[..., None] for slot, name, shape in alike.slots}
        if alike.master:
            copied[key], w = w, _held(state, alike.master, key, w.shape)
        tensors[key] = Tensor(alike.optimizer, w[..., None], with_trial_axis(g), slots, alike.step, alike.working)
    return tensors, copied


@dataclass(frozen=True)
class _Shared:
    """What is the same for tensors of one optimizer, shape, type and count."""

    optimizer: Optimizer
    step: Step
    working: Arithmetic
    slots: list[tuple[str, str, Shape]]
    """The rule's name for each, the framework's, and its shape."""
    master: str | None

    @staticmethod
    def of(optimizer: Optimizer, lr: np.float64, w: Array, t: int, count: int) -> _Shared:
        if optimizer.rate_factor is not None and t <= count:  # a time decay goes by the tensor's own count
            lr = np.float64(values_at(optimizer.base_schedule.curve, count) * values_at(optimizer.rate_factor, t - 1))
        types = types_for(optimizer.precision, w.dtype)
        working = Arithmetic(types.compute, module_of(w), optimizer.precision.rounds_settings)
        slots = [
            (slot.name, optimizer.stored_as(slot.name)[0], w.shape if slot.shape is None else slot.shape)
            for slot in optimizer.slots_for(w.shape)
        ]
        return _Shared(optimizer, Step(np.float64(t), lr), working, slots, types.master)


def with_trial_axis(g: Array | SparseGrad | None) -> Array | SparseGrad | None:
    return replace(g, values=g.values[..., None]) if isinstance(g, SparseGrad) else None if g is None else g[..., None]


def at_update(optimizer: Optimizer, n: int) -> tuple[Optimizer, np.float64]:
    """The optimizer with the momentum of update n, and that update's rate."""
    schedule = optimizer.schedule
    if schedule.unit == "epoch" and n:
        raise SpecError(
            "the schedule counts epochs, so the rate of a later update is not known. Add --steps-per-epoch N."
        )
    if schedule.feedback:
        raise SpecError(
            f"{schedule.name} follows the loss, which a single update does not have. Use `run`, or --metric."
        )
    if schedule.momentum is not None:
        optimizer = replace(optimizer, rule=optimizer.rule.with_momentum(float(values_at(schedule.momentum, n))))
    return optimizer, np.float64(values_at(schedule.curve, n))


def _held(state: State, name: str, key: str | int, shape: Shape) -> Array:
    try:
        value = state.slots[name][key]
    except LookupError, TypeError:
        value = None
    if getattr(value, "shape", None) != shape:
        raise SpecError(
            f"the state has no slot {name} that fits tensor {key}. Make it with this optimizer's init(params)."
        )
    return value
