"""The kit that every schedule is built from.

A curve is a frozen value that maps an array of steps to an array of rates, so step one billion costs what step one
does. It is plain NumPy, and any of its numbers may be an array with one entry per trial of a sweep.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice, takewhile
from typing import Any

import numpy as np

type Array = Any
"""A number, a NumPy or CuPy array, or one of the engine's stand-ins for them."""

MAX_KNOTS = 10_000  # of a curve that repeats; more than that are too close together to see


class Curve:
    """Curves combine with `+`, `-`, `*`, `/` and `**`, with each other and with numbers."""

    __array_ufunc__ = None  # so that `array * curve` is a curve

    def __call__(self, n: Array, /) -> Array:
        raise NotImplementedError

    def knots(self, stop: float) -> Iterator[float]:
        """Steps at which the curve may turn or jump. Plots of very long runs sample around them."""
        for part in self.parts():
            yield from part.knots(stop)

    def parts(self) -> Iterator[Curve]:
        """The curves that this one is directly made of."""
        for value in vars(self).values():
            yield from (part for part in (value if isinstance(value, tuple) else [value]) if isinstance(part, Curve))

    def walk(self) -> Iterator[Curve]:
        """Itself, and all that it is made of."""
        yield self
        for part in self.parts():
            yield from part.walk()

    def __add__(self, other: Curve | float) -> Curve:
        return Combined(np.add, self, as_curve(other))

    def __sub__(self, other: Curve | float) -> Curve:
        return Combined(np.subtract, self, as_curve(other))

    def __mul__(self, other: Curve | float) -> Curve:
        return Combined(np.multiply, self, as_curve(other))

    def __truediv__(self, other: Curve | float) -> Curve:
        return Combined(np.divide, self, as_curve(other))

    def __pow__(self, other: float) -> Curve:
        return self if _is(other, 1) else Combined(np.power, self, Constant(other))

    def __rsub__(self, other: float) -> Curve:
        return as_curve(other) - self

    def __rtruediv__(self, other: float) -> Curve:
        return as_curve(other) / self

    __radd__, __rmul__ = __add__, __mul__


@dataclass(frozen=True)
class Constant(Curve):
    value: float

    def __call__(self, n: Array) -> Array:
        return self.value


@dataclass(frozen=True)
class Undefined(Curve):
    """NaN: the framework raises here, or computes no number."""

    def __call__(self, n: Array) -> Array:
        return np.nan


@dataclass(frozen=True)
class Combined(Curve):
    """Two curves under one NumPy operation: a product, a floor (`np.maximum`), a cap."""

    operation: np.ufunc
    left: Curve
    right: Curve

    def __call__(self, n: Array) -> Array:
        return self.operation(self.left(n), self.right(n))


def _is(value: Array, number: float) -> bool:
    """Whether a setting is that plain number. It does not split a sweep to find out."""
    return np.isscalar(value) and bool(value == number)


def _early(steps: Iterator[float], stop: float) -> Iterator[float]:
    return islice(takewhile(lambda step: step <= stop, steps), MAX_KNOTS)


def as_curve(value: Curve | float) -> Curve:
    return value if isinstance(value, Curve) else Constant(value)


def at_least(curve: Curve, floor: Curve | float) -> Curve:
    return Combined(np.maximum, curve, as_curve(floor))


def at_most(curve: Curve, cap: Curve | float) -> Curve:
    return Combined(np.minimum, curve, as_curve(cap))


# Ramps and decays.


@dataclass(frozen=True)
class Ramp(Curve):
    """From `start` at step 0 to `end` at `length`, as (n / length)^power, then flat."""

    start: float
    end: float
    length: float
    power: float = 1.0

    def __call__(self, n: Array) -> Array:
        return self.start + (self.end - self.start) * (np.minimum(n, self.length) / self.length) ** self.power

    def knots(self, stop: float) -> Iterator[float]:
        yield self.length


@dataclass(frozen=True)
class Decay(Curve):
    """From `start` at step 0 to `end` at `length`. `shape` maps progress to the share of the way that is left.

    Past `length` it stays at `end`, or with `hold=False` follows the shape onwards.
    """

    start: float
    end: float
    length: float
    shape: Curve
    hold: bool = True

    def __call__(self, n: Array) -> Array:
        progress = (np.minimum(n, self.length) if self.hold else n) / self.length
        return self.end + (self.start - self.end) * self.shape(progress)

    def knots(self, stop: float) -> Iterator[float]:
        yield self.length


@dataclass(frozen=True)
class Cosine(Curve):
    """The shape (1 + cos(2 pi waves p)) / 2."""

    waves: float = 0.5

    def __call__(self, progress: Array) -> Array:
        return (1 + np.cos(2 * np.pi * self.waves * progress)) / 2


@dataclass(frozen=True)
class Polynomial(Curve):
    """The shape (1 - p)^power."""

    power: float = 1.0

    def __call__(self, progress: Array) -> Array:
        return (1 - progress) ** self.power


@dataclass(frozen=True)
class Tanh(Curve):
    """The shape (1 - tanh(x)) / 2, as x goes from `low` to `high`."""

    low: float
    high: float

    def __call__(self, progress: Array) -> Array:
        return (1 - np.tanh(self.low * (1 - progress) + self.high * progress)) / 2


@dataclass(frozen=True)
class Bent(Curve):
    """A shape at progress^power."""

    shape: Curve
    power: float

    def __call__(self, progress: Array) -> Array:
        return self.shape(progress**self.power)


@dataclass(frozen=True)
class Logarithm(Curve):
    """log(n + 1) / log(base)."""

    base: float

    def __call__(self, n: Array) -> Array:
        return np.log(n + 1) / np.log(self.base)


@dataclass(frozen=True)
class Triangle(Curve):
    """From 0 to 1 in `up` steps and back in `down`. Either side may be cut into a number of stairs."""

    up: float
    down: float
    stairs_up: int = 0
    stairs_down: int = 0

    def __call__(self, n: Array) -> Array:
        def side(steps: Array, length: float, stairs: int) -> Array:
            return np.floor(steps * stairs / length) / stairs if stairs else steps / length

        falling = side(self.up + self.down - n, self.down or 1, self.stairs_down)
        return np.where(n <= self.up, side(n, self.up, self.stairs_up), falling)

    def knots(self, stop: float) -> Iterator[float]:
        yield self.up


@dataclass(frozen=True)
class Exponential(Curve):
    """factor^(n / period). With `stairs` it drops at each whole period."""

    factor: float
    period: float = 1
    stairs: bool = False

    def __call__(self, n: Array) -> Array:
        periods = n / self.period
        return np.power(self.factor, np.floor(periods) if self.stairs else periods)

    def knots(self, stop: float) -> Iterator[float]:
        if self.stairs:
            yield from _early((i * self.period for i in count(1)), stop)


@dataclass(frozen=True)
class PowerLaw(Curve):
    """(n / scale)^power."""

    power: float
    scale: float = 1

    def __call__(self, n: Array) -> Array:
        return (n / self.scale) ** self.power


@dataclass(frozen=True)
class InverseTime(Curve):
    """1 / (1 + rate * n)."""

    rate: float

    def __call__(self, n: Array) -> Array:
        return 1 / (1 + self.rate * n)


@dataclass(frozen=True)
class Piecewise(Curve):
    """Declared drops: `values[i + 1]` first applies at step `boundaries[i]`."""

    boundaries: tuple[float, ...]
    values: tuple[float, ...]

    def __call__(self, n: Array) -> Array:
        if all(np.isscalar(number) for number in (*self.boundaries, *self.values)):
            return np.array(self.values, float)[np.searchsorted(self.boundaries, n, side="right")]
        rate: Array = self.values[0]
        for boundary, value in zip(self.boundaries, self.values[1:], strict=True):
            rate = np.where(n >= boundary, value, rate)
        return rate

    def knots(self, stop: float) -> Iterator[float]:
        yield from self.boundaries


# Curves that change another's clock.


@dataclass(frozen=True)
class Shift(Curve):
    """`curve`, begun `delay` steps later. Before that its clock is negative."""

    curve: Curve
    delay: float

    def __call__(self, n: Array) -> Array:
        return self.curve(n - self.delay)

    def knots(self, stop: float) -> Iterator[float]:
        yield self.delay
        yield from (knot + self.delay for knot in self.curve.knots(stop - self.delay))


@dataclass(frozen=True)
class Clamp(Curve):
    """`curve` with its clock held between `low` and `high`."""

    curve: Curve
    low: float = -np.inf
    high: float = np.inf

    def __call__(self, n: Array) -> Array:
        return self.curve(np.minimum(np.maximum(n, self.low), self.high))

    def knots(self, stop: float) -> Iterator[float]:
        yield from (limit for limit in (self.low, self.high) if np.all(np.isfinite(limit)))
        yield from self.curve.knots(stop)


@dataclass(frozen=True)
class Clock(Curve):
    """`curve`, advanced by `ticks` once in every `updates` steps."""

    curve: Curve
    ticks: int = 1
    updates: float = 1

    def __call__(self, n: Array) -> Array:
        return self.curve(np.floor(n / self.updates) * self.ticks)

    def knots(self, stop: float) -> Iterator[float]:
        return (knot * self.updates / self.ticks for knot in self.curve.knots(stop * self.ticks / self.updates))


@dataclass(frozen=True)
class Join(Curve):
    """One piece after another. `pieces[i + 1]` takes over at `boundaries[i]`, with its own clock at 0."""

    pieces: tuple[Curve, ...]
    boundaries: tuple[float, ...]

    def __call__(self, n: Array) -> Array:
        ends = (*self.boundaries, np.inf)
        first, last = self._reached(n)
        rate = self.pieces[first](np.minimum(n, ends[first]) - (ends[first - 1] if first else 0))
        for i in range(first, last):
            clock = np.maximum(np.minimum(n, ends[i + 1]) - ends[i], 0)
            rate = np.where(n >= ends[i], self.pieces[i + 1](clock), rate)
        return rate

    def _reached(self, n: Array) -> tuple[int, int]:
        """The first and the last piece that these steps may be in."""
        if type(n) is not np.ndarray or not n.size or not all(map(np.isscalar, self.boundaries)):
            return 0, len(self.boundaries)
        first, last = np.searchsorted(self.boundaries, [np.fmin.reduce(n, None), np.fmax.reduce(n, None)], side="right")
        return first, last

    def knots(self, stop: float) -> Iterator[float]:
        yield from self.boundaries
        for piece, begin in zip(self.pieces, (0, *self.boundaries), strict=True):
            yield from (knot + begin for knot in piece.knots(stop - begin))


@dataclass(frozen=True)
class Repeat(Curve):
    """Declared restarts of `curve`, which spans `period` steps.

    Each cycle is `growth` times as long as the one before, and `scale` times as high above `floor`.
    """

    curve: Curve
    period: float
    growth: float = 1
    scale: float = 1
    floor: float = 0

    def __call__(self, n: Array) -> Array:
        cycle, position = self.locate(n)
        return self.floor + (self.curve(position) - self.floor) * np.power(self.scale, cycle)

    def locate(self, n: Array) -> tuple[Array, Array]:
        """The cycle that each step is in, and its place there on the first cycle's clock.

        Cycles that shrink have a finite sum, and past it both are NaN.
        """
        reach = n * (1 + 1e-15)  # rounding must not put the very step of a restart in the cycle before
        if self.growth == 1:
            cycle = np.floor(reach / self.period)
            return cycle, np.maximum(n - cycle * self.period, 0)
        cycle = np.rint(np.log1p(n * (self.growth - 1) / self.period) / np.log(self.growth))
        cycle = np.where(self.start_of(cycle) > reach, cycle - 1, cycle)
        return cycle, np.maximum(n - self.start_of(cycle), 0) / np.power(self.growth * 1.0, cycle)

    @np.errstate(all="ignore")
    def start_of(self, cycle: Array, position: float = 0) -> Array:
        """The step at which a cycle begins, or gets to a `position` on the first cycle's clock."""
        if self.growth == 1:
            return cycle * self.period + position
        stretch = np.power(self.growth * 1.0, cycle)
        return self.period * (stretch - 1) / (self.growth - 1) + (position and position * stretch)

    def knots(self, stop: float) -> Iterator[float]:
        turns = [0, *islice((knot for knot in self.curve.knots(self.period) if 0 < knot < self.period), 10)]
        return _early((self.start_of(i, turn) for i in count() for turn in turns), stop)


@dataclass(frozen=True)
class Stretch(Curve):
    """`curve`, which spans `period` steps, slowed down so that it ends at the next multiple of them."""

    curve: Curve
    period: float

    def __call__(self, n: Array) -> Array:
        return self.curve(n / np.where(n == 0, 1.0, np.ceil(n / self.period)))

    def knots(self, stop: float) -> Iterator[float]:
        return _early((i * self.period + 1 for i in count(1)), stop)


def shifted(curve: Curve, delay: float) -> Curve:
    return curve if _is(delay, 0) else Shift(curve, delay)


def between(low: float, high: float, share: Curve) -> Curve:
    """`low` where `share` is 0, and `high` where it is 1."""
    return high * share if _is(low, 0) else low + (high - low) * share


def until(last: float, curve: Curve) -> Curve:
    """`curve` through step `last`, and NaN from then on."""
    return Join((curve, Undefined()), (last + 1,))


def warm_up(warmup: Curve, length: float, then: Curve) -> Curve:
    """`warmup` for `length` steps, which may be none, and `then` on its own clock."""
    return Join((warmup, then), (length,)) if length else then
