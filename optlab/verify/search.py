"""Tries other rules against results that the right one does not fit."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np

from optlab.arrays import Array
from optlab.verify.bounds import Reading, readings
from optlab.verify.cases import Case
from optlab.verify.intervals import rounding_in
from optlab.verify.judging import Judgement, judgements
from optlab.verify.neighbours import INAPPLICABLE, exact_results

type Kind = Literal["convention", "count", "hyperparameter", "precision", "unexplained"]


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
        """Within rounding. Coming closer at all is far cheaper to check, and rules most out."""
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
