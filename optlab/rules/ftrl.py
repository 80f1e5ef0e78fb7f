from dataclasses import dataclass

import numpy as np

from optlab.arrays import Array, Shape
from optlab.rules.rule import Rule, Slot, Slots, Step


@dataclass(frozen=True)
class Ftrl(Rule):
    """FTRL-Proximal (McMahan et al. 2013). With q = -lr_power:

        n' = n + g^2
        z = z + g + 2 * shrinkage * w - (n'^q - n^q) * w / lr
        w = (clip(z, -l1, l1) - z) / ((n'^q + beta) / lr + 2 * l2)

    With `linear_by_lr` the slot holds lr * z.
    """

    lr_power: float = -0.5
    l1: float = 0.0
    l2: float = 0.0
    shrinkage: float = 0.0
    beta: float = 0.0
    start: float = 0.1
    linear_by_lr: bool = False

    def slots(self, shape: Shape) -> tuple[Slot, ...]:
        return (Slot("sum", self.start), Slot("linear"))

    def update(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        scale, by_lr = (step.lr, 1.0) if self.linear_by_lr else (1.0, np.divide(1.0, step.lr))
        before = self._root(state["sum"])
        state["sum"] = state["sum"] + step.square(g)
        after = self._root(state["sum"])
        z = state["linear"] = state["linear"] + scale * (g + 2 * self.shrinkage * w) - (after - before) * by_lr * w
        l1 = scale * self.l1
        return np.where(
            np.abs(z) <= l1, 0.0, (np.sign(z) * l1 - z) / ((after + self.beta) * by_lr + 2 * self.l2 * scale)
        )

    def _root(self, n: Array) -> Array:
        return np.sqrt(n) if self.lr_power == -0.5 else np.power(n, -self.lr_power)
