"""From a source to the schedule or the optimizer in it, each on its own."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from optlab.specs import registry
from optlab.specs.binding import Binder, located
from optlab.specs.calls import Argument, Call, Recipe
from optlab.specs.checks import checked, fit, of_one_variable
from optlab.specs.clocks import Timing
from optlab.specs.notes import collecting_notes, note
from optlab.specs.overrides import Overrides
from optlab.specs.parameters import Rate, Role
from optlab.specs.recipes import read_recipe
from optlab.specs.request import Request
from optlab.specs.sources import Source
from optlab.specs.swept import is_number
from optlab_schedules import Schedule
from optlab_schedules.curves import Constant
from optlab_schedules.errors import SpecError, brief
from optlab_schedules.formulas import Formula
lazy from optlab.dialects.mmengine.lists import as_call
lazy from optlab.optimizers import Optimizer


def expect[T](kind: type[T], value: Any, source: Source) -> T:
    if not isinstance(value, kind):
        word = kind.__name__.lower()
        raise SpecError(f"{brief(source.name)} is no {word}. `optlab list {word}s` shows what there is.")
    return value


def recipe_of(source: Source, request: Request) -> Recipe:
    """The recipe, with a typed call put in its right place: it may be an optimizer, or a scheduler around one."""
    recipe = read_recipe(source, request)
    call = recipe.schedule
    if not recipe.typed or not isinstance(call, Call):
        return recipe
    with located(call.place):
        entry = registry.resolve(call.name, request.kind)
    if entry.kind == "optimizer" or (entry.kind != "schedule" and request.kind == "optimizer"):
        return replace(recipe, optimizer=call, schedule=None)
    inner = call.keywords.get("optimizer") or next(iter(call.arguments), None)
    wraps = any(p.has(Role.BASE_RATE, Role.UNUSED_OPTIMIZER) for p in entry.parameters.values())
    return replace(recipe, optimizer=inner.value) if wraps and inner and isinstance(inner.value, Call) else recipe


def schedule_of(source: Source, request: Request) -> Schedule:
    """The source's schedule, or else the rates that its optimizer applies."""
    built = _schedule_of(source, request)
    if request.lr is not None and not request.is_swept and _is_deaf(built, source, request):
        note_idle_rate(built.name, request.lr)
    return replace(built, name=source.name)


def _schedule_of(source: Source, request: Request) -> Schedule:
    recipe = recipe_of(source, request)
    timing = Timing(request, recipe)
    binder = Binder(timing.in_ticks)
    if recipe.schedule is None and recipe.optimizer:
        optimizer = bind_optimizer(recipe, binder, source)
        note_default_rate(optimizer, binder)
        built = replace(optimizer.schedule, name=f"the schedule in {optimizer.name}")
    else:
        built = bind_schedule(recipe, binder, source)
        if binder.groups > 1:
            others = (bind_schedule(recipe, replace(binder, group=i), source) for i in range(1, binder.groups))
            built = replace(built, groups=(built, *others))
        if request.lr is not None and not binder.took_rate:
            note_idle_rate(built.name, request.lr)
    if recipe.typed:
        timing.note_idle_options(built)
    return timing.convert(built)


def _is_deaf(built: Schedule, source: Source, request: Request) -> bool:
    """A schedule may be handed the rate and leave it unused. Only building it with another one tells."""
    others = Overrides({k: v for k, v in request.overrides.values.items() if k not in ("lr", "schedule.lr")})
    with collecting_notes(), suppress(ValueError):  # it is refused, or it holds arrays, which do not compare
        return built == _schedule_of(source, replace(request, lr=2 * request.lr or 1.0, overrides=others))
    return False


def rerun(built: Schedule, request: Request) -> Schedule:
    """A schedule that is built already, in the run that the request describes."""
    if request.lr is not None:
        note_idle_rate(built.name or "the schedule", request.lr)
    return Timing.of_built(built, request).convert(built)


def bind_schedule(recipe: Recipe, binder: Binder, source: Source) -> Schedule:
    """The schedule of the binder's parameter group, by its own ticks."""
    binder.took_rate = recipe.uses_lr
    if recipe.rate and binder.request.lr is None:
        _adopt_rate(recipe.rate, binder, source)
    value = as_call(recipe.schedule) if isinstance(recipe.schedule, list | tuple | Mapping) else recipe.schedule
    if isinstance(value, Call):
        return expect(Schedule, binder.bind(value, "schedule", outermost=True), source)
    if is_number(value):
        return Schedule(Constant(checked("the rate", value, Rate)), name=source.name)
    if isinstance(value, Formula) and of_one_variable(value) is None:
        raise SpecError(f"a schedule's lambda takes one variable, the step; {brief(source.name)} takes more.")
    return expect(Schedule, fit(value, Schedule) if isinstance(value, Formula) else value, source)


def _adopt_rate(given: Argument, binder: Binder, source: Source) -> None:
    """The rate that a config or a script gives is the optimizer's."""
    label, outer = given.label or "lr", binder.request.optimizer_rate
    with located(given.place):
        rate = checked(label, binder.resolved(given.value, label, given.place), Rate)
    if binder.request.optimizer_rate_is == "written" and outer is not None and outer != rate:
        raise SpecError(f"two rates differ: the optimizer has lr={outer}, and {source.name} has {rate}. Keep one.")
    binder.request = replace(binder.request, optimizer_rate=rate, optimizer_rate_is="written")


def bind_optimizer(recipe: Recipe, binder: Binder, source: Source) -> Optimizer:
    if recipe.optimizer is None:
        raise SpecError(f"{brief(source.name)} names no optimizer. `optlab list optimizers` shows what there is.")
    built = expect(Optimizer, binder.bind(recipe.optimizer, "optimizer", outermost=True), source)
    built, lr = recipe.finish(built) if recipe.finish else built, binder.request.lr
    if lr is None or binder.took_rate or recipe.uses_lr:
        return built
    if isinstance(built.base_schedule.curve, Constant):
        return replace(built, rate=lr)
    note_idle_rate(f"the schedule in {built.name}", lr)
    return built


def note_default_rate(built: Optimizer, binder: Binder) -> None:
    """A framework's default is the framework's own choice, but ours is an assumption."""
    if binder.rate_is == "default" and registry.resolve(built.name).framework == registry.OWN:
        note(f"{built.name} has no rate, so it takes {built.schedule(0)}")


def note_idle_rate(schedule: str, lr: Any) -> None:
    note(f"{schedule} sets the rate itself, so lr={lr} has no effect")
