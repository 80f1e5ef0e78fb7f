"""The steps at which to draw a curve, so that even in a run of 2^53 a spike of one step shows.

A short run is looked at in full. In a long one, interval arithmetic bounds the curve between the steps that have been
looked at, and any stretch that could reach beyond what its column of the picture already shows is searched further.
"""

from itertools import islice
from typing import NamedTuple

import numpy as np

from optlab.plots.raster import distinct, extremes
from optlab_schedules.curves import Array, Curve
from optlab_schedules.schedule import values_at
lazy from optlab.intervals import bounds_between

MAX_EXACT = 10**8
"""The longest run in which every step is looked at, if bounds do not settle it."""
TOLERANCE = 0.005
"""How far a step that was not looked at may lie beyond its column, as a share of the column's rate."""
_COLUMNS, _SHORT, _KNOTS = 2000, 2**20, 2000
_ROUNDS, _PARTS = 64, 8
_NEGLIGIBLE = 1e-6  # of the peak, which is as far down as a logarithmic axis goes


class Sample(NamedTuple):
    steps: Array
    values: Array
    is_sure: bool = True
    """No step was left out that would change the picture."""

    def thinned(self) -> Sample:
        kept = extremes(self.steps, self.values, _COLUMNS)
        return self._replace(steps=self.steps[kept], values=self.values[kept])


def sampled(curve: Curve, length: int) -> Sample:
    if length > _SHORT:
        steps, is_sure = _searched(curve, length)
        if is_sure or length > MAX_EXACT:
            steps = _with_the_very_peak(curve, steps)
            return Sample(steps, values_at(curve, steps), is_sure).thinned()
    blocks = (np.arange(first, min(first + _SHORT, length), dtype=float) for first in range(0, length, _SHORT))
    steps, values, _ = zip(*(Sample(n, values_at(curve, n)).thinned() for n in blocks), strict=True)
    return Sample(np.concat(steps), np.concat(values)).thinned()


class _Columns:
    """The lowest and the highest value that has been found in each column, and the steps that were tried."""

    def __init__(self, curve: Curve, edges: Array) -> None:
        self.curve, self.edges = curve, edges
        self.low, self.high = np.full((2, len(edges)), np.nan)
        self.tried: list[Array] = []

    def of(self, steps: Array) -> Array:
        return np.searchsorted(self.edges, steps, side="right") - 1

    def look_at(self, steps: Array) -> Array:
        """Returns which of the values are finite."""
        values = values_at(self.curve, steps)
        finite = np.isfinite(values)
        for pick, found in (np.fmin, self.low), (np.fmax, self.high):
            pick.at(found, self.of(steps[finite]), values[finite])
        self.tried.append(steps)
        return finite

    def hold(self, steps: Array, low: Array, high: Array) -> Array:
        """Whether the columns of these steps already show all that lies within these bounds."""
        size = np.fmax(np.abs(self.low), np.abs(self.high))
        slack = TOLERANCE * np.fmax(size, _NEGLIGIBLE * np.fmax.reduce(size))
        column = self.of(steps)
        return (low >= (self.low - slack)[column]) & (high <= (self.high + slack)[column])


def _searched(curve: Curve, length: int) -> tuple[Array, bool]:
    """The steps that were tried, and whether they are enough."""
    edges = _whole(np.linspace(0, length - 1, _COLUMNS + 1), length)
    knots = np.fromiter(islice(curve.knots(length), _KNOTS), float)
    cuts = _whole(np.concat([edges, np.add.outer(knots[knots < length], [-1, 0, 1]).ravel()]), length)
    columns = _Columns(curve, edges)
    doubtful = np.empty((4, 0))  # stretches: the first and the last step, and the two bounds
    for _ in range(min(_ROUNDS, length // 2**17)):  # never much longer than looking at every step would take
        has_steps = np.diff(cuts) > 1
        first, last = cuts[..., :-1][has_steps] + 1, cuts[..., 1:][has_steps] - 1
        if not (bounds := bounds_between(curve, first, last)):
            break
        finite = columns.look_at(cuts.ravel()).reshape(cuts.shape)
        is_gap = ~(finite[..., :-1] | finite[..., 1:])[has_steps]  # as its two ends are
        doubtful = np.hstack([doubtful, np.array([first, last, *bounds])[:, ~is_gap]])
        doubtful = doubtful[:, ~columns.hold(doubtful[0], *doubtful[2:])]
        if not doubtful.size:
            return distinct(np.concat(columns.tried)), True
        chosen = _next_to_search(columns.of(doubtful[0]), doubtful[1] - doubtful[0])
        cuts = np.floor(np.linspace(doubtful[0, chosen] - 1, doubtful[1, chosen] + 1, _PARTS + 1, axis=1))
        doubtful = np.delete(doubtful, chosen, axis=1)
    places = np.arange(32 * _COLUMNS)
    grid = (places + places * 0.6180339887 % 1) * (length / len(places))  # uneven, so as not to fall in with a cycle
    return _whole(np.concat([grid, cuts.ravel(), *columns.tried]), length), False


def _next_to_search(column: Array, width: Array) -> Array:
    """Each column's narrowest stretches. Going deep finds one spike of many soon, and that settles the others."""
    order = np.lexsort((width, column))
    rank = np.arange(len(order)) - np.searchsorted(column[order], column[order])
    return order[np.argsort(rank, kind="stable")[:_COLUMNS]]


def _with_the_very_peak(curve: Curve, steps: Array) -> Array:
    """The peak is printed, so its neighbours are looked at ever more closely."""
    near, tried = steps, [steps]
    while True:
        top = int(np.argmax(np.nan_to_num(values_at(curve, near), nan=-np.inf)))
        low, high = near[max(top - 1, 0)], near[min(top + 1, len(near) - 1)]
        if high - low <= 2:
            return distinct(np.concat(tried))
        tried.append(near := _whole(np.append(np.linspace(low, high, 1024), near[top]), high + 1))


def _whole(steps: Array, length: int) -> Array:
    return distinct(np.clip(np.floor(steps), 0, length - 1))
