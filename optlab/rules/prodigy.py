from dataclasses import dataclass

import numpy as np

from optlab.arrays import Array, Shape, total
from optlab.rules.arithmetic import blend
from optlab.rules.rule import Rule, Slot, Slots, Step


@dataclass(frozen=True)
class Prodigy(Rule):
    """Mishchenko & Defazio 2024: Adam on d * g, where d grows towards the distance from the start to the solution.

    a = d * lr * sqrt(1 - b2^t) / (1 - b1^t)
    s = b3 * s + a * d * g / d0               r = b3 * r + a * d * <g, w0 - w> / d0
    d' = max(d, coefficient * r / sum(|s|))   with both sums over all tensors
    w = w - a * (m / (sqrt(v) + d' * eps) + decay * w)
    """

    b1: float
    b2: float
    b3: float
    eps: float
    d0: float
    coefficient: float = 1.0
    decay: float = 0.0
    safeguard_warmup: bool = False
    """s takes d in the place of a."""

    momentum_setting = "b1"

    def slots(self, shape: Shape) -> tuple[Slot, ...]:
        scalars = Slot("d", self.d0, shape=()), Slot("r", shape=())
        return (Slot("m"), Slot("v"), Slot("s"), Slot("origin", "parameter"), *scalars)

    def update(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        d = state["d"]
        a, scaled = d * (step.lr * np.sqrt(1 - step.power(self.b2)) / (1 - step.power(self.b1))), d * g
        m = state["m"] = blend(state["m"], scaled, self.b1)
        v = state["v"] = blend(state["v"], scaled * scaled, self.b2)
        s = state["s"] = self.b3 * state["s"] + (d if self.safeguard_warmup else a) / self.d0 * scaled
        r = state["r"] = self.b3 * state["r"] + d / self.d0 * a * step.across(total(g * (state["origin"] - w)))
        d = state["d"] = np.maximum(d, self.coefficient * r / step.across(total(np.abs(s))))
        u = m / (np.sqrt(v) + d * self.eps)
        return w - a * (u + self.decay * w if self.decay else u)
