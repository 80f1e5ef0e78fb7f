"""Names the cause of a mismatch, by finding the nearby rule that fits within rounding."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from optlab.arrays import Array
from optlab.specs.notes import note
from optlab.verify.cases import Case, Miscount
from optlab.verify.fitting import fitted
from optlab.verify.judging import Judgement
from optlab.verify.narrowing import narrow_arrays, narrow_constants
from optlab.verify.neighbours import (
    Knob,
    Neighbour,
    conventions,
    is_scheduled,
    knobs,
    miscounted,
    miscounts,
    stray_decays,
)
from optlab.verify.search import Cause, Kind, Search
lazy from optlab.verify.frameworks import who_has

MAX_FITTED_UPDATES = 200
MAX_FITTED_ELEMENTS = 2**21
"""Of the sample, times its updates. Only a rule that needs whole tensors has samples that large."""

_NEAR = 30  # times what rounding allows; a best fit that is further off is not worth shortening


def diagnose(mismatch: Judgement) -> Cause | None:
    kind, words = next(_causes(Search(mismatch)), (None, ""))
    return kind and Cause(kind, f"The kernel {words}.")


def _causes(search: Search) -> Iterator[tuple[Kind, str]]:
    """All that fit, the plainest first. The more digits a value needs, the likelier it is to fit by chance."""

    def of(kind: Kind, found: Iterable[str]) -> Iterator[tuple[Kind, str]]:
        return ((kind, words) for words in found)

    case, nearby = search.case, conventions(search.case)
    yield from of("convention", (_convention(case, each) for each in _fitting(search, nearby)))
    yield from of("count", (each.words for each in _fitting(search, miscounts(case))))
    yield from of("precision", narrow_constants(search))
    if case.updates > MAX_FITTED_UPDATES or case.size * case.updates > MAX_FITTED_ELEMENTS:
        note("the case is too large for settings to be fitted; verify fewer updates, or smaller tensors")
        yield from of("precision", narrow_arrays(search))
        return
    values = sorted(_other_values(search), key=lambda pair: pair[0])
    yield from of("hyperparameter", (words for digits, words in values if digits <= 2))
    yield from of("count", (each.words for each in _fitting(search, _far_counts(search))))
    yield from of("hyperparameter", (words for digits, words in values if digits <= 4))
    yield from of("precision", narrow_arrays(search))
    yield from of("convention", _pairs(search, nearby))
    if search.mismatch.size > 1:  # some value of some setting fits any one number
        yield from of("hyperparameter", (words for _, words in values))


def _fitting(search: Search, neighbours: Iterable[Neighbour]) -> Iterator[Neighbour]:
    return (each for each in neighbours if search.fits(each.change(search.case)))


def _convention(case: Case, *neighbours: Neighbour) -> str:
    words = ", and ".join(each.words for each in neighbours)
    tests = [each.found_in for each in neighbours if each.found_in]
    match who_has(case.tracks[0].optimizer, tests) if tests else []:
        case [only]:
            return f"{words}, as {only} does"
        case [*others, last]:
            return f"{words}, as {', '.join(others)} and {last} do"
    return words


def _pairs(search: Search, nearby: Sequence[Neighbour]) -> Iterator[str]:
    case, own = search.case, search.residuals(search.case)
    telling = [each for each in nearby if not np.array_equal(search.residuals(each.change(case)), own)]
    for a, b in itertools.combinations(telling, 2):
        if search.fits(b.change(a.change(case))):
            yield _convention(case, a, b)


def _far_counts(search: Search) -> Iterator[Neighbour]:
    case, first = search.case, search.case.count + 1

    def residuals(in_rule: int, in_schedule: int, t: float) -> Array:
        offset: Any = max(t, 1) - first  # not whole, while it is fitted
        return search.residuals(replace(case, miscount=Miscount(offset * in_rule, offset * in_schedule)))

    starts = [*np.geomspace(1, 4 * max(first, 2500), 16), first / 2, first * 2]
    for places in ((1, 0), (0, 1), (1, 1)) if is_scheduled(case) else ((1, 0),):
        t = round(float(np.clip(fitted(partial(residuals, *places), starts), 1, 2**53)))
        yield from miscounted(case, t - first) if t != first else ()


def _other_values(search: Search) -> Iterator[tuple[int, str]]:
    """For each setting that can explain it, the shortest value that does, and its number of digits."""

    def residuals(knob: Knob, value: float) -> Array:
        return search.residuals(knob.turned(search.case, value))

    for knob in (*knobs(search.case), *stray_decays(search.case)):
        best = fitted(partial(residuals, knob), _grid(knob))
        if best == knob.value or np.abs(residuals(knob, best)).max() > min(search.worst, _NEAR):
            continue
        shortened = {float(f"{best:.{digits - 1}e}"): digits for digits in range(17, 0, -1)} | {0.0: 0}
        for value in sorted(shortened, key=shortened.__getitem__):
            sensible = value * (knob.value or 1) >= 0 or knob.field == "lr"
            if sensible and search.fits(knob.turned(search.case, value)):
                factor = f"has a rate that is {value:.12g} times what it should be"
                yield (
                    shortened[value],
                    factor if knob.is_factor else f"has {knob.label} = {value:.12g}, not {knob.value:.12g}",
                )
                break


def _grid(knob: Knob) -> list[float]:
    value = knob.value
    if not value:
        return [0.0, 1e-8, 1e-6, 1e-4, 1e-2, 0.1, 0.9]
    near_one = [1 - (1 - value) * k for k in (0.01, 0.1, 0.5, 2, 10, 100) if 0.5 <= value < 1 and (1 - value) * k < 1]
    return [value * k for k in (1, 0, 1e-4, 1e-2, 0.1, 0.5, 2, 10, 100, 1e3, 1e5)] + near_one
