from dataclasses import dataclass
from typing import Literal

import numpy as np

from optlab.arrays import Array, Shape
from optlab.rules.rule import Rule, Slot, Slots, Step, optional


@dataclass(frozen=True)
class Adam(Rule):
    """Kingma & Ba 2015, with AMSGrad's running maximum of v (Reddi et al. 2018).

        m = b1 * m + (1 - b1) * g             c1 = 1 - b1^t
        v = b2 * v + (1 - b2) * g^2           c2 = 1 - b2^t
        w = w - lr * (m / c1) / (sqrt(v / c2) + eps)

    With `eps_at="uncorrected"`, eps is added to sqrt(v), and so acts 1 / sqrt(c2) times larger.
    """

    b1: float
    b2: float
    eps: float
    eps_at: Literal["corrected", "uncorrected"] = "corrected"
    amsgrad: bool = False
    nesterov: bool = False
    b1_power: float | None = None
    """Stands for b1^t, where the caller keeps that itself."""
    b2_power: float | None = None

    momentum_setting = "b1"

    def slots(self, shape: Shape) -> tuple[Slot, ...]:
        return (Slot("m"), Slot("v"), *optional("v_max", self.amsgrad))

    def direction(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        m = state["m"] = self.b1 * state["m"] + (1 - self.b1) * g
        v = state["v"] = self.b2 * state["v"] + (1 - self.b2) * g * g
        c1 = 1 - (step.power(self.b1) if self.b1_power is None else self.b1_power)
        c2 = 1 - (step.power(self.b2) if self.b2_power is None else self.b2_power)
        if self.amsgrad:
            v = state["v_max"] = np.maximum(state["v_max"], v)
        if self.nesterov:
            m = self.b1 * m + (1 - self.b1) * g
        # The corrections are grouped so that each element is divided once.
        if self.eps_at == "uncorrected":
            return m * (np.sqrt(c2) / c1) / (np.sqrt(v) + self.eps)
        return m * (1 / c1) / (np.sqrt(v * (1 / c2)) + self.eps)
