"""Updates many small tensors of one shape at once, side by side on the trial axis."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import batched
from typing import Any

import numpy as np

from optlab.arrays import Array
from optlab.engine.update import Tensor, update_tensor

_FEWEST = 4
_STACK_SIZE = 2**14  # its temporaries stay in the cache


def stacks(tensors: Sequence[Tensor]) -> Iterator[Sequence[Tensor]]:
    """All the tensors, in sets that get the same update. One that has too few like it is a set of its own."""
    alike: dict[Any, list[Tensor]] = defaultdict(list)
    for tensor in tensors:
        w, g = tensor.w, tensor.g
        if isinstance(g, np.ndarray) and 0 < w.size * _FEWEST <= _STACK_SIZE:
            alike[id(tensor.optimizer), tensor.step.t, w.shape, w.dtype, g.dtype].append(tensor)
        else:
            alike[id(tensor)].append(tensor)  # keeps its place, and so the order of sums across tensors
    for same in alike.values():
        yield from batched(same, _STACK_SIZE // same[0].w.size if len(same) >= _FEWEST else 1, strict=False)


def stacked(tensors: Sequence[Tensor]) -> tuple[Tensor, Callable[[Tensor], Callable[[], None]]]:
    """One tensor that stands for them all; and its work, which returns the function that stores the results."""

    def work(first: Tensor) -> Callable[[], None]:

        def across(parts: Array) -> Array:
            return first.working.enter(first.step.across(first.working.leave(parts).sum(keepdims=True)))

        w, g = _joined([each.w for each in tensors]), _joined([each.g for each in tensors])
        state = {slot: _joined([each.state[slot] for each in tensors]) for slot in first.state}
        result = update_tensor(replace(first, w=w, g=g, state=state, step=replace(first.step, across=across)))

        def store() -> None:
            _spread(result.w, [each.w for each in tensors])
            for slot, value in result.state.items():
                _spread(value, [each.state[slot] for each in tensors])

        return store

    return tensors[0], work


def _joined(arrays: list[Any]) -> Array:
    """Each tensor stays in one piece in memory, so that its sums are taken in the same order as alone."""
    return np.moveaxis(np.array(arrays)[..., 0], 0, -1)


def _spread(values: Array, arrays: list[Array]) -> None:
    whole = np.broadcast_to(values, (*arrays[0].shape[:-1], len(arrays)))
    for array, value in zip(arrays, np.moveaxis(whole, -1, 0)[..., None], strict=True):
        array[...] = value
