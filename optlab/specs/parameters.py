"""Annotations for a dialect's signature, which is its only schema: checks, help and reference pages come from it."""

import math
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Annotated, Any

from optlab_schedules import Schedule


@dataclass(frozen=True)
class Range:
    low: float = -math.inf
    high: float = math.inf
    open_low: bool = False
    open_high: bool = False

    def holds(self, value: Any) -> Any:
        above = value > self.low if self.open_low else value >= self.low
        return above & (value < self.high if self.open_high else value <= self.high)

    def __str__(self) -> str:
        low = f"{'above' if self.open_low else 'at least'} {self.low:,g}" if self.low > -math.inf else ""
        high = f"{'below' if self.open_high else 'at most'} {self.high:,.15g}" if self.high < math.inf else ""
        return " and ".join(filter(None, (low, high)))


@dataclass(frozen=True)
class Alias:
    """Another keyword for the same argument."""

    name: str


@dataclass(frozen=True)
class Default:
    """The default of a key in `**options: Unpack[SomeTypedDict]`. Without it, that is None."""

    value: Any


@dataclass(frozen=True)
class Refused:
    """An argument that optlab does not compute: any value but its default is refused."""

    reason: str = "optlab does not compute it"


@dataclass(frozen=True)
class FloatOnly:
    """The framework raises an error for an int here. optlab takes it, with a note."""

    framework: str


@dataclass(frozen=True)
class Parameters:
    """The model's parameters: ignored, unless they are a list of groups with settings of their own."""

    rate_multiplies: bool = False
    """Whether a group's rate multiplies the optimizer's, instead of replacing it."""
    keys: tuple[str, ...] | None = None
    """The settings that a group may have, where that is not all of them."""


class Role(StrEnum):
    IGNORED = auto()
    RATE = auto()
    OPTIMIZER_RATE = auto()
    BASE_RATE = auto()
    UNUSED_OPTIMIZER = auto()
    OWN_RATE = auto()
    RUN_LENGTH = auto()
    PER_GROUP = auto()
    REQUEST = auto()


# Every number must be finite, and every int whole.
type NonNegative = Annotated[float, Range(0)]
type NonPositive = Annotated[float, Range(high=0)]
type Positive = Annotated[float, Range(0, open_low=True)]
type Fraction = Annotated[float, Range(0, 1)]
type Beta = Annotated[float, Range(0, 1, open_high=True)]
type Count = Annotated[int, Range(0)]
type Steps = Annotated[int, Range(1)]
type Rate = Annotated[float, Range(0), Role.RATE]

type Ignored = Annotated[Any, Role.IGNORED]
"""Changes no number, so it need not even be known: a name, `foreach`, `use_locking`."""
type Unsupported = Annotated[Any, Refused()]
type Params = Annotated[Any, Parameters()]
type PerGroup[T] = Annotated[T, Role.PER_GROUP]
"""One value, or a list with one for each parameter group. The dialect sees one group at a time."""

type LearningRate = Annotated[Rate | Schedule, Role.OPTIMIZER_RATE]
"""An optimizer's rate, in a framework that also takes a schedule there."""
type FixedRate = Annotated[Rate, Role.OPTIMIZER_RATE]
"""An optimizer's rate, in a framework whose schedulers wrap the optimizer."""
type BaseRate = Annotated[float, Role.BASE_RATE]
"""A scheduler's `optimizer` argument. The dialect receives that optimizer's rate."""
type UnusedOptimizer = Annotated[Any, Role.UNUSED_OPTIMIZER]
"""The `optimizer` argument of a scheduler that sets the rate whatever it was."""
type OwnRate = Annotated[Rate, Role.OWN_RATE]
"""A schedule's rate that `--lr` replaces, and that defaults to the optimizer's."""
type RunLength = Annotated[Steps, Role.RUN_LENGTH]
"""A length that defaults to the run's."""
type OptionalRunLength = Annotated[Steps | None, Role.RUN_LENGTH]
type FromRequest[T] = Annotated[T, Role.REQUEST]
"""A keyword-only parameter that is not the user's to write: the request's field of that name (`metric`, `steps`)."""
