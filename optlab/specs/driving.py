"""Puts an optimizer and the schedule that drives it together, and settles whose rate applies."""

from dataclasses import replace
from typing import Any

import numpy as np

from optlab.optimizers import Optimizer
from optlab.specs.assembly import (
    bind_optimizer,
    bind_schedule,
    note_default_rate,
    note_idle_rate,
    recipe_of,
    schedule_of,
)
from optlab.specs.binding import Binder
from optlab.specs.calls import Recipe
from optlab.specs.clocks import Timing
from optlab.specs.overrides import Gaps
from optlab.specs.request import Request
from optlab.specs.sources import Source
from optlab_schedules import Schedule
from optlab_schedules.curves import Constant
from optlab_schedules.errors import SpecError, brief
from optlab_schedules.formulas import Formula
from optlab_schedules.schedule import values_at


def optimizer_of(source: Source | Optimizer, driver: Source | Schedule | None, request: Request) -> Optimizer:
    """The source's optimizer, driven by `driver` or by the source's own schedule."""
    if isinstance(source, Optimizer):
        built = source if request.lr is None else replace(source, rate=request.lr)
        return (
            built if driver is None else _driven(built, Binder(request, rate_is=""), driver, None, _for_driver(request))
        )
    recipe = recipe_of(source, request)
    timing, own = Timing(request, recipe), None if recipe.schedule is None else recipe
    binder = Binder(timing.in_ticks, rate_may_be_missing=bool(driver or own))
    if not (driver or own):
        built = bind_optimizer(recipe, binder, source)
        note_default_rate(built, binder)
        return built.with_rates(lambda _, member: timing.convert(member.base_schedule))
    if driver and own and recipe.optimizer:
        raise SpecError(f"{brief(source.name)} has a schedule already. Leave out --schedule, or change it with --set.")
    asked = replace(_for_driver(request, is_own=not driver), steps=timing.updates)
    try:
        built = bind_optimizer(recipe, binder, source)
    except Gaps as error:
        raise _with_gaps_of(driver or source, own, asked, error) from None
    return _driven(built, binder, driver or source, own, asked)


def _for_driver(request: Request, is_own: bool = False) -> Request:
    """The optimizer's request as its schedule gets it, where `optimizer.lr` does not reach, and `schedule.lr` does."""
    is_narrowed = "optimizer.lr" in request.overrides.values and not is_own
    lr = Request.of("schedule", request.overrides).lr
    return replace(request, kind="schedule", lr=request.lr if lr is None and not is_narrowed else lr)


def _with_gaps_of(driver: Source | Schedule, own: Recipe | None, asked: Request, error: Gaps) -> Gaps:
    """The optimizer has gaps. The schedule is read all the same, for its own gaps and for the overrides it takes."""
    try:
        _rates(driver, own, Binder(replace(asked, optimizer_rate=1.0, optimizer_rate_is="default")))
    except Gaps as more:
        return error if set(more.gaps) <= set(error.gaps) else Gaps([*error.gaps, *more.gaps])
    except SpecError:  # it may be the stand-in rate's fault, and comes again if it is not
        pass
    return error


def _driven(
    built: Optimizer, bound: Binder, driver: Source | Schedule, own: Recipe | None, asked: Request
) -> Optimizer:
    """The optimizer with the schedule as its rate, group by group. `own` is the recipe, if it holds them both."""
    groups = len(built.groups) or 1
    asked = replace(asked, optimizer_rate_is=bound.rate_is)
    asked = replace(asked, default_rate=built.settings.get("lr") if built.groups else None)
    narrowed = asked.lr if "schedule.lr" in asked.overrides.values else None

    def rates(group: int, member: Optimizer) -> Schedule:
        inner = member.base_schedule.curve
        rate = inner.value if isinstance(inner, Constant) and bound.rate_is != "missing" else None
        told = replace(asked, optimizer_rate=rate if narrowed is None else narrowed, optimizer_settings=member.settings)
        binder = Binder(told, group=group, groups=groups)
        result = _rates(driver, own, binder)
        if binder.groups > groups:
            raise SpecError(f"the schedule is for {binder.groups} parameter groups, and the optimizer has fewer.")
        if not isinstance(inner, Constant) and inner != result.curve:
            raise SpecError(f"{built.name} holds a schedule already, and another is given. Keep one.")
        if binder.took_rate and asked.lr is None and binder.rate_is != "written":
            note_default_rate(built, bound)
        if bound.rate_is == "written" and rate is not None and not binder.took_rate:
            _reconcile(rate, result, binder)
        return result

    return built.with_rates(rates)


def _rates(driver: Source | Schedule, own: Recipe | None, binder: Binder) -> Schedule:
    """The schedule of the binder's parameter group."""
    request = binder.request
    if isinstance(driver, Schedule):
        built = driver.groups[binder.group] if binder.group < len(driver.groups) else driver
        return Timing.of_built(built, replace(request, kind="optimizer")).convert(built)
    recipe = own or recipe_of(driver, request)
    if recipe.schedule is None:
        return schedule_of(driver, replace(request, optimizer_rate=None, optimizer_rate_is=""))
    binder.request = Timing(request, recipe).in_ticks
    built, timing = bind_schedule(recipe, binder, driver), Timing(replace(request, kind="optimizer"), recipe)
    if recipe.typed and not own:
        timing.note_idle_options(built)
    return timing.convert(built)


def _reconcile(rate: Any, driver: Schedule, binder: Binder) -> None:
    """The optimizer's rate is written out, and the schedule has one of its own."""
    if binder.request.lr is not None or binder.overrules_rate:
        return note_idle_rate(driver.name, rate)
    if any(rate == seen for seen in binder.rates_seen):
        return None
    steps = np.concat([np.arange(10_000.0), [*driver.curve.knots(1e6)]])
    peak = np.fmax.reduce(values_at(driver.curve, steps[steps >= 0]))
    if abs(peak - rate) > 1e-9 * peak:
        fix = "Write the formula with lr in it" if isinstance(driver.curve, Formula) else "Leave one of them out"
        raise SpecError(f"two rates differ: the optimizer has lr={rate}, and the schedule peaks at {peak:g}. {fix}.")
    return None
