"""A curve, with what is known about the run that it belongs to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, overload
lazy import importlib

import numpy as np
from numpy.typing import NDArray

from optlab_schedules.curves import Array, Curve
from optlab_schedules.errors import SpecError, brief

MAX_STEP = 2**53  # float64 counts exactly up to here
_BLOCK = 2**15  # steps at a time, so that a curve's temporaries stay in the cache

type Unit = Literal["step", "epoch"]


class Feedback(Protocol):
    """A rate that follows the loss. Like a rule, it is plain NumPy that branches only on its settings."""

    def start(self) -> dict[str, Array]:
        """The state before the first update. Its `rate` is the rate that the next update applies."""

    def observe(self, state: dict[str, Array], loss: Array, n: Array) -> None:
        """Take in the loss at which update `n` began."""

    def every(self, updates: int) -> Feedback:
        """The same, looking at the loss only once in so many updates."""


@dataclass(frozen=True)
class Schedule:
    """`schedule(n)` is the rate that update n applies, counted from 0. Schedules with the same curves are equal."""

    curve: Curve
    momentum: Curve | None = None
    """What a one-cycle or cyclic schedule sets the optimizer's momentum to."""
    beta2: float | None = None
    """What it sets the second of the optimizer's betas to. It then leaves an optimizer that has no betas alone."""
    feedback: Feedback | None = None
    """Takes the curve's place where the rate follows the loss."""
    groups: tuple[Schedule, ...] = ()
    """One schedule per parameter group, if there are several. `curve` is the first one's."""
    unit: Unit = "step"
    horizon: int | None = field(default=None, compare=False)
    """The length that the schedule was made for."""
    warmup: float = field(default=0, compare=False)
    run_length: int | None = field(default=None, compare=False)
    """The length that the user or a config gave."""
    name: str = field(default="", compare=False)
    settings: Mapping[str, Any] = field(default=frozendict(), compare=False, repr=False)
    member: Any = field(default=None, compare=False, repr=False)
    """What a framework's list of schedulers needs to know of this one, beyond its curve."""
    notes: tuple[str, ...] = field(default=(), compare=False, repr=False)

    @property
    def steps(self) -> int | None:
        """The run's length in `unit`s: as given, or else the schedule's own."""
        return self.horizon if self.run_length is None else self.run_length

    @overload
    def __call__(self, n: int) -> float: ...
    @overload
    def __call__(self, n: Sequence[int] | NDArray[Any]) -> NDArray[np.float64]: ...
    def __call__(self, n: Any) -> Any:
        rates = values_at(self.curve, _checked_steps(n))
        return rates if rates.ndim else float(rates)

    def plot(self, ax: Any = None, *, steps: int | None = None, log: bool = False) -> Any:
        """Draw it on matplotlib axes, or on a new figure. Returns the axes."""
        return _picture_of()([self], steps=steps, log=log).plot(ax)

    def _repr_png_(self) -> Any:
        return _picture_of()([self])._repr_png_()


def _picture_of() -> Any:
    """Drawing belongs to the layer above, which is looked up only when it is asked for."""
    return importlib.import_module("optlab.plots.schedules").picture_of


def values_at(curve: Curve, n: Array) -> NDArray[np.float64]:
    """The curve as float64 in the shape of `n`. What is not finite is a result, and raises no warning."""
    n = np.asarray(n, float)
    with np.errstate(all="ignore"):
        if n.ndim != 1 or n.size <= _BLOCK:
            return np.asarray(curve(n) + np.zeros(n.shape))
        rates = np.empty(n.shape)
        for first in range(0, n.size, _BLOCK):
            rates[first : first + _BLOCK] = curve(n[first : first + _BLOCK])
        return rates


def _checked_steps(n: Any) -> NDArray[Any]:
    steps = np.asarray(n)
    kind = steps.dtype.kind
    whole = kind in "iu" or (kind == "f" and (steps == np.floor(steps)).all())
    if not whole or steps.min(initial=0) < 0 or steps.max(initial=0) > MAX_STEP:
        raise SpecError(f"a step is a whole number from 0 to 2**53, not {brief(repr(n))}.")
    return steps
