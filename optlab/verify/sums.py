"""Lets a rule run on some rows of a tensor, by answering its sums over the whole from a list."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from optlab.arrays import Array, Shape
from optlab.engine.rounding import Operand
from optlab.engine.update import Working
from optlab.rules.arithmetic import type_of


class Indivisible(Exception):
    """The rule needs the whole tensor at once."""


class SumMissing(Exception):
    def __init__(self, part: Array, update: int, across: bool) -> None:
        self.part, self.update, self.across = part, update, across


class KnownSums:
    """Works as `inner` does."""

    def __init__(self, inner: Working, sums: Iterator[Array], update: int, shape: Shape) -> None:
        self.inner, self.sums, self.update, self.shape = inner, sums, update, shape

    def enter(self, array: Array) -> Rows:
        return array if isinstance(array, Rows) else Rows(self.inner.enter(array), self)

    def leave(self, value: Array) -> Array:
        return self.inner.leave(unwrapped(value))

    def across(self, part: Array) -> Rows:
        return self.whole(part, across=True)

    def whole(self, part: Array, across: bool) -> Rows:
        if (known := next(self.sums, None)) is None:
            raise SumMissing(self.leave(part), self.update, across)
        return self.enter(known)


class Rows(Operand):
    __slots__ = ("inner", "known")

    def __init__(self, inner: Array, known: KnownSums) -> None:
        self.inner, self.known = inner, known

    @property
    def shape(self) -> Shape:
        """That of the whole, so that a mean divides by the right number."""
        return (*self.known.shape, 1)

    @property
    def dtype(self) -> Any:
        return type_of(self.inner)

    @property
    def ndim(self) -> int:
        return int(self.inner.ndim)

    def apply(self, function: Callable[..., Any], operands: Any, keywords: Any) -> Any:
        if any(isinstance(x, Operand) and x.outermost for x in operands):
            return NotImplemented
        total = function is np.sum and keywords == {"axis": tuple(range(self.ndim - 1))}
        by_element = isinstance(function, np.ufunc) and function.signature is None
        if not (total or by_element or function in (np.where, np.clip, np.zeros_like, np.ones_like)):
            raise Indivisible
        result = function(*map(unwrapped, operands), **keywords)
        return self.known.whole(result, across=False) if total else Rows(result, self.known)


def unwrapped(value: Any) -> Any:
    return value.inner if isinstance(value, Rows) else value
