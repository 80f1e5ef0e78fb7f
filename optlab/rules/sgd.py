from dataclasses import dataclass

import numpy as np

from optlab.arrays import Array, Shape
from optlab.rules.rule import Rule, Slot, Slots, Step, optional


@dataclass(frozen=True)
class SGD(Rule):
    """Gradient descent, with Polyak's or Nesterov's momentum (Sutskever et al. 2013).

        b = momentum * b + g
        w = w - lr * b

    With `lr_in_buffer`, b takes in lr * g instead. The two agree only while the rate is constant.
    """

    momentum: float | None = None
    nesterov: bool = False
    dampening: float = 0.0
    lr_in_buffer: bool = False

    momentum_setting = "momentum"

    def slots(self, shape: Shape) -> tuple[Slot, ...]:
        return optional("buffer", self.momentum)

    def update(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        if self.lr_in_buffer:
            return w - self.direction(w, step.lr * g, state, step)
        return w - step.lr * self.direction(w, g, state, step)

    def direction(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        if self.momentum is None:
            return g
        damped = np.where(step.t == 1, 1.0, 1 - self.dampening) * g if self.dampening else g
        b = state["buffer"] = self.momentum * state["buffer"] + damped
        return g + self.momentum * b if self.nesterov else b
