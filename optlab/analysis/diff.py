"""Says whether two schedules or two optimizers compute the same, and where they part."""

from dataclasses import replace
from functools import cache, partial
from typing import Any, Unpack

from optlab.analysis.porting.rates import Progress
from optlab.analysis.porting.reading import Only, Subject, subject
from optlab.analysis.porting.schedule_diff import compare_schedules
from optlab.analysis.porting.verdicts import Diff, Difference
from optlab.plots.overlays import overlay
from optlab.specs import building
from optlab.specs.checks import checked
from optlab.specs.overrides import NoLength, Overrides
from optlab.specs.request import RunOptions
from optlab.specs.sources import Source, Spec
from optlab_schedules import Schedule, SpecError
lazy from optlab.analysis.porting.optimizer_diff import compare_optimizers
lazy from optlab.optimizers import Optimizer

__all__ = ["Diff", "Difference", "diff"]


def diff(
    a: Spec | Schedule | Optimizer,
    b: Spec | Schedule | Optimizer,
    *,
    steps: int | None = None,
    schedule: Spec | Schedule | None = None,
    only: Only = None,
    sparse: bool = False,
    lr: Any = None,
    overrides: building.Given = None,
    progress: Progress = None,
    **options: Unpack[RunOptions],
) -> Diff:
    """Compare two optimizers, their rates included; or, if either is a schedule, the two schedules.

    `schedule` drives both optimizers. With `sparse`, how they treat sparse gradients counts too.
    """
    shared = Overrides.of(overrides)
    run: dict[str, Any] = {"lr": lr, "steps": steps, **options}
    given = [subject(each, shared, run) for each in (a, b)]
    rates_only = checked("only", only, Only) is not None
    driver = schedule if isinstance(schedule, Schedule | None) else Source.of(schedule)
    if driver is not None and rates_only:
        raise SpecError("--schedule gives both the same schedule, which leaves nothing for --only schedule. Keep one.")
    if driver is not None or (not rates_only and all(each.has_optimizer for each in given)):
        first, second = _optimizers(given, driver, shared, run)
        found = compare_optimizers(first, second, checked("sparse", sparse, bool), progress)
        return _noted(found, first.notes, second.notes)
    ours, theirs = overlay([each.rates for each in given], overrides=shared, **run).schedules
    found = compare_schedules(ours, theirs, progress)
    if not rates_only and any(each.has_optimizer or each.unread for each in given):
        found = _without_optimizers(found, given)
    return _noted(found, ours.notes, theirs.notes)


def _optimizers(
    given: list[Subject], driver: Source | Schedule | None, shared: Overrides, run: dict[str, Any]
) -> list[Optimizer]:
    """One whose schedule needs a length takes the other's."""
    if any(isinstance(each.spec, Schedule) for each in given):
        raise SpecError("--schedule drives two optimizers, and one of these is a schedule. Leave it out.")

    @cache
    def build(i: int, steps: int | None) -> Optimizer:
        return building.optimizer(given[i].spec, driver, shared, **run | {"steps": steps})  # type: ignore[arg-type]

    def with_length(i: int) -> Optimizer:
        try:
            return build(i, run["steps"])
        except NoLength:
            if not (length := build(1 - i, None).schedule.steps):
                raise
            return build(i, length)

    return shared.gather([partial(with_length, 0), partial(with_length, 1)])


def _without_optimizers(rates: Diff, given: list[Subject]) -> Diff:
    """Rates that differ settle the matter. Rates that agree do so only if a schedule is what was asked about."""
    lacking = min(given, key=lambda each: (not each.is_schedule, each.has_optimizer, not each.unread))
    if rates.same and not lacking.is_schedule:
        raise lacking.refusal("compare")
    which = "A" if lacking is given[0] else "B"
    why = "is a schedule" if lacking.is_schedule else "has no optimizer that optlab can read"
    return replace(rates, notes=(f"{which} {why}, so only the rates are compared", *rates.notes))


def _noted(found: Diff, ours: tuple[str, ...], theirs: tuple[str, ...]) -> Diff:
    """With the notes of the specs, each saying whose it is unless both have it."""
    own = [text if text in theirs else f"A: {text}" for text in ours]
    own += [f"B: {text}" for text in theirs if text not in ours]
    return replace(found, notes=(*own, *found.notes))
