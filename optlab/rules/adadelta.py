from dataclasses import dataclass

import numpy as np

from optlab.arrays import Array, Shape
from optlab.rules.arithmetic import blend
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
        v = state["square"] = step.blend_square(state["square"], g, self.rho)
        ratio = (state["delta"] + self.eps) / (v + self.eps)
        d = g * np.sqrt(ratio)
        state["delta"] = blend(state["delta"], step.square(g) * ratio if step.listed else d * d, self.rho)
        return d
