"""A value that each round of a loop makes from the last, as a formula of the round."""

import ast
from collections.abc import Callable
from typing import Any

import numpy as np

from optlab.specs.operations import apply, choose, is_symbolic, operate
from optlab.specs.scripts.terms import PROBED, folded, holds_at, line, slope, table, variables
from optlab.specs.scripts.values import same
from optlab_schedules.errors import SpecError
from optlab_schedules.formulas import Operation, Variable

MAX_ROUNDS = 3000
"""That are worked out one by one, where there is no closed form."""


def solve(label: str, first: Any, last: Variable, following: Any, k: Variable, rounds: Callable[[], int]) -> Any:
    """The value at the start of round `k`, where `following` is the next one in terms of `last` and `k`."""
    previous = operate(ast.Sub, k, 1)
    if last not in variables(following):
        return choose(operate(ast.Lt, k, 1), first, folded(following, {k: previous}))
    if k not in variables(following) and (factor := slope(following, last)) is not None:
        added = folded(following, {last: 0})
        if same(factor, 1):
            return line(first, added, k)
        if not is_symbolic(added) and added == 0:
            return operate(ast.Mult, first, operate(ast.Pow, factor, k))
    if (kept := _kept(first, last, following, k, rounds)) is not None:
        return folded(kept, {k: previous})
    if variables(following) <= {last, k} and not is_symbolic(first) and (count := rounds()) <= MAX_ROUNDS:
        values = [float(first)]
        for i in range(count):
            values.append(float(folded(following, {last: values[-1], k: i})))
        return table(values, k)
    raise SpecError(
        f"each round works {label} out from its last value, which optlab follows for {MAX_ROUNDS:,} rounds of one "
        "loop at most. Give the schedule as a call or a lambda instead."
    )


def _kept(first: Any, last: Variable, following: Any, k: Variable, rounds: Callable[[], int]) -> Any:
    """The value after round `k`, if it is set in evenly spaced rounds and kept in the others, as in a warmup."""
    if not isinstance(following, Operation) or following.function is not np.where:
        return None
    test, yes, no = following.operands
    new, when = (yes, True) if same(no, last) else (no, False) if same(yes, last) else (last, True)
    if last in variables(new) or variables(test) != {k}:
        return None
    try:
        count = min(rounds(), PROBED)
    except SpecError:
        count = PROBED
    hits = np.flatnonzero(holds_at(test, k, np.arange(count)) == when)
    if not len(hits) or len(set(np.diff(hits).tolist())) > 1:
        return None if len(hits) else first
    start, end, period = int(hits[0]), int(hits[-1]), int(hits[1] - hits[0]) if len(hits) > 1 else 1
    latest = operate(ast.Sub, k, operate(ast.Mod, operate(ast.Sub, k, start), period)) if period > 1 else k
    if end + period < count:
        latest = apply(np.minimum, latest, end)
    elif count == PROBED and period == 1 and holds_at(test, k, 2**53) != when:
        return None  # it stops later than was looked
    return choose(operate(ast.Lt, k, start), first, folded(new, {k: latest}))
