"""Stores an update in the caller's arrays, by the quickest way that each tensor allows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from optlab.arrays import Array, SparseGrad
from optlab.engine.choice import compiles_update
from optlab.engine.devices import module_of
from optlab.engine.rounding import Arithmetic
from optlab.engine.stacking import stacked, stacks
from optlab.engine.update import Tensor, for_all, update_tensor, write
lazy from optlab.engine.compiled import large
lazy from optlab.engine.compiled.targets import target_for

LARGE = 2**16
_BLOCK = 2**14  # a block's temporaries stay in the cache

type Store = Callable[[], None]


def update_in_place(tensors: Sequence[Tensor]) -> None:
    """All that can fail happens before anything is stored."""
    elements = sum(tensor.w.size for tensor in tensors if _is_large(tensor))
    plans = [stacked(alike) if len(alike) > 1 else _plan(alike[0], elements) for alike in stacks(tensors)]
    for store in for_all([tensor for tensor, _ in plans], [work for _, work in plans]):
        store()


def _full_size(tensor: Tensor) -> list[Array]:
    return [tensor.w, tensor.g, *(slot for slot in tensor.state.values() if slot.shape == tensor.w.shape)]


def _is_large(tensor: Tensor) -> bool:
    if tensor.w.size < LARGE or tensor.g is None or isinstance(tensor.g, SparseGrad):
        return False
    return all(array.flags.c_contiguous and getattr(array.flags, "aligned", True) for array in _full_size(tensor))


def _plan(tensor: Tensor, elements: int) -> tuple[Tensor, Callable[[Tensor], Store]]:
    if not _is_large(tensor) or (sums := large.sums_needed(tensor)) is None:
        return tensor, _whole
    assert isinstance(tensor.working, Arithmetic)
    xp, dtype = module_of(tensor.w), tensor.working.dtype
    native = all(kind in (np.float32, np.float64) for kind in (dtype, *(array.dtype for array in _full_size(tensor))))
    if native and compiles_update(elements, on_gpu=xp is not np) and (xp is np or not sums):
        return large.recording(tensor, dtype.name, target_for(xp)), large.compiled_update
    return tensor, _whole if sums or xp is not np else _in_blocks


def _whole(tensor: Tensor) -> Store:
    return partial(write, tensor, update_tensor(tensor))


def _in_blocks(tensor: Tensor) -> Store:
    def block(array: Array, first: int) -> Array:
        # Each block works on its own copy of a scalar slot, and the last one's is kept.
        if array.shape != tensor.w.shape:
            return array if first + _BLOCK >= tensor.w.size else array.copy()
        return array.reshape(-1, 1)[first : first + _BLOCK]

    def store() -> None:
        for first in range(0, tensor.w.size, _BLOCK):
            state = {slot: block(array, first) for slot, array in tensor.state.items()}
            _whole(replace(tensor, w=block(tensor.w, first), g=block(tensor.g, first), state=state))()

    return store
