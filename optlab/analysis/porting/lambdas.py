"""Writes a curve out as a lambda, by running it on a step that records what is done to it."""

import math
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from optlab.analysis.porting.drafts import Code, tidy
from optlab_schedules import curves
from optlab_schedules.curves import Array, Combined, Constant, Curve, Join, Piecewise, Undefined
from optlab_schedules.formulas import Formula
from optlab_schedules.schedule import values_at

MAX_LAMBDA = 50_000  # characters
MAX_TABULATED = 1000

type Module = Literal["math", "jnp"]

_CHOICE, _TEST, _SUM, _PRODUCT, _SIGN, _POWER, _ATOM = range(7)
_OPERATORS = {
    "add": ("+", _SUM),
    "subtract": ("-", _SUM),
    "multiply": ("*", _PRODUCT),
    "divide": ("/", _PRODUCT),
    "floor_divide": ("//", _PRODUCT),
    "remainder": ("%", _PRODUCT),
    "power": ("**", _POWER),
    "less": ("<", _TEST),
    "less_equal": ("<=", _TEST),
    "greater": (">", _TEST),
    "greater_equal": (">=", _TEST),
    "equal": ("==", _TEST),
    "not_equal": ("!=", _TEST),
}
_NEUTRAL = {"add": 0, "subtract": 0, "multiply": 1, "divide": 1, "power": 1, "minimum": math.inf, "maximum": -math.inf}
_BUILT_IN = {"minimum": "min", "maximum": "max", "absolute": "abs", "rint": "round"}
_JAX = {"rint": "round", "absolute": "abs"}


class _Unwritable(Exception):
    pass


class _Term(NDArrayOperatorsMixin):
    def __init__(self, text: str, module: Module, binds: int = _ATOM) -> None:
        if len(text) > MAX_LAMBDA:
            raise _Unwritable
        self.text, self.module, self.binds = text, module, binds
        self.base, self.offset = self, 0.0
        """A term plus a whole number remembers both, so that clocks which are shifted twice fold into one."""

    def plus(self, number: float) -> _Term:
        if not (offset := self.offset + number):
            return self.base
        text = f"{self.spell(self.base, _SUM)} {'+' if offset > 0 else '-'} {self.spell(abs(offset))}"
        total = _Term(text, self.module, _SUM)
        total.base, total.offset = self.base, offset
        return total

    def spell(self, value: Any, least: int = _CHOICE) -> str:
        """In brackets, unless it binds at least this tightly."""
        if isinstance(value, _Term):
            return value.text if value.binds >= least else f"({value.text})"
        number = float(value)
        if number == math.pi or not math.isfinite(number):
            text = "-" * (number < 0) + f"{self.module}.{'pi' if number == math.pi else abs(number)}"
        else:  # JAX counts in int32, which whole numbers would overflow
            whole = number.is_integer() and abs(number) < 1e15 and self.module == "math"
            text = repr(int(number) if whole else number)
        return f"({text})" if number < 0 and least > _SIGN else text

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        name, (first, *rest) = ufunc.__name__, operands
        for kept, other in (operands, operands[::-1])[: 1 + (name in ("add", "multiply"))] if rest else ():
            if not isinstance(other, _Term) and other == _NEUTRAL.get(name):
                return kept
        if rest and not isinstance(rest[0], _Term) and float(rest[0]).is_integer():
            if name in ("add", "subtract"):
                return self.plus(rest[0] if name == "add" else -rest[0])
            if name == "less" and self.offset:
                return self.base < rest[0] - self.offset
        if name == "add" and isinstance(rest[0], _Term) and rest[0].binds == _PRODUCT and rest[0].text[0] == "-":
            return first - _Term(rest[0].text[1:], self.module, _PRODUCT)
        if name == "square":
            return first**2
        if name in _OPERATORS:
            sign, binds = _OPERATORS[name]
            left, right = self.spell(first, binds + (binds in (_POWER, _TEST))), self.spell(rest[0], binds + 1)
            return _Term(f"{left} {sign} {right}", self.module, binds)
        if name in ("negative", "positive"):
            return _Term(f"-{self.spell(first, _POWER)}", self.module, _SIGN) if name == "negative" else first
        if name == "sign":
            return np.where(first > 0, 1, np.where(first < 0, -1, 0))
        return _Term(f"{self._function(name)}({', '.join(map(self.spell, operands))})", self.module)

    def _function(self, name: str) -> str:
        if self.module == "jnp":
            return f"jnp.{_JAX.get(name, name)}"
        if name not in _BUILT_IN and not hasattr(math, name := name.replace("arc", "a")):
            raise _Unwritable
        return _BUILT_IN.get(name, f"math.{name}")

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> _Term:
        if function is not np.where:
            raise _Unwritable
        test, yes, no = operands
        if self.module == "jnp":
            return _Term(f"jnp.where({', '.join(map(self.spell, operands))})", self.module)
        return _Term(
            f"{self.spell(yes, _TEST)} if {self.spell(test, _TEST)} else {self.spell(no)}", self.module, _CHOICE
        )


@dataclass(frozen=True)
class _Cases(Curve):
    """A `Join` as people write it: with tests, and no clamped clocks. Many cases are bisected."""

    pieces: tuple[Curve, ...]
    begins: tuple[float, ...]

    def __call__(self, n: Array) -> Array:
        if len(self.pieces) == 1:
            return self.pieces[0](n - self.begins[0])
        cut = 1 if len(self.pieces) <= 8 else len(self.pieces) // 2
        early, late = _Cases(self.pieces[:cut], self.begins[:cut]), _Cases(self.pieces[cut:], self.begins[cut:])
        return np.where(n < self.begins[cut], early(n), late(n))


class _Restarts(curves.Repeat):
    """Finds the cycle from a little past the step, so that float32 cannot put a restart one step late."""

    def locate(self, n: Array) -> tuple[Array, Array]:
        whole = not (self.period % 1 or self.growth % 1)
        if whole and self.growth == 1:
            return n // self.period, n % self.period
        periods = (n + (0.25 if whole else 1e-4)) / self.period
        cycle = np.floor(periods if self.growth == 1 else np.log1p(periods * (self.growth - 1)) / np.log(self.growth))
        position = np.maximum(n - self.start_of(cycle), 0)
        return cycle, position if self.growth == 1 else position / np.power(self.growth, cycle)

    def __call__(self, n: Array) -> Array:
        return self.curve(self.locate(n)[1]) if self.scale == 1 else super().__call__(n)


def _plain(curve: Curve) -> Curve:
    if isinstance(curve, Piecewise):
        return _Cases(tuple(map(Constant, curve.values)), (0, *curve.boundaries))
    if isinstance(curve, Join):
        kept = len(curve.pieces) - isinstance(curve.pieces[-1], Undefined)  # where the source raises, this goes on
        first, *rest = curve.pieces[:kept]
        if isinstance(first, curves.Ramp) and rest and first.length >= curve.boundaries[0]:  # it is never held
            first = curves.between(first.start, first.end, curves.PowerLaw(first.power, first.length))
        return _Cases(tuple(map(_plain, (first, *rest))), (0, *curve.boundaries)[:kept])
    if not is_dataclass(curve):
        return curve
    inner = {f.name: _plain(part) for f in fields(curve) if isinstance(part := getattr(curve, f.name), Curve)}
    return _Restarts(**vars(curve) | inner) if isinstance(curve, curves.Repeat) else replace(curve, **inner)


def _divided(curve: Curve, by: float) -> Curve:
    """The division is done on the curve's own numbers where it can be."""
    match curve:
        case Constant(value):
            return Constant(tidy(value / by))
        case curves.Ramp(start, end) | curves.Decay(start, end):
            return replace(curve, start=tidy(start / by), end=tidy(end / by))
        case Piecewise(_, values):
            return replace(curve, values=tuple(tidy(value / by) for value in values))
        case Join(pieces):
            return replace(curve, pieces=tuple(_divided(piece, by) for piece in pieces))
        case curves.Shift(inner) | curves.Clamp(inner) | curves.Clock(inner) | curves.Stretch(inner):
            return replace(curve, curve=_divided(inner, by))
        case curves.Repeat(inner):
            return replace(curve, curve=_divided(inner, by), floor=tidy(curve.floor / by))
        case Combined(np.multiply, left, Constant(value)):
            return left * tidy(value / by)
        case Combined(np.add | np.maximum | np.minimum, left, right):
            return replace(curve, left=_divided(left, by), right=_divided(right, by))
    return curve if isinstance(curve, Undefined) else curve / by


def as_lambda(curve: Curve, length: int, module: Module = "math", share_of: float = 1.0) -> Code | None:
    """None if it has no closed form, and is too long to be listed step by step."""
    scaled, singular = _divided(curve, share_of), _divides_by_zero(curve)
    n = _Term("jnp.asarray(n)" if singular and module == "jnp" else "n", module)
    try:
        with np.errstate(all="ignore"):
            body = _plain(scaled)(n)
        if singular and module == "math":  # an array goes on with an infinity, where a Python number raises
            body = np.where(n == 0, float(values_at(scaled, 0)), body)
        return Code(f"lambda n: {n.spell(body)}")
    except _Unwritable, TypeError, ValueError:
        if length > MAX_TABULATED or isinstance(curve, Piecewise | Formula):
            return None
    listed = Piecewise(tuple(range(1, length)), tuple(values_at(curve, np.arange(length)).tolist()))
    return as_lambda(listed, length, module, share_of)


def _divides_by_zero(curve: Curve) -> bool:
    try:
        with np.errstate(all="ignore", divide="raise"):
            curve(np.zeros(1))
    except FloatingPointError:
        return True
    return False
