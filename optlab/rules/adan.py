from dataclasses import dataclass
from typing import Literal

import numpy as np

from optlab.arrays import Array, Shape
from optlab.rules.arithmetic import blend, weighted
from optlab.rules.rule import Rule, Slot, Slots, Step


@dataclass(frozen=True)
class Adan(Rule):
    """Xie et al. 2022, Algorithm 1, with each average corrected for its bias. The paper's betas are 1 - b.

        d = g - the last g                    (0 in the first update)
        m = b1 * m + (1 - b1) * g
        v = b2 * v + (1 - b2) * d
        n = b3 * n + (1 - b3) * (g + k * d)^2
        w = w - lr * (m / c1 + k * v / c2) / (sqrt(n / c3 + eps_root) + eps)

    k is b2 in the paper, and 1 - b2 with `difference_weight="complement"`.
    """

    b1: float
    b2: float
    b3: float
    eps: float
    eps_root: float = 0.0
    difference_weight: Literal["b2", "complement"] = "b2"
    momentum_setting = "b1"

    def slots(self, shape: Shape) -> tuple[Slot, ...]:
        return Slot("m"), Slot("v"), Slot("n"), Slot("last")

    def direction(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        k = self.b2 if self.difference_weight == "b2" else 1 - self.b2
        d = np.where(step.t == 1, 0.0, g - state["last"])
        m = state["m"] = blend(state["m"], g, self.b1)
        v = state["v"] = blend(state["v"], d, self.b2)
        n = state["n"] = blend(state["n"], np.square(g + k * d), self.b3)
        state["last"] = g
        c1, c2, c3 = (1 - step.power(b) for b in (self.b1, self.b2, self.b3))
        return weighted(m, 1 / c1, v, k / c2) / (np.sqrt(n * (1 / c3) + self.eps_root) + self.eps)
