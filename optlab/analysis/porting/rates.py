"""Where two schedules part, from the values at every step."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from optlab.plots.overlays import Overlay
from optlab_schedules import Schedule, SpecError
from optlab_schedules.curves import Array, Curve
from optlab_schedules.schedule import MAX_STEP, values_at

MAX_COMPARED = 10**9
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


def gaps_at(n: Array, a: Array, b: Array, peak: float) -> Array:
    """Zero where rounding explains the gap. That grows with the step, as the error in gamma**n does."""
    with np.errstate(all="ignore"):
        gaps = np.abs(a - b)
        if not np.isfinite(gaps).all():
            alike = (a == b) | (np.isnan(a) & np.isnan(b))
            gaps = np.where(np.isfinite(gaps), gaps, np.where(alike, 0.0, np.inf))
            a = np.nan_to_num(a, nan=0.0, posinf=0.0, neginf=0.0)
        return np.where(gaps > np.abs(a) * (1e-11 + 4e-16 * np.minimum(n, MAX_COMPARED)) + 2e-14 * peak, gaps, 0.0)


def gap_over(a: Curve, b: Curve, blocks: Iterator[Array] | list[Array], peak: float = 0.0) -> Gap:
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

    def blocks() -> Iterator[Array]:
        for first in range(0, length, _BLOCK):
            yield np.arange(first, min(first + _BLOCK, length), dtype=float)
            if progress:
                progress(first, length)

    return gap_over(a, b, blocks(), peak_of(values_at(a, telling_steps([a], 0, length))))


def parting_after(a: Curve, b: Curve, length: int) -> int | None:
    """A step from `length` on at which they differ, found by sampling."""
    if a == b:
        return None
    peak = peak_of(values_at(a, telling_steps([a], 0, length)))
    for stop in (10**6, MAX_COMPARED, MAX_STEP):
        try:
            steps = telling_steps([a, b], length, stop)
            if stop == MAX_STEP:  # so far out only a declared turn means anything; a cosine is all rounding
                turns = np.array([knot for curve in (a, b) for knot in islice(curve.knots(stop), 20)], float)
                steps = whole_steps(turns + 1, length, stop)
            if (found := gap_over(a, b, [steps], peak).first) is not None:
                return found
        except SpecError:  # it has no closed form, and is not followed that far
            break
    return None


def pairs_of(a: Schedule, b: Schedule) -> Iterator[tuple[str, Schedule, Schedule]]:
    """Group with group, each pair with a label. A schedule with no groups stands for all of the other's."""
    ours, theirs = a.groups or (a,), b.groups or (b,)
    for i in range(count := max(len(ours), len(theirs))):
        yield f"group {i}: " * (count > 1), ours[min(i, len(ours) - 1)], theirs[min(i, len(theirs) - 1)]


def span_of(a: Schedule, b: Schedule) -> tuple[int, list[str]]:
    """How many steps to compare: the run's, or with no length as many as it takes to see them part."""
    shown = Overlay((a, b))
    if a.run_length and b.run_length:
        unequal = f"the runs have {a.run_length:,} and {b.run_length:,} {shown.unit}s; the longer is compared"
        return shown.length, [unequal] * (a.run_length != b.run_length)
    partings = (parting_after(x.curve, y.curve, shown.length) for _, x, y in pairs_of(a, b))
    late = min((step for step in partings if step is not None), default=None)
    if late is None:
        return shown.length, []
    if any(
        gap_over(x.curve, y.curve, [telling_steps([x.curve, y.curve], 0, shown.length)]).largest
        for _, x, y in pairs_of(a, b)
    ):
        return shown.length, [f"nothing gives the run's length, so {shown.length:,} {shown.unit}s are compared"] * (
            not shown.steps
        )
    if shown.steps:
        return shown.length, [f"in a run longer than {shown.length:,} {shown.unit}s they would part, by {late:,}"]
    length = max(min(2 * late, MAX_COMPARED), late + 1)
    return length, [f"nothing gives the run's length, so {length:,} {shown.unit}s are compared"]
