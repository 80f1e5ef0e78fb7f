"""How near a log must be to a curve, and the search for the whole number that brings it nearest."""

from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np

from optlab.logs import Log
from optlab_schedules.curves import Array

TOLERANCE = 1e-3
"""Of the peak, beyond the log's own rounding."""
EXACT = 1e-4
"""A misfit below this is arithmetic, and no difference of schedule."""
GRID = 4096
PROBES = 48


@lru_cache(maxsize=2)
def allowed(log: Log) -> Array:
    """Less is allowed at low rates, or a floor or a late drop could be wrong several times over."""
    low = TOLERANCE / 10 * log.peak + 0.05 * np.abs(np.nan_to_num(log.rates))
    return np.maximum(np.minimum(TOLERANCE * log.peak, low), 1e-100)


def gaps(log: Log, rates: Array) -> Array:
    """A logged NaN agrees with a NaN, and with nothing else."""
    with np.errstate(all="ignore"):
        gap = np.abs(rates - log.rates)
    if np.isfinite(gap).all():
        return gap
    same = (rates == log.rates) | (np.isnan(rates) & np.isnan(log.rates))
    return np.where(same, 0, np.where(np.isnan(gap), np.inf, gap))


def misfits(log: Log, rates: Array) -> Array:
    """Row by row, the gap that rounding does not explain, over the gap that is allowed: up to 1 is a fit."""
    with np.errstate(all="ignore"):
        return np.maximum(gaps(log, rates) - log.rounding.error, 0) / allowed(log)


def misfit(log: Log, rates: Array) -> float:
    return float(misfits(log, rates).max())


def shortenings(value: float) -> Iterator[float]:
    """The value to ever more digits."""
    return iter(dict.fromkeys(float(f"{value:.{digits}g}") for digits in (1, 2, 3, 4, 5, 6, 8, 10)))


def roundness(numbers: Array) -> Array:
    """Lower for the numbers that people choose: 1000 before 1500, and that before 1510."""
    return -sum(numbers % (factor * 10**power) == 0 for power in range(9) for factor in (5, 10))


def search(
    log: Log, predict: Callable[[Log, Array], Array], low: float, high: float, prefer: Callable[[Array], Array] = np.abs
) -> int | None:
    """The whole number from `low` to `high` with which `predict` fits the log, if there is one.

    `predict` takes some rows and a column of numbers, and gives rates for each. Of equal fits, the one that `prefer`
    ranks lowest is taken.
    """

    def ranked(rows: Log, numbers: Array) -> Array:
        with np.errstate(all="ignore"):
            scores = np.square(np.maximum(misfits(rows, predict(rows, numbers[:, None])), EXACT)).sum(axis=1)
            return numbers[np.lexsort((prefer(numbers), scores.astype(np.float32)))]

    if high < low:
        return None
    probes, numbers = log.outline(PROBES), _grid(low, high)
    best = ranked(probes, numbers)
    while (np.diff(numbers) > 1).any():
        place = np.searchsorted(numbers, best[0])
        numbers = _grid(numbers[max(place - 2, 0)], numbers[min(place + 2, len(numbers) - 1)])
        best = ranked(probes, numbers)
    found = ranked(log, best[:128])[:1]
    return int(found[0]) if misfit(log, predict(log, found[:, None])) <= 1 else None


def _grid(low: float, high: float) -> Array:
    if high - low <= 2 * GRID:
        return np.arange(low, high + 1, dtype=float)
    return np.unique(np.rint([np.linspace(low, high, GRID), low - 1 + np.geomspace(1, high - low + 1, GRID)]))
