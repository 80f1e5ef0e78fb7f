from dataclasses import dataclass
from typing import Literal

import numpy as np

from optlab.arrays import Array, Shape
from optlab.rules.rule import Rule, Slot, Slots, Step, optional
from optlab.rules.sgd import SGD


@dataclass(frozen=True)
class RMSprop(Rule):
    """Tieleman & Hinton 2012; centered as in Graves 2013. The scaled gradient then takes a step of `descent`.

    v = rho * v + (1 - rho) * g^2
    w = w - lr * g / (sqrt(v) + eps)          or, with eps inside, g / sqrt(v + eps)
    """

    rho: float
    eps: float
    eps_at: Literal["inside", "outside"]
    centered: bool = False
    descent: SGD = SGD()

    def slots(self, shape: Shape) -> tuple[Slot, ...]:
        return (Slot("square"), *optional("mean", self.centered), *self.descent.slots(shape))

    def update(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        v = state["square"] = self.rho * state["square"] + (1 - self.rho) * g * g
        if self.centered:
            mean = state["mean"] = self.rho * state["mean"] + (1 - self.rho) * g
            v = v - mean * mean
        divisor = np.sqrt(v + self.eps) if self.eps_at == "inside" else np.sqrt(v) + self.eps
        return self.descent.update(w, g / divisor, state, step)
