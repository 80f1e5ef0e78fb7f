"""The steps that rules share, each rounded where frameworks round it. In float32 and float64 they are plain algebra."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Literal

import numpy as np
lazy import ml_dtypes

from optlab import arrays
from optlab.arrays import Array
from optlab.engine.devices import module_of
from optlab.engine.rounding import Arithmetic, Rounded, dtype_named
from optlab_schedules.errors import SpecError

type Dtype = Literal["float64", "float32", "float16", "bfloat16"]


def _is_half(x: Array) -> bool:
    return isinstance(x, Rounded) and x.arithmetic.dtype.itemsize < 4


def fused(formula: Callable[..., Array]) -> Callable[..., Array]:
    """Arithmetic that applies settings in float32 does the whole formula in float32 too, and rounds once."""

    @wraps(formula)
    def apply(x: Array, *more: Array) -> Array:
        if _is_half(x) and not x.arithmetic.rounds_settings:
            return x.__array_function__(formula, (), (x, *more), {})
        return formula(x, *more)

    return apply


norm, rms = fused(arrays.norm), fused(arrays.rms)


@fused
def add_scaled(x: Array, scale: Array, y: Array) -> Array:
    return x + scale * y


@fused
def add_product(x: Array, scale: Array, y: Array, z: Array) -> Array:
    return x + scale * (y * z)


@fused
def add_quotient(x: Array, scale: Array, y: Array, z: Array) -> Array:
    return x + scale * (y / z)


@fused
def weighted(x: Array, x_weight: Array, y: Array, y_weight: Array) -> Array:
    return x_weight * x + y_weight * y


def blend(old: Array, new: Array, keep: Array, dtype: Dtype | None = None) -> Array:
    """One step of a moving average, whose past is stored as `dtype`."""
    return weighted(old, keep, new, 1 - keep) if dtype is None else decayed(old, keep, dtype) + (1 - keep) * new


def decayed(old: Array, keep: Array, dtype: Dtype | None) -> Array:
    """`keep * old`. If `old` is stored in half precision, so are `keep` and the product."""
    return converted(keep * in_type(old, dtype), like=old) if _narrows(old, dtype) else keep * old


def stored(x: Array, dtype: Dtype | None) -> Array:
    return converted(in_type(x, dtype), like=x) if _narrows(x, dtype) else x


def _narrows(x: Array, dtype: Dtype | None) -> bool:
    if dtype is None or (dtype in ("float32", "float64") and not _is_half(x)):
        return False
    if _is_half(x) and dtype != type_of(x).name:
        raise SpecError(
            f"a slot in {dtype} (mu_dtype, accumulator_dtype, dtype_momentum) beside an update in {type_of(x).name} "
            f"is not computed. Write '{type_of(x).name}' there, or widen every slot with --state-dtype float32."
        )
    return True


def type_of(x: Array) -> np.dtype[Any]:
    return np.dtype(x.arithmetic.dtype if isinstance(x, Rounded) else x.dtype)


def machine_epsilon(x: Array) -> float:
    return float((ml_dtypes.finfo if type_of(x).itemsize < 4 else np.finfo)(type_of(x)).eps)


def in_type(x: Array, dtype: Any, rounds_settings: bool = True) -> Array:
    """The array, with all further arithmetic on it done in another type."""
    xp = x.arithmetic.xp if isinstance(x, Rounded) else module_of(x)
    return Arithmetic(dtype_named(dtype), xp, rounds_settings).enter(x)


def converted(x: Array, like: Array) -> Array:
    if isinstance(like, Rounded):
        return like.arithmetic.enter(x)
    return (x.array if isinstance(x, Rounded) else x).astype(like.dtype)


def setting_like(value: Array, like: Array) -> Array:
    """A setting, with arithmetic on it done in half precision if the array's is."""
    half = _is_half(like) and like.arithmetic.rounds_settings
    return like.arithmetic.enter(np.asarray(value, float)) if half else value
