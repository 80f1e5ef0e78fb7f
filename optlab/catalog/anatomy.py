"""What a built optimizer is made of: its rules with their settings, its slots and its conventions."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import MISSING, dataclass, fields, is_dataclass
from typing import Any

from optlab.catalog.listing import docstring
from optlab.optimizers import Optimizer
from optlab.rules.rule import Rule, Transform
from optlab_schedules.errors import SpecError

_SHAPES = {"matrices": (256, 256), "vectors": (256,)}
_ABSENT_ROWS = {"zero": "absent rows count as zero", "skip": "absent rows stay as they are", "refuse": "refused"}
_REPEATED_ROWS = {
    "sum": "repeats are summed",
    "square_first": "repeats are squared before summing",
    "in_turn": "repeats apply in turn",
    "refuse": "repeats are refused",
}


@dataclass(frozen=True)
class Part:
    """A rule, or a change to the gradient before it."""

    name: str
    settings: dict[str, Any]
    """All that decide its numbers."""
    notable: tuple[str, ...]
    """Those that are not at the rule's own default, or that choose between conventions."""
    formula: str
    when: str = ""
    """The argument that brings it in, if it is not there by default."""

    def __str__(self) -> str:
        return f"{self.name}({', '.join(f'{name}={self.settings[name]!r}' for name in self.notable)})"


def parts(optimizer: Optimizer) -> list[Part]:
    """In the order in which a gradient meets them, with none twice."""
    found = [part for each in (*optimizer.before, optimizer.rule, optimizer.after) if each for part in _within(each)]
    return [part for i, part in enumerate(found) if part not in found[:i]]


def _within(thing: Any) -> Iterator[Part]:
    values = {f: getattr(thing, f.name) for f in fields(thing) if f.compare} if is_dataclass(thing) else {}
    inner = {f: value if isinstance(value, tuple) else (value,) for f, value in values.items()}
    inner = {f: items for f, items in inner.items() if items and isinstance(items[0], Rule | Transform)}
    own = {f: value for f, value in values.items() if f not in inner}
    notable = tuple(f.name for f, value in own.items() if f.default is MISSING or value != f.default)
    name, text = type(thing).__name__, docstring(type(thing))
    written = "" if text.startswith(f"{name}(") else text  # a dataclass with no docstring is given its signature
    yield Part(name, {f.name: value for f, value in own.items()}, notable, written)
    for items in inner.values():
        for item in items:
            yield from _within(item)


def slots(optimizer: Optimizer) -> dict[str, list[str]]:
    """By the framework's names, each with what is special about it."""
    found: dict[str, list[str]] = {}
    kept_by: dict[str, list[str]] = {}
    for tensors, shape in _SHAPES.items():
        for member in optimizer.members:
            with suppress(SpecError):  # a mask knows its tensors by name, and some rules take only matrices
                settled = member.for_tensors([""], [shape])[0]
                for slot in settled.slots_for(shape):
                    name, negated = settled.stored_as(slot.name)
                    start = "the parameter" if slot.start == "parameter" else f"{slot.start:g}"
                    found[name] = [
                        *[f"the rule's {slot.name}" + ", negated" * negated] * (name != slot.name or negated),
                        *["one number"] * (slot.shape == ()),
                        f"starts at {start}",
                    ]
                    kept_by.setdefault(name, []).append(tensors)
    for name, tensors_kept in kept_by.items():
        found[name] += [f"only for {tensors_kept[0]}"] * (len(set(tensors_kept)) == 1)
    return found | {name: ["kept, and never used"] for name in optimizer.idle_slots}


def sparse_gradients(optimizer: Optimizer) -> list[str]:
    sparse = optimizer.sparse
    repeats = [] if sparse.absent == "refuse" else [_REPEATED_ROWS[sparse.repeats]]
    return [*["required"] * sparse.required, _ABSENT_ROWS[sparse.absent], *repeats]


def conventions(optimizer: Optimizer) -> dict[str, str]:
    """What the formula leaves open."""
    precision = optimizer.precision
    found = {
        "sparse gradients": "; ".join(sparse_gradients(optimizer)),
        "a skipped tensor": "its t advances too" if optimizer.counts_skips else "keeps its own t",
    }
    if optimizer.count_slot:
        found["the count"] = f"a state may give the number of updates done as {optimizer.count_slot}"
    if precision.master:
        found["half precision"] = f"the update works on a float32 copy, {precision.master}"
    elif precision.widens_half:
        found["half precision"] = "computed in float32, and rounded when stored"
    if optimizer.rate_factor is not None:
        found["the rate"] = "is multiplied by a factor of the optimizer's own, whatever the schedule"
    return found
