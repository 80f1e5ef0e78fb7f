"""Each elementwise operation as an expression, with NumPy's meaning down to its NaNs."""

from collections.abc import Sequence

from optlab.engine.compiled.syntax import Syntax

_COMPARISONS = {
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "equal": "==",
    "not_equal": "!=",
}
_TESTS = {name: f"({{0}} {sign} {{1}})" for name, sign in _COMPARISONS.items()} | {
    "logical_and": "({0} & {1})",
    "logical_or": "({0} | {1})",
    "logical_not": "({0} == 0)",
    "isnan": "({0} != {0})",
    "isfinite": "({0} - {0} == 0)",
}
_ARITHMETIC = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "negative": "-{0}",
    "positive": "{0}",
    "square": "{0} * {0}",
    "reciprocal": "{one} / {0}",
}
_CHOICES = {  # the first of the two if the test holds
    "maximum": "({0} > {1}) | ({0} != {0})",
    "minimum": "({0} < {1}) | ({0} != {0})",
    "fmax": "({0} > {1}) | ({1} != {1})",
    "fmin": "({0} < {1}) | ({1} != {1})",
}
_EXACT = ("sqrt", "absolute", "floor", "ceil", "trunc", "rint")

LIBRARY = frozenset(
    "power exp exp2 expm1 log log2 log10 log1p cbrt hypot sin cos tan sinh cosh tanh arcsin arccos arctan".split()  # noqa: SIM905
)
"""Their last bit depends on who computes them."""
ON_HOST_ONLY = frozenset({"remainder", "floor_divide", "call"})
HALVES = ("float16", "bfloat16")
ROUNDINGS = {f"{wide}_to_{half}": (wide, half) for wide in ("float64", "float32") for half in HALVES}
"""Each gives a float32. Only the processor's kernels have them."""
TESTS, SELECTIONS = frozenset(_TESTS), frozenset({"where", *_CHOICES})
OPERATIONS = LIBRARY | ON_HOST_ONLY | {*_TESTS, *_ARITHMETIC, *_CHOICES, *_EXACT, "sign"}


def concrete(dtype: str) -> str:
    return "float64" if dtype == "setting" else dtype


def expression(syntax: Syntax, op: str, dtype: str, args: Sequence[str]) -> str:
    """`args` are names. `dtype` is the result's."""
    dtype = concrete(dtype)
    if op in _TESTS:
        return _TESTS[op].format(*args)
    if op in _ARITHMETIC:
        return _ARITHMETIC[op].format(*args, one=syntax.cast(dtype, "1"))
    if op in _CHOICES:
        return syntax.select(f"({_CHOICES[op].format(*args)})", *args)
    if op in ROUNDINGS:
        return f"{op}({args[0]})"
    match op, args:
        case "where", _:
            return syntax.select(*args)
        case "cast", [x]:
            return syntax.cast(dtype, x)
        case "sign", [x]:
            below = syntax.select(f"({x} < 0)", syntax.cast(dtype, "-1"), syntax.function("absolute", dtype, [x]))
            return syntax.select(f"({x} > 0)", syntax.cast(dtype, "1"), below)
    return syntax.function(op, dtype, args)
