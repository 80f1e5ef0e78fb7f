"""The inputs of some updates, and someone's results for them, tensor by tensor."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from optlab.arrays import Array, Shape, SparseGrad
from optlab.engine.stepping import Types, types_for
from optlab.optimizers import Optimizer

PARAMETER = ""
"""Stands for the parameter, among the names of its slots."""

_SMALL_TABLE = 64

type Values = dict[str, Array]
"""One tensor's parameter and slots, by the framework's names."""
type Gradient = Array | SparseGrad | None


@dataclass(frozen=True)
class Track:
    """One tensor, or some of its rows, through the updates. Its arrays keep the types that they came in."""

    name: str
    shape: Shape
    dtype: np.dtype[Any]
    optimizer: Optimizer
    start: Values
    """Slots that are left out start as usual."""
    grads: tuple[Gradient, ...]
    skipped: int = 0
    expected: Values = field(default_factory=dict)
    digits: Mapping[str, int] = frozendict()
    """The significant digits of those expected values that were written out in decimals."""
    divisible: bool = False
    """Rows can be updated apart from each other, given the `sums`."""
    sums: Mapping[int, Sequence[Array]] | None = None
    """The sums over whole tensors that each update asks for, in turn."""
    rows: range | Array | None = None
    """Which rows these are, if not all."""

    @property
    def w(self) -> Array:
        return self.start[PARAMETER]

    @property
    def types(self) -> Types:
        return types_for(self.optimizer.precision, self.dtype)

    @property
    def is_sparse(self) -> bool:
        return any(isinstance(g, SparseGrad) for g in self.grads)

    @property
    def row_size(self) -> int:
        return math.prod(self.w.shape[1:])

    def flattened(self) -> Track:
        """With each element as a row of its own."""
        return self._mapped(lambda array: array.reshape(-1), None)

    def take(self, rows: range | Array) -> Track:
        """Some rows, in rising order."""
        index = slice(rows.start, rows.stop) if isinstance(rows, range) else rows
        part = replace(self._mapped(lambda array: array[index], rows), rows=rows)
        if rows[0] == 0:
            return part
        # What is kept once for the whole tensor is judged once, with the first row.
        return replace(
            part, expected={k: a for k, a in part.expected.items() if self.expected[k].shape == self.w.shape}
        )

    def _mapped(self, change: Callable[[Array], Array], rows: range | Array | None) -> Track:
        def full_size(array: Gradient) -> Gradient:
            if isinstance(array, SparseGrad):
                return _within(array, np.asarray(rows))
            return change(array) if array is not None and array.shape == self.w.shape else array

        return replace(
            self,
            start={key: full_size(array) for key, array in self.start.items()},
            expected={key: full_size(array) for key, array in self.expected.items()},
            grads=tuple(map(full_size, self.grads)),
        )

    def positions(self, local: Array) -> Array:
        """Where these of its elements lie in the whole tensor, counted flat."""
        if self.rows is None:
            return local
        row, column = np.divmod(local, self.row_size)
        return (row + self.rows.start if isinstance(self.rows, range) else self.rows[row]) * self.row_size + column


def _within(g: SparseGrad, rows: Array) -> SparseGrad:
    listed = np.flatnonzero((g.indices >= rows[0]) & (g.indices <= rows[-1]))
    at = np.searchsorted(rows, g.indices[listed])
    kept = rows[at] == g.indices[listed]
    return SparseGrad(at[kept], g.values[listed[kept]])


@dataclass(frozen=True)
class Miscount:
    """How a kernel's idea of the count differs from the true one."""

    in_rule: int = 0
    in_schedule: int = 0
    stuck: bool = False


@dataclass(frozen=True)
class Case:
    tracks: tuple[Track, ...]
    count: int = 0
    repeat: int = 1
    miscount: Miscount = Miscount()
    joint: bool = True
    """The tensors can be updated only together."""

    @property
    def size(self) -> int:
        return sum(track.w.size for track in self.tracks)

    @property
    def updates(self) -> int:
        return self.repeat * len(self.tracks[0].grads)

    def of(self, *tracks: Track) -> Case:
        return replace(self, tracks=tracks)


def optimizers_of(case: Case) -> list[Optimizer]:
    return list({id(track.optimizer): track.optimizer for track in case.tracks}.values())


def with_optimizers(case: Case, change: Callable[[Optimizer], Optimizer]) -> Case:
    changed = {id(optimizer): change(optimizer) for optimizer in optimizers_of(case)}
    # A group is known by its transforms, which its tensors must go on sharing.
    shared = {id(optimizer.before): changed[id(optimizer)].before for optimizer in optimizers_of(case)}
    for optimizer in optimizers_of(case):
        changed[id(optimizer)] = replace(changed[id(optimizer)], before=shared[id(optimizer.before)])
    return case.of(*(replace(track, optimizer=changed[id(track.optimizer)]) for track in case.tracks))


def listed_rows(case: Case) -> Case:
    """With only the rows that the gradients list, of each large table whose other rows no update touches."""

    def cut(track: Track) -> Track:
        optimizer, grads = track.optimizer, [g for g in track.grads if g is not None]
        if track.w.size <= _SMALL_TABLE or track.rows is not None or track.w.shape != track.shape:
            return track
        if not optimizer.skips_absent_rows or optimizer.after or not all(isinstance(g, SparseGrad) for g in grads):
            return track
        rows = np.unique(np.concat([np.empty(0, np.int64), *(g.indices for g in grads)]))
        return track.take(rows if rows.size else np.zeros(1, np.int64))

    tracks = [cut(track) if track.is_sparse else track for track in case.tracks]
    return case if all(map(operator.is_, tracks, case.tracks, strict=True)) else case.of(*tracks)


def cast(array: Gradient, dtype: np.dtype[Any]) -> Any:
    if isinstance(array, SparseGrad):
        return replace(array, values=cast(array.values, dtype))
    return None if array is None else array.astype(dtype, copy=False)
