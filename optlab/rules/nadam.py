from dataclasses import dataclass

import numpy as np

from optlab.arrays import Array, Shape
from optlab.rules.adam import Adam
from optlab.rules.arithmetic import add_quotient, weighted
from optlab.rules.rule import Slot, Slots, Step, Wrapper
from optlab_schedules.curves import Curve

_TERMS = 100_000  # by then either the product is 0, or every further factor is b1


@dataclass(frozen=True)
class NAdam(Wrapper):
    """Dozat 2016: Adam with Nesterov's momentum, which warms up from b1 / 2 to b1.

    mu_t = b1 * (1 - 0.96^(momentum_decay * t) / 2)        P_t = mu_1 * ... * mu_t
    n = mu_(t+1) * m / (1 - P_(t+1)) + (1 - mu_t) * g / (1 - P_t)
    w = w - lr * n / (sqrt(v / c2) + eps)
    """

    inner: Adam
    momentum_decay: float

    def slots(self, shape: Shape) -> tuple[Slot, ...]:
        return (*self.inner.slots(shape), Slot("product", self._product_after, shape=()))

    def update(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        m, v = self.inner.moments(g, state, step)
        divisor, scale = self.inner.divisor(v, state, step)
        base = 0.96**self.momentum_decay
        now, ahead = self._momentum(step.power(base)), self._momentum(step.power(base) * base)
        product = state["product"] = state["product"] * now
        n = weighted(m, ahead / (1 - product * ahead), g, (1 - now) / (1 - product))
        return add_quotient(w, -step.lr * scale, n, divisor)

    def _momentum(self, power: Array) -> Array:
        return self.inner.b1 * (1 - 0.5 * power)

    def _product_after(self, count: int, rates: Curve) -> Array:
        if not count:
            return 1.0
        t = np.arange(1.0, min(count, _TERMS) + 1)
        return np.prod(self._momentum(0.96 ** (self.momentum_decay * t))) * self.inner.b1 ** (count - len(t))
