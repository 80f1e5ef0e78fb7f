"""`optlab.vectors`: inputs and right answers, chosen to tell a rule from its near twins."""

import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from optlab.arrays import Array, SparseGrad
from optlab.engine.rounding import dtype_named, with_types
from optlab.files import output_path
from optlab.optimizers import Optimizer
from optlab.specs import building
from optlab.specs.checks import checked
from optlab.specs.parameters import Count
from optlab.specs.request import RunOptions
from optlab.specs.sources import Spec
from optlab.verify.bounds import Reading
from optlab.verify.cases import PARAMETER, Case, Gradient, Track, Values, cast
from optlab.verify.coverage import blind_spots, setting_names
from optlab.verify.judging import expecting_everything, judge
from optlab.verify.probes import Layout, epsilons, layout_for
from optlab.verify.replay import FLOAT32, FLOAT64, replay, slot_layout, starting_values
from optlab.verify.tensors import WRITABLE, write
from optlab_schedules import Schedule

_MATRIX, _VECTOR = (16, 17), (37,)  # odd sizes, so that a vectorised kernel has a tail
_COUNTS = (2, 7, 30, 100, 1000, 10_000)
_SCALES = (1.0, 100.0, 0.01)
_WARM_UPDATES = 3


@dataclass(frozen=True)
class Vectors:
    arrays: dict[str, Array]
    """By the file's keys."""
    untested: tuple[str, ...]
    """The settings that even these inputs cannot show wrong."""
    notes: tuple[str, ...]


def vectors(
    spec: Spec | Optimizer,
    out: str | os.PathLike[str] | None = None,
    *,
    sparse: bool = False,
    seed: int = 0,
    count: int | None = None,
    schedule: Spec | Schedule | None = None,
    dtype: str | None = None,
    state_dtype: str | None = None,
    compute_dtype: str | None = None,
    lr: float | None = None,
    steps: int | None = None,
    overrides: building.Given = None,
    **options: Unpack[RunOptions],
) -> Vectors:
    """One update's inputs and answers, written to `out` if that is given.

    Several sets of inputs are tried against every neighbouring convention, count and setting, and the one that shows
    the most of them wrong is kept. With `sparse`, the gradients are for some rows, of which some repeat.
    """
    target = None if out is None else output_path(out, WRITABLE)
    optimizer = building.optimizer(spec, schedule, overrides, lr=lr, steps=steps, **options)
    optimizer = with_types(optimizer, state_dtype, compute_dtype)
    sparse = checked("sparse", sparse, bool) or optimizer.sparse.required
    counts = _COUNTS if count is None else [checked("count", count, Count)]
    with np.errstate(all="ignore"):
        tried = []
        for case in _candidates(
            optimizer, dtype_named(dtype or "float64"), counts, sparse, checked("seed", seed, Count)
        ):
            # A twin that shows only in float64 would pass most test suites.
            coarse = case.of(*(replace(t, dtype=FLOAT32) if t.dtype == FLOAT64 else t for t in case.tracks))
            tried.append((_blind_spots(coarse), case))
            if not any(tried[-1][0]):
                break
        blind, case = min(tried, key=lambda pair: (sum(map(bool, pair[0])), len(pair[0])))
        arrays, untested = _keyed(case), tuple(setting_names(case, _blind_spots(case)))
    if target:
        write(target, arrays)
    notes = [f"no inputs were found that would show a fault in {', '.join(untested)}"] * bool(untested)
    if faint := [name for name in setting_names(case, blind) if name not in untested]:
        notes.append(f"a fault in {', '.join(faint)} shows only in float64")
    return Vectors(arrays, untested, (*optimizer.notes, *notes))


def _candidates(optimizer: Optimizer, dtype: np.dtype[Any], counts: Any, sparse: bool, seed: int) -> Iterator[Case]:
    tensors = _tensors(optimizer)
    for scale, count in itertools.product(_SCALES, counts):
        random = np.random.default_rng([seed, count])
        tracks = [_drawn(random, *tensor, dtype, scale, sparse) for tensor in tensors]
        yield _warmed(Case(tuple(tracks), count), random)


def _tensors(optimizer: Optimizer) -> list[tuple[str, tuple[int, ...], Optimizer]]:
    """A tensor for each way that the optimizer treats them; for groups, a matrix in each."""
    if optimizer.groups:
        names = (next((m for m in group.members if isinstance(m, str)), "") for group in optimizer.groups)
        shapes: Layout = {name.replace("*", "x") or f"weight{i}": _MATRIX for i, name in enumerate(names)}
    else:
        shapes = layout_for([optimizer], _MATRIX, _VECTOR)
    members = optimizer.for_tensors(list(shapes), list(shapes.values()))
    return list(zip(shapes, shapes.values(), members, strict=True))


def _spread(random: np.random.Generator, shape: tuple[int, ...], low: float, high: float) -> Array:
    """Sizes even on a logarithmic scale, either sign, and a few exact zeros."""
    sizes = np.exp(random.uniform(np.log(low), np.log(high), shape))
    return sizes * random.choice([-1.0, 1.0, 0.0], shape, p=[0.47, 0.47, 0.06])


def _drawn(
    random: np.random.Generator,
    name: str,
    shape: tuple[int, ...],
    member: Optimizer,
    dtype: np.dtype[Any],
    scale: float,
    sparse: bool,
) -> Track:
    """Gradients reach down to epsilon, and parameters to where they do not hide the change."""
    half = np.float16 in (dtype, dtype_named(member.precision.state or dtype.name))
    least = 0.05 if half else float(np.clip(min(epsilons(member), default=1.0) / 10, 1e-12, 1e-4))
    rows = random.permutation(shape[0])[: shape[0] * 2 // 3]
    indices = np.concat([rows, rows[:3], rows[:1]] if member.sparse.repeats != "refuse" else [rows])
    sizes = _spread(random, shape, least, 4.0 if half else max(4 * scale, 1.0))
    sizes = np.where(sizes == 0, least, sizes) if half or not epsilons(member) else sizes

    def gradient() -> Gradient:
        if sparse:
            return SparseGrad(indices, sizes[indices] * random.uniform(-1, 2, (len(indices), *shape[1:])))
        return sizes * random.uniform(0.5, 2, shape) * random.choice([-1, 1, 1], shape)

    w = _short(_spread(random, shape, 1e-4, 4.0), dtype)
    grads = tuple(_short(gradient(), dtype) for _ in range(_WARM_UPDATES + 1))
    track = Track(name, shape, dtype, member, {PARAMETER: w}, grads)
    # An accumulator that starts at 0.1 would drown epsilon.
    filled = [
        key
        for key, (slot, _) in slot_layout(track).items()
        if slot.shape is None and slot.start not in (0, "parameter")
    ]
    start = starting_values(track)
    return replace(
        track,
        start={PARAMETER: w} | {key: start[key].astype(FLOAT64) * np.minimum(sizes**2 + least**2, 1) for key in filled},
    )


def _short(array: Gradient, dtype: np.dtype[Any]) -> Any:
    """Inputs are exact in float32, so that a float32 kernel can use a float64 file."""
    return cast(cast(array, FLOAT32), dtype)


def _warmed(case: Case, random: np.random.Generator) -> Case:
    """With the slots that earlier updates left. Each is then stretched, so that no two agree by accident."""
    first = max(case.count - _WARM_UPDATES, 0)
    earlier = replace(case, count=first).of(*(_dense(track) for track in case.tracks))
    warm = replay(earlier, updates=case.count - first)

    def starting(track: Track, values: Values, stretch: float) -> Track:
        types, start = {key: a.dtype for key, a in starting_values(track).items()}, dict(track.start)
        for key, a in values.items():
            if key not in (PARAMETER, track.types.master):
                start[key] = _short(a * (random.uniform(1, stretch, a.shape) if a.ndim else 1.0), types[key])
        return replace(track, start=start, grads=track.grads[-1:])

    for stretch in (2.0, 1.0):
        warmed = case.of(*(starting(*pair, stretch) for pair in zip(case.tracks, warm, strict=True)))
        if all(np.isfinite(a.astype(FLOAT64)).all() for values in replay(warmed) for a in values.values()):
            break
    return warmed


def _dense(track: Track) -> Track:
    """Earlier updates touch every row, so that absent rows have slots to lose."""

    def everywhere(g: Gradient) -> Gradient:
        return SparseGrad(np.arange(len(track.w)), np.resize(g.values, track.shape)) if isinstance(g, SparseGrad) else g

    return replace(track, grads=tuple(map(everywhere, track.grads)))


def _blind_spots(case: Case) -> list[str]:
    """A twin shows if it is three times as far off as rounding allows."""
    judgement = judge(expecting_everything(case), Reading())
    margins = [replace(c, slack=np.nan_to_num(c.allowed.high - c.allowed.low)) for c in judgement.comparisons]
    return blind_spots(replace(judgement, comparisons=margins))


def _keyed(case: Case) -> dict[str, Array]:
    arrays: dict[str, Array] = {"count": np.int64(case.count)}
    for track, after in zip(case.tracks, replay(case), strict=True):
        name, g = track.name, track.grads[0]
        arrays |= (
            {f"grads/{name}": g.values, f"indices/{name}": g.indices}
            if isinstance(g, SparseGrad)
            else {f"grads/{name}": g}
        )
        for key, before in starting_values(track).items():
            path = f"state/{key}/{name}" if key else f"params/{name}"
            arrays |= {path: before, f"expected/{path}": after[key].astype(before.dtype)}
    return dict(sorted(arrays.items()))
