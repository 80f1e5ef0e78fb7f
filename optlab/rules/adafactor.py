from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from optlab.arrays import Array, Shape
from optlab.rules.arithmetic import Dtype, add_scaled, blend, machine_epsilon, rms, stored
from optlab.rules.rule import Rule, Slot, Slots, Step, optional


@dataclass(frozen=True)
class Adafactor(Rule):
    """Shazeer & Stern 2018. A matrix keeps only the row and column means r and c of v.

    b = 1 - t^decay_power
    v = b * v + (1 - b) * (g^2 + eps)         for a matrix, v = outer(r, c) / mean(r)
    u = g / sqrt(v)
    w = w - min(lr, t^-0.5) * max(min_scale, rms(w)) * u / max(1, rms(u) / clip)
    """

    decay_power: float
    eps: float | None
    """None is the machine epsilon of the type."""
    min_scale: float | None
    """None leaves out the parameter's size."""
    clip: float | None
    eps_at: Literal["square", "floor"] = "square"
    """As a floor, mean(r) is at least eps and v at least eps^2."""
    factors: Literal["last", "longest", "none"] = "last"
    """Which two axes."""
    min_length: int = 0
    """Both axes must be this long."""
    caps_rate: bool = True
    t_offset: int = 0
    momentum: float | None = None
    """Averages the finished step."""
    m_dtype: Dtype | None = None
    decay: float = 0.0
    """Weight decay, after the parameter's size is taken."""
    decay_by_lr: bool = True
    keeps_axes: bool = field(default=False, compare=False)
    """r and c are stored with a length of 1 for the axis that they average over."""

    def slots(self, shape: Shape) -> tuple[Slot, ...]:
        def over(axis: int) -> Shape:
            return (*shape[:axis], *(1,) * self.keeps_axes, *shape[axis + 1 :])

        axes = self._axes(shape)
        second = (Slot("rows", shape=over(axes[0])), Slot("columns", shape=over(axes[1]))) if axes else (Slot("v"),)
        return (*second, *optional("m", self.momentum))

    def update(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        root = np.sqrt(self._variance(w, g, state, step))
        u = g / root
        if self.clip is not None:
            spread = rms(np.sqrt(step.square(g)) / root if step.listed else u)
            u = u * (1 / np.maximum(1.0, spread / self.clip))
        size = np.minimum(step.lr, 1 / np.sqrt(step.t)) if self.caps_rate else step.lr
        size = size if self.min_scale is None else size * np.maximum(self.min_scale, rms(w))
        if self.decay:
            w = add_scaled(w, -self.decay * (step.lr if self.decay_by_lr else 1), w)
        if self.momentum is None:
            return add_scaled(w, -size, u)
        m = blend(state["m"], size * u, self.momentum, self.m_dtype)
        state["m"] = stored(m, self.m_dtype)
        return w - m

    def _axes(self, shape: Shape) -> tuple[int, int] | None:
        """The axes that the row means and the column means are taken over."""
        if self.factors == "none" or len(shape) < 2:
            return None
        *_, second, first = sorted(range(len(shape)), key=shape.__getitem__ if self.factors == "longest" else None)
        return (first, second) if min(shape[first], shape[second]) >= self.min_length else None

    def _variance(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        eps, floors = machine_epsilon(w) if self.eps is None else self.eps, self.eps_at == "floor"
        keep = 1 - np.power(step.t - self.t_offset, self.decay_power)
        square = step.square(g) if floors else step.square(g) + eps

        def averaged(slot: str, axis: int) -> Array:
            new = np.sum(square, axis=axis) / max(w.shape[axis], 1)
            state[slot] = blend(state[slot], np.expand_dims(new, axis) if self.keeps_axes else new, keep)
            return state[slot] if self.keeps_axes else np.expand_dims(state[slot], axis)

        if axes := self._axes(w.shape[:-1]):
            r, c = averaged("rows", axes[0]), averaged("columns", axes[1])
            mean = np.sum(r, axis=axes[1], keepdims=True) / max(w.shape[axes[1]], 1)
            v = r / (np.maximum(mean, eps) if floors else mean) * c
        else:
            v = state["v"] = blend(state["v"], square, keep)
        return np.maximum(v, eps * eps) if floors else v
