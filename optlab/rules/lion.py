from dataclasses import dataclass

import numpy as np

from optlab.arrays import Array, Shape
from optlab.rules.arithmetic import Dtype, blend, stored
from optlab.rules.rule import Rule, Slot, Slots, Step


@dataclass(frozen=True)
class Lion(Rule):
    """Chen et al. 2023.

    w = w - lr * sign(b1 * m + (1 - b1) * g)
    m = b2 * m + (1 - b2) * g
    """

    b1: float
    b2: float
    m_dtype: Dtype | None = None

    momentum_setting = "b1"

    def slots(self, shape: Shape) -> tuple[Slot, ...]:
        return (Slot("m"),)

    def direction(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        m = state["m"]
        state["m"] = stored(blend(m, g, self.b2, self.m_dtype), self.m_dtype)
        return np.sign(blend(m, g, self.b1, self.m_dtype))
