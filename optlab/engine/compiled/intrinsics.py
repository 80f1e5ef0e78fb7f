"""What Numba kernels call. A call into the C library stops a loop from vectorising, so the common functions are
written out here in arithmetic, good to about the last bit."""

import math
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

inlined: Any = numba.njit(fastmath={"contract"}, error_model="numpy", forceinline=True)

_LN2_HIGH, _LN2_LOW = 0.693145751953125, 1.42860682030941723212e-6  # k * the first is exact
_ROUNDER = 1.5 * 2.0**52  # adding it leaves a whole number in the low bits
_EXPM1 = tuple(1 / math.factorial(k) for k in range(13, 1, -1))
_ATANH = tuple(2 / k for k in range(21, 1, -2))
_SINE = tuple((-1) ** (k // 2) / math.factorial(k) for k in range(21, 1, -2))
_PI_PARTS = math.pi, 1.2246467991473532e-16, -2.9947698097183397e-33  # their sum is pi to 160 bits
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))


@intrinsic
def select(context: Any, test: Any, yes: Any, no: Any) -> Any:
    """A choice with no branch, which also compiles much faster than one."""
    return yes(numba.boolean, yes, yes), lambda _, builder, signature, args: builder.select(*args)


@intrinsic
def _fused(context: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c with one rounding, on any processor."""
    return c(c, c, c), lambda _, builder, signature, args: builder.fma(*args)


@numba.njit
def aligned(size: int, dtype: Any) -> Any:
    """A vector that straddles two cache lines costs two loads."""
    space = np.empty(size + 16, dtype)
    return space[(-np.int64(space.ctypes.data) & 63) // space.itemsize :]


@inlined
def all_same(values: Any, first: int, count: int) -> bool:
    same = True
    for i in range(count):
        same &= values[first + i] == values[first]
    return same


@numba.njit(fastmath={"reassoc"})
def added(terms: Any, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += terms[i]
    return total


def _horner(coefficients: tuple[float, ...]) -> Any:
    """For an even number of coefficients, the highest first."""

    def polynomial(x: float) -> float:
        odd, even, square = coefficients[0], coefficients[1], x * x  # two short chains instead of one long one
        for i in range(2, len(coefficients), 2):
            odd, even = odd * square + coefficients[i], even * square + coefficients[i + 1]
        return odd * x + even

    return inlined(polynomial)


_expm1_series, _atanh_series, _sine_series = map(_horner, (_EXPM1, _ATANH, _SINE))


@inlined
def _power_of_two(k: int) -> Any:
    return np.int64((k + 1023) << 52).view(np.float64)


@inlined
def _reduced(x: float) -> tuple[Any, float]:
    """k and p, with exp(x) = 2^k * (1 + p)."""
    x = select(x > 710.0, 710.0, select(x < -746.0, -746.0, x))
    shifted = x * (1 / math.log(2)) + _ROUNDER
    k = shifted - _ROUNDER
    r = x - k * _LN2_HIGH - k * _LN2_LOW
    return np.float64(shifted).view(np.int64) - np.float64(_ROUNDER).view(np.int64), r + r * r * _expm1_series(r)


@inlined
def exp(x: float) -> Any:
    k, p = _reduced(x)
    return (1 + p) * _power_of_two(k >> 1) * _power_of_two(k - (k >> 1))  # in two halves, to reach both ends


@inlined
def expm1(x: float) -> Any:
    k, p = _reduced(select(x < -40.0, -40.0, x))
    half = _power_of_two(k - 1)
    return select(abs(x) < 1e-300, x, 2 * (half * p + (half - 0.5)))


@inlined
def tanh(x: float) -> float:
    grown = expm1(2 * select(abs(x) > 20.0, 20.0, abs(x)))
    return math.copysign(grown / (grown + 2), x)


@inlined
def _log(x: float, minus_one: float) -> Any:
    """x = 2^k * (1 + f), with 1 + f near 1. Where k is 0, f is `minus_one`, which the caller may know better."""
    tiny = x < 1e-300
    bits = np.float64(select(tiny, x * 2.0**200, x)).view(np.int64)
    k = (bits - _SQRT_HALF_BITS) >> 52
    f = select(k == 0, minus_one, np.int64(bits - (k << 52)).view(np.float64) - 1)
    s = f / (2 + f)
    whole = np.float64(np.int32(k)) - select(tiny, 200.0, 0.0)
    result = whole * _LN2_HIGH + (f - s * (f - s * s * _atanh_series(s * s)) + whole * _LN2_LOW)
    return select((x > 0) & (x < math.inf), result, select(x == 0, -math.inf, select(x > 0, x, math.nan)))


@inlined
def log(x: float) -> Any:
    return _log(x, x - 1)


@inlined
def log1p(x: float) -> Any:
    return _log(1 + x, x)


@inlined
def _wave(x: float, offset: float) -> Any:
    """sin(x - offset * pi). Past 1e15, where neighbouring floats are a good part of a turn apart, just in [-1, 1]."""
    half_turns = np.rint(x * (1 / math.pi) - offset)
    for part in _PI_PARTS:
        x = _fused(-(half_turns + offset), part, x)
    x = select(abs(x) > 2.0, 0.0, x)
    sine = x + x * (x * x) * _sine_series(x * x)
    sine = select(abs(sine) > 1.0, math.copysign(1.0, sine), sine)
    return select(half_turns == 2 * np.rint(half_turns / 2), sine, -sine)


@inlined
def sin(x: float) -> Any:
    return _wave(x, 0.0)


@inlined
def cos(x: float) -> Any:
    return _wave(x, -0.5)
