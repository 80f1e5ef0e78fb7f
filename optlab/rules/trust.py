from dataclasses import dataclass
from typing import Literal

import numpy as np

from optlab.arrays import Array, Shape
from optlab.rules.arithmetic import norm
from optlab.rules.rule import Rule, Slot, Slots, Step, Wrapper
from optlab.rules.sgd import SGD


def trust_ratio(w: Array, u: Array, coefficient: float = 1.0, eps: float = 0.0) -> Array:
    size, step = norm(w), norm(u)
    return np.where((size == 0) | (step == 0), 1.0, coefficient * size / (step + eps))


@dataclass(frozen=True)
class Lamb(Wrapper):
    """You et al. 2020: Adam's step, with weight decay added, rescaled to the size of the tensor.

    u = adam(g) + decay * w
    w = w - lr * u * norm(w) / norm(u)
    """

    decay: float = 0.0
    adapt: bool = True

    def direction(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        u = self.inner.direction(w, g, state, step)
        u = u + self.decay * w if self.decay else u
        return trust_ratio(w, u) * u if self.adapt else u


@dataclass(frozen=True)
class Lars(Rule):
    """You, Gitman & Ginsburg 2017: momentum on a gradient that is rescaled to the size of the tensor.

        g = g + decay * w
        b = momentum * b + lr * g * coefficient * norm(w) / (norm(g) + eps)
        w = w - b

    With `ratio_at="step"`, the buffer holds plain gradients and the ratio is taken of it.
    """

    descent: SGD
    coefficient: float
    decay: float = 0.0
    eps: float = 0.0
    adapt: bool = True
    ratio_at: Literal["gradient", "step"] = "gradient"

    def slots(self, shape: Shape) -> tuple[Slot, ...]:
        return self.descent.slots(shape)

    def update(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        def scaled(u: Array) -> Array:
            return trust_ratio(w, u, self.coefficient, self.eps) * u if self.adapt else u

        g = g + self.decay * w if self.decay else g
        if self.ratio_at == "gradient":
            return self.descent.update(w, scaled(g), state, step)
        return w - step.lr * scaled(self.descent.direction(w, g, state, step))
