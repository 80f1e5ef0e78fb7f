"""What a curve's make-up says was meant: restarts and drops are declared, and the place where pieces meet is a seam."""

from bisect import bisect_right
from collections.abc import Iterator

import numpy as np

from optlab_schedules.curves import Clamp, Clock, Constant, Cosine, Curve, Decay, Join, Repeat, Shift, Stretch
from optlab_schedules.formulas import Formula, Operation, Term, Variable, walk
from optlab_schedules.recursion import Scan

_ROUNDING = (np.floor, np.ceil, np.trunc, np.rint, np.floor_divide)


def is_closed_form(curve: Curve) -> bool:
    """Whether a late step costs no more than an early one."""
    return not any(isinstance(part, Scan) for part in curve.walk())


def active(curve: Curve, n: float) -> Iterator[tuple[Curve, float]]:
    """The curve and each part that gives its rate at step `n`, with the step on that part's own clock."""
    yield curve, n
    match curve:
        case Shift(inner, delay):
            yield from active(inner, n - delay)
        case Clamp(inner, low, high):
            yield from active(inner, min(max(n, low), high))
        case Clock(inner, ticks, updates):
            yield from active(inner, n // updates * ticks)
        case Join(pieces, boundaries):
            index = bisect_right(boundaries, n)
            yield from active(pieces[index], n - (0, *boundaries)[index])
        case Decay() | Repeat() | Stretch():
            pass
        case _:
            for part in curve.parts():
                yield from active(part, n)


def repeats(curve: Curve, n: float) -> bool:
    """Whether the curve is, at step `n`, one that is meant to go up and down."""
    for part, step in active(curve, n):
        match part:
            case Repeat() | Stretch():
                return True
            case Decay(length=length, shape=Cosine(waves)) if waves > 0.5 and step <= length:
                return True
            case Formula(body=body) if _wraps(body):
                return True
    return False


def _wraps(body: Term) -> bool:
    """A remainder of the step, written as one, or as the step beside a rounding of it."""
    varying = [term for term in walk(body) if isinstance(term, Operation) and _varies(term)]
    if any(term.function in (np.remainder, np.fmod) for term in varying):
        return True
    rounded = [term for term in varying if term.function in _ROUNDING]
    return any(
        term.function in (np.add, np.subtract)
        and {any(inner in rounded for inner in walk(side)) for side in term.operands if _varies(side)} == {True, False}
        for term in varying
    )


def _varies(term: Term) -> bool:
    return any(isinstance(inner, Variable) for inner in walk(term))


def seam(curve: Curve, before: float, after: float) -> tuple[Curve, Curve] | None:
    """The two pieces, if one takes over from another between these steps."""
    for (part, early), (same, late) in zip(active(curve, before), active(curve, after), strict=False):
        if part is not same:
            break
        if isinstance(part, Join):
            first, second = (bisect_right(part.boundaries, step) for step in (early, late))
            if first != second:
                return part.pieces[first], part.pieces[second]
        if isinstance(part, Formula) and (branches := _branches(part, part.body, early, late)):
            return branches
    return None


def _value(formula: Formula, term: Term, n: float) -> float:
    with np.errstate(all="ignore"):
        return float(Formula(formula.parameters, term)(n))


def _branches(formula: Formula, term: Term, early: float, late: float) -> tuple[Curve, Curve] | None:
    match term:
        case Operation(np.where, (test, yes, no)):
            first, second = (yes if _value(formula, test, step) else no for step in (early, late))
            if first is second:
                return _branches(formula, first, early, late)
            return _piece(formula, first, early), _piece(formula, second, late)
        case Operation(operands=operands):
            return next(filter(None, (_branches(formula, inner, early, late) for inner in operands)), None)
    return None


def _piece(formula: Formula, term: Term, n: float) -> Curve:
    """The term with each choice in it made as at step `n`."""
    chosen = _chosen(formula, term, n)
    return Formula(formula.parameters, chosen) if _varies(chosen) else Constant(_value(formula, chosen, n))


def _chosen(formula: Formula, term: Term, n: float) -> Term:
    match term:
        case Operation(np.where, (test, yes, no)):
            return _chosen(formula, yes if _value(formula, test, n) else no, n)
        case Operation(np.minimum | np.maximum, (left, right)):
            return _chosen(formula, left if _value(formula, left, n) == _value(formula, term, n) else right, n)
        case Operation(function, operands):
            return Operation(function, tuple(_chosen(formula, inner, n) for inner in operands))
    return term


def outline(curve: Curve) -> list[object]:
    """A curve without its numbers. A piece with the outline of the one before is a restart of it."""
    if isinstance(curve, Formula):
        return [term.function for term in walk(curve.body) if isinstance(term, Operation) and term.function is np.cos]
    return [type(curve), *map(outline, curve.parts())]


def head_start(curve: Curve, n: float) -> float:
    """The share of its first rate that a decay has lost by step `n`, where it has been running since step 0."""
    for part, step in active(curve, n):
        if isinstance(part, Formula) and outline(part):
            part = _piece(part, part.body, step)
        elif not isinstance(part, Decay):
            continue
        with np.errstate(all="ignore"):
            start, now = part(np.float64(0)), part(np.float64(step))
        if step > 1 and 0 <= now < start < np.inf:
            return float(1 - now / start)
    return 0.0
