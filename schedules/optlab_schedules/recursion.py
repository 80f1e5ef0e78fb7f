"""The rate that several edits leave between them: a closed form where there is one, and otherwise a scan."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import mul

import numpy as np

from optlab_schedules.curves import Array, Clamp, Clock, Constant, Curve, Join, Undefined, between, shifted
from optlab_schedules.edits import UNCHANGED, Anneal, Change, Edit
from optlab_schedules.errors import SpecError
from optlab_schedules.schedule import MAX_STEP

MAX_SCAN = 10**8
_BLOCK = 4096
_SHORT = 2**18  # a scan no longer than this is run at once, so that closed forms can follow it


@dataclass(frozen=True)
class Turn:
    """An edit's part in a list. It acts while `begin <= tick < end`, and one tick is `every` updates."""

    edit: Edit
    begin: float = 0
    end: float = np.inf
    origin: float = 0
    """The tick at which the edit's own clock reads 0."""
    opening: Change | None = None
    """What it does at `begin` instead."""
    every: int = 1

    @property
    def first(self) -> float:
        return float(self.begin * self.every)

    @property
    def stop(self) -> float:
        """The first update at which it is over."""
        return float(min(self.end, max(np.floor(self.edit.last) + self.origin, self.begin) + 1) * self.every)

    @property
    def raises(self) -> float:
        tick = self.edit.raises + self.origin
        return float(tick * self.every) if tick < self.end else np.inf

    def clock(self, n: Array) -> Array:
        return (n if self.every == 1 else n // self.every) - self.origin

    def __call__(self, n: Array) -> Change:
        a, b = self.edit(self.clock(n))
        if self.opening and np.any(opens := n == self.first):
            a, b = np.where(opens, self.opening[0], a), np.where(opens, self.opening[1], b)
        acts = (n >= self.first) & (n < self.stop) & (self.every == 1 or n % self.every == 0)
        return (a, b) if np.all(acts) else (np.where(acts, a, 1.0), np.where(acts, b, 0.0))

    def from_update(self, n: float, curve: Curve) -> Curve:
        """A curve over ticks since the one that update n is in, as a curve over updates since n."""
        return curve if self.every == 1 else shifted(Clock(curve, 1, self.every), -(n % self.every))


def combined(turns: Sequence[Turn], n: Array) -> Change:
    """What the turns do at update n, one after another."""
    a, b = UNCHANGED
    for turn in turns:
        factor, term = turn(n)
        a, b = a * factor, b * factor + term
    return a, b


def solve(turns: Sequence[Turn], rate: float) -> Curve:
    """The curve that the turns make of `rate`, stretch by stretch."""
    pieces: list[Curve] = []
    starts, now = [], 0.0
    raises = min((turn.raises for turn in turns), default=np.inf)
    while True:
        left = [turn for turn in turns if turn.stop > now]
        acting = [turn for turn in left if turn.first <= now]
        ends = [turn.stop if len(acting) > 1 else float(turn.end * turn.every) for turn in acting]
        end = min([*ends, *(turn.first for turn in left if turn.first > now)], default=np.inf)
        a, b = combined(acting, np.float64(now))
        before, rate = rate, a * rate + b
        end = min(end, raises)
        if np.isnan(rate).all():
            piece: Curve = Undefined()
            end = np.inf
        elif (closed := _closed_form(acting, now, before, rate)) is not None:
            piece, end = closed[0], min(end, closed[1])
        elif end - now <= _SHORT:
            piece = Scan(tuple(acting), now, rate)
        else:
            piece, end = Clamp(Scan(tuple(left), now, rate), high=max(turn.stop for turn in left) - now), raises
        pieces.append(piece)
        starts.append(now)
        if end >= MAX_STEP:
            return Join(tuple(pieces), tuple(starts[1:])) if starts[1:] else piece
        rate, now = np.nan if end == raises else piece(np.float64(end - 1 - now)), float(end)


def _closed_form(turns: list[Turn], n: float, before: float, rate: float) -> tuple[Curve, float] | None:
    """The curve from update n, which takes the rate from `before` to `rate`; and the update at which it fails."""
    if not turns:
        return Constant(rate), np.inf
    for i, turn in reversed(list(enumerate(turns))):
        if (curve := turn.edit.curve()) is not None:
            if turn.every > 1 and len(turns) > 1:
                return None
            if n % turn.every:
                return Constant(rate), n + -n % turn.every
            curve = turn.from_update(n, shifted(curve, -turn.clock(n)))
            curve = Edited(curve, tuple(turns[i + 1 :]), n) if turns[i + 1 :] else curve
            opens_elsewhere = any(other.first == n for other in turns) and not _same(curve(np.float64(0)), rate)
            return (Constant(rate), n + 1) if opens_elsewhere else (curve, np.inf)

    edit, k = turns[0].edit, turns[0].clock(n)
    if len(turns) == 1 and isinstance(edit, Anneal) and n % turns[0].every == 0:
        if k == 0:
            fails = np.inf if _same(rate, edit.base) else n + (edit.bottom(0) + 1) * turns[0].every
            return turns[0].from_update(n, replace(edit, base=rate).undisturbed()), fails
        if edit.bottom(k - 1) == k - 1 and _same(before, edit.floor):
            return turns[0].from_update(n, shifted(edit.undisturbed(), -k)), np.inf

    factors = [turn.edit.since(turn.clock(n)) for turn in turns]
    if None in factors or not all(_same(turn.edit.floor, edit.floor) for turn in turns):
        return None
    if len(turns) > 1 and any(turn.edit.bottom(0) < turn.clock(n) for turn in turns):
        return None  # a stretch for each wave would never end
    share = reduce(mul, (turn.from_update(n, factor) for turn, factor in zip(turns, factors, strict=True) if factor))
    fails = min((turn.edit.bottom(turn.clock(n)) + turn.origin + 1) * turn.every for turn in turns)
    return between(edit.floor, rate, share), fails


def _same(a: Array, b: Array) -> bool:
    return np.allclose(a, b, rtol=1e-15, atol=0, equal_nan=True)


@dataclass(frozen=True)
class Edited(Curve):
    """A curve that overwrites the rate, with the turns that come after it, whose effect lasts one update."""

    curve: Curve
    turns: tuple[Turn, ...]
    first: float

    def __call__(self, n: Array) -> Array:
        a, b = combined(self.turns, n + self.first)
        return a * self.curve(n) + b

    def knots(self, stop: float) -> Iterator[float]:
        yield from self.curve.knots(stop)
        yield from _knots(self.turns, self.first, stop)


def _knots(turns: Sequence[Turn], first: float, stop: float) -> Iterator[float]:
    for turn in turns:
        begin = max(turn.first, first)
        yield from (edge - first for edge in (begin, turn.stop) if edge - first <= stop)
        if curve := turn.edit.since(turn.clock(begin)) or getattr(turn.edit, "factors", None):
            yield from (knot + begin - first for knot in turn.from_update(begin, curve).knots(stop))


@dataclass(frozen=True)
class Scan(Curve):
    """`rate` at update `first`, and then whatever the turns make of it, update by update.

    It goes in fixed blocks and remembers where each began, so no result depends on what else was asked.
    """

    turns: tuple[Turn, ...]
    first: float
    rate: float

    def __call__(self, n: Array) -> Array:
        if np.max(n, initial=0) > MAX_SCAN:
            raise SpecError(
                f"this schedule has no closed form, and is followed for at most {MAX_SCAN:,} steps. Ask for fewer."
            )
        steps, columns = np.broadcast_arrays(np.maximum(np.asarray(n), 0).astype(int), self._trials)
        blocks, rows = np.divmod(steps.ravel(), _BLOCK)
        order, rates, trial = np.argsort(blocks, kind="stable"), np.empty(steps.size), columns.ravel()
        for part in np.split(order, np.flatnonzero(np.diff(blocks[order])) + 1) if steps.size else ():
            rates[part] = self._block(int(blocks[part[0]]), int(rows[part].max()) + 1)[rows[part], trial[part]]
        return rates.reshape(steps.shape)[()]

    def knots(self, stop: float) -> Iterator[float]:
        return _knots(self.turns, self.first, stop)

    @cached_property
    def _trials(self) -> Array:
        return np.arange(self._scan(0, 1).shape[1]).squeeze()

    @cached_property
    def _entering(self) -> dict[int, Array]:
        """The rate just before each block."""
        return {0: self.rate}

    def _block(self, index: int, length: int) -> Array:
        """At least `length` of a block's rates, with a column for each trial."""
        known, rates = vars(self).get("_latest", (None, ()))
        if known != index or len(rates) < length:
            for earlier in range(len(self._entering) - 1, index):
                done = known == earlier and len(rates) == _BLOCK
                self._entering[earlier + 1] = (rates if done else self._scan(earlier, _BLOCK))[-1].copy()
            rates = self._scan(index, 1 << (length - 1).bit_length())
            vars(self)["_latest"] = index, rates
        return rates

    def _scan(self, index: int, length: int) -> Array:
        n = np.arange(index * _BLOCK, index * _BLOCK + length, dtype=float)[:, None]
        a, b = (np.array(x) for x in np.broadcast_arrays(*combined(self.turns, n + self.first), n)[:2])
        if index == 0:
            a[0], b[0] = UNCHANGED
        reach = 1
        while reach < length:  # compose ever longer runs of changes; this never divides, so a factor may be 0
            b[reach:] += a[reach:] * b[:-reach]
            a[reach:] *= a[:-reach]
            reach *= 2
        return np.asarray(a * self._entering[index] + b)
