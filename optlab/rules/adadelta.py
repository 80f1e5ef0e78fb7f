from dataclasses import dataclass

import numpy as np

from optlab.arrays import Array, Shape
from optlab.rules.rule import Rule, Slot, Slots, Step


@dataclass(frozen=True)
class Adadelta(Rule):
    """Zeiler 2012.

    v = rho * v + (1 - rho) * g^2
    d = g * sqrt((u + eps) / (v + eps))
    u = rho * u + (1 - rho) * d^2
    w = w - lr * d
    """

    rho: float
    eps: float

    def slots(self, shape: Shape) -> tuple[Slot, ...]:
        return (Slot("square"), Slot("delta"))

    def direction(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        v = state["square"] = self.rho * state["square"] + (1 - self.rho) * g * g
        d = g * np.sqrt((state["delta"] + self.eps) / (v + self.eps))
        state["delta"] = self.rho * state["delta"] + (1 - self.rho) * d * d
        return d
