from dataclasses import dataclass
from typing import Literal

import numpy as np

from optlab.arrays import Array, Shape, norm
from optlab.rules.rule import Rule, Slots, Step
from optlab_schedules.errors import SpecError


@dataclass(frozen=True)
class ConditionalGradient(Rule):
    """Frank-Wolfe steps within a norm ball (Ravi et al. 2019). The rate is the share of w that is kept.

        w = lr * w - (1 - lr) * radius * s

    s is g / (norm(g) + eps), or for the nuclear norm the outer product of g's top singular vectors.
    """

    radius: float
    eps: float
    ord: Literal["fro", "nuclear"] = "fro"

    def for_tensor(self, name: str, shape: Shape) -> Rule:
        if self.ord == "nuclear" and len(shape) > 2:
            raise SpecError(f"ord='nuclear' needs matrices, and {name or 'a tensor'} has shape {shape}. Use ord='fro'.")
        return self

    def update(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        s = g / (norm(g) + self.eps) if self.ord == "fro" or 0 in g.shape else _top_singular_pair(g)
        return step.lr * w - (1 - step.lr) * self.radius * s


def _top_singular_pair(g: Array) -> Array:
    matrices = np.moveaxis(np.reshape(g, (1,) * (3 - g.ndim) + g.shape), -1, 0)  # a vector is one row
    finite = np.isfinite(matrices)
    u, _, vt = np.linalg.svd(np.where(finite, matrices, 0.0), full_matrices=False)  # LAPACK refuses a NaN
    pair = np.where(np.all(finite, axis=(1, 2), keepdims=True), u[:, :, :1] * vt[:, :1], np.nan)
    return np.reshape(np.moveaxis(pair, 0, -1), g.shape)
