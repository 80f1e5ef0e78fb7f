"""Cuts a large case into blocks that fit in a cache, or down to a sample."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from optlab.arrays import Array, SparseGrad
from optlab.verify.bounds import Reading
from optlab.verify.cases import Case, Track
from optlab.verify.intervals import NoBounds, packed
from optlab.verify.replay import replay, slot_layout
from optlab.verify.sums import Indivisible, SumMissing

SAMPLE_SIZE = 2**12
SAMPLE_TENSORS = 16
BLOCK_SIZE = 2**17
_POOLED_TENSORS = 2**7
_WHOLE_WITH_NORMS = 2**18  # a sample takes its norms as given, which blinds it to causes that change them


def divided(case: Case) -> Case:
    """The same case, with all marked that can be worked on apart."""
    if case.size <= SAMPLE_SIZE and len(case.tracks) <= SAMPLE_TENSORS:
        return case
    known: dict[tuple[int, int, bool, tuple[bool, ...]], str] = {}
    reaches = []
    for track in case.tracks:
        kind = id(track.optimizer), len(track.shape), track.is_sparse, tuple(g is None for g in track.grads)
        if track.w.size and kind not in known:
            known[kind] = _reach(case, track)
        reaches.append(known.get(kind, "element"))
    together = "all" in reaches or "whole, all" in reaches
    small = case.size <= _WHOLE_WITH_NORMS and len(case.tracks) <= SAMPLE_TENSORS
    if together and (small or any(reach.startswith("whole") for reach in reaches)):
        return case

    def marked(track: Track, reach: str) -> Track:
        if reach == "whole" or (reach == "tensor" and not together and track.w.size <= _WHOLE_WITH_NORMS):
            return track
        track = track if track.is_sparse else track.flattened()
        return replace(track, divisible=True, sums=None if reach == "element" else defaultdict(list))

    apart = replace(case, tracks=tuple(map(marked, case.tracks, reaches, strict=True)), joint=False)
    try:
        _fill_in_sums(apart)
    except NoBounds:
        return case
    return apart


def _reach(case: Case, track: Track) -> str:
    """How far one element's update looks: at that "element", at sums over its "tensor" or "all", or at the "whole"."""
    sums: dict[int, list[Array]] = defaultdict(list)
    probe = replace((track if track.is_sparse else track.flattened()).take(range(1)), sums=sums)
    crosses, whole = False, any(slot.shape not in (None, ()) for slot, _ in slot_layout(track).values())
    while True:
        try:
            replay(replace(case, tracks=(probe,), joint=False, repeat=1))
        except SumMissing as missing:
            sums[missing.update].append(np.ones(1, complex))
            crosses |= missing.across
            continue
        except Indivisible:
            whole = True
        break
    # A block without listed rows skips the rule, and so would fall behind on what is kept for the whole tensor.
    if whole or (track.is_sparse and (sums or any(slot.shape == () for slot, _ in slot_layout(track).values()))):
        return "whole, all" if crosses else "whole"
    return "all" if crosses else "tensor" if sums else "element"


def _fill_in_sums(case: Case) -> None:
    """Each pass over a tensor's blocks gets as far as the next sum that is missing."""
    waiting = [track for track in case.tracks if track.sums is not None]
    while waiting:
        stopped = [(track, missing) for track in waiting if (missing := _next_shared_sum(case, track))]
        first = min((missing.update for _, missing in stopped), default=0)
        scopes: dict[int | None, list[tuple[Track, SumMissing]]] = defaultdict(list)
        for track, missing in stopped:
            if missing.update == first:
                scopes[id(track.optimizer.before) if track.optimizer.clips_by_group else None].append((track, missing))
        for scope in scopes.values():
            total = sum(missing.part for _, missing in scope)
            for track, _ in scope:
                _record(track, first, total, len(scope))
        waiting = [track for track, _ in stopped]


def _next_shared_sum(case: Case, track: Track) -> SumMissing | None:
    while True:
        parts = []
        for block in blocks(track):
            try:
                replay(case.of(block), Reading())
            except SumMissing as missing:
                if missing.across:
                    return missing
                parts.append(missing)
            else:
                return None
        if not parts:
            return None
        _record(track, parts[0].update, sum(missing.part for missing in parts), track.w.size)


def _record(track: Track, update: int, total: Array, terms: int) -> None:
    assert isinstance(track.sums, defaultdict)
    error = Reading().arithmetic(track).sum_error(terms) * np.abs(total.imag)
    track.sums[update].append(packed(total.real - error, total.imag + error))


def blocks(track: Track) -> Iterator[Track]:
    if not track.divisible:
        yield track
    elif track.w.size:
        rows, length = len(track.w), max(BLOCK_SIZE // track.row_size, 1)
        yield from (track.take(range(start, min(start + length, rows))) for start in range(0, rows, length))


def pools(case: Case) -> Iterator[tuple[Track, Sequence[Track]]]:
    """Small tensors whose elements are all updated alike and apart, end to end as one; and those in it."""
    alike: dict[Any, list[Track]] = defaultdict(list)
    for track in case.tracks:
        arrays: list[Any] = [*track.start.values(), *track.expected.values(), *track.grads]
        small = track.divisible and track.sums is None and track.expected and 0 < track.w.size <= SAMPLE_SIZE
        if small and all(getattr(array, "shape", None) == track.w.shape for array in arrays):
            keys = tuple(track.start), tuple(track.expected), tuple(track.digits.items())
            alike[id(track.optimizer), track.dtype, track.skipped, keys, *(a.dtype for a in arrays)].append(track)
    for tracks in alike.values():
        for some in itertools.batched(tracks, _POOLED_TENSORS, strict=False):
            start = {key: np.concat([track.start[key] for track in some]) for key in some[0].start}
            expected = {key: np.concat([track.expected[key] for track in some]) for key in some[0].expected}
            grads = tuple(map(np.concat, zip(*(track.grads for track in some), strict=True)))
            yield replace(some[0], start=start, expected=expected, grads=grads), some


def sample(case: Case, wanted: Mapping[str, Array] = frozendict()) -> Case:
    """A few thousand elements, where the rule allows that. `wanted` has, by tensor, flat positions to include."""
    if case.joint:
        return case
    filled = [track for track in case.tracks if track.w.size] or list(case.tracks)
    judged = [track for track in filled if track.expected] or filled
    spread = judged[:: -(-len(judged) // SAMPLE_TENSORS)]
    names = {track.name for track in spread} | set(list(wanted)[:SAMPLE_TENSORS])
    chosen = [track for track in filled if track.name in names]
    entire = sorted((t for t in chosen if not t.divisible), key=lambda t: (t.name not in wanted, t.w.size))
    sizes = itertools.accumulate(track.w.size for track in entire)
    names -= {track.name for track, size in list(zip(entire, sizes, strict=True))[1:] if size > _WHOLE_WITH_NORMS}
    chosen = [track for track in chosen if track.name in names]
    share = SAMPLE_SIZE // len(chosen)

    def some_of(track: Track) -> Track:
        if not track.divisible or track.w.size <= share:
            return track
        count = max(share // track.row_size, 2)
        # Steps of the golden ratio fall in with no row length or stride.
        rows = [(np.arange(count) * (5**0.5 - 1) / 2 % 1 * len(track.w)).astype(np.int64)]
        rows += [_thinned(g.indices, count) for g in track.grads[:4] if isinstance(g, SparseGrad)]
        rows += [_thinned(wanted[track.name] // track.row_size, count)] if track.name in wanted else []
        return track.take(np.unique(np.concat(rows)))

    return case.of(*map(some_of, chosen))


def _thinned(values: Array, count: int) -> Array:
    return values[:: len(values) // count + 1]
