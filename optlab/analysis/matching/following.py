"""The harmless ways in which a log differs from its curve: where it is written, rounding, and skipped steps."""

from dataclasses import dataclass

import numpy as np

from optlab.analysis.matching.tolerance import EXACT, gaps, misfit, misfits
from optlab.logs import Log
from optlab_schedules.curves import Array, Curve
from optlab_schedules.findings.survey import leading
from optlab_schedules.schedule import values_at

OFFSETS = (0, -1, 1)
"""The row of step s holds lr(s + offset)."""
BURST = 32
"""Overflows in a row: a loss scale halves at each, from 2**32 at most."""
OPENING_SKIPS = 8
"""A log that is further behind than this from its start, and never skips again, is called shifted."""
_WINDOW = 2048


def rates_at(curve: Curve, ticks: Array) -> Array:
    return values_at(curve, np.maximum(ticks, 0))


@dataclass(frozen=True, eq=False)
class Following:
    rates: Array
    """What the curve gives for each row."""
    misfit: float
    offset: int | None = 0
    """None where the log cannot tell."""
    skips: tuple[tuple[int, int], ...] = ()
    """The logged steps by which the schedule fell further behind, and by how many."""


def nearest(log: Log, curve: Curve) -> Following:
    """The log against the curve, at the offset that suits it best."""
    tried = [rates_at(curve, log.steps + offset) for offset in OFFSETS]
    with np.errstate(all="ignore"):
        scores = [(max(misfit(log, rates), EXACT), gaps(log, rates).sum()) for rates in tried]
    best = scores.index(min(scores))
    return Following(tried[best], scores[best][0], None if len(set(scores)) == 1 else OFFSETS[best])


def follow(log: Log, curve: Curve) -> Following:
    """As `nearest`, but with skipped steps where they explain all that is left."""
    plain = nearest(log, curve)
    if plain.misfit <= EXACT:
        return plain
    skipping = filter(None, (_with_skips(log, curve, offset) for offset in OFFSETS))
    return min(skipping, key=lambda found: sum(count for _, count in found.skips), default=plain)


def _with_skips(log: Log, curve: Curve, offset: int) -> Following | None:
    """An fp16 overflow skips the scheduler but not the step count, so the lag is whole, small, and only grows."""
    last = log.steps[-1]
    most = min(BURST + last / 500, last / 10 + 2)
    lags, lag, row, skips = np.zeros(len(log)), 0, 0, []
    while row < len(log):
        rows = log[row : row + _WINDOW]
        good = leading(misfits(rows, rates_at(curve, rows.steps + offset - lag)) <= EXACT)
        lags[row : row + good] = lag
        row += good
        if good == len(rows):
            continue
        bad, more = rows[good : good + 1], np.arange(1, min(BURST, most - lag) + 1)
        fitting = more[misfits(bad, rates_at(curve, bad.steps + offset - lag - more)) <= EXACT]
        if not fitting.size:
            return None
        lag += int(fitting[0])
        skips.append((int(bad.steps[0]), int(fitting[0])))
    if lag > OPENING_SKIPS + 1 + offset and misfit(log, rates_at(curve, log.steps + offset - lag)) <= EXACT:
        return None
    return Following(rates_at(curve, log.steps + offset - lags), EXACT, offset, tuple(skips))


def allowances(log: Log, found: Following) -> list[str]:
    """What was allowed for, in words."""
    notes = []
    if found.offset == -1:
        notes.append(
            "logging offset -1: the row of step s holds lr(s - 1), the rate just used, as transformers logs from 4.51"
        )
    elif found.offset == 1:
        notes.append("logging offset +1: the row of step s holds lr(s + 1), read after scheduler.step()")
    elif found.offset == 0 and log.length:
        notes.append("logging offset 0: the row of step s holds lr(s), as transformers logs through 4.50")
    if found.skips:
        total, places = sum(count for _, count in found.skips), ", ".join(str(step) for step, _ in found.skips[:8])
        notes.append(
            f"the schedule skipped {total} step{'s' * (total > 1)}, as it does when fp16 overflows; it falls behind "
            f"by step {places}{', ...' * (len(found.skips) > 8)}"
        )
    if log.rounding.words and gaps(log, found.rates).max() > 1e-9 * log.peak:
        notes.append(f"the log's rates are rounded to {log.rounding.words}")
    return notes
