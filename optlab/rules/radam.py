from dataclasses import dataclass

import numpy as np

from optlab.arrays import Array
from optlab.rules.adam import Adam
from optlab.rules.rule import Slots, Step, Wrapper


@dataclass(frozen=True)
class RAdam(Wrapper):
    """Liu et al. 2020: momentum alone until v can be trusted, and then Adam's step times r.

    limit = 2 / (1 - b2) - 1                  rho = limit - 2 * t * b2^t / (1 - b2^t)
    r = sqrt((rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho))
    w = w - lr * (r * adam(g) if rho > threshold else m / c1)
    """

    inner: Adam
    threshold: float = 5.0
    inclusive: bool = False
    """Reaching the threshold is enough."""

    def direction(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        m, v = self.inner.moments(g, state, step)
        m, m_scale = self.inner.numerator(m, g, step)
        divisor, v_scale = self.inner.divisor(v, state, step)
        limit, power = 2 / (1 - self.inner.b2) - 1, step.power(self.inner.b2)
        rho = limit - 2 * step.t * power / (1 - power)
        r = np.sqrt((rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho))
        trusted = rho >= self.threshold if self.inclusive else rho > self.threshold
        return np.where(trusted, m * (m_scale * v_scale * r) / divisor, m * m_scale)
