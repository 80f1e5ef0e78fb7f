"""Causes of the kind `precision`: something is kept in a narrower type than it should be."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from optlab.engine.rounding import dtype_named, with_types
from optlab.verify.bounds import Narrowed, Reading, readings
from optlab.verify.cases import Case, cast, with_optimizers
from optlab.verify.intervals import rounded
from optlab.verify.neighbours import knobs, with_gradients
from optlab.verify.replay import FLOAT32, FLOAT64, slot_layout
from optlab.verify.search import Search


def narrow_constants(search: Search) -> Iterator[str]:
    case = search.case
    for knob, dtype in itertools.product(knobs(case), map(dtype_named, ("bfloat16", "float16", "float32"))):
        verbs = {_cut(knob.value, dtype): "cuts", float(rounded(knob.value, dtype)): "rounds"}
        for value, verb in verbs.items():
            if value not in (0, knob.value) and search.fits(knob.turned(case, value)):
                yield f"{verb} {knob.label} to {dtype}: {knob.value!r} becomes {value!r}"
    if all(track.types.compute == FLOAT64 for track in case.tracks):
        if search.fits_in(case, [Reading(FLOAT32, coarse=True)]):
            yield "has float32 constants, or works wholly in float32. If so, add --dtype float32"
        if search.fits_in(narrow := _in_type(case, FLOAT32), readings(narrow)):
            yield "works in float32, not float64. Add --dtype float32"


def narrow_arrays(search: Search) -> Iterator[str]:
    case = search.case
    slots = list(dict.fromkeys(slot for track in case.tracks for slot in slot_layout(track)))
    widest = max(track.types.compute.itemsize for track in case.tracks)
    for dtype in (each for each in map(dtype_named, ("float32", "float16", "bfloat16")) if each.itemsize < widest):
        for slot, before_use in itertools.product([*slots, None], (False, True)):
            narrowed = Narrowed(slot, dtype, before_use)
            if search.fits_in(case, [replace(way, narrowed=narrowed) for way in readings(case)]):
                yield f"keeps {slot or 'its slots'} in {dtype}"
        if search.fits(with_gradients(partial(cast, dtype=dtype))(case)):
            yield f"rounds the gradients to {dtype}"
        # Bounds this wide would fit many a fault, so the results must bear the marks of the type too.
        marked = {
            bool(each.key)
            for each in search.mismatch.comparisons
            if each.wrong.any() and np.array_equal(rounded(each.given, dtype), each.given, equal_nan=True)
        }
        if False in marked and search.fits_in(narrow := _in_type(case, dtype), readings(narrow)):
            yield f"works in {dtype}. Add --dtype {dtype}"
        narrow = with_optimizers(case, partial(with_types, state_dtype=dtype.name, compute_dtype=dtype.name))
        if True in marked and search.fits_in(narrow, readings(narrow)):
            yield f"works out its slots in {dtype}"


def _in_type(case: Case, dtype: np.dtype[Any]) -> Case:
    return case.of(*(replace(track, dtype=dtype) for track in case.tracks))


def _cut(value: float, dtype: np.dtype[Any]) -> float:
    """Rounded towards zero, as by dropping bits."""
    nearest = np.asarray(value).astype(dtype)
    return float(nearest if abs(float(nearest)) <= abs(value) else np.nextafter(nearest, np.zeros((), dtype)))
