"""Finds which swept names change what is computed, and for which optimizer."""

import random
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from optlab.specs.overrides import Overrides
from optlab.sweeps.plans import Block, Grid, Plan
from optlab.sweeps.study import Study
from optlab_schedules.errors import SpecError, brief

_PROBES = 64
_FOR_SHOW = ("name", "settings", "notes")


def make_plan(study: Study, grid: Grid, used: set[str]) -> Plan:
    """Each optimizer gets the part of the grid that matters to it. A name that matters to none is refused.

    `used` are the overrides that have reached a spec which the caller built beforehand.
    """
    overrides = Overrides({**study.overrides, **grid.point({})})
    overrides.used |= used - grid.axes.keys()
    builders = [study.bind_problem, *(partial(study.bind_optimizer, label) for label in study.optimizers)]
    (problem, of_problem), *optimizers = overrides.gather(partial(_reached, build, overrides) for build in builders)
    if not of_problem & grid.axes.keys():
        study = replace(study, built_problem=problem)
    blocks: list[Block] = []
    for label, (_, reached) in zip(study.optimizers, optimizers, strict=True):
        names = tuple(name for name in grid.axes if name in reached | of_problem and _matters(study, label, grid, name))
        blocks.append(Block(grid, label, names, first=blocks[-1].stop if blocks else 0))
    for name in grid.axes:
        if not any(name in block.names for block in blocks):
            why = "".join(f" ({note})" for built, _ in optimizers[:1] for note in built.notes if "no effect" in note)
            raise SpecError(
                f"sweeping {name} has no effect: its values all compute the same{why}. "
                "Leave it out, or sweep the setting that takes its place."
            )
    notes = [
        f"{name} has no effect on {brief(block.label)}, so its trials are not repeated for each value"
        for block in blocks
        for name in grid.axes
        if name not in block.names
    ]
    return Plan(study, grid, tuple(blocks), tuple(notes))


def _reached(build: Callable[[Overrides], Any], overrides: Overrides) -> tuple[Any, set[str]]:
    """What is built, and the names that went into it."""
    before, overrides.used = overrides.used, set()
    try:
        return build(overrides), set(overrides.used)
    finally:
        overrides.used |= before


def _matters(study: Study, label: str, grid: Grid, name: str) -> bool:
    """Whether two values of the name give different jobs, which can depend on the other names."""
    if grid.length(name) == 1:
        return True
    for one, other in _pairs(grid, name):
        a, b = (study.bind(label, grid.point(point)) for point in (one, other))
        if essence(a) != essence(b):
            return True
    return False


def _pairs(grid: Grid, name: str) -> Iterator[tuple[dict[str, int], dict[str, int]]]:
    """Points of the grid that differ in this name alone."""
    chance, length = random.Random(0), grid.length(name)
    for probe in range(_PROBES if len(grid.axes) > 1 else min(_PROBES, length - 1)):
        point = {key: chance.randrange(grid.length(key)) if probe else 0 for key in grid.axes}
        other = length - 1 - probe % (length - 1) if length <= _PROBES or not probe else chance.randrange(length)
        yield point | {name: 0}, point | {name: other}


def essence(value: Any) -> Any:
    """A value without its names and notes, as data that `==` can compare."""
    if is_dataclass(value):
        kept = [field.name for field in fields(value) if field.compare and field.name not in _FOR_SHOW]
        return type(value).__name__, [essence(getattr(value, name)) for name in kept]
    if isinstance(value, Mapping):
        return [(key, essence(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return [essence(item) for item in value]
    return (value.shape, value.tobytes()) if isinstance(value, np.ndarray) else value
