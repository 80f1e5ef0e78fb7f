"""Stores an update in the caller's arrays, by the quickest way that each tensor allows."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from optlab.arrays import Array, SparseGrad
from optlab.engine.choice import compiles_update
from optlab.engine.devices import module_of
from optlab.engine.rounding import DTYPES
from optlab.engine.stacking import stacked, stacks
from optlab.engine.update import Tensor, for_all, update_tensor, write
lazy from optlab.engine.compiled import large
lazy from optlab.engine.compiled.graph import Unrecordable

LARGE = 2**16
_BLOCK = 2**14  # a block's temporaries stay in the cache

type Store = Callable[[], None]
type Sketches = dict[Any, large.Sketch | None]


def update_in_place(tensors: Sequence[Tensor]) -> None:
    """All that can fail happens before anything is stored."""
    elements = sum(tensor.w.size for tensor in tensors if _is_large(tensor))
    sketches: Sketches = {}
    plans = [stacked(alike) if len(alike) > 1 else _plan(alike[0], elements, sketches) for alike in stacks(tensors)]
    for store in for_all([tensor for tensor, _ in plans], [work for _, work in plans]):
        store()


def _full_size(tensor: Tensor) -> list[Array]:
    return [tensor.w, tensor.g, *(slot for slot in tensor.state.values() if slot.shape == tensor.w.shape)]


def _is_large(tensor: Tensor) -> bool:
    least = LARGE if module_of(tensor.w) is np else 2  # on a GPU one kernel always beats a dozen
    if tensor.w.size < least or tensor.g is None or isinstance(tensor.g, SparseGrad):
        return False
    return all(map(_is_plain, _full_size(tensor)))


def _is_plain(array: Array) -> bool:
    is_float = array.dtype.name in DTYPES and array.dtype.isnative
    return bool(is_float and array.flags.c_contiguous and getattr(array.flags, "aligned", True))


def _plan(tensor: Tensor, elements: int, sketches: Sketches) -> tuple[Tensor, Callable[[Tensor], Store]]:
    if not _is_large(tensor):
        return tensor, _whole
    on_gpu = module_of(tensor.w) is not np
    compiles = compiles_update(elements, on_gpu)
    if on_gpu and not compiles:
        return tensor, _whole
    if not (sketch := _sketch(tensor, sketches)):
        return tensor, _whole
    if not compiles:
        return tensor, _whole if sketch.sums else _in_blocks
    if sketch.sums:
        return large.summing(tensor), large.update_with_sums
    return tensor, lambda _: partial(sketch.compiled, tensor)


def _sketch(tensor: Tensor, sketches: Sketches) -> large.Sketch | None:
    """Recording costs more than a small kernel does, so tensors that are alike share it."""
    arrays = _full_size(tensor)
    has_own_numbers = len(arrays) < 2 + len(tensor.state)
    kind = id(tensor.optimizer), tensor.step.t, tensor.w.shape, *(array.dtype for array in arrays)
    if has_own_numbers or kind not in sketches:
        sketches[kind] = None
        with suppress(Unrecordable):
            sketches[kind] = large.Sketch(tensor)
    return sketches[kind]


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
