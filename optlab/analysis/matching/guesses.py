"""The families that a log might belong to, each with numbers read off the log to start a fit from."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product

import numpy as np

from optlab.analysis.matching.families import DECAYS, RAMPS, Family, Values, number
from optlab.analysis.matching.fitting import Fit
from optlab.analysis.matching.tolerance import roundness, search
from optlab.logs import Log
from optlab_schedules.curves import Array, Constant, Repeat
from optlab_schedules.findings.survey import leading

ROWS = 240
"""Fits are made on an outline of this size."""
OFFSETS = (0, -1)
MAX_MILESTONES = 200
MAX_LEVELS = 8
"""Of stairs with no common factor. With more of them, any log at all could be called a schedule."""

type Guess = list[Fit]
"""Places from which to fit one family."""


@dataclass(frozen=True)
class Landmarks:
    log: Log

    @cached_property
    def rows(self) -> Log:
        return self.log.outline(ROWS)

    @cached_property
    def climb(self) -> int:
        """How many rows come before the first fall."""
        return leading(np.diff(self.log.rates) >= -1e-6 * self.log.peak) + 1

    @cached_property
    def top(self) -> int:
        rates = self.log.rates[: self.climb]
        return int(np.argmax(rates >= rates.max() * (1 - 1e-9)))

    @cached_property
    def warmups(self) -> list[float]:
        """The ramp ends on one side of the highest row, or on the other."""
        steps = np.concat([[0], self.log.steps, self.log.steps[-1:] + 1])[self.top : self.top + 3]
        return [max(float(middle), 1.5) for middle in (steps[:-1] + steps[1:]) / 2]

    def starts(self, family: Family, **more: float) -> Guess:
        steps, rates = self.log.steps, self.log.rates
        high = rates[self.top]
        level = self.top + leading(rates[self.top :] >= high * (1 - 1e-6)) - 1
        bottom = self.top + int(np.argmin(rates[self.top :]))
        if family.decay == "unheld cosine":
            bottom = self.top + leading(np.diff(rates[self.top :]) <= 0)
        halfway = (self.top + bottom + 1) // 2
        with np.errstate(all="ignore"):
            gamma = (max(rates[halfway], 1e-9 * high) / high) ** (1 / max(steps[halfway] - steps[self.top], 1))
        hold, low = steps[level : level + 2].mean(), steps[bottom] + 0.5
        usual = {"lr": high, "top": high, "start": rates[0] * (self.top > 0) * (steps[0] <= 1), "bend": 2.0}
        usual |= {"gamma": min(gamma, 1 - 1e-9), "hold": hold, "scale": steps[halfway] + 1}
        ends = [
            (low, rates[bottom]),
            (steps[max(bottom - 1, 0) : bottom + 1].mean(), rates[bottom]),
            (1.3 * low, 0),
            (4 * low, 0),
        ]
        if family.decay.startswith("floored"):
            ends = [(low, rates[bottom] * 1.001)]
        turn = steps[min(self.top + leading(rates[self.top :] > rates[0]), len(steps) - 1)] - 0.5
        fits = {}
        for warmup, (stop, end), power in product(self.warmups, ends, (0.6, 2.0)):
            values = {"warmup": warmup, "steps": stop, "end": end, "power": power, "turn": turn}
            fit = Fit(family, self.rows, usual | values | more)
            fits[tuple(fit.values.values())] = fit
        return sorted(fits.values(), key=lambda fit: fit.cost)

    @cached_property
    def ramps(self) -> list[str | None]:
        """Those that the climb allows. A log may also begin after its warmup."""
        if self.top == 0:
            return [None, "linear"] if self.log.steps[0] else [None]
        if self.top < 4:
            return ["linear", "cosine", None]
        climb = self.log[: self.top].outline(ROWS // 4)
        fits = [Fit(Family(ramp, "constant"), climb, self._ramp_start, at).solved() for ramp in RAMPS for at in OFFSETS]
        if fits[0].error < 1e-6:
            return ["linear"]
        return list(dict.fromkeys(fit.family.ramp for fit in fits if fit.misfit <= 2))

    @property
    def _ramp_start(self) -> Values:
        return {"start": 0.0, "bend": 2.0, "lr": self.log.rates[self.top], "warmup": self.warmups[1]}

    def guesses(self) -> Iterator[Guess]:
        """The simpler first."""
        rises = np.flatnonzero(np.diff(self.log.rates[self.top :]) > 1e-3 * self.log.peak) + self.top + 1
        smooth = [name for name in DECAYS if "cycle" not in DECAYS[name]]
        for decay, ramp in product(["unheld cosine"] if rises.size else smooth, self.ramps):
            if ramp or not ("three" in decay or "early" in decay):
                starts = self.starts(Family(ramp, decay))
                yield starts
                if ramp not in (None, "linear") or "three" in decay or decay.endswith("inverse_sqrt"):
                    yield [replace(start, offset=-1) for start in starts]  # no number here can stand in for the offset
            if decay == "exponential":
                yield from self._stairs(ramp)
        for ramp in self.ramps if rises.size else ():
            yield from self._restarts(ramp, rises)
        for ramp in dict.fromkeys([None, *self.ramps]):
            yield from self._levels(ramp)

    # Restarts. Each row's cycle is settled first, so that what is left to fit is smooth.

    def _restarts(self, ramp: str | None, rises: Array) -> Iterator[Guess]:
        steps, rates = self.log.steps, self.log.rates
        warmup = self.warmups[0] if ramp and self.top else 0
        begins = (steps[rises] + steps[rises - 1]) / 2 - warmup
        # transformers holds at 0 after its last cycle.
        rows = self.log[: len(rates) - leading(rates[::-1] == rates[-1])].outline(ROWS)
        lengths = np.diff(begins, prepend=0)
        growth = (lengths[-1] / lengths[len(lengths) // 2 - 1]) ** (1 / ((len(lengths) + 1) // 2))
        for missed, growth_ in product(range(5), dict.fromkeys([1.0, 2.0, float(np.round(growth, 2))])):
            if missed and (
                growth_ <= 1 or len(rises) < 2
            ):  # growing cycles may begin shorter than the logging interval
                continue
            period = begins[-1] / Repeat(Constant(0), 1, growth_).start_of(len(rises) + missed)
            if missed and period > 2 * (steps[1] - steps[0]):
                continue
            cycle = partial(np.searchsorted, steps[rises], side="right")
            if missed:
                cycle = partial(_cycle, Repeat(Constant(0), period, growth_), warmup, steps[rises], missed)
            family = Family(ramp, "restarts" if growth_ == 1 else "growing restarts", cycle)
            gamma = min(rates[rises[-1]] / self.log.peak, 1) ** (1 / len(rises))
            starts = self.starts(family, period=period, growth=growth_, gamma=gamma, end=rates[self.top :].min())
            yield [Fit(family, rows, start.values) for start in starts]

    # Stairs.

    def _stairs(self, ramp: str | None) -> Iterator[Guess]:
        steps, rates = self.log.steps, self.log.rates
        drops = np.flatnonzero(np.diff(rates[self.top :]) < -1e-6 * rates[self.top + 1 :]) + self.top + 1
        if not drops.size:
            return
        before = self.log[: drops[0]].outline(ROWS)
        for offset in OFFSETS:
            heads = (
                Fit(Family(ramp, "constant"), before, {**self._ramp_start, "warmup": w}, offset) for w in self.warmups
            )
            head = min((head.solved() for head in heads), key=lambda fit: fit.misfit)
            if head.misfit > 1:
                return
            values = head.rounded().values
            warmup = round(values.get("warmup", 0))
            for origin in dict.fromkeys([warmup, 0]):
                if every := self._every(values["lr"], warmup, origin - offset):
                    clock = f"(n - {origin})" if origin else "n"
                    family = Family(
                        ramp,
                        "step",
                        partial(_stair, origin - offset, every),
                        f"every={every}" * (origin == warmup),
                        f"lr * gamma ** ({clock} // {every})",
                    )
                    yield self._on_stairs(family, values, drops[0], offset)
            if len(drops) <= min(MAX_MILESTONES, (len(rates) - self.top) // 2):
                milestones = [_roundest(steps[row - 1] + offset + 1, steps[row] + offset) for row in drops]
                cycle = partial(np.searchsorted, steps[drops], side="right")
                passed = " + ".join(f"(n >= {milestone})" for milestone in milestones)
                family = Family(ramp, "step", cycle, f"milestones={milestones}", f"lr * gamma ** ({passed})")
                yield self._on_stairs(family, values, drops[0], offset)

    def _levels(self, ramp: str | None) -> Iterator[Guess]:
        """Stairs of any heights. With no ramp they may go up as well, as after a constant warmup."""
        steps, rates, first = self.log.steps, self.log.rates, self.top if ramp else 0
        changes = np.flatnonzero(np.diff(rates[first:])) + first + 1
        if not 0 < len(changes) < min(MAX_LEVELS, (len(rates) - first) / 3):
            return
        heights = rates[[first, *changes]]
        if self.log.rounding.words == "float32":
            heights = np.array([float(str(np.float32(height))) for height in heights])
        edges = [_roundest(steps[row - 1] + 1, steps[row]) for row in changes]
        spelt = "".join(f"{number(rate)} if n < {edge} else " for rate, edge in zip(heights, edges, strict=False))
        level = lambda n: heights[np.searchsorted(edges, n, side="right")]  # noqa: E731
        yield self.starts(Family(ramp, "levels", level, spelt=spelt + number(heights[-1])))

    def _on_stairs(self, family: Family, values: Values, drop: int, offset: int) -> Guess:
        assert family.cycle
        gamma = (self.log.rates[drop] / values["lr"]) ** (1 / max(family.cycle(self.log.steps[drop]), 1))
        return [Fit(family, self.rows, {**values, "gamma": gamma}, offset)]

    def _every(self, lr: float, warmup: float, origin: float) -> int | None:
        """The length of equal stairs, with for each length the factor that suits it best."""

        def predict(rows: Log, every: Array) -> Array:
            stair = _stair(origin, every, rows.steps)
            with np.errstate(all="ignore"):
                weight = stair * (rows.rates / (rows.rounding.error + 1e-6 * rows.peak)) ** 2
                slope = np.vecdot(weight, np.log(np.maximum(rows.rates / lr, 1e-300))) / np.vecdot(weight, stair)
                return lr * np.exp(stair * slope[:, None])

        rows = self.log[self.log.steps > warmup].outline(4 * ROWS)
        return search(rows, predict, 2, rows.steps[-1], roundness) if len(rows) > 3 else None


def _stair(origin: float, every: Array, steps: Array) -> Array:
    return np.maximum(steps - origin, 0) // every


def _cycle(repeat: Repeat, warmup: float, rises: Array, missed: int, steps: Array) -> Array:
    """Counted from the rises where they are all seen, and by the guessed periods before that."""
    seen = np.searchsorted(rises, steps, side="right")
    guessed = repeat.locate(np.maximum(steps - warmup, 0))[0]
    return np.where(seen >= len(rises) / 2, seen + missed, guessed)


def _roundest(low: float, high: float) -> int:
    candidates = np.unique([high // unit * unit for power in range(10) for unit in (10**power, 5 * 10**power)])
    candidates = candidates[candidates >= low]
    return int(candidates[np.argmin(roundness(candidates))])
