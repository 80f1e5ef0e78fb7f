"""Finds which swept names change what is computed, and for which optimizer."""

import random
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from dataclasses import fields, is_dataclass, replace
from functools import cache, partial
from itertools import count, islice
from typing import Any, Never

import numpy as np

from optlab.engine.stepping import new_slot
from optlab.optimizers import Optimizer
from optlab.problems.problem import Problem
from optlab.rules.rule import Rule, Step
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
    def job(positions: Mapping[str, int]) -> tuple[Optimizer, Problem]:
        return study.bind(block.label, grid.point(positions)) if any(positions.values()) else block.example

    def differ(one: Mapping[str, int], other: Mapping[str, int]) -> bool:
        (a, problem), (b, other_problem) = job(one), job(other)
        if problem is not other_problem and essence(problem) != essence(other_problem):
            return True
        return essence(a) != essence(b) and not _differ_unread(a, b, problem)

    if grid.length(name) == 1:
        return reached
    pairs = islice(_pairs(grid, name), _PROBES if reached else _PROBES // 4)
    return any(differ(one, other) for one, other in pairs)


def _pairs(grid: Grid, name: str) -> Iterator[tuple[Mapping[str, int], Mapping[str, int]]]:
    """Points of the grid that differ in this name alone."""
    chance, length = random.Random(0), grid.length(name)
    for probe in count():
        point = frozendict({key: chance.randrange(grid.length(key)) if probe else 0 for key in grid.axes})
        other = length - 1 - probe % (length - 1) if length <= _PROBES or not probe else chance.randrange(length)
        yield point | {name: 0}, point | {name: other}


class _Read(Exception):
    pass


class _Tripwire:
    """Stands in for a setting, and tells if anything reads it."""

    def _trip(self, *arguments: Any, **keywords: Any) -> Never:
        raise _Read

    __bool__ = __eq__ = __hash__ = __array__ = _trip  # arithmetic fails by itself


def _differ_unread(a: Optimizer, b: Optimizer, problem: Problem) -> bool:
    """Whether they differ only in settings that no update reads, as `dampening` is with no momentum.

    A rule branches on nothing but its settings, so what its first update leaves unread, every update does.
    """
    names, shapes = list(problem.start), problem.shapes
    try:
        for one, other, shape in zip(a.for_tensors(names, shapes), b.for_tensors(names, shapes), shapes, strict=True):
            if essence(replace(one, rule=other.rule)) != essence(other):
                return False
            rule, w = _wired(one.rule, other.rule), np.ones((*shape, 1))
            state = {slot.name: new_slot(slot, w, w.dtype, (1,)) for slot in replace(one, rule=rule).slots_for(shape)}
            with np.errstate(all="ignore"):
                rule.update(w, w, state, Step(np.float64(1), np.float64(1)))
    except _Read, TypeError, ValueError:
        return False
    return True


def _wired(a: Any, b: Any) -> Any:
    """The rule `a`, with a tripwire for each setting in which `b` differs."""
    if essence(a) == essence(b):
        return a
    if isinstance(a, Rule) and type(a) is type(b):
        vars(wired := copy(a)).update({name: _wired(value, getattr(b, name)) for name, value in vars(a).items()})
        return wired
    if isinstance(a, tuple) and isinstance(b, tuple):
        return tuple(map(_wired, a, b, strict=True))
    if isinstance(a, float | int | str) and isinstance(b, float | int | str):
        return _Tripwire()
    raise _Read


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
