"""A run's rates, sampled finely enough to find its faults, and the words for them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, Literal

import numpy as np

from optlab_schedules.curves import Array, Clock
from optlab_schedules.findings.structure import is_closed_form
from optlab_schedules.recursion import MAX_SCAN
from optlab_schedules.schedule import MAX_STEP, Schedule, values_at

SAMPLES = 4096
LOOK_AHEAD = 10_000
"""How many runs' lengths past the end a warmup or a decay is followed."""
LENGTHS = (
    *("T_max", "num_training_steps", "total_num_steps", "total_steps", "total_decay_steps", "decay_steps"),
    *("t_initial", "transition_steps", "steps", "T_0", "first_decay_steps", "total_iters"),
)

type Kind = Literal["ends-early", "rebound", "warmup-too-long", "jump", "unfinished", "no-effect", "invalid-rate"]


@dataclass(frozen=True)
class Finding:
    kind: Kind
    step: int
    message: str
    """What happens, what it costs, the likely cause and the fix."""


class Survey:
    """`rates` at the steps `n`: all of a short run, and of a long one a spread at every scale and round every knot."""

    def __init__(self, schedule: Schedule, steps: int) -> None:
        self.schedule, self.curve, self.steps = schedule, schedule.curve, steps
        self.unit = "epoch" if schedule.unit == "epoch" else "update"
        self.n = self._sample(0, steps)
        self.rates = values_at(self.curve, self.n)
        self.peak = float(np.max(self.rates, initial=0, where=np.isfinite(self.rates)))
        self.stride = self.curve.updates if isinstance(self.curve, Clock) else 1
        """The rate changes only once in so many steps."""

    def _sample(self, start: int, stop: int) -> Array:
        if stop - start <= 4 * SAMPLES:
            return np.arange(start, stop, dtype=float)
        knots = np.array([*islice(self.curve.knots(stop), SAMPLES), self.schedule.warmup], float)
        spreads = np.linspace(start, stop - 1, SAMPLES), start - 1 + np.geomspace(1, stop - start, SAMPLES)
        n = np.sort(np.floor(np.concat([*spreads, np.add.outer(knots, np.arange(-2, 3)).ravel()])))
        n = n[(n >= start) & (n < stop)]
        return n[np.diff(n, prepend=-1) > 0]

    def at(self, step: float) -> float:
        return float(values_at(self.curve, max(step, 0)))

    @cached_property
    def onwards(self) -> tuple[Array, Array]:
        """Steps and rates from the run's last step on, for as long as the curve has a value."""
        stop = min(max(self.steps * LOOK_AHEAD, 10**6), MAX_STEP)
        if not is_closed_form(self.curve):  # each step further costs time
            stop = min(max(self.schedule.horizon or 0, self.steps + 10**5) + 2, MAX_SCAN)
        n = self._sample(self.steps - 1, max(stop, self.steps))
        rates = values_at(self.curve, n)
        end = leading(np.isfinite(rates))
        return n[:end], rates[:end]

    def first(self, holds: Callable[[float], bool], after: float, by: float) -> int:
        """The first step past `after` from which a test of the rate holds, as it does at `by`."""
        low, high = int(after), int(by)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if holds(self.at(middle)) else (middle, high)
        return high

    def extreme(self, n: Array, rates: Array, sign: int) -> int:
        """The first step with the highest (`sign` 1) or lowest (-1) rate, given samples that lead up to it."""
        while True:
            best = int(np.argmax(sign * rates))
            low, high = n[max(best - 1, 0)], n[min(best + 1, len(n) - 1)]
            if high - low <= 2:
                return int(n[best])
            n = np.floor(np.linspace(low, high, int(min(high - low + 1, 65))))
            rates = values_at(self.curve, n)

    @cached_property
    def climb(self) -> int:
        """How many samples come before the rate first falls."""
        return leading(np.diff(self.rates) >= -1e-12 * self.peak) + 1

    @cached_property
    def warmup(self) -> float:
        """The step at which the first climb ends, inside the run or past it; infinite if it never does."""
        if self.schedule.warmup:
            return round(self.schedule.warmup)
        n, rates = self.n[: self.climb + 1], self.rates[: self.climb + 1]
        if self.climb == len(self.n):
            later, higher = self.onwards
            end = leading(np.diff(higher) >= 0) + 2
            n, rates = np.concat([n, later[1:end]]), np.concat([rates, higher[1:end]])
            if len(rates) > 1 and (rates[-1] > rates[-2] or rates[-1] > 1e30):
                return np.inf
        return self.extreme(n, rates, 1)

    def count(self, steps: float) -> str:
        return f"{round(steps):,} {self.unit}{'s' * (round(steps) != 1)}"

    def place(self, step: float) -> str:
        return f"{self.unit} {round(step):,}"

    def share(self, rate: float) -> str:
        return percent(rate / self.peak) + " of the peak"

    @cached_property
    def length_setting(self) -> tuple[str, float] | None:
        """The argument that sets the schedule's length, and its value."""
        found = dict(_numbers(self.schedule))
        return next(((name, found[name]) for name in LENGTHS if name in found), None)


def _numbers(value: Any) -> Iterator[tuple[str, float]]:
    """Numeric settings at any depth. Those of later members come later, as a decay follows its warmup."""
    if isinstance(value, Schedule):
        for name, setting in value.settings.items():
            yield from [(name, setting)] if isinstance(setting, int | float) else _numbers(setting)
    elif isinstance(value, list | tuple):
        for member in value:
            yield from _numbers(member)


def leading(holds: Array) -> int:
    """How many entries come before the first false one."""
    return len(holds) if holds.all() else int(np.argmin(holds))


def percent(share: float) -> str:
    return f"{float(f'{100 * share:.3g}'):g}%"
