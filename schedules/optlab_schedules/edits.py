"""Schedulers that edit the optimizer's current rate, as most of torch's and all of MMEngine's do.

Alone, each matches a formula. In a list, order and history matter: see `recursion`.
"""

from dataclasses import dataclass, field
from itertools import accumulate
from operator import mul

import numpy as np

from optlab_schedules.curves import (
    Array,
    Clamp,
    Constant,
    Cosine,
    Curve,
    Decay,
    Exponential,
    Piecewise,
    between,
    shifted,
)
from optlab_schedules.errors import SpecError
from optlab_schedules.formulas import Formula, Operation, Term, Variable

type Change = tuple[Array, Array]
"""(a, b), which turn a rate into a * rate + b."""

UNCHANGED: Change = (1.0, 0.0)


@dataclass(frozen=True, kw_only=True)
class Edit:
    """At each tick k of its own clock, it multiplies the part of the rate above `floor` by `factor(k)`."""

    base: float = 1.0
    """The rate that the optimizer began with."""
    floor: float = 0.0
    last: float = np.inf
    """The last tick at which it acts."""
    raises: float = np.inf
    """The tick at which the framework raises an error."""

    def __call__(self, k: Array) -> Change:
        factor = self.factor(k)
        return factor, self.floor * (1 - factor)

    def factor(self, k: Array) -> Array:
        raise NotImplementedError

    def opening(self) -> Change:
        """What it does at tick 0, when it is built."""
        return UNCHANGED

    def since(self, k: float) -> Curve | None:
        """The product of the factors after tick k, if that has a closed form. It holds up to `bottom(k)`."""
        return None

    def bottom(self, k: float) -> float:
        """The next tick, from k on, after which it climbs off its floor again."""
        return np.inf

    def curve(self) -> Curve | None:
        """The rate at each tick, where that needs no history."""
        return None


@dataclass(frozen=True)
class Overwrite(Edit):
    """Sets the rate to `rates(k)`, whatever it was."""

    rates: Curve

    def __call__(self, k: Array) -> Change:
        return 0.0, self.curve()(k)

    def opening(self) -> Change:
        return self(np.float64(0))

    def curve(self) -> Curve:
        return self.rates


@dataclass(frozen=True)
class Rescale(Overwrite):
    """The same, where `rates` is a share of the way from the floor to the base rate."""

    def curve(self) -> Curve:
        return between(self.floor, self.base, self.rates)


@dataclass(frozen=True)
class Multiply(Edit):
    """By `factors(k)`, which may be anything."""

    factors: Curve

    def factor(self, k: Array) -> Array:
        return self.factors(k)


@dataclass(frozen=True)
class Affine(Edit):
    """Sets the rate to `formula(k, rate)`, which must be linear in the rate."""

    formula: Formula

    def __post_init__(self) -> None:
        if _degree(self.formula.body, self.formula.parameters[1]) > 1:
            raise SpecError("a lambda may only multiply the current rate and add to it. Use the step alone.")

    def __call__(self, k: Array) -> Change:
        term = self.formula(k, 0.0)
        return self.formula(k, 1.0) - term, term


def _degree(term: Term, name: str) -> float:
    """Of a term as a polynomial in one variable; infinite if it is none."""
    if not isinstance(term, Operation):
        return term == Variable(name)
    first, *others = (_degree(operand, name) for operand in term.operands)
    if term.function is np.multiply:
        return first + others[0]
    if (
        term.function in (np.add, np.subtract, np.negative)
        or (term.function is np.divide and not others[0])
        or (term.function is np.where and not first)
    ):
        return max([first, *others])
    return np.inf if first or any(others) else 0


@dataclass(frozen=True)
class Geometric(Edit):
    """By `gamma` at every tick, or once in each `period` of them."""

    gamma: float
    period: int | None = None

    def factor(self, k: Array) -> Array:
        return self.gamma if self.period is None else np.where((k > 0) & (k % self.period == 0), self.gamma, 1.0)

    def since(self, k: float) -> Curve:
        if self.period is None:
            return Exponential(self.gamma)
        return shifted(Exponential(self.gamma, self.period, stairs=True), -(k % self.period) if k else 0)


@dataclass(frozen=True)
class AtTicks(Edit):
    """By `factors[i]` at `ticks[i]`, which rise."""

    ticks: tuple[float, ...]
    factors: tuple[float, ...]

    @staticmethod
    def of(factors: dict[float, float]) -> AtTicks:
        """A tick that is negative or not whole never comes."""
        ticks = tuple(sorted(float(tick) for tick in factors if tick >= 0 and not tick % 1))
        return AtTicks(ticks, tuple(factors[tick] for tick in ticks), last=max(ticks, default=0))

    def factor(self, k: Array) -> Array:
        edges = tuple(edge for tick in self.ticks for edge in (tick, tick + 1))
        return Piecewise(edges, (1.0, *(value for factor in self.factors for value in (factor, 1.0))))(k)

    def opening(self) -> Change:
        return self(np.float64(0))

    def since(self, k: float) -> Curve:
        past = sum(tick <= k for tick in self.ticks)
        values = accumulate(self.factors[past:], mul, initial=1.0)
        return Piecewise(tuple(tick - k for tick in self.ticks[past:]), tuple(values))


@dataclass(frozen=True)
class Along(Edit):
    """By profile(k) / profile(k - 1). A `first` factor takes the place of that at tick 0."""

    profile: Curve
    first: float | None = None

    def factor(self, k: Array) -> Array:
        before = self.profile(k - 1)
        ratio = np.where(before == 0, 0.0, self.profile(k) / before)
        return ratio if self.first is None else np.where(k == 0, self.first, ratio)

    def opening(self) -> Change:
        return UNCHANGED if self.first is None else self(np.float64(0))

    def since(self, k: float) -> Curve:
        if k >= self.last:
            return Constant(1.0)
        now = self.profile(np.float64(k))
        held = self.profile if self.last == np.inf else Clamp(self.profile, high=np.floor(self.last))
        divisor: float = np.where(now == 0, np.inf, now)[()]  # type: ignore[assignment]
        return shifted(held, -k) / divisor


@dataclass(frozen=True)
class Anneal(Along):
    """Along a cosine that reaches the floor after `length` ticks, and then climbs as if from the base rate."""

    profile: Curve = field(init=False, repr=False, compare=False)
    first: None = field(init=False, repr=False, default=None)
    length: float

    def __post_init__(self) -> None:
        vars(self).update(profile=Decay(1.0, 0.0, self.length, Cosine(), hold=False))

    def __call__(self, k: Array) -> Change:
        a, b = super().__call__(k)
        climbs = (k - 1 - self.length) % (2 * self.length) == 0
        lift = (self.base - self.floor) * (1 - np.cos(np.pi / self.length)) / 2
        return np.where(climbs, 1.0, a), np.where(climbs, lift, b)

    def bottom(self, k: float) -> float:
        return np.inf if self.length % 1 else k + (self.length - k) % (2 * self.length)

    def undisturbed(self) -> Curve:
        """The rate at each tick, if it began at the base rate and nothing else acts."""
        return Decay(self.base, self.floor, self.length, Cosine(), hold=False)
