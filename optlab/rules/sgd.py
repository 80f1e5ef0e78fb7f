from dataclasses import dataclass

import numpy as np

from optlab.arrays import Array, Shape
from optlab.rules.arithmetic import Dtype, add_scaled, decayed, stored
from optlab.rules.rule import Rule, Slot, Slots, Step, optional


@dataclass(frozen=True)
class SGD(Rule):
    """Gradient descent, with Polyak's or Nesterov's momentum (Sutskever et al. 2013).

        b = momentum * b + (1 - dampening) * g
        w = w - lr * b                        Nesterov: w - lr * (g + momentum * b)

    The update that creates b is not dampened. With `lr_in_buffer`, b takes in lr * g instead; the two forms agree
    only while the rate is constant.
    """

    momentum: float | None = None
    nesterov: bool = False
    dampening: float = 0.0
    lr_in_buffer: bool = False
    buffer_dtype: Dtype | None = None

    momentum_setting = "momentum"

    def slots(self, shape: Shape) -> tuple[Slot, ...]:
        return optional("buffer", self.momentum)

    @property
    def rests(self) -> bool:
        return self.momentum is None

    def update(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        if self.lr_in_buffer:
            return w - self.direction(w, step.lr * g, state, step)
        return super().update(w, g, state, step)

    def direction(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        if self.momentum is None:
            return g
        past = decayed(state["buffer"], self.momentum, self.buffer_dtype)
        if self.dampening:
            first = np.where(step.t == 1, g, (1 - self.dampening) * g)
            b = np.where(state["buffer"] == 0, first, add_scaled(past, 1 - self.dampening, g))
        else:
            b = past + g
        state["buffer"] = stored(b, self.buffer_dtype)
        return add_scaled(g, self.momentum, b) if self.nesterov else b


def velocity_descent(momentum: float, nesterov: bool = False) -> SGD:
    """The rate goes inside the buffer, and with no momentum there is no buffer."""
    return SGD(momentum, nesterov, lr_in_buffer=True) if momentum else SGD()
