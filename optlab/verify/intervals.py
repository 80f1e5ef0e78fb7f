"""Intervals with rounding: the range that each result may lie in, once every operation has been rounded.

A rule runs on intervals as it does on arrays. Between operations of the engine an interval is kept as one complex
array, low + high * 1j, which can be indexed, copied and summed like any other. NaN bounds say that the result
need not be finite.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
lazy import ml_dtypes

from optlab.arrays import Array
from optlab.engine.rounding import Operand, as_type, index_into
from optlab.intervals import OPERATIONS, Bounds, absolute, corners


class NoBounds(Exception):
    """The rule uses an operation, such as a matrix product, that intervals do not follow."""


@dataclass(frozen=True)
class Rounding:
    """What one operation may do to its result in some type."""

    relative: float
    underflow: float
    largest: float

    def widened(
        self, low: Array, high: Array, times: float = 1.0, underflow: float | None = None
    ) -> tuple[Array, Array]:
        below = self._error(low, times, underflow)
        return low - below, high + (below if high is low else self._error(high, times, underflow))

    def _error(self, x: Array, times: float, underflow: float | None) -> Array:
        size, underflow = np.abs(x), self.underflow if underflow is None else underflow
        error = size * (self.relative * times)
        if underflow:
            error = np.maximum(error, np.minimum(size, underflow))  # never past zero, and zero stays exact
        return np.where(size > self.largest, np.nan, error) if (size > self.largest).any() else error


@cache
def rounding_in(dtype: np.dtype[Any]) -> Rounding:
    """Wide types get room for approximate roots and longer chains; float64 also for optlab's own rounding."""
    finfo: Any = ml_dtypes.finfo if dtype.name == "bfloat16" else np.finfo
    limits = finfo(dtype)
    relative = float(limits.eps) * {2: 0.5, 4: 1.0, 8: 2.0}[dtype.itemsize]
    # Processors may flush what is subnormal in float32. Subnormal float16 is normal there.
    underflow = float(limits.smallest_subnormal) / 2 if dtype == np.float16 else float(limits.smallest_normal)
    return Rounding(relative, underflow, float(limits.max))


def rounded(x: Array, dtype: np.dtype[Any]) -> Array:
    return np.asarray(x).astype(dtype).astype(np.float64)


def summing_error(count: int) -> float:
    """In roundings. No order of summing does worse than `count`, and their errors mostly cancel."""
    return min(count, 2 * math.sqrt(count)) / 2


class Interval(Operand):
    """`is_setting` marks a number that a kernel works out once, before it casts it to the arrays' type."""

    __slots__ = ("arithmetic", "divisor", "high", "is_setting", "low")

    def __init__(self, low: Array, high: Array, arithmetic: IntervalArithmetic, is_setting: bool = False) -> None:
        self.low, self.high, self.arithmetic, self.is_setting = low, high, arithmetic, is_setting
        self.divisor: Array | None = None
        """In float16, the least that it has just been divided by."""

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self.low)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.arithmetic.arrays

    @property
    def bounds(self) -> Bounds:
        return Bounds(self.low, self.high)

    @property
    def is_point(self) -> bool:
        return self.low is self.high

    def apply(self, function: Callable[..., Any], operands: Any, keywords: Any) -> Any:
        if any(isinstance(x, Operand) and not isinstance(x, Interval) for x in operands):
            return NotImplemented
        arrays = (x for x in operands if isinstance(x, Interval) and not x.is_setting)
        return next(arrays, self).arithmetic.apply(function, operands, keywords)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if not self.is_point:
            raise NoBounds
        return np.asarray(self.low, dtype)


def _product(a: Interval, b: Interval) -> Bounds:
    return OPERATIONS[np.square](a.bounds) if a is b else corners(np.multiply, a.bounds, b.bounds)


_EXACT: set[Any] = {np.negative, np.positive, np.absolute, np.sign, np.floor}
_EXACT |= {np.maximum, np.minimum, np.fmax, np.fmin, np.clip}
_EXACT |= {np.where, np.less, np.greater, np.less_equal, np.greater_equal, np.equal, np.not_equal}
_EXACT |= {np.invert, np.logical_not, np.bitwise_and, np.bitwise_or, np.logical_and, np.logical_or}
_RISING_ROUNDED = {np.sqrt, np.exp, np.expm1, np.log, np.log1p, np.tanh}
_REARRANGING = {index_into, np.reshape, np.moveaxis, np.swapaxes, np.transpose, np.expand_dims, np.broadcast_to}
_REARRANGING |= {np.zeros_like, np.ones_like, np.max, np.amax, np.min, np.amin, np.all, np.any}


@dataclass(frozen=True)
class IntervalArithmetic:
    arrays: np.dtype[Any]
    settings: np.dtype[Any]
    """The coarsest type in which a kernel may combine settings, as in 1 - b^t."""
    powers: np.dtype[Any] | None = None
    """The type in which b^t is known to be worked out."""
    rate: float = 1.0
    finite: bool = False
    """Bound only those outcomes that are finite."""

    def enter(self, array: Array) -> Interval:
        if isinstance(array, Interval):
            return array
        if np.iscomplexobj(array):
            return Interval(array.real, array.imag, self)
        point = np.asarray(array).astype(np.float64, copy=False)
        return Interval(point, point, self)

    def leave(self, value: Array) -> Array:
        value = self._interval(value)
        return packed(value.low, value.high)

    def setting(self, low: Any, high: Any = None) -> Interval:
        return Interval(low, low if high is None else high, self, is_setting=True)

    def _interval(self, value: Any) -> Interval:
        return value if isinstance(value, Interval) else self.setting(np.asarray(value)[()])

    def apply(self, function: Callable[..., Any], operands: Any, keywords: Any) -> Interval:
        intervals = [x for x in operands if isinstance(x, Interval)]
        if function is not np.power and intervals and all(x.is_setting and x.is_point for x in intervals):
            plain = (x.low if isinstance(x, Interval) else x for x in operands)
            return self.setting(function(*plain, **keywords))  # counts stay exact
        if function is as_type:
            (x,), other = operands, replace(self, arrays=keywords["dtype"])
            return Interval(*other._widened(rounding_in(other.arrays), x.low, x.high), other)
        if function in _REARRANGING:
            x, *rest = operands
            low, high = (function(end, *rest, **keywords) for end in (x.low, x.high))
            return Interval(low, high, self, x.is_setting)
        if function in (np.sum, np.mean):
            return Interval(*self._sum(function, *operands, **keywords), self)
        if keywords or any(isinstance(x, list | tuple) for x in operands):
            raise NoBounds
        xs = [self._interval(x) for x in operands]
        if not all(x.is_setting for x in xs):
            exponent = function is np.power
            xs = [self._cast(x) if x.is_setting and not exponent else x for x in xs]
            result = Interval(*self._bounds(function, xs, rounding_in(self.arrays)), self)
            return self._reordered(function, xs, result) if self.arrays == np.float16 else result
        if not all(x.is_point for x in xs):
            return self.setting(*self._bounds(function, xs, rounding_in(self.settings)))
        return self._power(xs[0].low, xs[1].low)

    def _reordered(self, function: Any, xs: list[Interval], result: Interval) -> Interval:
        """x * (y / z) may be worked out as x * y / z, where the product can underflow."""
        divisors = [x.divisor for x in xs if x.divisor is not None]
        if function is np.divide and not xs[1].is_setting:
            result.divisor = absolute(xs[1].bounds).low
        elif function is np.sqrt and divisors:
            result.divisor = np.sqrt(divisors[0])
        elif function is np.multiply and divisors and not any(x.is_setting for x in xs):
            error = np.fmin(rounding_in(self.arrays).underflow / divisors[0], absolute(result.bounds).high)
            result.low, result.high = result.low - error, result.high + error
        return result

    def _power(self, base: Any, exponent: Any) -> Interval:
        exact = np.power(float(base), float(exponent))
        if base >= 1 and base % 1 == 0 and exact in (0, 1):
            return self.setting(exact)
        if self.powers is not None and 0 < base < 1:
            return self.setting(rounded(rounded(base, self.powers) ** rounded(exponent, self.powers), self.powers)[()])
        # Rounding the base, or carrying the product along, costs up to a rounding per factor.
        return self.setting(*rounding_in(self.settings).widened(exact, exact, 1 + abs(exponent) / 2))

    def _cast(self, x: Interval) -> Interval:
        if np.asarray(x.low).dtype.kind != "f" or (x.is_point and np.ndim(x.low) == 0 and x.low in (0, 1, -1, 0.5, 2)):
            return x
        coarsest = max(rounding_in(self.arrays), rounding_in(self.settings), key=lambda r: r.relative)
        return self.setting(*self._widened(coarsest, x.low, x.high))

    def _widened(self, rounding: Rounding, low: Array, high: Array, **options: Any) -> tuple[Array, Array]:
        return (replace(rounding, largest=np.inf) if self.finite else rounding).widened(low, high, **options)

    def _bounds(self, function: Any, xs: list[Interval], rounding: Rounding) -> tuple[Array, Array]:
        if function in _EXACT:
            return OPERATIONS[function](*(x.bounds for x in xs))
        a, b = xs[0], xs[-1]
        if function is np.isfinite:
            return np.isfinite(a.low) & np.isfinite(a.high), np.ones(a.shape, bool)
        if function in (np.add, np.subtract):
            ends = OPERATIONS[function](a.bounds, b.bounds)
            # A sum that is subnormal is exact, unless it is flushed.
            return self._widened(rounding, *ends, underflow=0.0 if self.arrays == np.float16 else None)
        if function in (np.multiply, np.square) or (function is np.power and b.is_point and np.all(b.low == 2)):
            return self._widened(rounding, *_product(a, a if function is np.power else b))
        if function is np.divide:
            return self._widened(rounding, *self._quotient(a, b))
        low = np.maximum(a.low, 0.0) if self.finite and function in (np.sqrt, np.power) else a.low
        if function is np.power:
            return self._widened(rounding, *corners(np.power, Bounds(low, a.high), b.bounds), times=2)
        if function in _RISING_ROUNDED:
            return self._widened(rounding, function(low), function(a.high), times=1 if function is np.sqrt else 2)
        raise NoBounds

    def _quotient(self, a: Interval, b: Interval) -> tuple[Array, Array]:
        rounding = rounding_in(self.arrays)
        if self.arrays == np.float16 and not (a.is_setting or b.is_setting):
            # A kernel may first multiply one by the rate and the other by 1 - b^t, and lose digits to underflow there.
            a = Interval(*rounding.widened(a.low, a.high, 0.0, 12 * rounding.underflow / min(self.rate or 1, 1)), self)
            b = Interval(*rounding.widened(b.low, b.high, 0.0, 100 * rounding.underflow), self)
        low = np.where(b.low == 0, rounding.underflow, b.low) if self.finite else b.low
        if (through_zero := (low <= 0) & (b.high >= 0)).any():
            low = np.where(through_zero, np.nan, low)
        return corners(np.divide, a.bounds, Bounds(low, np.maximum(low, b.high)))

    def _sum(self, function: Any, x: Interval, *arguments: Any, **keywords: Any) -> tuple[Array, Array]:
        low, high, size = (function(end, *arguments, **keywords) for end in (x.low, x.high, absolute(x.bounds).high))
        error = size * self.sum_error(np.size(x.low) // max(np.size(low), 1))
        return self._widened(rounding_in(self.arrays), low - error, high + error)

    def sum_error(self, count: int) -> float:
        """Half precision is summed in float32."""
        wide = self.arrays if self.arrays.itemsize >= 4 else np.dtype(np.float32)
        return rounding_in(wide).relative * summing_error(count)


def packed(low: Array, high: Array) -> Array:
    both = np.empty(np.broadcast_shapes(np.shape(low), np.shape(high)), np.complex128)
    both.real, both.imag = low, high
    return both
