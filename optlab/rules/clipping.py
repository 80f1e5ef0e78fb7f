from dataclasses import dataclass
from typing import Literal

import numpy as np

from optlab.arrays import Array, total
from optlab.rules.arithmetic import norm, rms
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
        size = np.sqrt(step.across(total(g * g))) if self.over == "all" else norm(g)
        return g * (self.limit / np.maximum(size + self.eps, self.limit))


@dataclass(frozen=True)
class ClipRms(Transform):
    """g = g / max(1, rms(g) / limit)"""

    limit: float

    def __call__(self, g: Array, step: Step) -> Array:
        return g * (1 / np.maximum(1.0, rms(g) / self.limit))


@dataclass(frozen=True)
class Scale(Transform):
    """g = factor * g: -1 to maximize, or the inverse of a loss scale."""

    factor: float

    def __call__(self, g: Array, step: Step) -> Array:
        return self.factor * g
