from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from optlab.arrays import Array, Shape
from optlab.rules.arithmetic import Dtype, add_quotient, blend, setting_like, stored, weighted
from optlab.rules.rule import Rule, Slot, Slots, Step, optional


@dataclass(frozen=True)
class Adam(Rule):
    """Kingma & Ba 2015.

        m = b1 * m + (1 - b1) * g             c1 = 1 - b1^t
        v = b2 * v + (1 - b2) * g^2           c2 = 1 - b2^t
        w = w - lr * (m / c1) / (sqrt(v / c2 + eps_root) + eps)

    With `eps_at="uncorrected"`, eps is added to sqrt(v), and so acts 1 / sqrt(c2) times larger.
    AMSGrad (Reddi et al. 2018) divides by the running maximum of v.
    Nesterov's form (Dozat 2016) steps along b1 * m + (1 - b1) * g.
    AdaBelief (Zhuang et al. 2020): v = b2 * v + (1 - b2) * (g - m)^2 + eps_root
    Yogi (Zaheer et al. 2018): v = v - (1 - b2) * sign(v - g^2) * g^2
    """

    b1: float
    b2: float
    eps: float
    eps_at: Literal["corrected", "uncorrected", "inside"] = "corrected"
    amsgrad: bool = False
    nesterov: bool = False
    b1_power: float | None = None
    """Stands for b1^t, where the caller keeps that itself."""
    b2_power: float | None = None
    bias_correction: Literal["both", "none", "first", "second"] = "both"
    eps_root: float = 0.0
    maximum_of: Literal["raw", "corrected"] = "raw"
    """What AMSGrad keeps the maximum of: v, or v / c2."""
    nesterov_correction: Literal["now", "ahead"] = "now"
    """Ahead, m is corrected by 1 - b1^(t+1)."""
    second_moment: Literal["square", "belief", "yogi"] = "square"
    v_start: float = 0.0
    m_dtype: Dtype | None = None
    incremental: bool = field(default=False, compare=False)
    """An order of operations that shows only in half precision: m += (1 - b1) * (g - m), and b^t is rounded too."""

    momentum_setting = "b1"

    def slots(self, shape: Shape) -> tuple[Slot, ...]:
        return (Slot("m"), Slot("v", self.v_start), *optional("v_max", self.amsgrad))

    def update(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        m, divisor, scale = self._fraction(g, state, step)
        if self.incremental:
            return w - m * (step.lr * scale) / divisor
        return add_quotient(w, -step.lr * scale, m, divisor)

    def direction(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        m, divisor, scale = self._fraction(g, state, step)
        return m * scale / divisor

    def _fraction(self, g: Array, state: Slots, step: Step) -> tuple[Array, Array, Array]:
        """The corrections are kept apart as one number, so that each element is divided once."""
        m, v = self.moments(g, state, step)
        m, m_scale = self.numerator(m, g, step)
        divisor, v_scale = self.divisor(v, state, step)
        return m, divisor, m_scale * v_scale

    def moments(self, g: Array, state: Slots, step: Step) -> tuple[Array, Array]:
        m, v = state["m"], state["v"]
        m = m + (g - m) * (1 - self.b1) if self.incremental else blend(m, g, self.b1, self.m_dtype)
        if self.second_moment == "belief":
            v = blend(v, np.square(g - m), self.b2) + self.eps_root
        elif self.second_moment == "yogi":
            v = v - (1 - self.b2) * np.sign(v - g * g) * (g * g)
        else:
            v = v + (step.square(g) - v) * (1 - self.b2) if self.incremental else step.blend_square(v, g, self.b2)
        state["m"], state["v"] = stored(m, self.m_dtype), v
        return m, v

    def numerator(self, m: Array, g: Array, step: Step) -> tuple[Array, Array]:
        """An array, and the number that corrects its bias."""
        power = self._power(self.b1, self.b1_power, m, step) if self.bias_correction in ("both", "first") else 0.0
        if self.nesterov and self.nesterov_correction == "ahead":
            return looking_ahead(m, g, self.b1, power), 1.0
        return blend(m, g, self.b1) if self.nesterov else m, np.divide(1.0, 1 - power)

    def divisor(self, v: Array, state: Slots, step: Step) -> tuple[Array, Array]:
        """An array, and a number that multiplies the quotient."""
        c2 = 1 - self._power(self.b2, self.b2_power, v, step) if self.bias_correction in ("both", "second") else 1.0
        if self.amsgrad and self.maximum_of == "corrected":
            v, c2 = v * np.divide(1.0, c2), 1.0
        if self.amsgrad:
            v = state["v_max"] = np.maximum(state["v_max"], v)
        if self.eps_at == "inside":
            return np.sqrt(v * np.divide(1.0, c2) + (self.eps + self.eps_root)), 1.0
        if self.eps_at == "uncorrected":
            return np.sqrt(v) + self.eps, np.sqrt(c2)
        if self.second_moment != "belief" and self.eps_root:
            return np.sqrt(v * np.divide(1.0, c2) + self.eps_root) + self.eps, 1.0
        return np.sqrt(v) * (1 / np.sqrt(c2)) + self.eps, 1.0

    def _power(self, base: float, given: float | None, like: Array, step: Step) -> Array:
        if given is not None:
            return given
        rounded = setting_like(base, like) if self.incremental else base
        return step.power(base) if rounded is base else rounded**step.t


def looking_ahead(m: Array, g: Array, b: Array, power: Array) -> Array:
    """Nesterov's b * m + (1 - b) * g, with each term's bias corrected. `power` is b^t."""
    return weighted(m, b / (1 - power * b), g, (1 - b) / (1 - power))
