"""An optimizer's numbers, and what inputs must be like to bring out all that it does."""

import re
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any

from optlab.arrays import Shape
from optlab.optimizers import Optimizer
from optlab.specs.swept import is_number
from optlab_schedules import SpecError

_MOST_NAMES = 8
_UNSPELLED = re.compile(r"^\(\?i\)|^\^|\$$|\.\*|\\(?=\W)")  # what a name that matches a pattern can leave out

type Layout = dict[str, Shape]


def numbers(part: Any, kind: type = float) -> dict[str, Any]:
    """Those settings of a rule or a transform that are declared as numbers of this kind, and hold one."""
    declared = {field.name: str(field.type) for field in fields(part)} if is_dataclass(part) else {}
    held = {name: getattr(part, name) for name, text in declared.items() if kind.__name__ in text}
    return {name: value for name, value in held.items() if is_number(value)}


def with_numbers(optimizer: Optimizer, change: Callable[[str, float], Any]) -> Optimizer:
    """The optimizer with `change(name, value)` in place of each real setting."""

    def changed(part: Any) -> Any:
        values = {name: change(name, value) for name, value in numbers(part).items()}
        return replace(part, **values) if values else part

    return optimizer.with_parts(changed)


def settings_in(optimizer: Optimizer, kind: type = float) -> list[tuple[str, Any]]:
    """The numbers of all its parts, by the parts' own names."""
    return [pair for part in optimizer.parts() for pair in numbers(part, kind).items()]


def epsilons(optimizer: Optimizer) -> list[float]:
    return [value for name, value in settings_in(optimizer) if name.startswith("eps") and value > 0]


def clip_limits(optimizer: Optimizer) -> list[float]:
    clips = (part for part in optimizer.parts() if type(part).__name__.startswith("Clip"))
    return [abs(value) for clip in clips for name, value in numbers(clip).items() if name != "eps"]


def layout_for(optimizers: Sequence[Optimizer], matrix: Shape, vector: Shape) -> Layout:
    """A matrix, a vector, and a matrix for each name that an exclusion list or a mask speaks of."""
    parts = [part for optimizer in optimizers for part in optimizer.parts()]
    masked = [name for part in parts for name in getattr(part, "mask", ())]
    excluded = [_UNSPELLED.sub("", pattern) for part in parts for pattern in getattr(part, "patterns", ())]
    layout: Layout = dict.fromkeys((masked or ["weight", *filter(None, excluded)])[:_MOST_NAMES], matrix)
    last = "vector" if "bias" in layout else "bias"
    try:
        for optimizer in optimizers:
            optimizer.for_tensors([last], [vector])
    except SpecError:  # a mask does not name it, or the rule takes only matrices
        return layout if masked else layout | {"other": matrix[::-1]}
    return layout | {last: vector}
