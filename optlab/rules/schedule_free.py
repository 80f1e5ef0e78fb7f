from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from optlab.arrays import Array, Shape
from optlab.rules.rule import Rule, Slot, Slots, Step, Wrapper
from optlab_schedules.curves import Curve
from optlab_schedules.errors import SpecError
from optlab_schedules.schedule import values_at

MAX_REPLAYED = 10**7


@dataclass(frozen=True)
class ScheduleFree(Wrapper):
    """Defazio et al. 2024. The parameter w, where gradients are taken, lies between z and z's running average x.

    z = z - lr * (direction(g) + decay * w)
    x = (1 - c) * x + c * z                   c = weight / sum of weights, weight = (largest lr so far)^weight_power
    w = b1 * x + (1 - b1) * z
    """

    b1: float
    weight_power: float | None = 2.0
    """None weighs all updates alike, and keeps no slots for it."""
    decay: float = 0.0
    warmup: int = 0
    """The step, but not a decay around this rule, is scaled by min(t / warmup, 1)."""
    weighs_next_rate: bool = False
    rates: Curve | None = field(default=None, compare=False, repr=False)

    def with_rates(self, rates: Curve) -> Rule:
        return replace(self, rates=rates) if self.weighs_next_rate else self

    def slots(self, shape: Shape) -> tuple[Slot, ...]:
        def replayed(count: int, rates: Curve) -> tuple[float, float]:
            return _replayed(rates, count, self.weighs_next_rate, self.weight_power) if count else (0.0, 0.0)

        peak = Slot("peak", lambda count, rates: replayed(count, rates)[0], shape=())
        total = Slot("weights", lambda count, rates: replayed(count, rates)[1], shape=())
        weights = () if self.weight_power is None else (peak, total)
        return (*self.inner.slots(shape), Slot("z", "parameter"), *weights)

    def update(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        u = self.inner.direction(w, g, state, step)
        lr = step.lr * np.minimum(step.t / self.warmup, 1.0) if self.warmup else step.lr
        old = state["z"]
        z = state["z"] = old - lr * (u + self.decay * w if self.decay else u)
        c = self._share(state, step)
        return (1 - c) * (w - (1 - self.b1) * old) + (self.b1 * c + (1 - self.b1)) * z  # x is never stored

    def _share(self, state: Slots, step: Step) -> Array:
        if self.weight_power is None:
            return 1 / step.t
        peak = state["peak"] = np.maximum(state["peak"], step.lr if self.rates is None else self.rates(step.t))
        weight = peak * peak if self.weight_power == 2 else np.power(peak, self.weight_power)
        weights = state["weights"] = state["weights"] + weight
        return np.where(weights == 0, 0.0, weight / weights)


@lru_cache(maxsize=8)  # every tensor asks
def _replayed(rates: Curve, count: int, first: int, power: float) -> tuple[float, float]:
    """The largest rate, and the sum of the weights, after so many updates."""
    if count > MAX_REPLAYED:
        raise SpecError(f"max_lr and weight_sum are worked out for {MAX_REPLAYED:,} updates at most. Lower the count.")
    peaks = np.maximum.accumulate(values_at(rates, first + np.arange(count)))
    with np.errstate(all="ignore"):
        return peaks[-1], np.sum(peaks**power)
