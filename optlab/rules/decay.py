from dataclasses import dataclass

import numpy as np

from optlab.arrays import Array
from optlab.rules.arithmetic import add_scaled
from optlab.rules.rule import Rule, Slots, Step, Wrapper


@dataclass(frozen=True)
class CoupledDecay(Wrapper):
    """The gradient of a penalty, added before the rule: g + l2 * w + l1 * sign(w)."""

    l2: float = 0.0
    l1: float = 0.0

    def update(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        g = add_scaled(g, self.l2, w)
        return self.inner.update(w, g + self.l1 * np.sign(w) if self.l1 else g, state, step)


@dataclass(frozen=True)
class DecoupledDecay(Wrapper):
    """Loshchilov & Hutter 2019: w * (1 - lr * decay), and then the rule."""

    decay: float
    by_rate: bool = True
    """Without it, w * (1 - decay)."""

    def update(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        return self.inner.update(
            add_scaled(w, -self.decay * step.lr if self.by_rate else -self.decay, w), g, state, step
        )


@dataclass(frozen=True)
class ProximalDecay(Wrapper):
    """Zhuang et al. 2022: the rule, and then w / (1 + lr * decay)."""

    decay: float

    def update(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        return self.inner.update(w, g, state, step) / (1 + step.lr * self.decay)


def coupled(rule: Rule, decay: float | None) -> Rule:
    return CoupledDecay(rule, decay) if decay else rule


def decoupled(rule: Rule, decay: float | None) -> Rule:
    return DecoupledDecay(rule, decay) if decay else rule
