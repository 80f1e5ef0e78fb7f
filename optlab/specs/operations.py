"""The arithmetic that a spec may use. On numbers it is Python's, within limits; on a lambda's variable it builds
a formula."""

import ast
import math
import operator
import re
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from optlab.specs.swept import Swept
from optlab_schedules.errors import SpecError
from optlab_schedules.formulas import Operation, Variable

MAX_ITEMS = 10_000
MAX_INTEGER = 10**308

OPERATORS: dict[type[ast.AST], tuple[Callable[..., Any], np.ufunc]] = {
    ast.Add: (operator.add, np.add),
    ast.Sub: (operator.sub, np.subtract),
    ast.Mult: (operator.mul, np.multiply),
    ast.Div: (operator.truediv, np.divide),
    ast.FloorDiv: (operator.floordiv, np.floor_divide),
    ast.Mod: (operator.mod, np.remainder),
    ast.Pow: (operator.pow, np.power),
    ast.USub: (operator.neg, np.negative),
    ast.UAdd: (operator.pos, np.positive),
    ast.Lt: (operator.lt, np.less),
    ast.LtE: (operator.le, np.less_equal),
    ast.Gt: (operator.gt, np.greater),
    ast.GtE: (operator.ge, np.greater_equal),
    ast.Eq: (operator.eq, np.equal),
    ast.NotEq: (operator.ne, np.not_equal),
}


class Vector(tuple[Any, ...]):
    """What `np.array` makes of a list: arithmetic works on each item."""


def is_symbolic(value: object) -> bool:
    return isinstance(value, Variable | Operation)


def is_term(value: object) -> bool:
    return isinstance(value, int | float | Variable | Operation | Swept)


def operate(kind: type[ast.AST], *operands: Any) -> Any:
    on_numbers, on_arrays = OPERATORS[kind]
    if length := max((len(operand) for operand in operands if isinstance(operand, Vector)), default=0):
        columns = [operand if isinstance(operand, list | tuple) else [operand] * length for operand in operands]
        if not all(is_term(item) for column in columns for item in column):
            raise TypeError("an array must be a flat list of numbers")
        return Vector(map(partial(operate, kind), *columns, strict=True))
    if any(isinstance(operand, Variable | Operation | Swept) for operand in operands):
        return apply(on_arrays, *operands)
    _refuse_if_huge(kind, *operands)
    result = on_numbers(*operands)
    if isinstance(result, complex):
        raise ValueError("the result is not a real number")
    if isinstance(result, int) and abs(result) > MAX_INTEGER:
        raise OverflowError
    return result


def _refuse_if_huge(kind: type[ast.AST], left: Any, right: Any = None) -> None:
    whole = isinstance(left, int) and isinstance(right, int)
    if kind is ast.Pow and whole and (abs(left).bit_length() - 1) * right > MAX_INTEGER.bit_length():
        raise OverflowError
    sizes = [size(side) for side in (left, right) if isinstance(side, str | list | tuple)]
    if sizes and kind is ast.Mod:
        raise TypeError("text cannot be formatted here")
    if sizes and kind in (ast.Add, ast.Mult):
        copies = math.prod(side for side in (left, right) if isinstance(side, int))
        check_size(max(sum(sizes), 1) * copies)


def size(value: Any) -> int:
    """How many items a value holds, at every depth. Counting stops soon after the limit."""
    count, pending = 0, [value]
    while pending and count <= MAX_ITEMS:
        item = pending.pop()
        if isinstance(item, str | list | tuple | dict):
            count += len(item)
            pending += () if isinstance(item, str) else item.values() if isinstance(item, dict) else item
    return count


def check_size(items: int) -> None:
    if items > MAX_ITEMS:
        raise SpecError(f"a list in a spec may hold {MAX_ITEMS:,} items at most. Write a formula instead.")


def apply(function: Callable[..., Any], *operands: Any) -> Any:
    if len(operands) != getattr(function, "nin", 3) or not all(map(is_term, operands)):
        raise TypeError(f"{function.__name__} takes {getattr(function, 'nin', 3)} number(s)")
    if any(map(is_symbolic, operands)):
        return Operation(function, operands)
    with np.errstate(all="ignore"):
        result = function(*(operand * 1.0 for operand in operands))
    return Swept.of(result) if np.ndim(result) else result.item()


def choose(test: Any, yes: Any, no: Any) -> Any:
    return apply(np.where, test, yes, no) if is_symbolic(test) else yes if test else no


def _whole(function: np.ufunc, value: Any) -> Any:
    result = int(value) if isinstance(value, int) else apply(function, value)
    return int(result) if isinstance(result, float) else result


def _extreme(on_numbers: Callable[..., Any], on_arrays: np.ufunc, *values: Any) -> Any:
    values = tuple(values[0]) if len(values) == 1 else values
    plain = all(isinstance(value, int | float) for value in values)
    return on_numbers(values) if plain else reduce(partial(apply, on_arrays), values)


def _fold(kind: type[ast.AST], values: Any, start: Any) -> Any:
    return reduce(partial(operate, kind), values, start)


def _log(value: Any, base: Any = None) -> Any:
    return apply(np.log, value) if base is None else operate(ast.Div, apply(np.log, value), apply(np.log, base))


def _round(value: Any, digits: int | None = None) -> Any:
    if digits is None:
        return _whole(np.rint, value)
    if abs(digits) > 308:
        raise OverflowError
    if isinstance(value, int | float):
        return round(value, digits)
    scale = 10.0**digits
    return operate(ast.Div, apply(np.rint, operate(ast.Mult, value, scale)), scale)


def _bisect(kind: type[ast.AST], values: Any, x: Any) -> Any:
    if not isinstance(values, list | tuple) or list(values) != sorted(values):
        raise ValueError("the list must be sorted")
    return _fold(ast.Add, [operate(kind, value, x) for value in values], 0)


def _range(*bounds: Any) -> list[int]:
    check_size(len(range(*bounds)))
    return list(range(*bounds))


def _array(value: Any, dtype: Any = None, **_: Any) -> Any:
    whole = re.search(r"int|long", str(getattr(dtype, "text", dtype)))
    converted: Callable[[Any], Any] = partial(_whole, np.trunc) if whole else lambda item: item
    return Vector(map(converted, value)) if isinstance(value, list | tuple) else converted(value)


def _int(value: Any) -> Any:
    return operate(ast.UAdd, int(value)) if isinstance(value, str) else _whole(np.trunc, value)


_UFUNCS = "sqrt cbrt exp exp2 expm1 log2 log10 log1p sin cos tan sinh cosh tanh square sign hypot maximum minimum"

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: partial(apply, getattr(np, name)) for name in _UFUNCS.split()},
    **{
        prefix + name: partial(apply, getattr(np, f"arc{name}"))
        for prefix in ("a", "arc")
        for name in ("sin", "cos", "tan")
    },
    **dict.fromkeys(
        ["tensor", "constant", "Variable", "to_tensor", "cast", "array", "asarray", "float32", "float64"], _array
    ),
    "abs": lambda x: abs(x) if isinstance(x, int) else apply(np.absolute, x),
    "rsqrt": lambda x: apply(np.divide, 1, apply(np.sqrt, x)),
    "fabs": partial(apply, np.absolute),
    "floor": partial(_whole, np.floor),
    "ceil": partial(_whole, np.ceil),
    "trunc": partial(_whole, np.trunc),
    "int": _int,
    "bool": lambda x: choose(x, True, False),
    "float": lambda x: float(x) if isinstance(x, str | int) else operate(ast.UAdd, x),
    "round": _round,
    "log": _log,
    "pow": partial(operate, ast.Pow),
    "power": partial(operate, ast.Pow),
    "min": partial(_extreme, min, np.minimum),
    "max": partial(_extreme, max, np.maximum),
    "clip": lambda x, low, high: apply(np.minimum, apply(np.maximum, x, low), high),
    "where": choose,
    "sum": lambda values, start=0: _fold(ast.Add, values, start),
    "prod": lambda values: _fold(ast.Mult, values, 1),
    "bisect": partial(_bisect, ast.LtE),
    "bisect_right": partial(_bisect, ast.LtE),
    "bisect_left": partial(_bisect, ast.Lt),
    "range": _range,
    "len": len,
    "list": list,
    "tuple": tuple,
    "sorted": lambda values: sorted(values),
    "dict": dict,
}
CONSTANTS: dict[str, Any] = {"pi": math.pi, "e": math.e, "tau": math.tau, "inf": math.inf, "nan": math.nan} | {
    name: name for name in ("float16", "bfloat16", "float32", "float64", "int32", "int64")
}
MODULES = frozenset(
    {
        "",
        "math",
        "bisect",
        "np",
        "numpy",
        "jnp",
        "jax.numpy",
        "torch",
        "tf",
        "tf.math",
        "tensorflow",
        "tensorflow.math",
        "paddle",
    }
)
"""Where FUNCTIONS and CONSTANTS may be said to come from."""
