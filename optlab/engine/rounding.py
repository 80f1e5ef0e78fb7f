"""Arithmetic in a chosen floating-point type, on any device."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np
lazy import ml_dtypes

from optlab.arrays import Array, matmul
from optlab.engine.devices import module_of
from optlab_schedules.errors import SpecError, brief
lazy from optlab.optimizers import Optimizer

DTYPES = ("float64", "float32", "float16", "bfloat16")


@cache
def dtype_named(name: str) -> np.dtype[Any]:
    if name not in DTYPES:
        raise SpecError(f"the type is {brief(repr(name))}, but must be one of {', '.join(DTYPES)}.")
    return np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)


def with_types(optimizer: Optimizer, state_dtype: str | None = None, compute_dtype: str | None = None) -> Optimizer:
    """The optimizer with its slots kept, and its arithmetic done, in these types. None leaves either as it is."""
    given = {"state": state_dtype, "compute": compute_dtype}
    types: dict[str, Any] = {role: dtype_named(str(name)).name for role, name in given.items() if name is not None}
    if not types:
        return optimizer
    latest = optimizer.latest
    return replace(
        optimizer,
        precision=replace(optimizer.precision, **types),
        latest=latest and (lambda: with_types(latest(), state_dtype, compute_dtype)),
    )


@dataclass(frozen=True)
class Arithmetic:
    """Rules see arrays that have been through `enter`; results come back through `leave`.

    Settings are worked out in float64 and then cast, and every operation's result is rounded to `dtype`.
    Half-precision operations go through float32, as they do in hardware.
    """

    dtype: np.dtype[Any]
    xp: ModuleType = np
    rounds_settings: bool = True

    @property
    def wide(self) -> np.dtype[Any]:
        return self.dtype if self.dtype.itemsize >= 4 else np.dtype(np.float32)

    def enter(self, array: Array) -> Array:
        if hasattr(array := self.leave(array), "entering"):  # a stand-in of the verifier's or the recorder's
            return array.entering(self)
        array = self.xp.asarray(array)
        if self.xp is np and self.dtype == np.float64:
            return array.astype(np.float64, copy=False)
        return Rounded(self.round(array), self)

    def leave(self, value: Array) -> Array:
        return value.array if isinstance(value, Rounded) else value

    def round(self, array: Array) -> Array:
        if self.xp is not np and module_of(array) is not np and self.dtype.name == "bfloat16":
            wide = array.astype(np.float32, copy=False)  # CuPy may lack the type, so round to nearest even by hand
            bits = wide.view(np.uint32)
            return np.where(wide != wide, wide, ((bits + 0x7FFF + ((bits >> 16) & 1)) & 0xFFFF0000).view(np.float32))
        return array.astype(self.dtype, copy=False).astype(self.wide, copy=False)

    def operand(self, value: Any) -> Any:
        if isinstance(value, Rounded):
            return value.array
        if isinstance(value, list | tuple):
            return type(value)(self.operand(item) for item in value)
        if not isinstance(value, float | np.generic | np.ndarray):
            return value
        host = np.asarray(value)
        if host.dtype.kind == "f":
            host = self.round(host) if self.rounds_settings else host.astype(self.wide)
        return self.xp.asarray(host) if host.ndim else host[()]

    def result(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self.result, value))
        return Rounded(self.round(value) if value.dtype.kind == "f" else value, self)


class Operand(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands in for an array in a rule, and hands every operation on it to `apply`."""

    __slots__ = ()
    outermost = False
    """Other stand-ins leave an operation to this one."""

    def apply(self, function: Callable[..., Any], operands: Any, keywords: Any) -> Any:
        raise NotImplementedError

    def __getitem__(self, index: Any) -> Any:
        return self.apply(index_into, (self,), {"index": index})

    def astype(self, dtype: np.dtype[Any]) -> Any:
        return self.apply(as_type, (self,), {"dtype": dtype})

    def entering(self, arithmetic: Arithmetic) -> Any:
        return self.astype(arithmetic.dtype)

    def __bool__(self) -> bool:
        raise TypeError("a rule may branch on its settings only; use np.where")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, out: Any = None) -> Any:
        return self.apply(getattr(ufunc, method) if method != "__call__" else ufunc, operands, {})

    def __array_function__(self, function: Callable[..., Any], types: Any, operands: Any, keywords: Any) -> Any:
        return self.apply(function, operands, keywords)


def index_into(array: Array, index: Any) -> Array:
    return array[index]


def as_type(array: Array, dtype: np.dtype[Any]) -> Array:
    return array.astype(dtype)


class Rounded(Operand):
    """An array whose every operation is done in one `Arithmetic`."""

    __slots__ = ("arithmetic", "array")

    def __init__(self, array: Array, arithmetic: Arithmetic) -> None:
        self.array, self.arithmetic = array, arithmetic

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def matmul_by_trial(self, a: Array, b: Array) -> Any:
        return self.apply(matmul, (a, b), {})

    def apply(self, function: Callable[..., Any], operands: Any, keywords: Any) -> Any:
        return self.arithmetic.result(function(*map(self.arithmetic.operand, operands), **keywords))
