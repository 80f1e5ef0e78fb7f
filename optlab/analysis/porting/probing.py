"""Runs two optimizers side by side in float64, on gradients of every size at once: each size is one trial."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from optlab.arrays import Array, Shape, SparseGrad
from optlab.engine.rounding import Arithmetic
from optlab.engine.stepping import at_update, new_slot
from optlab.engine.update import Tensor, merged, update_all
from optlab.optimizers import Optimizer
from optlab.rules.rule import Step
from optlab.verify.probes import Layout, clip_limits, epsilons, layout_for

UPDATES = 16
SIZES = (0.0, 1e-9, 1e-8, 1e-7, 1e-6, 1e-4, 1e-2, 1.0, 100.0)
_LULLS = {8: 0.01, 9: 0.0, 10: 0.01}  # so that a second moment falls, which AMSGrad needs to show
_ROWS = {"absent": ([0, 2], [1]), "repeats": ([0, 1, 2, 2], [0, 0, 1, 2])}
_FLOAT64 = np.dtype(np.float64)

type Rows = Literal["absent", "repeats"] | None


@dataclass(frozen=True)
class Parting:
    """How far the changes to the parameters are apart, as a share of the larger change."""

    gradient: str
    first: float
    """In the first update."""
    later: float
    step: int | None
    """The first update in which they differ."""


def sizes_for(a: Optimizer, b: Optimizer) -> list[float]:
    """The usual sizes; and beyond them, those that reach every epsilon and every clip."""
    small = [size for each in (a, b) for eps in epsilons(each) for size in (eps, eps**0.5) if size < 5e-10]
    large = [10 * limit for each in (a, b) for limit in clip_limits(each) if 10 < limit < 1e100]
    return sorted({*SIZES, *(float(f"{size:.0e}") for size in small + large)})


def _scatter(shape: Shape, seed: float) -> Array:
    """Magnitudes from 0.5 to 1.5, with either sign. It spares the import of numpy.random."""
    waves = np.sin(np.arange(1, math.prod(shape) + 1) ** 2 * (12.9898 + seed)).reshape(*shape, 1)
    return waves + np.copysign(0.5, waves)


def _trajectory(optimizer: Optimizer, layout: Layout, sizes: Array, count: int, rows: Rows) -> Array:
    """The parameters before and after each update, as (update, element, size)."""
    members = optimizer.for_tensors(list(layout), list(layout.values()))
    weights = [_scatter(shape, -i) * np.ones_like(sizes) for i, shape in enumerate(layout.values())]
    states = [
        {slot.name: new_slot(slot, w, _FLOAT64, sizes.shape) for slot in member.slots_for(w.shape[:-1], count)}
        for member, w in zip(members, weights, strict=True)
    ]
    path, working = [weights], Arithmetic(_FLOAT64)
    for update in range(UPDATES):
        tensors = []
        for i, (member, w, state) in enumerate(zip(members, path[-1], states, strict=True)):
            at = np.array(_ROWS[rows][update % 2]) if rows else None
            shape = (len(w if at is None else at), *w.shape[1:-1])
            g: Any = _scatter(shape, 1 + i / 7 + update // 2) * sizes * _LULLS.get(update, 1.0)
            now, lr = at_update(member, count + update)
            step = Step(np.float64(count + update + 1), lr)
            tensors.append(Tensor(now, w, g if at is None else SparseGrad(at, g), state, step, working))
        results = [merged(tensor, result) for tensor, result in zip(tensors, update_all(tensors), strict=True)]
        path.append([result.w for result in results])
        states = [result.state for result in results]
    return np.array([np.concat([w.reshape(-1, len(sizes)) for w in each]) for each in path])


def _gaps(a: Array, b: Array) -> Array:
    """By update and size. Rounding counts as 0, and a NaN on one side only as infinite."""
    ours, theirs = np.diff(a, axis=0), np.diff(b, axis=0)
    finite = np.isfinite(ours) & np.isfinite(theirs)
    one_sided = (np.isfinite(ours) != np.isfinite(theirs)).any(axis=1)
    gaps = np.abs(ours - theirs).max(axis=1, where=finite, initial=0.0)
    scale = np.maximum(np.abs(ours), np.abs(theirs)).max(axis=1, where=finite, initial=0.0)
    scale[1:] = scale[1:].max(axis=0)
    rounding = 1e-10 * scale + 2e-15 * np.maximum(np.abs(a[1:]), np.abs(a[:-1])).max(axis=1, where=finite, initial=0.0)
    return np.where(one_sided, np.inf, np.where(gaps > rounding, gaps / scale, 0.0))


def partings(
    a: Optimizer, b: Optimizer, sizes: Sequence[float], counts: Sequence[int] = (0,), rows: Rows = None
) -> list[Parting]:
    """For each size of gradient. A stretch of updates begins at each of `counts`, the first of which is 0."""
    layout, scales = layout_for([a, b], (3, 4), (3,)), np.array(sizes)
    a, b = (replace(each, sparse=replace(each.sparse, required=False)) for each in (a, b))
    with np.errstate(all="ignore"):
        gaps = np.concat([_gaps(*(_trajectory(each, layout, scales, n, rows) for each in (a, b))) for n in counts])
    steps = np.concat([n + np.arange(UPDATES) for n in counts])
    return [
        Parting(f"{size:g}", float(own[0]), float(own[1:].max()), int(steps[own > 0].min()) if own.any() else None)
        for size, own in zip(sizes, gaps.T, strict=True)
    ]
