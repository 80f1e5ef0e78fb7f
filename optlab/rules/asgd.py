from dataclasses import dataclass

import numpy as np

from optlab.arrays import Array, Shape
from optlab.rules.arithmetic import add_scaled
from optlab.rules.rule import Rule, Slot, Slots, Step


@dataclass(frozen=True)
class ASGD(Rule):
    """Polyak & Juditsky 1992, with Bottou's decaying rate. The average is kept beside the trained values.

    w = w * (1 - lambd * eta) - eta * g
    average = average + mu * (w - average)
    eta = lr / (1 + lambd * lr * t)^alpha     mu = 1 / max(1, t - t0)         both for the next update
    """

    lambd: float
    alpha: float
    t0: float

    def slots(self, shape: Shape) -> tuple[Slot, ...]:
        eta = Slot("eta", lambda count, rates: self._eta(rates(np.float64(max(count - 1, 0))), count), shape=())
        return (Slot("average"), eta, Slot("mu", lambda count, rates: self._mu(count) if count else 1.0, shape=()))

    def update(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        eta, mu = state["eta"], state["mu"]
        w = add_scaled(add_scaled(w, -self.lambd * eta, w), -eta, g)
        state["average"] = np.where(mu == 1, w, state["average"] + (w - state["average"]) * mu)
        state["eta"], state["mu"] = self._eta(step.lr, step.t), self._mu(step.t)
        return w

    def _eta(self, lr: Array, t: Array) -> Array:
        return lr / np.power(1 + self.lambd * lr * t, self.alpha)

    def _mu(self, t: Array) -> Array:
        return 1 / np.maximum(1.0, t - self.t0)
