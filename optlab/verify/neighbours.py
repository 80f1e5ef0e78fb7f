"""The rules that lie one slip away from a given one. They come from the optimizer's own value."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, Literal, get_args, get_origin
lazy from difflib import SequenceMatcher

import numpy as np

from optlab.arrays import Array, SparseGrad
from optlab.optimizers import Optimizer, Sparse
from optlab.rules.decay import CoupledDecay, DecoupledDecay
from optlab.rules.rule import Slots, Step, Wrapper
from optlab.verify.cases import Case, Gradient, Miscount, Values, optimizers_of, with_optimizers
from optlab.verify.probes import numbers
from optlab.verify.replay import replay
from optlab.verify.sums import Indivisible, SumMissing
from optlab_schedules.curves import Constant

type Change = Callable[[Case], Case]

INAPPLICABLE = ValueError, ArithmeticError, SumMissing, Indivisible
"""What a neighbour raises that cannot take the inputs, such as a factored rule on some rows."""

_WORDS = {
    ("eps_at", "corrected"): "adds epsilon to the root after correcting its bias",
    ("eps_at", "uncorrected"): "adds epsilon to the root before correcting its bias",
    ("eps_at", "inside"): "puts epsilon inside the square root",
    ("eps_at", "outside"): "puts epsilon outside the square root",
    ("eps_at", "gradient"): "adds epsilon to the gradient, inside the maximum",
    ("eps_at", "history"): "adds epsilon to the decayed past, inside the maximum",
    ("eps_at", "divisor"): "adds epsilon to the divisor",
    ("bias_correction", "none"): "has no bias correction",
    ("bias_correction", False): "has no bias correction",
    ("bias_correction", True): "has a bias correction",
    ("bias_correction", "first"): "has a bias correction for the first moment only",
    ("bias_correction", "second"): "has a bias correction for the second moment only",
    ("lr_in_buffer", True): "puts the rate inside the momentum buffer",
    ("lr_in_buffer", False): "keeps the rate outside the momentum buffer",
    ("by_rate", False): "does not multiply weight decay by the rate",
    ("by_rate", True): "multiplies weight decay by the rate",
    ("nesterov", True): "uses Nesterov's momentum",
    ("nesterov", False): "leaves out Nesterov's look-ahead",
    ("amsgrad", True): "divides by AMSGrad's running maximum",
    ("amsgrad", False): "does not divide by AMSGrad's running maximum",
    ("absent", "zero"): "updates absent rows as if their gradient were zero",
    ("absent", "skip"): "leaves absent rows and their slots alone (lazy)",
    ("repeats", "sum"): "sums repeated rows first",
    ("repeats", "in_turn"): "applies repeated rows in turn, instead of summing them first",
    ("repeats", "square_first"): "squares repeated rows one by one, instead of summing them first",
}


_ENTAILED: dict[tuple[str, Any], dict[str, str]] = {
    ("repeats", "square_first"): {"absent": "zero"},
    ("repeats", "in_turn"): {"absent": "skip"},
}


@dataclass(frozen=True)
class Neighbour:
    setting: str
    """What inputs that cannot tell it from the original leave untested. Empty for a slip that is no setting."""
    words: str
    """What a kernel with it does."""
    change: Change
    found_in: Callable[[Optimizer], bool] | None = None


@dataclass(frozen=True)
class Knob:
    """A real setting, which can be turned to any value."""

    setting: str
    value: float
    turned: Callable[[Case, float], Case]
    field: str = ""
    is_factor: bool = False
    """The value multiplies a rate that is not one number."""

    @property
    def label(self) -> str:
        """The framework's name, and the rule's own if that adds something."""
        return (
            self.setting
            if self.field in ("lr", "l2") or self.field in self.setting
            else f"{self.setting} ({self.field})"
        )


def exact_results(case: Case) -> list[Values] | None:
    try:
        return replay(case)
    except INAPPLICABLE:
        return None


def _of_optimizers(change: Callable[[Optimizer], Optimizer]) -> Change:
    return lambda case: with_optimizers(case, change)


def _swapping(old: Any, make: Callable[[Any], Any], names: tuple[str, ...]) -> Change:
    """Changes every part of the kind of `old` that agrees with it on those fields."""

    def swap(part: Any) -> Any:
        alike = type(part) is type(old) and all(getattr(part, name) == getattr(old, name) for name in names)
        return make(part) if alike else part

    return _of_optimizers(lambda optimizer: replace(optimizer.with_parts(swap), sparse=swap(optimizer.sparse)))


def _setting(part: Any, /, **values: Any) -> Change:
    return _swapping(part, lambda alike: replace(alike, **values), tuple(values))


def _all_parts(case: Case) -> list[Any]:
    sparse = any(track.is_sparse for track in case.tracks)
    found = (part for each in optimizers_of(case) for part in (*each.parts(), *[each.sparse] * sparse))
    return list(filter(is_dataclass, found))


def conventions(case: Case) -> list[Neighbour]:
    found = (*_switches(case), *_decays(case), *_signs(case), *_omissions(case))
    return list({neighbour.words: neighbour for neighbour in found}.values())


def _switches(case: Case) -> Iterator[Neighbour]:
    for part in _all_parts(case):
        for name, kind in ((f.name, f.type) for f in fields(part) if f.compare and f.name != "required"):
            own = getattr(part, name)
            choices = (not own,) if kind is bool else get_args(kind) if get_origin(kind) is Literal else ()
            if name == "by_rate" and not isinstance(part, DecoupledDecay):
                continue  # a chain's own wiring
            for value in (choice for choice in choices if choice not in (own, "refuse")):
                words = _WORDS.get((name, value), f"has {name}={value!r}, not {own!r}")
                setting = name if _is_setting(part, name, value) else ""
                changed = {name: value} | _ENTAILED.get((name, value), {})
                yield Neighbour(setting, words, _setting(part, **changed), _having(type(part), name, value))


def _is_setting(part: Any, name: str, other: Any) -> bool:
    """Whether the optimizer has a choice here that is worth a test; a feature that is off has none."""
    if name == "lr_in_buffer":
        return part.momentum is not None
    if name == "bias_correction":
        return other in ("none", False)
    return name in ("eps_at", "absent", "repeats") or (name in ("nesterov", "amsgrad", "centered") and not other)


def _having(kind: type, name: str = "", value: Any = None) -> Callable[[Optimizer], bool]:
    def has(optimizer: Optimizer) -> bool:
        each = [optimizer.sparse] if kind is Sparse else optimizer.parts()
        return any(type(part) is kind and (not name or getattr(part, name) == value) for part in each)

    return has


@dataclass(frozen=True)
class _LateDecay(Wrapper):
    decay: float

    def update(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        return self.inner.update(w, g, state, step) * (1 - step.lr * self.decay)


_DECAYS: dict[Any, str] = {
    CoupledDecay: "has coupled weight decay: it adds decay * w to the gradient",
    DecoupledDecay: "has decoupled weight decay: it shrinks w by lr * decay, past the moments",
    _LateDecay: "applies weight decay after the update, not before it",
}


def _decays(case: Case) -> Iterator[Neighbour]:
    def as_kind(kind: Any) -> Callable[[Any], Any]:
        return lambda part: kind(part.inner, part.l2 if isinstance(part, CoupledDecay) else part.decay)

    for part in _all_parts(case):
        if type(part) in _DECAYS and not getattr(part, "l1", 0):
            for kind, words in _DECAYS.items():
                if kind is not type(part):
                    yield Neighbour("", words, _swapping(part, as_kind(kind), ()), _having(kind))


def _signs(case: Case) -> Iterator[Neighbour]:
    def negating(slot: str) -> Callable[[Optimizer], Optimizer]:
        def negated(optimizer: Optimizer) -> Optimizer:
            name, is_negated = optimizer.stored_as(slot)
            return replace(optimizer, slots={**optimizer.slots, slot: "-" * (not is_negated) + name})

        return negated

    for track in case.tracks:
        for slot in track.optimizer.slots_for(track.shape):
            if slot.name.endswith(("buffer", "m")) and not slot.name.endswith("sum"):
                name = track.optimizer.stored_as(slot.name)[0]
                yield Neighbour("", f"stores {name} with the opposite sign", _of_optimizers(negating(slot.name)))
    yield Neighbour("", "takes the gradient with the opposite sign, and so maximizes", with_gradients(_negative))


def _negative(g: Gradient) -> Gradient:
    return replace(g, values=-g.values) if isinstance(g, SparseGrad) else None if g is None else -g


def with_gradients(change: Callable[[Gradient], Gradient]) -> Change:
    return lambda case: case.of(*(replace(track, grads=tuple(map(change, track.grads))) for track in case.tracks))


def _omissions(case: Case) -> Iterator[Neighbour]:
    def without(kind: type) -> Change:
        return _of_optimizers(lambda each: replace(each, before=tuple(t for t in each.before if type(t) is not kind)))

    def one_of_each_row(direction: int) -> Change:
        def kept(g: Gradient) -> Gradient:
            if not isinstance(g, SparseGrad):
                return g
            rows, at = np.unique(g.indices[::direction], return_index=True)
            return SparseGrad(rows, g.values[::direction][at])

        return with_gradients(kept)

    for optimizer in optimizers_of(case):
        for kind in map(type, optimizer.before):
            if kind.__name__.startswith("Clip"):
                yield Neighbour("", f"does not clip by {kind.__name__.removeprefix('Clip').lower()}", without(kind))
    if any(track.is_sparse for track in case.tracks):
        for which, direction in (("last", -1), ("first", 1)):
            words = f"keeps only the {which} of repeated rows, instead of summing them"
            yield Neighbour("repeats", words, one_of_each_row(direction))


def is_scheduled(case: Case) -> bool:
    return not all(isinstance(each.schedule.curve, Constant) for each in optimizers_of(case))


def miscounted(case: Case, offset: int) -> Iterator[Neighbour]:
    """The count is off by so many updates: everywhere, in the rule alone, or in the schedule alone."""
    way = f"{abs(offset):,} too {'high' if offset > 0 else 'low'}"
    rule = f"it takes t = {case.count + 1 + offset:,} where t is {case.count + 1:,}"
    schedule = f"it applies lr({case.count + offset:,}) where lr({case.count:,}) is due"
    ways = {rule: Miscount(offset)} if case.count + offset >= -1 else {}
    if is_scheduled(case) and case.count + offset >= 0:
        ways |= {schedule: Miscount(0, offset), f"{rule}, and {schedule}": Miscount(offset, offset)}
    for words, miscount in ways.items():
        yield Neighbour("count", f"has a count that is {way}: {words}", _miscounting(miscount))


def _miscounting(miscount: Miscount) -> Change:
    return lambda case: replace(case, miscount=miscount)


def miscounts(case: Case) -> Iterator[Neighbour]:
    for offset in dict.fromkeys([1, -1, 2, -2, -case.count, 3, -3]):
        yield from miscounted(case, offset) if offset else ()
    if case.updates > 1:
        yield Neighbour("count", "never advances its count", _miscounting(Miscount(stuck=True)))


def knobs(case: Case) -> list[Knob]:
    """The rate, and every real setting of the rules and the clips."""

    def turning(part: Any, name: str) -> Callable[[Case, float], Case]:
        return lambda case, value: _setting(part, **{name: value})(case)

    found = {}
    for optimizer in optimizers_of(case):
        for part in optimizer.parts():
            for name, value in numbers(part).items():
                knob = Knob(_framework_name(optimizer, name, value), value, turning(part, name), name)
                found[type(part), name, value] = knob
    return [_rate_knob(case), *found.values()]


def _rate_knob(case: Case) -> Knob:
    rates = {each.schedule(0) for each in optimizers_of(case)}
    is_factor = is_scheduled(case) or len(rates) > 1 or rates == {0}
    unit = 1.0 if is_factor else rates.pop()

    def turned(case: Case, value: float) -> Case:
        def scaled(each: Optimizer) -> Optimizer:
            factor = Constant(value / unit)
            return replace(each, rate_factor=factor if each.rate_factor is None else each.rate_factor * factor)

        return with_optimizers(case, scaled)

    name = "learning_rate" if "learning_rate" in case.tracks[0].optimizer.settings else "lr"
    return Knob(name, unit, turned, "lr", is_factor)


def stray_decays(case: Case) -> list[Knob]:
    """Weight decay where there should be none."""

    def adding(kind: Any) -> Callable[[Case, float], Case]:
        return lambda case, value: with_optimizers(case, lambda each: replace(each, rule=kind(each.rule, value)))

    if any(type(part) in _DECAYS for part in _all_parts(case)):
        return []
    kinds = {"decoupled": DecoupledDecay, "coupled": CoupledDecay}
    return [Knob("weight_decay", 0.0, adding(kind), name) for name, kind in kinds.items()]


def _framework_name(optimizer: Optimizer, field: str, value: float) -> str:
    """The argument that holds this value. Of several, the one that is spelt most like the rule's own."""
    spelt: dict[str, Any] = {}
    for name, held in optimizer.settings.items():
        if isinstance(held, tuple):
            spelt |= {f"{name}[{i}]": item for i, item in enumerate(held)}
        elif name not in ("lr", "learning_rate"):
            spelt[name] = held
    names = [name for name, held in spelt.items() if value and type(held) in (int, float) and abs(held) == abs(value)]
    if len(names) < 2:
        return names[0] if names else field
    twin = field.replace("b1", "beta1[0]").replace("b2", "beta2[1]").replace("l2", "l2_decay")
    return max(names, key=lambda name: SequenceMatcher(None, name, twin).ratio())


def nudges(knob: Knob) -> list[float]:
    """Values that a test of this setting should notice."""
    if 0.5 <= knob.value < 1 and knob.field != "lr":
        return [1 - (1 - knob.value) * 2, 1 - (1 - knob.value) / 2]
    return [knob.value * 2, knob.value / 2]
