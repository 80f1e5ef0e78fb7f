"""What every rule is made of.

A rule is a frozen dataclass of settings and a few lines of NumPy. It runs as it stands on NumPy and CuPy arrays,
and the engine records it into compiled loops. So it changes no array in place, and it branches only on its
settings: on `step.t` or on an array, use `np.where`. Arrays have the trial axis of `optlab.arrays`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

from optlab.arrays import Array, Shape
from optlab_schedules.errors import SpecError

type Slots = dict[str, Array]
"""One tensor's state. A rule reads the old values, and puts the new ones in their place."""


@dataclass(frozen=True)
class Slot:
    name: str
    start: float | Literal["parameter"] = 0.0
    shape: Shape | None = None
    """None for the parameter's own, () for a scalar."""


@dataclass(frozen=True)
class Step:
    t: Array
    """The number of this update, from 1."""
    lr: Array
    across: Callable[[Array], Array] = lambda value: value
    """Sums a per-tensor number over all the tensors of the update."""
    powers: Callable[[Array], Array] | None = None

    def power(self, base: Array) -> Array:
        """`base**t`. A loop carries it along from step to step, which costs one multiplication."""
        return self.powers(base) if self.powers else base**self.t

    def numbered(self, t: Array) -> Step:
        return replace(self, t=t, powers=None)


class Rule:
    momentum_setting: ClassVar[str] = ""
    """The setting that a one-cycle schedule drives."""

    def slots(self, shape: Shape) -> tuple[Slot, ...]:
        """What it keeps for a tensor of this shape. A feature that is off keeps nothing."""
        return ()

    def update(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        """The new parameter. Most rules give only a `direction`."""
        return w - step.lr * self.direction(w, g, state, step)

    def direction(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        raise NotImplementedError

    def for_tensor(self, name: str, shape: Shape) -> Rule:
        """The rule that this tensor gets, where that depends on its name or shape."""
        return self._with_inner(lambda inner: inner.for_tensor(name, shape))

    def with_momentum(self, value: Array) -> Rule:
        if self.momentum_setting:
            return replace(self, **{self.momentum_setting: value})  # type: ignore[type-var]
        if (driven := self._with_inner(lambda inner: inner.with_momentum(value))) is self:
            name = type(self).__name__
            raise SpecError(f"the schedule cycles the momentum, and {name} has none. Write cycle_momentum=False.")
        return driven

    def _with_inner(self, change: Callable[[Rule], Rule]) -> Rule:
        inner: dict[str, Any] = {name: change(rule) for name, rule in vars(self).items() if isinstance(rule, Rule)}
        same = all(rule is getattr(self, name) for name, rule in inner.items())
        return self if same else replace(self, **inner)  # type: ignore[type-var]


@dataclass(frozen=True)
class Wrapper(Rule):
    """A rule around another."""

    inner: Rule

    def slots(self, shape: Shape) -> tuple[Slot, ...]:
        return self.inner.slots(shape)


class Transform:
    """Changes a gradient before the rule sees it. Of a sparse gradient it sees the listed values."""

    def __call__(self, g: Array, step: Step) -> Array:
        raise NotImplementedError


def optional(name: str, wanted: object, start: float = 0.0) -> tuple[Slot, ...]:
    """A slot for a feature, unless that is None or False."""
    return () if wanted is None or wanted is False else (Slot(name, start),)
