"""Checked arithmetic: what a user's `lambda` becomes. It holds NumPy operations and numbers, and no code."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from optlab_schedules.curves import Array, Curve
from optlab_schedules.errors import SpecError

MAX_TERMS = 10_000
MAX_DEPTH = 100
TESTS = frozenset({np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal})

type Term = Variable | Operation | float


@dataclass(frozen=True)
class Variable:
    name: str


@dataclass(frozen=True)
class Operation:
    """A ufunc or `np.where`, applied to terms. A comparison is worth 1 or 0, as in Python."""

    function: Callable[..., Array]
    operands: tuple[Term, ...]
    size: int = field(init=False, compare=False, repr=False)
    depth: int = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        inner = [operand for operand in self.operands if isinstance(operand, Operation)]
        size, depth = 1 + sum(o.size for o in inner), 1 + max((o.depth for o in inner), default=0)
        if size > MAX_TERMS or depth > MAX_DEPTH:
            raise SpecError(f"a formula may have {MAX_TERMS:,} operations, nested {MAX_DEPTH} deep. Shorten this one.")
        vars(self).update(size=size, depth=depth)


def evaluate(term: Term, values: Mapping[str, Array]) -> Array:
    match term:
        case Variable(name):
            return values[name]
        case Operation(np.where, (test, yes, no)):
            return np.where(_holds(test, values), evaluate(yes, values), evaluate(no, values))
        case Operation(function) if function in TESTS:
            return np.where(_holds(term, values), 1.0, 0.0)
        case Operation(np.power, (base, exponent)) if isinstance(base, Variable | Operation):
            return evaluate(base, values) ** evaluate(exponent, values)  # NumPy squares faster than it raises
        case Operation(function, operands):
            return function(*(evaluate(operand, values) for operand in operands))
    return term * 1.0


def _holds(test: Term, values: Mapping[str, Array]) -> Array:
    if isinstance(test, Operation) and test.function in TESTS:
        return test.function(*(evaluate(operand, values) for operand in test.operands))
    return np.not_equal(evaluate(test, values), 0)


def substitute(term: Term, values: Mapping[str, Term]) -> Term:
    if isinstance(term, Operation):
        return Operation(term.function, tuple(substitute(operand, values) for operand in term.operands))
    return values.get(term.name, term) if isinstance(term, Variable) else term


def walk(term: Term) -> Iterator[Term]:
    yield term
    if isinstance(term, Operation):
        for operand in term.operands:
            yield from walk(operand)


@dataclass(frozen=True)
class Formula(Curve):
    """A function of `parameters`. With one of them it is a curve."""

    parameters: tuple[str, ...]
    body: Term
    defaults: tuple[float | None, ...] = ()
    text: str = field(default="", compare=False)

    def __call__(self, *arguments: Array) -> Array:
        floats = (np.float64(x) if isinstance(x, int | float) else x for x in arguments)  # NaN, never an exception
        return evaluate(self.body, dict(zip(self.parameters, floats, strict=True)))

    def given(self, values: Mapping[str, Any]) -> Formula:
        """The formula with some of its parameters fixed."""
        free = tuple(name for name in self.parameters if name not in values)
        return Formula(free, substitute(self.body, values), (None,) * len(free), self.text)

    def __repr__(self) -> str:
        return self.text or f"Formula({self.parameters}, {self.body})"

    def knots(self, stop: float) -> Iterator[float]:
        """Any number in a formula may be a step that it tests for."""
        return (abs(term) for term in walk(self.body) if isinstance(term, int | float))
