from dataclasses import dataclass
from typing import Literal

import numpy as np

from optlab.arrays import Array, Shape
from optlab.rules.rule import Rule, Slot, Slots, Step


@dataclass(frozen=True)
class Adagrad(Rule):
    """Duchi, Hazan & Singer 2011.

    v = v + g^2
    w = w - lr * g / (sqrt(v) + eps)          or, with eps inside, g / sqrt(v + eps)
    """

    eps: float
    eps_at: Literal["inside", "outside"]
    start: float = 0.0
    frozen: bool = False
    skips_zero: bool = False
    """Where v is still 0 nothing moves, even with no epsilon."""

    def slots(self, shape: Shape) -> tuple[Slot, ...]:
        return (Slot("sum", self.start),)

    @property
    def rests(self) -> bool:
        return self.skips_zero or bool(self.eps)  # or else 0 / 0

    def direction(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        v = state["sum"] = state["sum"] if self.frozen else state["sum"] + step.square(g)
        u = g / (np.sqrt(v + self.eps) if self.eps_at == "inside" else np.sqrt(v) + self.eps)
        return np.where(v > 0, u, 0.0) if self.skips_zero else u
