"""An update as a worked sum. The rule runs on terms, which write down what is done to them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from optlab.arrays import Array, SparseGrad
from optlab.engine.rounding import Operand, as_type, index_into
from optlab.engine.update import Tensor, update_all, update_tensor
from optlab.rules.rule import Slots, Step, Transform, Wrapper
from optlab.verify.cases import PARAMETER, Case
from optlab.verify.probes import with_numbers
from optlab.verify.replay import AS_TYPED, EXACTLY, FLOAT64, WatchedSlots, advance, replay, tensors_at
from optlab.verify.sums import unwrapped

_SUM, _PRODUCT, _POWER, _ATOM = range(4)
_OPERATORS: dict[Any, tuple[str, int]] = {
    np.add: (" + ", _SUM),
    np.subtract: (" - ", _SUM),
    np.multiply: (" * ", _PRODUCT),
    np.divide: (" / ", _PRODUCT),
    np.power: ("^", _POWER),
}
_NAMES = {np.absolute: "abs", np.maximum: "max", np.minimum: "min", index_into: "part"}
_LONGEST_TERM = 60


@dataclass(frozen=True)
class Text:
    """An expression three ways: in symbols, in numbers, and with its outermost terms worked out."""

    symbols: str
    numbers: str
    terms: str = ""
    binding: int = _ATOM

    def within(self, binding: int) -> Text:
        return self if self.binding >= binding else Text(f"({self.symbols})", f"({self.numbers})")


@dataclass
class Sheet:
    """The lines for one element."""

    element: int
    lines: dict[str, None] = field(default_factory=dict)
    shape: tuple[int, ...] = ()
    temporaries: int = 0

    def at_element(self, value: Any) -> Any:
        array = np.asarray(unwrapped(value))
        if array.size == 1:
            return array.flat[0]
        fits = array.ndim == len(self.shape) and all(n in (1, m) for n, m in zip(array.shape, self.shape, strict=True))
        return np.broadcast_to(array, self.shape).flat[self.element] if fits else None

    def number(self, value: Any) -> str:
        return "[...]" if (x := self.at_element(value)) is None else f"{float(x):.7g}"

    def term(self, value: Any, name: str = "") -> Term:
        if isinstance(value, Term):
            return value
        number = self.number(value)
        shown = f"({number})" if number.startswith("-") else number
        return Term(value, Text(name or shown, shown), self)

    def write(self, name: str, term: Any) -> None:
        """A line for the term, which goes by that name from here on."""
        if not isinstance(term, Term):
            return
        text = term.signed
        stages = dict.fromkeys(filter(None, (text.symbols, text.numbers, text.terms, self.number(term.value))))
        self.lines[f"{name} = " + f"\n{' ' * len(name)} = ".join(stages)] = None
        term.text, term.negative, term.inverse = self.term(term.value, name).text, False, None


class Term(Operand):
    outermost = True

    def __init__(self, value: Any, text: Text, sheet: Sheet, negative: bool = False) -> None:
        self.value, self.text, self.sheet, self.negative = value, text, sheet, negative
        self.inverse: Term | None = None

    def __getattr__(self, name: str) -> Any:
        if name not in ("shape", "ndim", "dtype"):
            raise AttributeError(name)
        return getattr(self.value, name)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.value, dtype)

    @property
    def signed(self) -> Text:
        text = self.text.within(_PRODUCT)
        return Text(f"-{text.symbols}", f"-{text.numbers}", "", _SUM) if self.negative else self.text

    def apply(self, function: Callable[..., Any], operands: Any, keywords: Any) -> Any:
        sheet = self.sheet
        if function is as_type:
            return self
        value = function(*(x.value if isinstance(x, Term) else x for x in operands), **keywords)
        if isinstance(value, tuple) or np.asarray(unwrapped(value)).dtype == bool:
            return value
        if function is np.where and (chosen := sheet.at_element(operands[0])) is not None:
            branch = sheet.term(operands[1 if chosen else 2])
            return Term(value, branch.text, sheet, branch.negative)
        if function is np.negative:
            return Term(value, self.text, sheet, not self.negative)
        terms = [sheet.term(x) for x in operands if isinstance(function, np.ufunc) or isinstance(x, Term)]
        for term in terms:
            if len(term.text.symbols) > _LONGEST_TERM * (2 if function in (np.add, np.subtract) else 1):
                sheet.temporaries += 1
                sheet.write(f"x{sheet.temporaries}", term)
        if function is np.square:
            return self._operation(value, np.power, self, sheet.term(2))
        if function in _OPERATORS:
            return self._operation(value, function, *terms)
        name, texts = _NAMES.get(function, function.__name__), [term.signed for term in terms]
        symbols, numbers = (", ".join(getattr(text, way) for text in texts) for way in ("symbols", "numbers"))
        numbers = f"{name}({numbers})" if isinstance(function, np.ufunc) else sheet.term(value).text.numbers
        return Term(value, Text(f"{name}({symbols})", numbers), sheet)

    def _operation(self, value: Any, function: Any, a: Term, b: Term) -> Term:
        """Written as on paper: a + -b as a - b, a * (1 / b) as a / b, and without factors of 1."""
        sheet = self.sheet
        for factor, other in ((a, b), (b, a)) if function is np.multiply else ():
            if other.inverse is not None:
                return self._operation(value, np.divide, factor, other.inverse)
        left, right, negative = a.signed, b.signed, False
        worked = [sheet.term(term.value).text.numbers for term in (a, b)]
        if function in (np.multiply, np.divide):
            left, right, negative = a.text, b.text, a.negative != b.negative
            if right.symbols == "1" or (left.symbols == "1" and function is np.multiply):
                return Term(value, left if right.symbols == "1" else right, sheet, negative)
        elif function is not np.power and b.negative:
            function, right = np.subtract if function is np.add else np.add, b.text
            worked[1] = sheet.term(-b.value).text.numbers
        sign, binding = _OPERATORS[function]
        left = left.within(_ATOM if function is np.power else binding)
        right = right.within(binding + (function not in (np.add, np.multiply)))
        text = Text(
            left.symbols + sign + right.symbols, left.numbers + sign + right.numbers, sign.join(worked), binding
        )
        result = Term(value, text, sheet, negative)
        result.inverse = b if function is np.divide and a.text.symbols == "1" and not a.negative else None
        return result


def _value(term: Any) -> Any:
    return term.value if isinstance(term, Term) else term


def _written_step(step: Step, sheet: Sheet) -> Step:
    def across(part: Any) -> Term:
        sheet.write("part", part)
        return sheet.term(step.across(_value(part)), "sum_over_tensors(part)")

    return replace(step, t=sheet.term(step.t, "t"), lr=sheet.term(step.lr, "lr"), across=across)


@dataclass(frozen=True)
class _WrittenRule(Wrapper):
    sheet: Sheet
    stored_as: Callable[[str], tuple[str, bool]]

    def _name(self, slot: str) -> str:
        name, negated = self.stored_as(slot)
        return f"(-{name})" if negated else name

    def update(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        sheet = self.sheet
        sheet.shape, sheet.temporaries = unwrapped(w).shape, 0
        old = {slot: sheet.term(value, self._name(slot)) for slot, value in state.items()}
        slots = WatchedSlots(dict(old), lambda slot, _, new: sheet.write(self._name(slot), new))
        start = sheet.term(w, "w")
        new = self.inner.update(start, None if g is None else sheet.term(g, "g"), slots, _written_step(step, sheet))
        if new is not start:
            sheet.write("w", new)
        state.update({slot: _value(value) for slot, value in slots.items()})
        return _value(new)


@dataclass(frozen=True)
class _WrittenTransform(Transform):
    inner: Transform
    sheet: Sheet

    def __call__(self, g: Array, step: Step) -> Array:
        self.sheet.shape = unwrapped(g).shape
        new = self.inner(self.sheet.term(g, "g"), _written_step(step, self.sheet))
        self.sheet.write("g", new)
        return _value(new)


def _written(tensor: Tensor, sheet: Sheet) -> Tensor:
    named = with_numbers(tensor.optimizer, lambda name, value: sheet.term(value, name))
    dense = not isinstance(tensor.g, SparseGrad)
    return replace(
        tensor,
        optimizer=replace(
            named,
            rule=_WrittenRule(named.rule, sheet, named.stored_as),
            after=named.after and _WrittenRule(named.after, sheet, named.stored_as)
            if dense
            else tensor.optimizer.after,
            before=tuple(_WrittenTransform(each, sheet) for each in named.before) if dense else tensor.optimizer.before,
            clips_by_group=False,
        ),
    )


def explain(case: Case, elements: dict[int, int]) -> str:
    """The last update, for one element of some tensors. `elements` has its flat position, by the tensor's."""
    last = case.updates - 1
    values = replay(case, AS_TYPED, last)
    return "\n\n".join("\n".join(_worked(case, values, at, element)) for at, element in elements.items())


def _worked(case: Case, values: list[Any], at: int, element: int) -> Iterator[str]:
    track, last = case.tracks[at], case.updates - 1
    tensors = tensors_at(case, values, last, EXACTLY)
    tensor, sheet = tensors[at], Sheet(element)
    index = [int(i) for i in np.unravel_index(track.positions(np.array([element]))[0], track.shape)]
    yield f"{track.name}{index or ''}, update t = {tensor.step.t:.0f}, lr = {tensor.step.lr:.7g}"
    if isinstance(tensor.g, SparseGrad) and tensor.optimizer.sparse.absent == "skip":
        rows, (row, column) = np.unique(tensor.g.indices), divmod(element, track.row_size)
        sheet.element = int(np.searchsorted(rows, row)) * track.row_size + column if row in rows else -1
    if tensor.g is None or sheet.element < 0:
        yield "It has no gradient, and is left as it is."
        return
    tensors[at] = _written(tensor, sheet)
    if case.joint:
        scope = [
            i
            for i, t in enumerate(tensors)
            if i == at or not tensor.optimizer.clips_by_group or t.optimizer.before is tensor.optimizer.before
        ]
        update_all([replace(tensors[i], optimizer=replace(tensors[i].optimizer, clips_by_group=False)) for i in scope])
    else:
        update_tensor(tensors[at])
    yield from sheet.lines
    if track.dtype != FLOAT64:
        typed = advance(case, values, last, AS_TYPED)[at][PARAMETER]
        yield f"With each step rounded, and stored as {track.dtype}: w = {float(typed.flat[element]):.7g}"
