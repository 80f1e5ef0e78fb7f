from dataclasses import dataclass

import numpy as np

from optlab.arrays import Array, Shape
from optlab.rules.rule import Rule, Slot, Slots, Step


@dataclass(frozen=True)
class MovingAverage(Rule):
    """A copy of the parameters that trails them, from zero.

        average = d * average + (1 - d) * w

    d is 0 before update `start`, and then `decay`; if `dynamic`, at most (1 + s) / (10 + s), s = t - start.
    The trained values are left alone, unless the average overwrites them once in so many updates.
    """

    decay: float
    start: int = 0
    dynamic: bool = False
    overwrites_every: int | None = None
    calls_per_update: int = 1
    """With accumulation the average moves at every call, while overwrites go by real updates."""

    def slots(self, shape: Shape) -> tuple[Slot, ...]:
        return (Slot("average"),)

    def update(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        s = np.maximum(step.t - self.start, 0)
        d = np.where(
            step.t < self.start, 0.0, np.minimum(self.decay, (1 + s) / (10 + s)) if self.dynamic else self.decay
        )
        state["average"] = state["average"] - (1 - d) * (state["average"] - w)
        if self.overwrites_every is None:
            return w
        return np.where(np.ceil(step.t / self.calls_per_update) % self.overwrites_every == 0, state["average"], w)
