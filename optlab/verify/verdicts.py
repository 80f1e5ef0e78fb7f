"""From a case with expected results to a verdict, its cause, and what it leaves untested."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from optlab.specs.notes import note
from optlab.verify.bounds import readings
from optlab.verify.cases import Case
from optlab.verify.coverage import blind_spots, setting_names
from optlab.verify.diagnosis import diagnose
from optlab.verify.judging import Judgement, best_judgement, cannot_tell, errors_in, judgements, scan
from optlab.verify.pieces import sample
from optlab.verify.places import Errors, Tally
from optlab.verify.replay import AS_TYPED, replay
from optlab.verify.search import Cause

type Verdict = Literal["match", "mismatch", "inconclusive"]

_ERRORS_TOLD = 6


@dataclass(frozen=True)
class Finding:
    verdict: Verdict | None = None
    cause: Cause | None = None
    untested: tuple[str, ...] = ()
    errors: tuple[Errors, ...] = ()


def verify(case: Case, progress: Callable[[float, float], Any]) -> Finding:
    """`case` has been divided. A sample goes first, as a fault that it can explain is everywhere."""
    some, ways = sample(case), readings(case)
    judgement = best_judgement(some, ways)
    cause = diagnose(judgement) if judgement.wrong else None
    is_all = some.size == case.size
    if is_all or cause:
        errors_in(judgement, tally := Tally())
        errors = tally.errors(sampled=not is_all)
    else:
        usable = [each.reading for each in judgements(some, ways) if not each.wrong] or [judgement.reading]
        errors = scan(case, usable, progress)
        if errors and not judgement.wrong:
            wanted = {each.tensor: each.positions for each in reversed(errors)}
            judgement = best_judgement(sample(case, wanted), ways)
            cause = diagnose(judgement) if judgement.wrong else None
    blind = tuple(setting_names(case, blind_spots(judgement)))
    if errors:
        return Finding("mismatch", cause or _unexplained(errors), blind, tuple(errors))
    _note_allowances(judgement)
    if reason := cannot_tell(judgement):
        note(reason)
    return Finding("inconclusive" if reason else "match", None, blind)


def _unexplained(errors: list[Errors]) -> Cause:
    more = f" {len(errors) - _ERRORS_TOLD:,} more arrays have errors." * (len(errors) > _ERRORS_TOLD)
    return Cause("unexplained", f"No nearby rule fits. {' '.join(map(str, errors[:_ERRORS_TOLD]))}{more}")


def _note_allowances(judgement: Judgement) -> None:
    reading = judgement.reading
    if (dtype := reading.settings or reading.powers) is not None:
        note(f"the results fit once the settings are rounded to {dtype}, as some frameworks do")
    if judgement.count(lambda each: ~each.allowed.holds(each.given)):
        note("the results are taken to have been rounded when they were written down")
    if failing := judgement.count(lambda each: ~np.isfinite(each.given)):
        note(f"{failing / judgement.size:.1%} of the results are not finite, as these inputs and types allow")
    typed = replay(judgement.case, AS_TYPED)
    if spared := judgement.count(lambda each: np.isfinite(each.given) & ~np.isfinite(each.of(typed))):
        note(
            f"the framework's own arithmetic gives NaN or infinity for {spared / judgement.size:.1%} of the results. "
            "These are finite, and fit the same rule worked out in a wider type"
        )
    if loose := judgement.count(lambda each: each.allowed.unbounded & np.isfinite(each.given)):
        note(f"rounding sets no bound on {loose / judgement.size:.1%} of the results, so they are not verified")
