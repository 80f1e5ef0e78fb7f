"""The values of one swept name. They are computed from positions, so ten million take no more room than ten."""

import ast
import inspect
import math
import re
import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optlab.specs.calls import Call, Unknown, leaves
from optlab.specs.checks import checked
from optlab.specs.parameters import Positive, Steps
from optlab.specs.reader import dotted, parse, read_value
from optlab.specs.swept import is_number
from optlab_schedules.errors import SpecError, brief, suggest

type Positions = NDArray[np.int64]

_WORDS = re.compile(r"\s*[\w.+-]+(\s*,\s*[\w.+-]+){0,1000}\s*")
_HOW = "Write values such as 0.8,0.9, or geomspace(1e-4, 1, 50), linspace(0, 1, 11) or range(1, 9)."


@dataclass(frozen=True, eq=False)
class Axis:
    written: str | NDArray[Any] | tuple[Any, ...]
    """A call such as `geomspace(0.001, 1.0, 50)`, or the values themselves."""
    count: int
    """0 if the values are drawn at random."""
    at: Callable[[Any], NDArray[Any]]
    """The values at some positions; or, for a random axis, at some quantiles."""
    items: tuple[Any, ...] = ()
    """Where the values are not all numbers, `at` gives their places in here."""

    def values(self, positions: Positions, stream: str = "") -> NDArray[Any]:
        return self.at(positions if self.count else _quantiles(positions, stream))


def _quantiles(counters: Positions, stream: str) -> NDArray[np.float64]:
    """SplitMix64 (Steele, Lea and Flood 2014). Unlike NumPy's generators, it reaches scattered counters at once."""
    x = ((counters.astype(np.uint64) + 1) ^ np.uint64(zlib.crc32(stream.encode()) << 32)) * 0x9E3779B97F4A7C15
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB
    return np.asarray(((x ^ (x >> 31)) >> 11) * 2.0**-53)


def read_axis(name: str, given: Any) -> Axis:
    """From the VALUES of `--grid NAME=VALUES`, or any collection of values."""
    try:
        if isinstance(given, range):
            return _range(given.start, given.stop, given.step)
        return _from_text(given) if isinstance(given, str) else _listed(given)
    except SpecError as error:
        raise SpecError(f"grid {brief(name)}: {error.message}", place=error.place) from None


def _from_text(text: str) -> Axis:
    if not text.strip():
        return _listed([])
    try:
        node = parse(text)
    except SpecError:
        if not _WORDS.fullmatch(text):
            raise SpecError(f"cannot read {brief(text)!r}. {_HOW}") from None
        return _listed([read_value(word.strip()) for word in text.split(",")])  # words such as `in`, or `1cycle`
    if isinstance(node, ast.Call) and (name := (dotted(node.func) or "").rpartition(".")[2]) in _MAKERS:
        return _made(name, node)
    if isinstance(node, ast.Tuple | ast.List):
        return _listed([_value(item) for item in node.elts])
    return _listed(_value(node))


def _value(node: ast.expr) -> Any:
    return read_value(ast.unparse(node))


def _made(name: str, node: ast.Call) -> Axis:
    signature = inspect.signature(_MAKERS[name])
    try:
        call = signature.bind(*map(_value, node.args), **{str(k.arg): _value(k.value) for k in node.keywords})
    except TypeError as error:
        raise SpecError(f"{error}. Write {name}({', '.join(signature.parameters)}).") from None
    return _MAKERS[name](*call.args, **call.kwargs)


def _listed(given: Any) -> Axis:
    if isinstance(given, np.ndarray) and given.ndim == 1 and given.dtype.kind in "if":
        return _numbers(given)
    if isinstance(given, set | frozenset | Mapping):
        raise SpecError(f"{brief(repr(given))} has no order. Give a list of values.")
    given = _plain(given)
    values = [_plain(value) for value in given] if isinstance(given, Iterable) and type(given) is not str else [given]
    for value in leaves(values):
        if isinstance(value, Call):
            raise SpecError(f"{brief(value.name)}(...) gives no values. {suggest(value.name, _MAKERS)}")
        if not isinstance(value, int | float | str | None):
            raise SpecError(f"{brief(value.text if isinstance(value, Unknown) else repr(value))} is no value. {_HOW}")
    if all(map(is_number, values)):
        whole = all(isinstance(value, int) and abs(value) < 2**63 for value in values)
        return _numbers(np.array(values if whole else [checked("a value", value, float) for value in values]))
    if len(set(map(repr, values))) < len(values):
        raise SpecError("a value is listed twice. Keep one; --seeds repeats a trial.")
    return Axis(tuple(values), len(values), np.asarray, tuple(values))


def _plain(value: Any) -> Any:
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    return tuple(map(_plain, value)) if isinstance(value, list | tuple) else value


def _numbers(given: NDArray[Any]) -> Axis:
    values = given.astype(np.int64 if given.dtype.kind == "i" else float)
    if not values.size:
        raise SpecError(f"there are no values. {_HOW}")
    ordered = values if (values[:-1] < values[1:]).all() else np.sort(values)
    if (repeated := ordered[1:][ordered[1:] == ordered[:-1]]).size:
        raise SpecError(f"{repeated[0]} is listed twice. Keep one; --seeds repeats a trial.")
    return Axis(values, len(values), values.__getitem__)


# Evenly spaced values, equal to NumPy's to the bit.


def _spaced(
    name: str, start: Any, stop: Any, num: Any, inner: Callable[[Any], Any], outer: Callable[[Any], Any]
) -> Axis:
    start, stop, num = checked("start", start, float), checked("stop", stop, float), checked("num", num, Steps)
    if start == stop and num > 1:
        raise SpecError(f"{name} starts and stops at {start}. Give two different ends.")
    low, step = inner(start), (inner(stop) - inner(start)) / max(num - 1, 1)

    def at(positions: Positions) -> NDArray[np.float64]:
        with np.errstate(all="ignore"):
            between = outer(positions * step + low)
        return np.asarray(np.where(positions == 0, start, np.where(positions == num - 1, stop, between)))

    return Axis(f"{name}({start}, {stop}, {num})", num, at)


def _linspace(start: Any, stop: Any, num: Any = 50) -> Axis:
    return _spaced("linspace", start, stop, num, float, np.asarray)


def _geomspace(start: Any, stop: Any, num: Any = 50) -> Axis:
    sign = np.sign(checked("start", start, float))
    if sign * checked("stop", stop, float) <= 0:
        raise SpecError("geomspace cannot reach or cross 0. Give two ends above 0, or use linspace.")
    return _spaced("geomspace", start, stop, num, lambda end: np.log10(abs(end)), lambda x: sign * np.power(10.0, x))


def _logspace(start: Any, stop: Any, num: Any = 50, base: Any = 10.0) -> Axis:
    exponents, base = _linspace(start, stop, num), checked("base", base, Positive)

    def at(positions: Positions) -> NDArray[np.float64]:
        with np.errstate(all="ignore"):
            return np.asarray(np.power(base, exponents.at(positions)))

    return Axis(f"{base}**{exponents.written}", exponents.count, at)


def _range(start: Any, stop: Any = None, step: Any = 1) -> Axis:
    start, stop = (0, start) if stop is None else (start, stop)
    try:
        span = range(checked("start", start, int), checked("stop", stop, int), checked("step", step, int))
    except ValueError:
        raise SpecError("range takes whole numbers, and a step that is not 0. For fractions, use linspace.") from None
    if not span:
        raise SpecError(f"{span} has no values. It stops before its second number.")
    return Axis(str(span), len(span), lambda positions: span.start + positions * span.step)


# Random values.


def _ends(low: Any, high: Any, kind: Any) -> tuple[Any, Any]:
    low, high = checked("low", low, kind), checked("high", high, kind)
    if low >= high:
        raise SpecError(f"low is {low} and high is {high}. Give the smaller first.")
    return low, high


def _uniform(low: Any, high: Any) -> Axis:
    low, high = _ends(low, high, float)
    return Axis(f"uniform({low}, {high})", 0, lambda share: np.clip(low * (1 - share) + high * share, low, high))


def _loguniform(low: Any, high: Any) -> Axis:
    low, high = _ends(low, high, Positive)
    exponents = _uniform(math.log(low), math.log(high))
    return Axis(f"loguniform({low}, {high})", 0, lambda share: np.clip(np.exp(exponents.at(share)), low, high))


def _randint(low: Any, high: Any) -> Axis:
    low, high = _ends(low, high, int)
    return Axis(f"randint({low}, {high})", 0, lambda share: low + (share * (high - low)).astype(np.int64))


def _choice(*values: Any) -> Axis:
    among = _listed(values[0] if len(values) == 1 else values)
    written = f"choice({list(_plain(among.written))})"
    return Axis(written, 0, lambda share: among.at((share * among.count).astype(np.int64)), among.items)


_MAKERS: dict[str, Callable[..., Axis]] = {
    "geomspace": _geomspace,
    "linspace": _linspace,
    "logspace": _logspace,
    "range": _range,
    "loguniform": _loguniform,
    "uniform": _uniform,
    "randint": _randint,
    "choice": _choice,
}
