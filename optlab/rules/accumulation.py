from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from optlab.arrays import Array, Shape
from optlab.rules.arithmetic import Dtype, stored
from optlab.rules.rule import Rule, Slot, Slots, Step, Transform, Wrapper
from optlab_schedules.curves import Clock, Curve


@dataclass(frozen=True)
class Accumulation(Wrapper):
    """Gathers the gradients of `calls` calls, and then updates with their mean. The rule's t counts real updates."""

    calls: int
    clips: tuple[Transform, ...] = ()
    """Applied to the mean."""
    keeps: Literal["sum", "mean"] = "sum"
    """What the slot holds in between."""
    averages: bool = True
    dtype: Dtype | None = None

    def with_rates(self, rates: Curve) -> Rule:
        return replace(self, inner=self.inner.with_rates(self._by_update(rates)))

    def slots(self, shape: Shape) -> tuple[Slot, ...]:
        return (*map(self._counting_updates, self.inner.slots(shape)), Slot("gathered"))

    def update(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        updates = np.ceil(step.t / self.calls)
        call, old = step.t - (updates - 1) * self.calls, state["gathered"]
        gathered = old + (g - old) * (1 / call) if self.keeps == "mean" else old + g
        g = gathered * (1 / self.calls) if self.averages and self.keeps == "sum" else gathered
        for clip in self.clips:
            g = clip(g, step)
        new, due = dict(state), call == self.calls
        moved = self.inner.update(w, g, new, replace(step.numbered(updates), listed=None))
        state |= {name: np.where(due, value, state[name]) for name, value in new.items() if value is not state[name]}
        state["gathered"] = np.where(due, 0.0, stored(gathered, self.dtype))
        return np.where(due, moved, w)

    def _by_update(self, rates: Curve) -> Curve:
        return Clock(rates, ticks=self.calls)

    def _counting_updates(self, slot: Slot) -> Slot:
        if not callable(start := slot.start):
            return slot
        return replace(slot, start=lambda count, rates: start(count // self.calls, self._by_update(rates)))
