"""Why a log left its curve. Each cause is a wrong clock or scale, with a number in it that is searched for."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any, Literal

import numpy as np

from optlab.analysis.matching.following import OFFSETS, rates_at
from optlab.analysis.matching.tolerance import EXACT, allowed, misfit, roundness, search
from optlab.logs import Log
from optlab_schedules.curves import Array, Clock, Curve
from optlab_schedules.findings.structure import is_closed_form

MAX_FACTOR = 100_000
MAX_RESTARTS = 50
ROWS = 2000
"""Causes are searched for on an outline of this size, and then held to every row."""
_SCANNED_STEPS = 10**7

type Kind = Literal["stepped_per_epoch", "stepped_too_often", "restarted_on_resume", "scaled", "shifted", "unexplained"]


@dataclass(frozen=True)
class Cause:
    kind: Kind
    message: str
    details: Mapping[str, Any] = field(default=frozendict())
    """The number that was found: `steps_per_epoch`, `factor`, `restart_at` or `shift`."""


@dataclass(frozen=True)
class Expected:
    """`curve`, or where the log is to give the rate, `curve + lr * per_unit`."""

    curve: Curve
    per_unit: Curve | None = None
    horizon: int | None = None

    def fitted(self, log: Log, through: Callable[[Curve], Array]) -> tuple[Array, Array]:
        """The rates, and the lr that brings them nearest to the log. `through` reads a curve at the log's rows."""
        rates = through(self.curve)
        if self.per_unit is None:
            return rates, np.nan
        shape, weights = through(self.per_unit), (log.peak / (allowed(log) + log.rounding.error)) ** 2
        with np.errstate(all="ignore"):
            lr = np.vecdot(weights * shape, log.rates - rates) / np.vecdot(weights * shape, shape)
            return rates + np.expand_dims(lr, -1) * shape, lr


type Reading = Callable[[Curve, Array, Any], Array]
"""How a faulty run read a curve: from the curve, the updates and the fault's number, to rates."""


@dataclass(frozen=True, eq=False)
class Explanation:
    cause: Cause
    rates: Array
    lr: float
    offset: int


@dataclass(frozen=True)
class Inquiry:
    log: Log
    rows: Log
    expected: Expected

    def fitted(self, rows: Log, reading: Reading, number: Any, offset: int) -> tuple[Array, Array]:
        return self.expected.fitted(rows, lambda curve: reading(curve, np.maximum(rows.steps + offset, 0), number))

    def search(
        self, reading: Reading, offset: int, low: float, high: float, rows: int | None = None, **how: Any
    ) -> int | None:
        return search(self.rows[:rows], lambda log, x: self.fitted(log, reading, x, offset)[0], low, high, **how)

    def explanation(self, cause: Cause, reading: Reading, number: Any, offset: int) -> Explanation:
        rates, lr = self.fitted(self.log, reading, number, offset)
        return Explanation(cause, rates, float(lr), offset)


def explain(log: Log, expected: Expected, rescaled: list[Expected]) -> list[Explanation]:
    """The causes that reproduce every row, the best first and one of each kind."""
    inquiry = Inquiry(log, log.outline(ROWS), expected)
    found = [each for other in rescaled for each in _scaled(Inquiry(log, inquiry.rows, other), expected)]
    if log.rates.min() < log.rates.max() or log.steps[-1] < log.epoch_lengths.start:
        found += [each for cause in (_too_often, per_epoch, _restarted, _shifted) for each in cause(inquiry)]
    scored = sorted(((max(misfit(log, each.rates), EXACT), each) for each in found), key=lambda pair: pair[0])
    best: dict[str, Explanation] = {}
    for score, each in scored:
        if score <= min(10 * scored[0][0], 1):
            best.setdefault(each.cause.kind, each)
    return list(best.values())


def _plainly(curve: Curve, n: Array, shift: Any) -> Array:
    return rates_at(curve, n + shift)


def _scaled(inquiry: Inquiry, expected: Expected) -> Iterator[Explanation]:
    for offset in OFFSETS:
        rates, _ = inquiry.fitted(inquiry.rows, _plainly, 0, offset)
        top = int(np.argmax(np.nan_to_num(rates)))
        meant = float(rates_at(expected.curve, inquiry.rows.steps[top] + offset))
        if not (meant > 0 and 0 < rates[top] < np.inf):
            continue
        factor = float(f"{rates[top] / meant:.4g}")
        message = (
            f"the log has the expected shape, scaled by {factor:g}: it reaches {rates[top]:.4g} where the spec has "
            f"{meant:.4g}. Look for a rate that is overridden, multiplied by the batch size or the number of "
            "processes, or logged for another parameter group."
        )
        yield inquiry.explanation(Cause("scaled", message, {"factor": factor}), _plainly, 0, offset)


def _too_often(inquiry: Inquiry) -> Iterator[Explanation]:
    def faster(curve: Curve, n: Array, factor: Any) -> Array:
        return rates_at(curve, n * factor)

    curve, last = inquiry.expected.curve, inquiry.log.steps[-1]
    most = MAX_FACTOR if is_closed_form(curve) else min(MAX_FACTOR, _SCANNED_STEPS // (last + 1))
    epoch = curve.updates if isinstance(curve, Clock) and curve.updates > 1 else 0
    for offset in OFFSETS:
        # On an epoch's clock, a factor of the epoch's length is one tick for each update.
        if not (factor := inquiry.search(faster, offset, 2, most)):
            continue
        if factor == epoch:
            message = (
                f"the schedule is sized in epochs, but was stepped at every update, {factor} times too often. Call "
                "scheduler.step() once an epoch, or give its lengths in updates."
            )
        else:
            message = (
                f"the schedule was stepped {factor} times for each update, so it ran {factor} times too fast. "
                "Accelerate steps it once per process, and a loop may step it per micro-batch: step it once per "
                f"update, or multiply its lengths by {factor}."
            )
        yield inquiry.explanation(Cause("stepped_too_often", message, {"factor": factor}), faster, factor, offset)


def per_epoch(inquiry: Inquiry) -> Iterator[Explanation]:
    def slower(curve: Curve, n: Array, length: Any) -> Array:
        return rates_at(curve, n // length)

    def prefer(lengths: Array) -> Array:
        return roundness(lengths) - 100 * ((lengths >= known.start) & (lengths < known.stop))

    known, last = inquiry.log.epoch_lengths, inquiry.log.steps[-1]
    for offset in OFFSETS:
        if not (length := inquiry.search(slower, offset, 2, max(last + 1, known.start), prefer=prefer)):
            continue
        ticks = int(last + offset) // length
        message = (
            f"the schedule was stepped once in {length} updates, so by step {last:.0f} it had advanced only {ticks} "
            "times. Step it after every update: in Lightning, whose default is once per epoch, give it interval: step."
        )
        yield inquiry.explanation(
            Cause("stepped_per_epoch", message, {"steps_per_epoch": length}), slower, length, offset
        )


def _restarted(inquiry: Inquiry) -> Iterator[Explanation]:
    steps = inquiry.log.steps
    for carried, offset in product((False, True), OFFSETS):
        for after_step in (False, True)[: 1 + (offset >= 0)]:
            reading = _resuming(inquiry.expected.horizon if carried else None, carried, after_step)
            starts = _restarts(inquiry, reading, offset)
            # A log that begins at the start, and is behind from there, was not resumed.
            if not starts or starts[0] <= steps[0] <= 2 * (steps[1] - steps[0]):
                continue
            message = (
                f"the schedule started over at step {', and at '.join(map(str, starts))}"
                f"{', from the rate that it had reached,' * carried} while the step count went on. The run was resumed "
                "without the scheduler's state: save and load its state_dict() with the optimizer's."
            )
            cause = Cause("restarted_on_resume", message, {"restart_at": starts[0], "restarts": starts})
            yield inquiry.explanation(cause, reading, starts, offset)


def _resuming(horizon: int | None, carried: bool, after_step: bool) -> Reading:
    """With `carried` the optimizer was restored, and a scheduler that edits its rate goes on from there.

    With `after_step` the log shows the next update's rate, so its row at the checkpoint is still the old run's.
    """

    def reading(curve: Curve, n: Array, starts: list[Any]) -> Array:
        rates, began, height = rates_at(curve, n), 0, 1.0
        floor = rates_at(curve, horizon) if horizon else 0
        for start in starts:
            with np.errstate(all="ignore"):
                if carried:
                    height = height * (rates_at(curve, start - began) - floor) / (rates_at(curve, 0) - floor)
                anew = floor + height * (rates_at(curve, n - start) - floor)
                rates, began = np.where(n >= start + after_step, anew, rates), start
        return rates

    return reading


def _restarts(inquiry: Inquiry, reading: Reading, offset: int) -> list[int]:
    """One restart after another, each at the first row that those before it leave wrong."""
    rows, starts = inquiry.rows, list[int]()

    def fits(count: int) -> bool:
        return misfit(rows[:count], inquiry.fitted(rows[:count], reading, starts, offset)[0]) <= 1

    def one_more(curve: Curve, n: Array, start: Array) -> Array:
        return reading(curve, n, [*starts, start])

    good = 0
    while not fits(len(rows)):
        good += bisect_left(range(good + 1, len(rows) + 1), True, key=lambda count: not fits(count))
        if len(starts) == MAX_RESTARTS or good >= len(rows):
            return []
        span = starts[-1] + 1 if starts else 2, rows.steps[good] + offset
        tries = (inquiry.search(one_more, offset, *span, count, prefer=roundness) for count in (None, good + 3))
        if not (start := next(filter(None, tries), None)):
            return []
        starts.append(start)
    # Some restart or other passes near any one row.
    witnesses = np.count_nonzero(rows.steps + offset >= starts[-1]) if starts else 0
    return starts if witnesses > 1 or misfit(rows, inquiry.fitted(rows, reading, starts, offset)[0]) <= EXACT else []


def _shifted(inquiry: Inquiry) -> Iterator[Explanation]:
    last = inquiry.log.steps[-1]
    reach = max(last, inquiry.expected.horizon or 0)
    if shift := inquiry.search(_plainly, 0, -last, reach if is_closed_form(inquiry.expected.curve) else last):
        if shift > 0:
            way, advice = "ahead", "Look for a last_epoch or a loaded scheduler state, or a step count that began anew."
        else:
            way, advice = "behind", "Look for a scheduler that starts late, or for fp16 overflows in the first steps."
        message = f"the schedule runs {abs(shift)} updates {way}: the row of step s holds lr(s{shift:+d}). {advice}"
        yield inquiry.explanation(Cause("shifted", message, {"shift": shift}), _plainly, shift, 0)
