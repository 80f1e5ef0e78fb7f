from dataclasses import dataclass

import numpy as np

from optlab.arrays import Array, Shape
from optlab.rules.rule import Rule, Slot, Slots, Step


@dataclass(frozen=True)
class Rprop(Rule):
    """Riedmiller & Braun 1993, as Igel & Huesken's iRprop-. The rate is only each element's first step size.

    size = clip(size * (grow if g kept its sign, shrink if it changed), smallest, largest)
    g = 0 where it changed
    w = w - size * sign(g)
    """

    shrink: float
    grow: float
    smallest: float
    largest: float

    def slots(self, shape: Shape) -> tuple[Slot, ...]:
        return (Slot("previous"), Slot("size", lambda count, rates: rates(np.float64(0))))

    def update(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        agreement, size = g * state["previous"], state["size"]
        size = size * np.where(agreement > 0, self.grow, np.where(agreement < 0, self.shrink, 1.0))
        size = state["size"] = np.minimum(np.maximum(size, self.smallest), self.largest)
        g = state["previous"] = np.where(agreement < 0, 0.0, g)
        return w - np.where(g > 0, size, np.where(g < 0, -size, 0.0))
