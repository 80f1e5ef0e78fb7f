from dataclasses import dataclass, replace

from optlab.arrays import Array, Shape
from optlab.rules.rule import Rule, Slot, Slots, Step, Transform, Wrapper
from optlab.rules.trust import trust_ratio
from optlab_schedules.curves import Curve


@dataclass(frozen=True)
class Chain(Rule):
    """Stages in any order. Each gets what the one before gave, and the last result is added to the parameter.

    w = w + last(...(second(first(g))))
    """

    stages: tuple[Rule, ...]

    def slots(self, shape: Shape) -> tuple[Slot, ...]:
        numbered = enumerate(self.stages)
        return tuple(replace(slot, name=f"{i}.{slot.name}") for i, stage in numbered for slot in stage.slots(shape))

    def update(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        for i, stage in enumerate(self.stages):
            own = {slot.name: state[f"{i}.{slot.name}"] for slot in stage.slots(w.shape[:-1])}
            g = stage.direction(w, g, own, step)
            state |= {f"{i}.{name}": value for name, value in own.items()}
        return w + g


@dataclass(frozen=True)
class Times(Rule):
    """u = factor * u, and with `by_rate` times the optimizer's rate too."""

    factor: float | Curve
    by_rate: bool = False

    def direction(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        return step.value_of(self.factor) * (step.lr if self.by_rate else 1.0) * g


@dataclass(frozen=True)
class AddDecay(Rule):
    """u = u + decay * w"""

    decay: float | Curve

    def direction(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        return g + step.value_of(self.decay) * w


@dataclass(frozen=True)
class Trust(Rule):
    """u = u * coefficient * norm(w) / (norm(u) + eps)"""

    coefficient: float = 1.0
    eps: float = 0.0

    def direction(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        return trust_ratio(w, g, self.coefficient, self.eps) * g


@dataclass(frozen=True)
class Transformed(Rule):
    """A clip, in the middle of a chain."""

    transform: Transform

    def direction(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        return self.transform(g, step)


@dataclass(frozen=True)
class Change(Wrapper):
    """How far a whole rule would move the parameter."""

    def direction(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        return self.inner.update(w, g, state, step) - w
