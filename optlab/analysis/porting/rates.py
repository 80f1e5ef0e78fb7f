"""Where two schedules part, from the values at every step."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np

from optlab_schedules import Schedule, SpecError
from optlab_schedules.curves import Array, Curve
from optlab_schedules.formulas import Formula
from optlab_schedules.schedule import MAX_STEP, values_at

MAX_COMPARED = 10**9
FORMULA_REACH = 10**6
"""A formula can turn anywhere, so with no run's length it is compared at every step up to here."""
_BLOCK, _GRID, _KNOTS = 2**15, 2048, 1000

type Progress = Callable[[float, float], None] | None


@dataclass(frozen=True)
class Gap:
    first: int | None = None
    """The first step at which they part, or None if they never do."""
    largest: float = 0.0
    """As a share of the higher peak."""
    at: int | None = None


def whole_steps(steps: Array, first: int, stop: float) -> Array:
    """Sorted, distinct and within the bounds."""
    steps = np.sort(np.floor(steps))
    steps = steps[(steps >= first) & (steps < stop)]
    return steps[np.diff(steps, prepend=-1) > 0]


def telling_steps(curves: list[Curve], first: int, stop: int) -> Array:
    """A sample: the first steps, an even and a geometric grid, and the steps around each turn."""
    knots = [knot for curve in curves for knot in islice(curve.knots(stop), _KNOTS)]
    near = np.array([*knots, stop - 1], float)[:, None] + np.arange(-1, 3)
    grids = np.arange(first, first + _GRID), np.linspace(first, stop, _GRID), np.geomspace(first + 1, stop + 1, 200)
    return whole_steps(np.concat([*grids, near.ravel()]), first, stop)


def peak_of(values: Array) -> float:
    return float(np.abs(values).max(where=np.isfinite(values), initial=0.0))


def top_rate(schedule: Schedule) -> float:
    """At the start, or after the warmup."""
    return float(schedule([0, int(schedule.warmup)]).max())


def gaps_at(n: Array, a: Array, b: Array, peak: float) -> Array:
    """Zero where rounding explains the gap. That grows with the step, as the error in gamma**n does."""
    with np.errstate(all="ignore"):
        gaps = np.abs(a - b)
        if not np.isfinite(gaps).all():
            alike = (a == b) | (np.isnan(a) & np.isnan(b))
            gaps = np.where(np.isfinite(gaps), gaps, np.where(alike, 0.0, np.inf))
            a = np.nan_to_num(a, nan=0.0, posinf=0.0, neginf=0.0)
        return np.where(gaps > np.abs(a) * (1e-11 + 4e-16 * np.minimum(n, MAX_COMPARED)) + 2e-14 * peak, gaps, 0.0)


def gap_over(a: Curve, b: Curve, blocks: Iterable[Array], peak: float = 0.0) -> Gap:
    first, at, largest = None, None, 0.0
    for n in blocks:
        ours, theirs = values_at(a, n), values_at(b, n)
        peak = max(peak, peak_of(ours), peak_of(theirs))
        gaps = gaps_at(n, ours, theirs, peak)
        if (size := gaps.max(initial=0.0)) > largest:
            first = int(n[(gaps > 0).argmax()]) if first is None else first
            at, largest = int(n[gaps.argmax()]), float(size)
    return Gap(first, largest / (peak or 1.0), at)


def gap_between(a: Curve, b: Curve, length: int, progress: Progress = None) -> Gap:
    """Over every one of `length` steps."""
    if a == b:
        return Gap()
    if length > MAX_COMPARED:
        raise SpecError(
            f"every step is compared, which is done for {MAX_COMPARED:,} at most, not {length:,}. Give fewer --steps."
        )
    return gap_over(a, b, _blocks(0, length, progress), peak_of(values_at(a, telling_steps([a], 0, length))))


def _blocks(first: int, stop: int, progress: Progress = None) -> Iterator[Array]:
    for start in range(first, stop, _BLOCK):
        yield np.arange(start, min(start + _BLOCK, stop), dtype=float)
        if progress:
            progress(start, stop)


def parting_after(a: Curve, b: Curve, length: int) -> int | None:
    """A step from `length` on at which they differ."""
    if a == b:
        return None
    peak = peak_of(values_at(a, telling_steps([a], 0, length)))
    with suppress(SpecError):  # it has no closed form, and is not followed that far
        for steps in _later_steps(a, b, length):
            if (found := gap_over(a, b, [steps], peak).first) is not None:
                return found
    return None


def _later_steps(a: Curve, b: Curve, first: int) -> Iterator[Array]:
    """Samples that reach ever further."""
    yield telling_steps([a, b], first, FORMULA_REACH)
    if any(isinstance(part, Formula) for curve in (a, b) for part in curve.walk()):
        yield from _blocks(first, FORMULA_REACH)
    yield telling_steps([a, b], first, MAX_COMPARED)
    # So far out only a declared turn means anything; a cosine is all rounding.
    turns = np.array([knot for curve in (a, b) for knot in islice(curve.knots(MAX_STEP), 20)], float)
    yield whole_steps(turns + 1, first, MAX_STEP)
