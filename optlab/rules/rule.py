"""What every rule is made of.

A rule is a frozen dataclass of settings and a few lines of NumPy. It runs as it stands on NumPy and CuPy arrays,
and the engine records it into compiled loops. So it changes no array in place, and it branches only on its
settings: on `step.t` or on an array, use `np.where`. Arrays have the trial axis of `optlab.arrays`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np

from optlab.arrays import Array, Shape
from optlab.rules.arithmetic import add_product, add_scaled, blend
from optlab.rules.parts import Part
from optlab_schedules.curves import Curve
from optlab_schedules.errors import SpecError

type Slots = dict[str, Array]
"""One tensor's state. A rule reads the old values, and puts the new ones in their place."""


@dataclass(frozen=True)
class Slot:
    name: str
    start: float | Literal["parameter"] | Callable[[int, Curve], Array] = 0.0
    """A function is given the number of updates done and the rates. `Optimizer.slots_for` calls it."""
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
    listed: Callable[[np.ufunc], Array] | None = None
    """The sum of a function of each listed row, where repeated rows are squared before they are summed."""

    def power(self, base: Array) -> Array:
        """`base**t`. A loop carries it along from step to step, which costs one multiplication."""
        return self.powers(base) if self.powers else base**self.t

    def value_of(self, setting: Array | Curve) -> Array:
        """A setting that may have a schedule of its own."""
        return setting(self.t - 1) if isinstance(setting, Curve) else setting

    def square(self, g: Array) -> Array:
        return self.listed(np.square) if self.listed else g * g

    def blend_square(self, old: Array, g: Array, keep: Array) -> Array:
        """One step of a moving average of g^2."""
        return blend(old, self.square(g), keep) if self.listed else add_product(keep * old, 1 - keep, g, g)

    def numbered(self, t: Array) -> Step:
        return replace(self, t=t, powers=None)


class Rule(Part):
    momentum_setting: ClassVar[str] = ""
    """The setting that a one-cycle schedule drives."""

    def slots(self, shape: Shape) -> tuple[Slot, ...]:
        """What it keeps for a tensor of this shape. A feature that is off keeps nothing."""
        return ()

    def update(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        """The new parameter. Most rules give only a `direction`."""
        return add_scaled(w, -step.lr, self.direction(w, g, state, step))

    def direction(self, w: Array, g: Array, state: Slots, step: Step) -> Array:
        raise NotImplementedError

    @property
    def rests(self) -> bool:
        """Whether an element with a zero gradient stays as it is, slots included, so that it need not be visited."""
        return False

    def for_tensor(self, name: str, shape: Shape) -> Rule:
        """The rule that this tensor gets, where that depends on its name or shape."""
        return self._with_rules(lambda inner: inner.for_tensor(name, shape))

    def with_rates(self, rates: Curve) -> Rule:
        """Tell a rule that looks past this update's rate which curve that comes from."""
        return self._with_rules(lambda inner: inner.with_rates(rates))

    @property
    def has_momentum(self) -> bool:
        return any(isinstance(part, Rule) and part.momentum_setting for part in self.walk())

    def inner_rules(self) -> list[Rule]:
        return [part for part in self.inner_parts() if isinstance(part, Rule)]

    def with_momentum(self, value: Array) -> Rule:
        if self.momentum_setting:
            return replace(self, **{self.momentum_setting: value})  # type: ignore[type-var]
        if not self.has_momentum:
            name = type(self).__name__
            raise SpecError(f"the schedule cycles the momentum, and {name} has none. Write cycle_momentum=False.")
        return self._with_rules(lambda inner: inner.with_momentum(value) if inner.has_momentum else inner)

    def with_beta2(self, value: float) -> Rule:
        """With the second of its betas replaced; or the same object, if it has none."""
        if hasattr(self, "b2"):
            return replace(self, b2=value)  # type: ignore[type-var]
        return self._with_rules(lambda inner: inner.with_beta2(value))

    def _with_rules(self, change: Callable[[Rule], Rule]) -> Rule:
        return self.with_inner(lambda part: change(part) if isinstance(part, Rule) else part)


@dataclass(frozen=True)
class Wrapper(Rule):
    """A rule around another."""

    inner: Rule

    def slots(self, shape: Shape) -> tuple[Slot, ...]:
        return self.inner.slots(shape)


class Transform(Part):
    """Changes a gradient before the rule sees it. Of a sparse gradient it sees the listed values."""

    def __call__(self, g: Array, step: Step) -> Array:
        raise NotImplementedError


def optional(name: str, wanted: object, start: float = 0.0) -> tuple[Slot, ...]:
    """A slot for a feature, unless that is None or False."""
    return () if wanted is None or wanted is False else (Slot(name, start),)
