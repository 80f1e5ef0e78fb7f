from dataclasses import dataclass, replace

from optlab.arrays import Array
from optlab.rules.rule import Slots, Step, Wrapper
from optlab_schedules.curves import Curve


@dataclass(frozen=True)
class AtRate(Wrapper):
    """The rule at `factor` times the optimizer's rate, or at a rate of its own."""

    factor: float = 1.0
    own: Curve | None = None

    def update(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        lr = step.lr if self.own is None else step.value_of(self.own)
        return self.inner.update(w, g, state, replace(step, lr=self.factor * lr))
