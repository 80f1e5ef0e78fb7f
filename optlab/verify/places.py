"""Where the wrong elements sit."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from optlab.arrays import Array, Shape
from optlab.verify.bounds import Allowed
from optlab.verify.cases import Track

_KEPT_POSITIONS = 2**18
_DENSE = 0.6  # some elements of a faulty stretch pass by chance


@dataclass(frozen=True)
class Worst:
    index: tuple[int, ...]
    given: float
    low: float
    high: float


@dataclass(frozen=True)
class Errors:
    """The wrong elements of a parameter, or of one of its slots."""

    tensor: str
    slot: str | None
    count: int
    size: int
    worst: Worst
    pattern: str
    """Where they sit, in words; empty if they show no order."""
    positions: Array = field(repr=False, compare=False)
    """Counted flat; only the first ones, if they are many."""

    def __str__(self) -> str:
        worst, name = self.worst, f"{self.slot}/{self.tensor}" if self.slot else self.tensor
        allowed = f"{worst.low:.9g}" + (f" to {worst.high:.9g}" if worst.high > worst.low else "")
        return (
            f"{name}: {self.count:,} of {self.size:,} elements are wrong{', ' * bool(self.pattern)}{self.pattern}. "
            f"The worst, at {list(worst.index)}, is {worst.given:.9g}, and rounding allows {allowed}."
        )


@dataclass
class _Found:
    shape: Shape
    count: int = 0
    seen: int = 0
    last: int = 0
    unchanged: int = 0
    not_finite: int = 0
    excess: float = -1.0
    worst: Worst | None = None
    positions: list[Array] = field(default_factory=list)


class Tally:
    """Takes in blocks in order, and keeps little of them."""

    def __init__(self) -> None:
        self.found: dict[tuple[str, str], _Found] = {}

    def add(self, track: Track, key: str, wrong: Array, given: Array, allowed: Allowed, before: Array) -> None:
        if not (local := np.flatnonzero(wrong)).size:
            return
        full_size = given.shape == track.w.shape
        found = self.found.setdefault((track.name, key), _Found(track.shape if full_size else given.shape))
        positions = track.positions(local) if full_size else local
        values, low, high, old = (np.ravel(array)[local] for array in (given, allowed.low, allowed.high, before))
        excess = np.nan_to_num(np.maximum(low - values, values - high), nan=np.inf)
        if excess[i := excess.argmax()] > found.excess:
            index = tuple(map(int, np.unravel_index(positions[i], found.shape)))
            found.excess, found.worst = excess[i], Worst(index, float(values[i]), float(low[i]), float(high[i]))
        found.positions += [positions] if found.count < _KEPT_POSITIONS else []
        found.count, found.seen, found.last = found.count + local.size, found.seen + given.size, int(positions[-1])
        found.unchanged += int(np.count_nonzero(values == old.astype(float)))
        found.not_finite += int(np.count_nonzero(~np.isfinite(values)))

    def errors(self, sampled: bool = False) -> list[Errors]:
        errors = []
        for (name, key), found in self.found.items():
            assert found.worst
            positions = np.concat(found.positions)
            words = ["in a sample"] if sampled else [*_patterns(found, positions), *_values(found)]
            size = found.seen if sampled else math.prod(found.shape)
            errors.append(Errors(name, key or None, found.count, size, found.worst, ", ".join(words), positions))
        return errors


def _values(found: _Found) -> Iterator[str]:
    if found.unchanged == found.count:
        yield "left as they were"
    if found.not_finite:
        yield f"{found.not_finite:,} of them not finite"


def _patterns(found: _Found, positions: Array) -> Iterator[str]:
    size, count, first, last = math.prod(found.shape), found.count, int(positions[0]), found.last
    span = last - first + 1
    if count == size or (count >= _DENSE * size and span > 0.98 * size):
        return
    if count >= _DENSE * (size - first):
        yield f"all in the tail from element {first:,} on"
    elif count > 1 and count >= _DENSE * span:
        yield f"all in the run of elements {first:,} to {last:,}"
    lines = list(_lines(found, positions)) if len(found.shape) > 1 and count > 1 else []
    yield from lines
    if count > 2 and count < _DENSE * span:
        yield from _strides(positions)


def _lines(found: _Found, positions: Array) -> Iterator[str]:
    size = math.prod(found.shape)
    for word, length, lines in (
        ("row", found.shape[0], np.unique(positions // (size // found.shape[0]))),
        ("column", found.shape[-1], np.unique(positions % found.shape[-1])),
    ):
        filled = len(positions) >= _DENSE * len(lines) * size / length
        if len(lines) < length < size and (filled or len(lines) == 1) and len(positions) == found.count:
            listed = ", ".join(map(str, lines[:8])) + ", ..." * (len(lines) > 8)
            yield f"all in {word}{'s' * (len(lines) > 1)} {listed}"


def _strides(positions: Array) -> Iterator[str]:
    span = int(positions[-1] - positions[0]) + 1
    stride = int(np.gcd.reduce(np.diff(positions)))
    if stride > 1 and len(positions) >= _DENSE * span / stride:
        yield f"at a stride of {stride:,} from element {positions[0]:,}"
        return
    for stride in (2**power for power in range(1, 11)):
        lanes = np.unique(positions % stride)
        if len(lanes) < stride <= span / 3 and len(positions) >= 0.9 * span * len(lanes) / stride:
            yield f"in {len(lanes)} of the lanes of a stride of {stride}"
            return
