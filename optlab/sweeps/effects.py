"""Finds which swept names change what is computed, and for which optimizer."""

import random
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from functools import cache, partial
from itertools import count, islice
from typing import Any

import numpy as np

from optlab.specs.overrides import Gaps, Overrides
from optlab.sweeps.plans import Block, Grid, Plan
from optlab.sweeps.study import Study
from optlab_schedules.errors import SpecError, brief

_PROBES = 64
_FOR_SHOW = ("name", "settings", "notes")


def make_plan(study: Study, grid: Grid, used: set[str]) -> Plan:
    """Each optimizer gets the part of the grid that matters to it. A name that matters to none is refused.

    `used` are the overrides that have reached a spec which the caller built beforehand.
    """
    stray = None
    try:
        (problem, of_problem), *optimizers = _first_trials(study, grid, used - grid.axes.keys())
    except Gaps as error:  # a name may reach a spec only at other values, as a config's optimizer.sgd.momentum does
        stray = error
        try:
            (problem, of_problem), *optimizers = _first_trials(study, grid, used | grid.axes.keys())
        except Gaps:
            raise error from None
    if not of_problem & grid.axes.keys():
        study = replace(study, built_problem=problem)
    blocks: list[Block] = []
    for label, (optimizer, reached) in zip(study.optimizers, optimizers, strict=True):
        block = Block(grid, label, (), blocks[-1].stop if blocks else 0, (optimizer, problem))
        names = (name for name in grid.axes if _matters(study, block, name, name in reached | of_problem))
        blocks.append(replace(block, names=tuple(names)))
    for name in grid.axes:
        if not any(name in block.names for block in blocks):
            why = "".join(f" ({note})" for built, _ in optimizers[:1] for note in built.notes if "no effect" in note)
            raise stray or SpecError(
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


def _first_trials(study: Study, grid: Grid, excused: set[str]) -> list[tuple[Any, set[str]]]:
    """The problem and then each optimizer, with the names that went into it."""
    overrides = Overrides({**study.overrides, **grid.point({})})
    overrides.used |= excused

    def reached(build: Callable[[Overrides], Any]) -> tuple[Any, set[str]]:
        before, overrides.used = overrides.used, set()
        try:
            return build(overrides), set(overrides.used)
        finally:
            overrides.used |= before

    optimizers = (partial(reached, partial(study.bind_optimizer, label)) for label in study.optimizers)
    return overrides.gather([partial(reached, study.bind_problem), *optimizers])


def _matters(study: Study, block: Block, name: str, reached: bool) -> bool:
    """Whether two values of the name give different jobs, which can depend on the other names."""
    grid = block.grid

    @cache
    def job(positions: Mapping[str, int]) -> Any:
        bound = study.bind(block.label, grid.point(positions)) if any(positions.values()) else block.example
        return essence(bound[:1] if study.built_problem else bound)

    if grid.length(name) == 1:
        return reached
    pairs = islice(_pairs(grid, name), _PROBES if reached else _PROBES // 4)
    return any(job(one) != job(other) for one, other in pairs)


def _pairs(grid: Grid, name: str) -> Iterator[tuple[Mapping[str, int], Mapping[str, int]]]:
    """Points of the grid that differ in this name alone."""
    chance, length = random.Random(0), grid.length(name)
    for probe in count():
        point = frozendict({key: chance.randrange(grid.length(key)) if probe else 0 for key in grid.axes})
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
