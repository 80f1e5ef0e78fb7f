"""Names the cause of a mismatch, by finding the nearby rule that fits within rounding."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from optlab.arrays import Array
from optlab.engine.rounding import dtype_named, with_types
from optlab.verify.bounds import Narrowed, Reading, readings
from optlab.verify.cases import PARAMETER, Case, cast
from optlab.verify.fitting import fitted
from optlab.verify.intervals import rounded, rounding_in
from optlab.verify.judging import Judgement, judgements
from optlab.verify.neighbours import (
    INAPPLICABLE,
    Change,
    Knob,
    Neighbour,
    conventions,
    exact_results,
    is_scheduled,
    knobs,
    miscounted,
    miscounts,
    stray_decays,
    with_gradients,
)
from optlab.verify.parts import with_optimizers
from optlab.verify.replay import FLOAT32, FLOAT64, replay
lazy from optlab.verify.frameworks import who_has

MAX_FITTED_UPDATES = 200

type Kind = Literal["convention", "count", "hyperparameter", "precision", "unexplained"]


_ROUND_DIGITS = 4


@dataclass(frozen=True)
class Cause:
    kind: Kind
    message: str


class Search:
    def __init__(self, mismatch: Judgement) -> None:
        self.mismatch, self.case = mismatch, mismatch.case
        self.scales = []
        for each in mismatch.comparisons:
            relative = rounding_in(each.track.types.state if each.key else each.track.dtype).relative
            scale = each.allowed.high - each.allowed.low + each.slack + relative * np.abs(each.given) + 1e-100
            self.scales.append(np.where(np.isnan(scale) | ~np.isfinite(each.given), 1.0, scale))
        self.worst = np.abs(self.residuals(self.case)).max()

    def residuals(self, case: Case) -> Array:
        """How far the given results are from this case's, in units of what rounding allows."""
        if (results := exact_results(case)) is None:
            return np.full(self.mismatch.size, 1e100)
        gaps = []
        for each, scale in zip(self.mismatch.comparisons, self.scales, strict=True):
            own = each.of(results)
            excused = ~np.isfinite(each.given) & (each.allowed.may_fail | ~np.isfinite(own))
            gaps.append(np.ravel(np.where(excused, 0.0, (own - each.given) / scale)))
        return np.clip(np.nan_to_num(np.concat(gaps), nan=1e100), -1e100, 1e100)

    def fits(self, case: Case) -> bool:
        return bool(np.abs(self.residuals(case)).max() < self.worst) and self.fits_in(case, readings(case))

    def fits_in(self, case: Case, ways: Sequence[Reading]) -> bool:
        with suppress(*INAPPLICABLE):
            return any(not other.wrong and self._explains(other) for other in judgements(case, ways))
        return False

    def _explains(self, other: Judgement) -> bool:
        """Not by leaving the wrong elements without bounds, or without a slot to compare."""
        theirs = {(each.at, each.key): each for each in other.comparisons}
        wrong = [(theirs.get((each.at, each.key)), each.wrong) for each in self.mismatch.comparisons]
        judged = [(each, mask) for each, mask in wrong if each and mask.any()]
        return bool(judged) and not any((each.allowed.unbounded & mask).any() for each, mask in judged)

    def causes(self) -> Iterator[Cause]:
        """All that fit, the plainest first."""
        nearby = conventions(self.case)
        yield from (_convention(self.case, each) for each in nearby if self.fits(each.change(self.case)))
        yield from self._counts(miscounts(self.case))
        yield from self._rounded_constants()
        yield from self._wide_in_float32()
        values = self._fitted_values() if self.case.updates <= MAX_FITTED_UPDATES else []
        yield from (cause for digits, cause in values if digits <= 2)
        yield from self._far_counts() if self.case.updates <= MAX_FITTED_UPDATES else ()
        yield from (cause for digits, cause in values if 2 < digits <= _ROUND_DIGITS)
        yield from self._narrow_types()
        yield from self._pairs(nearby) if self.case.updates <= MAX_FITTED_UPDATES else ()
        # Some value of some setting fits any one number.
        yield from (cause for digits, cause in values if digits > _ROUND_DIGITS and self.mismatch.size > 1)

    def _counts(self, candidates: Iterator[Neighbour]) -> Iterator[Cause]:
        for each in candidates:
            if self.fits(each.change(self.case)):
                yield Cause("count", f"The kernel {each.words}.")
                return

    def _far_counts(self) -> Iterator[Cause]:
        first = self.case.count + 1
        grid = [*np.geomspace(1, 4 * max(first, 2500), 16), first / 2, first * 2]
        for in_rule, in_schedule in ((1, 0), (0, 1), (1, 1)):

            def residuals(t: float, in_rule: int = in_rule, in_schedule: int = in_schedule) -> Array:
                shift: Any = max(t, 1) - first
                wrong = replace(self.case.miscount, in_rule=shift * in_rule, in_schedule=shift * in_schedule)
                return self.residuals(replace(self.case, miscount=wrong))

            if is_scheduled(self.case) or not in_schedule:
                offset = round(min(fitted(residuals, grid), 2**53)) - first
                yield from self._counts(miscounted(self.case, offset)) if abs(offset) > 3 else ()

    def _pairs(self, nearby: Sequence[Neighbour]) -> Iterator[Cause]:
        own = self.residuals(self.case)
        telling = [each for each in nearby if not np.array_equal(self.residuals(each.change(self.case)), own)]
        for a, b in itertools.combinations(telling, 2):
            if self.fits(b.change(a.change(self.case))):
                yield _convention(self.case, a, b)

    def _rounded_constants(self) -> Iterator[Cause]:
        for knob in knobs(self.case):
            for dtype in map(dtype_named, ("bfloat16", "float16", "float32")):
                for verb, value in {
                    "rounds": float(rounded(knob.value, dtype)),
                    "cuts": _cut(knob.value, dtype),
                }.items():
                    if value not in (0, knob.value) and self.fits(knob.turned(self.case, value)):
                        yield Cause(
                            "precision",
                            f"The kernel {verb} {_named(knob)} to {dtype}: {knob.value!r} becomes {value!r}.",
                        )
                        return

    def _fitted_values(self) -> list[tuple[int, Cause]]:
        """For each setting that can explain it, the shortest value that does; the shortest of all first."""
        found = []
        for knob in (*knobs(self.case), *stray_decays(self.case)):
            best = fitted(lambda value, knob=knob: self.residuals(knob.turned(self.case, value)), _grid(knob))  # type: ignore[misc]
            if best == knob.value or np.abs(self.residuals(knob.turned(self.case, best))).max() > min(self.worst, 30):
                continue
            shortened = {float(f"{best:.{digits - 1}e}"): digits for digits in range(17, 0, -1)} | {0.0: 0}
            for value, digits in sorted(shortened.items(), key=lambda pair: pair[1]):
                if (value * (knob.value or 1) >= 0 or knob.field == "lr") and self.fits(knob.turned(self.case, value)):
                    found.append((digits, Cause("hyperparameter", _other_value(knob, value))))
                    break
        return sorted(found, key=lambda pair: pair[0])

    def _wide_in_float32(self) -> Iterator[Cause]:
        if all(track.types.compute == FLOAT64 for track in self.case.tracks):
            if self.fits_in(self.case, [Reading(FLOAT32, coarse=True)]):
                yield Cause(
                    "precision", "The kernel works with float32 constants, or wholly in float32. Try --dtype float32."
                )
            elif self.fits_in(narrow := _in_type(FLOAT32)(self.case), readings(narrow)):
                yield Cause("precision", "The kernel works in float32, not float64. Add --dtype float32.")

    def _narrow_types(self) -> Iterator[Cause]:
        case = self.case
        slots = dict.fromkeys(slot for values in replay(case, updates=0) for slot in values if slot != PARAMETER)
        for dtype in map(dtype_named, ("float32", "float16", "bfloat16")):
            if all(dtype.itemsize >= track.types.compute.itemsize for track in case.tracks):
                continue
            for slot, before_use in itertools.product([*slots, *[None] * (len(slots) > 1)], (False, True)):
                narrowed = Narrowed(slot, dtype, before_use)
                if self.fits_in(case, [replace(way, narrowed=narrowed) for way in readings(case)]):
                    yield Cause("precision", f"The kernel keeps {slot or 'its slots'} in {dtype}.")
                    return
            if self.fits(with_gradients(lambda g, dtype=dtype: cast(g, dtype))(case)):  # type: ignore[misc]
                yield Cause("precision", f"The kernel rounds the gradients to {dtype}.")
            # Bounds this wide would fit many a fault, so the results must show the type too.
            shown = all(
                np.array_equal(rounded(c.given, dtype), c.given, equal_nan=True)
                for c in self.mismatch.comparisons
                if not c.key
            )
            if shown and self.fits_in(narrow := _in_type(dtype)(case), readings(narrow)):
                yield Cause("precision", f"The kernel works in {dtype}. Add --dtype {dtype}.")
            if self.fits_in(narrow := _computing_in(dtype)(case), readings(narrow)) and any(
                c.key and np.array_equal(rounded(c.given, dtype), c.given)
                for c in self.mismatch.comparisons
                if c.wrong.any()
            ):
                yield Cause("precision", f"The kernel works out its slots in {dtype}.")


def _in_type(dtype: np.dtype[Any]) -> Change:
    return lambda case: case.of(*(replace(track, dtype=dtype) for track in case.tracks))


def _computing_in(dtype: np.dtype[Any]) -> Change:
    return lambda case: with_optimizers(case, lambda each: with_types(each, dtype.name, dtype.name))


def _cut(value: float, dtype: np.dtype[Any]) -> float:
    """Rounded towards zero, as by dropping bits."""
    nearest = np.asarray(value).astype(dtype)
    return float(nearest if abs(float(nearest)) <= abs(value) else np.nextafter(nearest, np.zeros((), dtype)))


def _grid(knob: Knob) -> list[float]:
    value = knob.value
    if not value:
        return [0.0, 1e-8, 1e-6, 1e-4, 1e-2, 0.1, 0.9]
    near_one = [1 - (1 - value) * k for k in (0.01, 0.1, 0.5, 2, 10, 100) if 0.5 <= value < 1 and (1 - value) * k < 1]
    return [value * k for k in (1, 0, 1e-4, 1e-2, 0.1, 0.5, 2, 10, 100, 1e3, 1e5)] + near_one


def _named(knob: Knob) -> str:
    return knob.setting + f" ({knob.field})" * (
        knob.field not in (knob.setting, "lr", "l2") and knob.field not in knob.setting
    )


def _other_value(knob: Knob, value: float) -> str:
    if knob.is_factor:
        return f"The kernel's {knob.setting} is {value:.12g} times what it should be."
    return f"The kernel has {_named(knob)} = {value:.12g}, not {knob.value:.12g}."


def _convention(case: Case, *neighbours: Neighbour) -> Cause:
    tests = [each.found_in for each in neighbours if each.found_in]
    names = who_has(case.tracks[0].optimizer, tests) if tests else []
    who = (
        f", as {' and '.join(filter(None, [', '.join(names[:-1]), names[-1]]))} do{'es' * (len(names) == 1)}"
        if names
        else ""
    )
    return Cause("convention", f"The kernel {', and '.join(each.words for each in neighbours)}{who}.")


def diagnose(mismatch: Judgement) -> Cause | None:
    return next(Search(mismatch).causes(), None)
