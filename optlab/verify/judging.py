"""Holds someone's results against what rounding allows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from optlab.arrays import Array
from optlab.engine.rounding import DTYPES
from optlab.verify.bounds import Allowed, Reading, allowed
from optlab.verify.cases import Case, Track, Values
from optlab.verify.intervals import rounding_in
from optlab.verify.pieces import blocks, pools
from optlab.verify.places import Errors, Tally
from optlab.verify.replay import AS_TYPED, FLOAT64, replay, starting_values

_BATCH_SIZE = 2**14


@dataclass(frozen=True)
class Comparison:
    """One tensor's parameter, or one of its slots."""

    at: int
    track: Track
    key: str
    given: Array
    slack: Array
    """What writing the result down may have added to its rounding."""
    allowed: Allowed

    @property
    def wrong(self) -> Array:
        return ~self.allowed.holds(self.given, self.slack)

    def of(self, results: Sequence[Values]) -> Array:
        """The same array among other results. A slot that they lack counts as right, and another shape as NaN."""
        array = np.asarray(results[self.at].get(self.key, self.given))
        return array.astype(FLOAT64) if array.shape == self.given.shape else np.full(self.given.shape, np.nan)


@dataclass(frozen=True)
class Judgement:
    case: Case
    reading: Reading
    comparisons: list[Comparison]

    def count(self, which: Callable[[Comparison], Array]) -> int:
        return sum(int(np.broadcast_to(which(each), each.given.shape).sum()) for each in self.comparisons)

    @property
    def wrong(self) -> int:
        return self.count(lambda each: each.wrong)

    @property
    def unbounded(self) -> int:
        return self.count(lambda each: each.allowed.may_fail)

    @property
    def size(self) -> int:
        return sum(each.given.size for each in self.comparisons)

    def passes(self, results: Sequence[Values]) -> bool:
        """Whether these results would have been allowed."""
        return all(each.allowed.holds(each.of(results), each.slack).all() for each in self.comparisons)


def judge(case: Case, reading: Reading) -> Judgement:
    comparisons = []
    for at, (track, bounds) in enumerate(zip(case.tracks, allowed(case, reading), strict=True)):
        for key in filter(bounds.__contains__, track.expected):
            given = track.expected[key].astype(FLOAT64)
            comparisons.append(Comparison(at, track, key, given, _slack(track, key, given), bounds[key]))
    return Judgement(case, reading, comparisons)


def _slack(track: Track, key: str, given: Array) -> Array:
    size = np.where(np.isfinite(given), np.abs(given), 0.0)
    if key in track.digits:
        return 0.501 * 10.0 ** (np.floor(np.log10(size)) + 1 - track.digits[key])
    dtype, usual = track.expected[key].dtype, track.types.state if key else track.dtype
    if dtype.name not in DTYPES or dtype == usual or dtype.itemsize > usual.itemsize:
        return 0.0
    return rounding_in(dtype).relative * size + rounding_in(dtype).underflow


def judgements(case: Case, readings: Sequence[Reading]) -> Iterator[Judgement]:
    """One for each reading that says about as much as the plainest does, or fails where the framework would."""
    yield (plain := judge(case, readings[0]))
    typed = replay(case, AS_TYPED) if readings[1:] else []
    for reading in readings[1:]:
        other = judge(case, reading)
        if (
            other.count(lambda each: each.allowed.may_fail & np.isfinite(each.of(typed)))
            <= plain.unbounded + plain.size // 10
        ):
            yield other


def best_judgement(case: Case, readings: Sequence[Reading]) -> Judgement:
    """The first that finds nothing wrong, or else the plainest. What the framework itself gives is never wrong."""
    found = judgements(case, readings)
    if not (plain := next(found)).wrong:
        return plain
    if passing := next((other for other in found if not other.wrong), None):
        return passing
    typed = replay(case, AS_TYPED)
    own = replace(plain, comparisons=[replace(c, allowed=c.allowed.including(c.of(typed))) for c in plain.comparisons])
    return plain if own.wrong else own


def cannot_tell(judgement: Judgement) -> str | None:
    """Why results that pass prove nothing, if so."""
    case = judgement.case
    start, exact = [starting_values(track) for track in case.tracks], replay(case)
    moves = judgement.count(lambda each: np.isfinite(each.of(exact)) & (each.of(exact) != each.of(start)))
    if moves and judgement.passes(start):
        return (
            "Rounding is so coarse here that no update at all would pass too. "
            "Use a larger rate or smaller parameters, or give the state as well."
        )
    if judgement.count(lambda each: ~np.isfinite(each.given)):
        typed = replay(case, AS_TYPED)
        shared = judgement.count(lambda each: ~np.isfinite(each.given) & ~np.isfinite(each.of(typed)))
        if (own := judgement.count(lambda each: ~np.isfinite(each.given)) - shared) > shared:
            return (
                f"{own:,} of the results are not finite where optlab has a number, though another order of "
                "operations could fail there in these types. Use a wider type or larger gradients."
            )
    return None


def errors_in(judgement: Judgement, tally: Tally, wrong: Sequence[Array] | None = None) -> None:
    masks = [each.wrong for each in judgement.comparisons] if wrong is None else wrong
    if any(mask.any() for mask in masks):
        for each, mask in zip(judgement.comparisons, masks, strict=True):
            before = starting_values(each.track)[each.key]
            tally.add(each.track, each.key, mask, each.given, each.allowed, before)


def scan(case: Case, readings: Sequence[Reading], progress: Callable[[float, float], Any]) -> list[Errors]:
    """Every element of a divided case, a block at a time. An element passes if any of the readings allows it."""

    def judged(track: Track) -> tuple[Judgement, list[Array]]:
        first = judge(case.of(track), readings[0])
        wrong = [each.wrong for each in first.comparisons]
        for reading in readings[1:]:
            if any(mask.any() for mask in wrong):
                others = judge(first.case, reading).comparisons
                wrong = [mask & each.wrong for mask, each in zip(wrong, others, strict=True)]
        return first, wrong

    def is_right(pool: Track) -> bool:
        return not any(mask.any() for doubtful, _ in _doubtful(case, pool) for mask in judged(doubtful)[1])

    right = {track.name for pool, tracks in pools(case) if is_right(pool) for track in tracks}
    tally, done, size = Tally(), 0, case.size
    for track in filter(lambda track: track.expected and track.name not in right, case.tracks):
        for doubtful, looked_at in _doubtful(case, track):
            first, wrong = judged(doubtful)
            errors_in(first, tally, wrong)
            progress(done + looked_at, size)
        done += track.w.size
    return tally.errors()


def _doubtful(case: Case, track: Track) -> Iterator[tuple[Track, int]]:
    """The rows that need intervals, which cost far more than an update does; and how many elements are behind us."""
    if not track.divisible:
        yield track, track.w.size
        return
    batch, waiting = max(_BATCH_SIZE // max(track.row_size, 1), 1), np.empty(0, np.int64)
    for block in blocks(track):
        assert isinstance(block.rows, range)
        waiting = np.concat([waiting, np.flatnonzero(_differs(case.of(block))) + block.rows.start])
        while len(waiting) >= (1 if block.rows.stop == len(track.w) else batch):
            yield track.take(waiting[:batch]), block.rows.stop * track.row_size
            waiting = waiting[batch:]


def _differs(case: Case) -> Array:
    """The rows of a block that differ from optlab's own in more than the last bit."""
    (block,), (ours,) = case.tracks, replay(case, AS_TYPED)
    close = np.ones(len(block.w), bool)
    for key, given in block.expected.items():
        own = ours[key]
        if given.shape != block.w.shape:
            close[0] = False
            continue
        if own.dtype.itemsize < 4 or given.dtype != own.dtype:
            near = given.astype(FLOAT64) == own.astype(FLOAT64)
        else:
            near = np.abs(given - own) < np.finfo(own.dtype).eps * np.abs(own) + np.finfo(own.dtype).smallest_normal
        close &= near if near.ndim == 1 else near.reshape(len(close), -1).all(axis=1)
    return ~close


def expecting_everything(case: Case) -> Case:
    """The case with its own exact results as the expected ones."""
    return case.of(*(replace(track, expected=values) for track, values in zip(case.tracks, replay(case), strict=True)))
