from dataclasses import dataclass
from typing import Literal

import numpy as np

from optlab.arrays import Array, total
from optlab.rules.rule import Step, Transform


@dataclass(frozen=True)
class ClipValue(Transform):
    """g = clip(g, low, high)"""

    low: float
    high: float

    def __call__(self, g: Array, step: Step) -> Array:
        return np.minimum(np.maximum(g, self.low), self.high)


@dataclass(frozen=True)
class ClipNorm(Transform):
    """g = g * limit / max(norm(g) + eps, limit), with the norm of each tensor or of all together."""

    limit: float
    over: Literal["tensor", "all"]
    eps: float = 0.0

    def __call__(self, g: Array, step: Step) -> Array:
        square = total(g * g)
        size = np.sqrt(step.across(square) if self.over == "all" else square)
        return g * (self.limit / np.maximum(size + self.eps, self.limit))


@dataclass(frozen=True)
class Scale(Transform):
    """g = factor * g: -1 to maximize, or the inverse of a loss scale."""

    factor: float

    def __call__(self, g: Array, step: Step) -> Array:
        return self.factor * g
