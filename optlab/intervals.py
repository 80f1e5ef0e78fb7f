"""Interval arithmetic: what NumPy code can give for any input between two bounds.

A truth value's bounds say whether it surely holds, and whether it may. A NaN bound says that nothing is known.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from optlab_schedules.curves import Array, Curve


class Bounds(NamedTuple):
    low: Array
    high: Array


def _hull(*values: Array) -> Bounds:
    return Bounds(reduce(np.minimum, values), reduce(np.maximum, values))


def corners(function: Callable[..., Array], a: Bounds, b: Bounds) -> Bounds:
    """For a function that moves one way in each argument."""
    firsts, seconds = (x[:1] if x.low is x.high else x for x in (a, b))
    return _hull(*(function(x, y) for x in firsts for y in seconds))


def _unless(unknown: Array, bounds: Bounds) -> Bounds:
    return Bounds(np.where(unknown, np.nan, bounds.low), np.where(unknown, np.nan, bounds.high))


def _has_zero(x: Bounds) -> Array:
    return (x.low <= 0) & (x.high >= 0)


def absolute(x: Bounds) -> Bounds:
    return Bounds(np.maximum(np.maximum(x.low, -x.high), 0.0), np.maximum(x.high, -x.low))


def _quotient(function: np.ufunc, a: Bounds, b: Bounds) -> Bounds:
    return _unless(_has_zero(b), corners(function, a, b))


def _remainder(a: Bounds, b: Bounds) -> Bounds:
    first, last = _quotient(np.floor_divide, a, b)
    stays, (low, high) = first == last, corners(np.remainder, a, b)
    wrapped = np.where(stays, low, np.minimum(b.low, 0)), np.where(stays, high, np.maximum(b.high, 0))
    return _unless(np.isnan(first + last), Bounds(*wrapped))


def _power(base: Bounds, exponent: Bounds) -> Bounds:
    """It turns at a base of 0, and below that it has a value only for whole exponents."""
    nearest_zero = np.clip(0.0, base.low, base.high)
    bounds = _hull(*corners(np.power, base, exponent), *(np.power(nearest_zero, end) for end in exponent))
    has_pole = _has_zero(base) & (exponent.low < 0)
    return _unless(has_pole | ((base.low < 0) & (exponent.low != exponent.high)), bounds)


def _passes(x: Bounds, phase: float, period: float) -> Array:
    return np.floor((x.high - phase) / period) >= np.ceil((x.low - phase) / period)


def _wave(function: np.ufunc, crest: float, x: Bounds) -> Bounds:
    low, high = _hull(*map(function, x))
    troughs, crests = (_passes(x, phase, 2 * np.pi) for phase in (crest + np.pi, crest))
    return Bounds(np.where(troughs, -1.0, low), np.where(crests, 1.0, high))


def _where(test: Bounds, yes: Bounds, no: Bounds) -> Bounds:
    either = np.minimum(yes.low, no.low), np.maximum(yes.high, no.high)
    return Bounds(*(np.where(test.low, yes[i], np.where(test.high, either[i], no[i])) for i in (0, 1)))


def _not(test: Bounds) -> Bounds:
    return Bounds(np.logical_not(test.high), np.logical_not(test.low))


def _less(a: Bounds, b: Bounds) -> Bounds:
    return Bounds(np.less(a.high, b.low), ~np.greater_equal(a.low, b.high))


def _equal(a: Bounds, b: Bounds) -> Bounds:
    return Bounds(np.equal(a.low, b.high) & np.equal(a.high, b.low), ~(np.less(a.high, b.low) | np.less(b.high, a.low)))


def _rising(function: Callable[..., Array], *operands: Bounds) -> Bounds:
    return Bounds(function(*(x.low for x in operands)), function(*(x.high for x in operands)))


_ROUNDING = {np.floor, np.ceil, np.trunc, np.rint, np.floor_divide}
_KEEPING_WHOLE = {np.add, np.subtract, np.multiply, np.remainder, np.maximum, np.minimum}
_RISING: list[Any] = [np.add, np.maximum, np.minimum, np.fmax, np.fmin, np.clip, np.positive, np.sign]
_RISING += [np.floor, np.ceil, np.trunc, np.rint]
_RISING += [np.sqrt, np.cbrt, np.exp, np.exp2, np.expm1, np.log, np.log2, np.log10, np.log1p]
_RISING += [np.sinh, np.tanh, np.arcsin, np.arctan, np.bitwise_and, np.bitwise_or, np.logical_and, np.logical_or]

OPERATIONS: dict[Any, Callable[..., Bounds]] = {
    **{function: partial(_rising, function) for function in _RISING},
    **{function: partial(_quotient, function) for function in (np.divide, np.floor_divide)},
    np.negative: lambda x: Bounds(-x.high, -x.low),
    np.subtract: lambda a, b: Bounds(a.low - b.high, a.high - b.low),
    np.multiply: partial(corners, np.multiply),
    np.remainder: _remainder,
    np.power: _power,
    np.absolute: absolute,
    np.square: lambda x: _rising(np.square, absolute(x)),
    np.cosh: lambda x: _rising(np.cosh, absolute(x)),
    np.hypot: lambda a, b: _rising(np.hypot, absolute(a), absolute(b)),
    np.cos: partial(_wave, np.cos, 0),
    np.sin: partial(_wave, np.sin, np.pi / 2),
    np.tan: lambda x: _unless(_passes(x, np.pi / 2, np.pi), _rising(np.tan, x)),
    np.arccos: lambda x: _hull(*map(np.arccos, x)),
    np.where: _where,
    np.less: _less,
    np.greater: lambda a, b: _less(b, a),
    np.less_equal: lambda a, b: _not(_less(b, a)),
    np.greater_equal: lambda a, b: _not(_less(a, b)),
    np.equal: _equal,
    np.not_equal: lambda a, b: _not(_equal(a, b)),
    np.invert: _not,
    np.logical_not: _not,
}


class _Ranges(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands in for an array, with bounds in the place of each number. What it cannot follow raises TypeError."""

    def __init__(self, bounds: Bounds, is_whole: bool, unknown: Array) -> None:
        self.bounds, self.is_whole = bounds, is_whole
        self.unknown = unknown
        """Shared by all that comes from one input: the places where the result will not be a bound after all."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        return self.__array_function__(ufunc if method == "__call__" else None, (), operands, options)

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        if function is np.searchsorted:  # an index must be a real array, so it is right only where the two ends agree
            first, last = (np.searchsorted(operands[0], end, **options) for end in self.bounds)
            self.unknown |= (first != last) | np.isnan(self.bounds.low + self.bounds.high)
            return first
        if function in (np.all, np.any):  # curves ask these only to take a short cut, and get none
            return function is np.any
        if options or function not in OPERATIONS:
            return NotImplemented
        low, high = OPERATIONS[function](*map(_bounds_of, operands))
        is_whole = function in _ROUNDING or (function in _KEEPING_WHOLE and all(map(_is_whole, operands)))
        if is_whole and function is np.remainder:  # n % 10 stops at 9, and bounds that say 10 would never be reached
            high = np.minimum(high, np.maximum(_bounds_of(operands[1]).high - 1, 0))
        # Plain numbers can go where bounds cannot, such as into a piece of the curve that these steps do not reach.
        return low if np.array_equal(low, high) else _Ranges(Bounds(low, high), is_whole, self.unknown)

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise TypeError("bounds are not an array")

    __bool__ = __array__


def _bounds_of(value: Any) -> Bounds:
    return value.bounds if isinstance(value, _Ranges) else Bounds(value, value)


def _is_whole(value: Any) -> bool:
    return value.is_whole if isinstance(value, _Ranges) else bool(np.all(np.floor(value) == value))


def bounds_between(curve: Curve, first: Array, last: Array) -> Bounds | None:
    """What the curve may be at the steps from each `first` to its `last`; None if it does more than can be followed."""
    steps = _Ranges(Bounds(first, last), is_whole=True, unknown=np.zeros(len(first), bool))
    try:
        with np.errstate(all="ignore"):
            bounds = _bounds_of(curve(steps))
    except TypeError, AttributeError:
        return None
    return _unless(steps.unknown, bounds)
