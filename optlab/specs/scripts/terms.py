"""The little algebra that loop counters need."""

import ast
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optlab.specs.operations import choose, is_symbolic, operate
from optlab.specs.scripts.values import Guard, same
from optlab.specs.swept import Swept
from optlab_schedules.formulas import TESTS, Operation, Term, Variable, evaluate, walk

PROBED = 2**20


def variables(term: Any) -> set[Variable]:
    return {part for part in walk(term) if isinstance(part, Variable)}


def is_whole(term: Any) -> bool:
    """Sums and products of counters and whole numbers."""
    if isinstance(term, Operation):
        return term.function in (np.add, np.subtract, np.multiply) and all(map(is_whole, term.operands))
    return isinstance(term, int | Variable)


def line(start: Any, slope: Any, x: Any) -> Any:
    """start + slope * x, without the operations that change nothing."""
    scaled = x if same(slope, 1) else operate(ast.Mult, slope, x)
    return scaled if same(start, 0) else operate(ast.Add, start, scaled)


def slope(term: Any, x: Variable) -> Any:
    """The slope of a term that is a straight line in `x`, or else None."""
    if x not in variables(term) or term == x:
        return int(same(term, x))
    slopes = [slope(operand, x) for operand in term.operands]
    if any(inner is None for inner in slopes):
        return None
    if term.function in (np.add, np.subtract):
        return operate(ast.Add if term.function is np.add else ast.Sub, *slopes)
    if term.function is np.divide and x not in variables(term.operands[1]):
        return operate(ast.Div, slopes[0], term.operands[1]) if term.operands[1] != 0 else None
    if term.function is np.multiply and sum(x in variables(operand) for operand in term.operands) == 1:
        (factor,) = (operand for operand in term.operands if x not in variables(operand))
        return operate(ast.Mult, factor, slopes[1] if factor is term.operands[0] else slopes[0])
    return None


def folded(term: Any, values: dict[Variable, Any]) -> Any:
    """The term with these values put in, and what is then constant worked out."""
    if not isinstance(term, Operation):
        return values.get(term, term) if isinstance(term, Variable) else term
    operands = tuple(folded(operand, values) for operand in term.operands)
    if term.function is np.where:
        return choose(*operands)
    if any(map(is_symbolic, operands)):
        return Operation(term.function, operands)
    with np.errstate(all="ignore"):
        result = evaluate(Operation(term.function, operands), {})
    return Swept.of(result) if np.ndim(result) else float(result)


def assuming(term: Any, guard: Guard, holds: bool = True) -> Any:
    """The term where the guard has let the script through, or where it has not."""
    if not isinstance(term, Operation):
        return term
    if term.function is np.where and same(term.operands[0], guard.test):
        return assuming(term.operands[1 if holds == guard.holds else 2], guard, holds)
    return Operation(term.function, tuple(assuming(operand, guard, holds) for operand in term.operands))


def holds_at(test: Term, x: Variable, values: Any) -> NDArray[np.bool_]:
    """A condition cannot differ between a sweep's trials, so a swept number in it splits them."""

    def shared(term: Any) -> Any:
        if isinstance(term, Operation):
            return Operation(term.function, tuple(map(shared, term.operands)))
        return float(term) if isinstance(term, Swept) else term

    points = np.asarray(values, float)
    with np.errstate(all="ignore"):
        return np.asarray(evaluate(shared(test), {x.name: points}) + 0 * points != 0)


def first_to_hold(test: Term, x: Variable) -> int | None:
    """The first count at which a condition holds. Unless it compares straight lines, only PROBED are tried."""
    points = {0}
    for comparison in (t for t in walk(test) if isinstance(t, Operation) and t.function in TESTS):
        gap = operate(ast.Sub, *comparison.operands)
        if (rise := slope(gap, x)) is None:
            return next(map(int, np.flatnonzero(holds_at(test, x, np.arange(PROBED)))), None)
        if rise and 0 <= (root := float(-folded(gap, {x: 0}) / rise)) < 2**53:
            points |= {int(root), int(root) + 1}
    return next((point for point in sorted(points) if holds_at(test, x, point)), None)


def table(values: list[float], x: Variable) -> Any:
    """values[x], and the last of them from there on, as a tree of conditions that is not deep."""

    def between(starts: list[int]) -> Any:
        if len(starts) == 1:
            return values[starts[0]]
        half = len(starts) // 2
        return choose(operate(ast.Lt, x, starts[half]), between(starts[:half]), between(starts[half:]))

    return between([i for i, value in enumerate(values) if not i or value != values[i - 1]])
