"""The kit that every schedule is built from.

A curve is a frozen value that maps an array of steps to an array of rates, so step one billion costs what step one
does. It is plain NumPy, and any of its numbers may be an array with one entry per trial of a sweep.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

type Array = Any
"""A number, a NumPy or CuPy array, or one of the engine's stand-ins for them."""


class Curve:
    """Curves combine with `+`, `-`, `*` and `/`, with each other and with numbers."""

    __array_ufunc__ = None  # so that `array * curve` is a curve

    def __call__(self, n: Array, /) -> Array:
        raise NotImplementedError

    def knots(self, stop: float) -> Iterator[float]:
        """Steps at which the curve may turn or jump. Plots of very long runs sample around them."""
        for part in vars(self).values():
            if isinstance(part, Curve):
                yield from part.knots(stop)

    def __add__(self, other: Curve | float) -> Curve:
        return Combined(np.add, self, as_curve(other))

    def __sub__(self, other: Curve | float) -> Curve:
        return Combined(np.subtract, self, as_curve(other))

    def __mul__(self, other: Curve | float) -> Curve:
        return Combined(np.multiply, self, as_curve(other))

    def __truediv__(self, other: Curve | float) -> Curve:
        return Combined(np.divide, self, as_curve(other))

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
class Combined(Curve):
    """Two curves under one NumPy operation: a product, a floor (`np.maximum`), a cap."""

    operation: np.ufunc
    left: Curve
    right: Curve

    def __call__(self, n: Array) -> Array:
        return self.operation(self.left(n), self.right(n))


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
class Exponential(Curve):
    """factor^(n / period). With `stairs` it drops at each whole period."""

    factor: float
    period: float = 1
    stairs: bool = False

    def __call__(self, n: Array) -> Array:
        periods = n / self.period
        return np.power(self.factor, np.floor(periods) if self.stairs else periods)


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


@dataclass(frozen=True)
class Clock(Curve):
    """`curve`, advanced by `ticks` once in every `updates` steps."""

    curve: Curve
    ticks: int = 1
    updates: int = 1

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
        rate = self.pieces[0](np.minimum(n, ends[0]))
        for piece, begin, end in zip(self.pieces[1:], self.boundaries, ends[1:], strict=True):
            rate = np.where(n >= begin, piece(np.maximum(np.minimum(n, end) - begin, 0)), rate)
        return rate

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
        """The cycle that each step is in, and its place there on the first cycle's clock."""
        if self.growth == 1:
            return np.divmod(n, self.period)
        # A logarithm would misplace the very step of a restart, so search the starts.
        lengths = self.period * self.growth ** np.arange(self._cycles(float(np.max(n, initial=0))))
        starts = np.cumsum(lengths) - lengths
        cycle = np.maximum(np.searchsorted(starts, n, side="right") - 1, 0)
        return cycle, (n - starts[cycle]) * (self.period / lengths[cycle])

    def _cycles(self, stop: float) -> int:
        reach = max(1 + stop * (self.growth - 1) / self.period, 1e-16)  # shrinking cycles never get past their sum
        return int(np.log(reach) / np.log(self.growth)) + 2

    def __post_init__(self) -> None:
        if self.growth != 1:  # the search needs plain numbers
            vars(self).update(period=float(self.period), growth=float(self.growth))


@dataclass(frozen=True)
class Stretch(Curve):
    """`curve`, which spans `period` steps, slowed down so that it ends at the next multiple of them."""

    curve: Curve
    period: float

    def __call__(self, n: Array) -> Array:
        return self.curve(n / np.where(n == 0, 1.0, np.ceil(n / self.period)))


def warm_up(warmup: Curve, length: float, then: Curve) -> Curve:
    """`warmup` for `length` steps, which may be none, and `then` on its own clock."""
    return Join((warmup, then), (length,)) if length else then
