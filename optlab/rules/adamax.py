from dataclasses import dataclass
from typing import Literal

import numpy as np

from optlab.arrays import Array, Shape
from optlab.rules.arithmetic import blend
from optlab.rules.rule import Rule, Slot, Slots, Step


@dataclass(frozen=True)
class Adamax(Rule):
    """Kingma & Ba 2015, Algorithm 2. The paper has no epsilon; frameworks add one in any of three places.

    m = b1 * m + (1 - b1) * g
    u = max(b2 * u, |g|)
    w = w - lr * m / ((1 - b1^t) * u)
    """

    b1: float
    b2: float
    eps: float
    eps_at: Literal["gradient", "history", "divisor"]

    momentum_setting = "b1"

    def slots(self, shape: Shape) -> tuple[Slot, ...]:
        return (Slot("m"), Slot("u"))

    def direction(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        def plus_eps(place: str, value: Array) -> Array:
            return value + self.eps if self.eps_at == place else value

        m = state["m"] = blend(state["m"], g, self.b1)
        size = step.listed(np.abs) if step.listed else np.abs(g)
        u = state["u"] = np.maximum(plus_eps("history", self.b2 * state["u"]), plus_eps("gradient", size))
        correction = 1 - step.power(self.b1)
        # Which side takes the correction decides what underflows in float16.
        return m / (correction * (u + self.eps)) if self.eps_at == "divisor" else m * (1 / correction) / u
