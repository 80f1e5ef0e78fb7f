from dataclasses import dataclass
from typing import Literal

import numpy as np

from optlab.arrays import Array, Shape
from optlab.rules.arithmetic import add_product, blend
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
    start: float = 0.0
    bias_correction: bool = False
    """Both averages are divided by 1 - rho^t."""

    def slots(self, shape: Shape) -> tuple[Slot, ...]:
        return (Slot("square", self.start), *optional("mean", self.centered), *self.descent.slots(shape))

    def update(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        return self.descent.update(w, self._scaled(g, state, step), state, step)

    def direction(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        return self.descent.direction(w, self._scaled(g, state, step), state, step)

    def _scaled(self, g: Array, state: Slots, step: Step) -> Array:
        def corrected(average: Array) -> Array:
            return average * (1 / (1 - step.power(self.rho))) if self.bias_correction else average

        state["square"] = step.blend_square(state["square"], g, self.rho)
        v = corrected(state["square"])
        if self.centered:
            state["mean"] = blend(state["mean"], g, self.rho)
            mean = corrected(state["mean"])
            v = add_product(v, -1.0, mean, mean)
        return g / (np.sqrt(v + self.eps) if self.eps_at == "inside" else np.sqrt(v) + self.eps)
