"""From a log alone to a spec that reproduces it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from optlab.analysis.matching.fitting import Fit
from optlab.analysis.matching.following import Following, follow
from optlab.analysis.matching.guesses import Guess, Landmarks
from optlab.analysis.matching.tolerance import EXACT, TOLERANCE, gaps
from optlab.logs import Log
from optlab.specs import building
from optlab_schedules import Schedule, SpecError

NEAR = 0.05
"""Where no family is exact, misfits below this are alike, and the simpler family wins."""
TRIES = 4
"""Starting places for each family, and families that are written out."""


class Recovered(NamedTuple):
    spec: str
    lr: float
    schedule: Schedule
    following: Following


def recover(log: Log) -> Recovered | None:
    """The simplest family that explains every row, or else the one that comes nearest within the tolerance."""
    if not (np.isfinite(log.rates).all() and 1e-30 < log.peak < 1e30 and log.rates.min() >= -TOLERANCE * log.peak):
        return None
    near = []
    is_coarse = len(np.unique(log.rates)) < 20  # a few exact stairs can pass for a rounded curve
    for guess in Landmarks(log).guesses():
        fit = _best(guess)
        if fit is None or fit.misfit > 1:
            continue
        if fit.misfit > EXACT or (fit.error > TOLERANCE and is_coarse):
            near.append(fit)
        elif found := _written(fit, log):
            return found
    nearest = min((fit.misfit for fit in near), default=0)
    near.sort(key=lambda fit: max(fit.misfit, 3 * nearest, NEAR))
    return next(filter(None, (_written(fit, log) for fit in near[:TRIES])), None)


def _best(guess: Guess) -> Fit | None:
    if len(guess[0].log) <= len(guess[0].values) > 1:
        return None  # it could pass through any rows at all
    fits = []
    for start in guess[:TRIES]:
        fits.append(start.solved())
        if fits[-1].misfit <= EXACT:
            break
    return min(fits, key=lambda fit: fit.misfit)


def _written(fit: Fit, log: Log) -> Recovered | None:
    """A fit is only believed once its spec has been read back, as a user's would be, and held to the whole log."""
    fits = [fit] if fit.offset or fit.family.decay in ("step", "levels") else [fit, replace(fit, offset=-1).solved()]
    rounded = [each.rounded() for each in fits if each.misfit <= 1]
    for candidates in (rounded, [fit]):
        if found := [one for each in candidates for one in _read_back(each, log)]:
            best = min(one.following.misfit for one in found)
            raw = min(gaps(log, one.following.rates).max() for one in found)
            return min(found, key=lambda one: _rank(one, log, best, raw))
    return None


def _rank(found: Recovered, log: Log, best: float, raw: float) -> tuple[bool, bool, int, int]:
    is_far = gaps(log, found.following.rates).max() > max(2 * raw, 1e-6 * log.peak)
    return found.following.misfit > 3 * best, is_far, "lambda" in found.spec, len(re.findall("[1-9]", found.spec))


def _read_back(fit: Fit, log: Log) -> Iterator[Recovered]:
    for spec in fit.family.specs(fit.values, log.steps[-1]):
        try:
            schedule = building.schedule(spec)
        except SpecError:
            continue
        following = follow(log, schedule.curve)
        if following.misfit <= 1:
            yield Recovered(spec, log.peak if fit.family.decay == "levels" else fit.values["lr"], schedule, following)
            if following.misfit <= EXACT and not following.skips:
                return
