from dataclasses import dataclass
from typing import Literal

import numpy as np

from optlab.arrays import Array, Shape, matmul, total, transpose
from optlab.rules.adam import looking_ahead
from optlab.rules.arithmetic import Dtype, blend, converted, fused, in_type, norm, stored
from optlab.rules.rule import Rule, Slot, Slots, Step
from optlab_schedules.errors import SpecError

MAX_ITERATIONS = 99

type Coefficients = tuple[float, float, float]

COEFFICIENTS = (3.4445, -4.775, 2.0315)


@dataclass(frozen=True)
class Muon(Rule):
    """Jordan et al. 2024: momentum whose singular values are all brought near 1. For an A x B matrix:

    m = momentum * m + (1 - momentum) * g
    x = m / norm(m)                           Nesterov: of momentum * m + (1 - momentum) * g
    x = a * x + (b * G + c * G @ G) @ x       with G = x @ x.T, once for each (a, b, c)
    w = w - lr * gain * sqrt(max(1, A / B)) * x
    """

    momentum: float
    nesterov: bool
    iterations: tuple[Coefficients, ...]
    eps: float
    eps_at: Literal["floor", "added"] = "floor"
    history: Literal["average", "sum", "corrected"] = "average"
    """m takes in (1 - momentum) * g; or g; or the first, with Adam's bias correction."""
    shape_factor: Literal["tall", "wide", "aspect", "longest", "none"] = "tall"
    """The root of max(1, A / B), max(1, B / A), A / B, max(A, B) or 1."""
    gain: float = 1.0
    normalize_by: Literal["frobenius", "spectral", "aol", "schatten"] = "frobenius"
    adaptive: bool = False
    """The step is also multiplied by its inner product with the momentum (Bernstein & Newhouse 2024)."""
    iterates_in_bfloat16: bool = False
    m_dtype: Dtype | None = None

    momentum_setting = "momentum"

    def slots(self, shape: Shape) -> tuple[Slot, ...]:
        return (Slot("buffer"),)

    def for_tensor(self, name: str, shape: Shape) -> Rule:
        if len(shape) != 2:
            raise SpecError(
                f"this Muon takes only matrices, and {name or 'a tensor'} has shape {shape}. "
                "Leave it out, or use `muon`, which gives such tensors to AdamW."
            )
        return self

    def direction(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        m, (rows, columns) = self._momentum(g, state, step), w.shape[:2]
        if not rows * columns:
            return m
        x = in_type(m, "bfloat16", rounds_settings=False) if self.iterates_in_bfloat16 else m
        x = transpose(self._orthogonal(transpose(x))) if rows > columns else self._orthogonal(x)
        x = converted(x, like=m) if self.iterates_in_bfloat16 else x
        x = total(m * x) * x if self.adaptive else x
        aspect = rows / columns
        factors = {"tall": max(1, aspect), "wide": max(1, 1 / aspect), "aspect": aspect, "longest": max(rows, columns)}
        return self.gain * factors.get(self.shape_factor, 1) ** 0.5 * x

    def _momentum(self, g: Array, state: Slots, step: Step) -> Array:
        def taking_in(m: Array, dtype: Dtype | None = None) -> Array:
            return self.momentum * m + g if self.history == "sum" else blend(m, g, self.momentum, dtype)

        m = taking_in(state["buffer"], self.m_dtype)
        state["buffer"] = stored(m, self.m_dtype)
        if self.history != "corrected":
            return taking_in(m) if self.nesterov else m
        power = step.power(self.momentum)
        return looking_ahead(m, g, self.momentum, power) if self.nesterov else m * (1 / (1 - power))

    def _orthogonal(self, x: Array) -> Array:
        x = x / self._size(x)
        for a, b, c in self.iterations:
            gram = matmul(x, transpose(x))
            x = _add_matmul(x, a, 1.0, _add_matmul(gram, b, c, gram, gram), x)
        return x

    def _size(self, x: Array) -> Array:
        """A bound on the largest singular value, below which the iteration converges."""
        if self.normalize_by in ("aol", "schatten"):
            gram = matmul(x, transpose(x))
            bound = np.sum(np.abs(gram), axis=1, keepdims=True) if self.normalize_by == "aol" else norm(gram)
            return np.sqrt(np.maximum(bound, 1e-8))
        if self.normalize_by == "spectral":
            finite = np.where(np.isfinite(x), x, 0.0)  # LAPACK refuses a NaN, which x itself carries on
            size = np.linalg.svd(np.moveaxis(finite, -1, 0), compute_uv=False)[:, 0]
        else:
            size = norm(x)
        return np.maximum(size, self.eps) if self.eps_at == "floor" else size + self.eps


@fused
def _add_matmul(x: Array, x_weight: Array, weight: Array, left: Array, right: Array) -> Array:
    return x_weight * x + weight * matmul(left, right)
