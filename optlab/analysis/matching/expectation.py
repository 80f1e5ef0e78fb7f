"""The curve that a spec leads one to expect, with what the spec leaves open filled in from the log."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from optlab.analysis.matching.causes import Expected, Inquiry, per_epoch
from optlab.analysis.matching.following import OFFSETS, follow, rates_at
from optlab.analysis.matching.tolerance import EXACT, shortenings
from optlab.logs import Log
from optlab.specs.notes import NoRate
from optlab.specs.overrides import Gaps
from optlab_schedules import Schedule, SpecError
from optlab_schedules.curves import Clock, Constant
from optlab_schedules.findings.survey import Survey


@dataclass(frozen=True)
class Expectation:
    build: Callable[..., Schedule]
    options: dict[str, Any]
    schedule: Schedule
    rate_is_open: bool = False
    notes: tuple[str, ...] = ()

    def given(self, note: str = "", **options: Any) -> Expectation:
        options = self.options | options
        return replace(self, options=options, schedule=self.build(**options), notes=self.notes + (note,) * bool(note))

    @property
    def peak(self) -> float:
        return float(f"{Survey(self.schedule, self.schedule.steps or 10**6).peak:.12g}")

    @property
    def lr(self) -> float:
        """The rate as given or found, and otherwise the curve's peak."""
        return self.options["lr"] or self.peak

    @property
    def expected(self) -> Expected:
        return self.with_any_rate() if self.rate_is_open else Expected(self.schedule.curve, None, self.schedule.horizon)

    def with_any_rate(self) -> Expected:
        """A curve is linear in its rate, but not proportional to it: a floor such as eta_min stays where it is."""
        lr = self.lr or 1.0
        here, there = (self.given(lr=rate).schedule.curve for rate in (lr, lr * 1.125))
        per_unit = (there - here) / (lr * 0.125)
        return Expected(here - lr * per_unit, per_unit, self.schedule.horizon)

    def rescaled(self) -> list[Expected]:
        """The ways in which the run's rate could have differed from the spec's."""
        if self.rate_is_open:
            return []
        whole = Expected(Constant(0.0), self.schedule.curve)
        try:
            return [whole, self.with_any_rate()]
        except SpecError:  # this spec takes no other rate
            return [whole]


def expect(build: Callable[..., Schedule], options: dict[str, Any], log: Log) -> Expectation:
    """`build` reads the spec with some options."""
    expectation = _first_reading(build, options, log)
    if expectation.schedule.feedback:
        raise SpecError("this rate follows the loss, so there is no curve to hold the log to. Leave the spec out.")
    if log.unit == "step" and not options.get("stepped"):
        expectation = _as_sized(expectation, log)
    if log.unit == "step" and expectation.schedule.unit == "epoch":
        expectation = _with_epoch_length(expectation, log)
    return _with_rate(expectation, log) if expectation.rate_is_open else expectation


def _first_reading(build: Callable[..., Schedule], options: dict[str, Any], log: Log) -> Expectation:
    """With as little from the log as the spec needs."""
    length = {"steps": log.length} if log.length and options["steps"] is None else {}
    rate = {"lr": log.peak} if log.peak and options["lr"] is None else {}
    errors = []
    for filled in ({}, length, rate, length | rate):
        try:
            schedule = build(**options | filled)
        except Gaps as error:
            errors.append(error)
            continue
        is_open = "lr" in filled or any(isinstance(note, NoRate) for note in schedule.notes)
        notes = (f"the run's length, {log.length}, is taken from the log",) * ("steps" in filled)
        return Expectation(build, options | filled, schedule, is_open and bool(rate), notes)
    raise errors[-1]


def _as_sized(expectation: Expectation, log: Log) -> Expectation:
    """A stack that steps per epoch by default is no excuse, where the schedule's lengths plainly count updates."""
    schedule, curve = expectation.schedule, expectation.schedule.curve
    updates = max(log.length or 0, log.steps[-1] + 1)
    if isinstance(curve, Clock) and curve.updates > 1:
        updates = schedule.run_length or updates
        ticks, epochs = (schedule.horizon or 0) / curve.updates, updates / curve.updates
    elif schedule.unit == "epoch":
        ticks, epochs = schedule.horizon or 0, schedule.run_length or updates / max(log.epoch_lengths.start, 1)
    else:
        return expectation
    if ticks <= max(np.sqrt(epochs * updates), 2 * epochs):
        return expectation
    note = f"the schedule spans {ticks:.0f} steps and the run {epochs:.0f} epochs, so it is taken to count updates"
    return expectation.given(note, stepped="update")


def _with_epoch_length(expectation: Expectation, log: Log) -> Expectation:
    known = log.epoch_lengths
    lengths = list(known[:: len(known) // 8 + 1])
    if len(known) != 1:
        inquiry = Inquiry(log, log.outline(2000), expectation.expected)
        lengths = [found.cause.details["steps_per_epoch"] for found in per_epoch(inquiry)] or lengths
        lengths = [length for length in lengths if length in known or not known] or lengths
    if not lengths and follow(log, expectation.schedule.curve).misfit <= 1 and (epochs := expectation.schedule.steps):
        lengths = [max(round((log.steps[-1] + 1) / epochs), 1)]  # stepped per update, with nothing to say how often
    if not lengths:
        raise Gaps("this schedule counts epochs, and the log does not show how long one is. Add --steps-per-epoch N.")
    note = f"an epoch is taken to be {lengths[0]} updates, from the log; --steps-per-epoch overrides that"
    return expectation.given(note, steps_per_epoch=lengths[0])


def _with_rate(expectation: Expectation, log: Log) -> Expectation:
    """From all rows, or from the first few, which no skipped step has moved yet."""
    expected, rows = expectation.given(lr=log.peak).with_any_rate(), log.outline(2000)
    early = rows[: int(np.argmax(rows.rates > 0)) + 2]
    rates = [
        float(expected.fitted(part, lambda curve: rates_at(curve, part.steps + offset))[1])  # noqa: B023
        for part in (rows, early)
        for offset in OFFSETS
    ]

    def misfit(lr: float) -> tuple[float, int]:
        following = follow(rows, expected.curve + lr * (expected.per_unit or 0))
        return max(following.misfit, EXACT), len(following.skips)

    sound = [lr for lr in rates if 0 < lr < np.inf]
    candidates = sorted(
        {short for lr in [*sound, log.peak] for short in shortenings(lr)},
        key=lambda x: len(f"{x:.9e}".replace("0", "")),
    )
    lr = min(candidates, key=misfit)
    if misfit(lr)[0] > 1:  # no rate will do, so take the one that gives the log's peak
        lr = float(f"{log.peak * log.peak / (expectation.given(lr=log.peak).peak or log.peak):.6g}")
    return expectation.given(lr=lr)
