from dataclasses import dataclass

import numpy as np

from optlab.arrays import Array, Shape, rms
from optlab.rules.rule import Rule, Slot, Slots, Step


@dataclass(frozen=True)
class Adafactor(Rule):
    """Shazeer & Stern 2018. A matrix keeps only the row and column means r and c of v.

    b = 1 - t^decay_power
    v = b * v + (1 - b) * (g^2 + eps)         for a matrix, v = outer(r, c) / mean(r)
    u = g / sqrt(v)
    w = w - min(lr, t^-0.5) * max(min_scale, rms(w)) * u / max(1, rms(u) / clip)
    """

    decay_power: float
    eps: float
    min_scale: float
    clip: float

    def slots(self, shape: Shape) -> tuple[Slot, ...]:
        if len(shape) < 2:
            return (Slot("v"),)
        return (Slot("rows", shape=shape[:-1]), Slot("columns", shape=(*shape[:-2], shape[-1])))

    def update(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        b, square = 1 - step.t**self.decay_power, g * g + self.eps
        if "v" in state:
            v = state["v"] = b * state["v"] + (1 - b) * square
        else:
            r = state["rows"] = b * state["rows"] + (1 - b) * np.mean(square, axis=-2)
            c = state["columns"] = b * state["columns"] + (1 - b) * np.mean(square, axis=-3)
            v = (r / np.mean(r, axis=-2, keepdims=True))[..., None, :] * c[..., None, :, :]
        u = g / np.sqrt(v)
        size = np.minimum(step.lr, step.t**-0.5) * np.maximum(self.min_scale, rms(w))
        return w - size / np.maximum(1.0, rms(u) / self.clip) * u
