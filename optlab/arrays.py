"""Array helpers for rules and problems.

Inside the engine every array has one more axis at the end, for the trials of a sweep. A tensor of shape (3, 4) is
(3, 4, trials), and a swept setting is (trials,), so they broadcast. These helpers leave that last axis alone.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from optlab.specs.swept import Swept
from optlab_schedules.curves import Array

__all__ = ["Array", "Shape", "SparseGrad", "column", "matmul", "norm", "rms", "total", "transpose"]

type Shape = tuple[int, ...]


@dataclass(frozen=True)
class SparseGrad:
    """A gradient for some rows only. `values` has the shape of `indices`, followed by the shape of a row."""

    indices: Any
    values: Any


def total(x: Array) -> Array:
    return np.sum(x, axis=tuple(range(x.ndim - 1)))


def norm(x: Array) -> Array:
    return np.sqrt(total(x * x))


def rms(x: Array) -> Array:
    return np.sqrt(total(x * x) / max(math.prod(x.shape[:-1]), 1))


def transpose(x: Array) -> Array:
    return np.swapaxes(x, 0, 1)


def matmul(a: Array, b: Array) -> Array:
    """A matrix times a matrix or a vector, in each trial."""
    if hasattr(a, "matmul_by_trial") or hasattr(b, "matmul_by_trial"):
        return (a if hasattr(a, "matmul_by_trial") else b).matmul_by_trial(a, b)
    # A product for each trial: in one for all, BLAS would round a trial by how many there are.
    stacks = [np.moveaxis(x, -1, 0) for x in (a, b if b.ndim == 3 else b[:, None])]
    stacks = [x if x.shape[0] == 1 else np.copy(x, order="C") for x in stacks]
    product = np.copy(np.moveaxis(np.matmul(*stacks), 0, -1), order="C")
    return product if b.ndim == 3 else product[:, 0]


def column(values: Sequence[Any]) -> Array:
    """Numbers, any of which may be swept, as a vector with the trial axis."""
    if not any(isinstance(value, Swept) for value in values):
        return np.array(values, float)[:, None]
    return Swept.of(np.stack(np.broadcast_arrays(*values)).astype(float))
