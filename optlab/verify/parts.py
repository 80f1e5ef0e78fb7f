"""An optimizer as a tree of frozen values, whose fields can be listed and changed."""

from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from optlab.optimizers import Optimizer
from optlab.rules.rule import Rule, Transform
from optlab.verify.cases import Case


def parts(optimizer: Optimizer) -> Iterator[Any]:
    """Its rules, outermost first, and its transforms."""

    def within(part: Any) -> Iterator[Any]:
        if is_dataclass(part):
            yield part
            for inner in _inner(part).values():
                for each in inner if isinstance(inner, tuple) else [inner]:
                    yield from within(each)

    for part in (optimizer.rule, *optimizer.before, optimizer.after):
        yield from within(part)


def _inner(part: Any) -> dict[str, Any]:
    def holds_parts(value: Any) -> bool:
        return any(map(holds_parts, value)) if isinstance(value, tuple) else isinstance(value, Rule | Transform)

    return {name: value for name, value in vars(part).items() if holds_parts(value)}


def with_parts(optimizer: Optimizer, change: Callable[[Any], Any]) -> Optimizer:
    """The optimizer with `change` made to each of its parts, innermost first."""

    def changed(part: Any) -> Any:
        if isinstance(part, tuple):
            return tuple(map(changed, part))
        if not is_dataclass(part) or isinstance(part, type):
            return part
        inner = {name: changed(value) for name, value in _inner(part).items()}
        return change(replace(part, **inner) if inner else part)

    return replace(
        optimizer,
        rule=changed(optimizer.rule),
        before=changed(optimizer.before),
        after=changed(optimizer.after),
    )


def numbers(part: Any) -> dict[str, float]:
    """Those of its settings that are real numbers."""
    real = (f.name for f in fields(part) if "float" in str(f.type))
    return {name: getattr(part, name) for name in real if type(getattr(part, name)) in (int, float, np.float64)}


def with_numbers(optimizer: Optimizer, change: Callable[[str, float], Any]) -> Optimizer:
    """The optimizer with `change(name, value)` in place of each real setting."""
    return with_parts(optimizer, lambda part: replace(part, **{k: change(k, v) for k, v in numbers(part).items()}))


def optimizers_of(case: Case) -> list[Optimizer]:
    return list({id(track.optimizer): track.optimizer for track in case.tracks}.values())


def with_optimizers(case: Case, change: Callable[[Optimizer], Optimizer]) -> Case:
    changed = {id(optimizer): change(optimizer) for optimizer in optimizers_of(case)}
    # A group is known by its transforms, which its tensors must go on sharing.
    shared = {id(optimizer.before): changed[id(optimizer)].before for optimizer in optimizers_of(case)}
    for optimizer in optimizers_of(case):
        changed[id(optimizer)] = replace(changed[id(optimizer)], before=shared[id(optimizer.before)])
    return case.of(*(replace(track, optimizer=changed[id(track.optimizer)]) for track in case.tracks))
