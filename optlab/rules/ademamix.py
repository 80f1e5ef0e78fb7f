from dataclasses import dataclass

from optlab.arrays import Array, Shape
from optlab.rules.adam import Adam
from optlab.rules.arithmetic import blend, weighted
from optlab.rules.rule import Slot, Slots, Step, Wrapper
from optlab_schedules.curves import Curve


@dataclass(frozen=True)
class AdEMAMix(Wrapper):
    """Pagliardini, Ablin & Grangier 2024: Adam with a second, slow average of the gradient, which is not corrected.

    s = b3 * s + (1 - b3) * g
    w = w - lr * (m / c1 + alpha * s) / (sqrt(v / c2) + eps)
    """

    inner: Adam
    b3: float | Curve
    alpha: float | Curve

    def slots(self, shape: Shape) -> tuple[Slot, ...]:
        return (*self.inner.slots(shape), Slot("slow"))

    def direction(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        m, v = self.inner.moments(g, state, step)
        m, m_scale = self.inner.numerator(m, g, step)
        divisor, v_scale = self.inner.divisor(v, state, step)
        slow = state["slow"] = blend(state["slow"], g, step.value_of(self.b3))
        return weighted(m, m_scale * v_scale, slow, step.value_of(self.alpha) * v_scale) / divisor
