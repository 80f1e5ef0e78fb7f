"""The public functions that turn a spec into a schedule, an optimizer or a problem."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Unpack, cast

import numpy as np

from optlab.specs import registry
from optlab.specs.binding import Binder, located
from optlab.specs.calls import Argument, Call, Kind, Recipe
from optlab.specs.checks import Misfit, checked, fit
from optlab.specs.notes import collecting_notes, note
from optlab.specs.overrides import Overrides
from optlab.specs.parameters import Rate, Role, Steps
from optlab.specs.recipes import read_expression, read_recipe
from optlab.specs.request import Request, RunOptions
from optlab.specs.sources import Source, Spec
from optlab.specs.swept import is_number
from optlab_schedules import Schedule
from optlab_schedules.curves import Clock, Constant, Shift
from optlab_schedules.errors import SpecError, brief, suggest
from optlab_schedules.formulas import Formula
from optlab_schedules.schedule import values_at
lazy from optlab.dialects.mmengine.lists import as_call
lazy from optlab.optimizers import Optimizer
lazy from optlab.problems.function import from_function
lazy from optlab.problems.problem import Problem

type Given = Mapping[str, Any] | Overrides | None

_OPTIONS: dict[str, Any] = {
    **dict.fromkeys(["steps", "steps_per_epoch", "ticks_per_update", "dataset_size", "processes"], Steps),
    "lr": Rate,
    "stepped": Literal["update", "epoch"],
    "stack": str,
    "metric": Any,
}


def schedule(
    spec: Spec | Schedule,
    lr: Any = None,
    steps: int | None = None,
    overrides: Given = None,
    **options: Unpack[RunOptions],
) -> Schedule:
    """The schedule that a spec describes. Given an optimizer, the rates that it applies.

    `lr` is the optimizer's rate, `steps` the run's length in updates, and `overrides` what `--set` gives.
    """
    if isinstance(spec, Schedule):
        return spec
    request = _request("schedule", overrides, lr=lr, steps=steps, **options)
    return _finished(request, partial(_schedule, Source.of(spec), request))


def optimizer(
    spec: Spec | Optimizer,
    schedule: Spec | Schedule | None = None,
    overrides: Given = None,
    *,
    lr: Any = None,
    steps: int | None = None,
    aggregate: Callable[[Any], Any] | None = None,
    postprocess: Callable[[Optimizer], Optimizer] | None = None,
    **options: Unpack[RunOptions],
) -> Optimizer:
    """The optimizer that a spec describes, driven by `schedule` if one is given.

    An override that is a callable is read again before every update. `aggregate` maps gradients to gradients
    before any clipping, and `postprocess` maps the finished optimizer to the one that is returned.
    """
    source = spec if isinstance(spec, Optimizer) else Source.of(spec)
    driver = schedule if isinstance(schedule, Schedule | None) else Source.of(schedule)
    for name, hook in {"aggregate": aggregate, "postprocess": postprocess}.items():
        if hook is not None and not callable(hook):
            raise SpecError(f"{name} must be a function, not {brief(repr(hook))}.")

    def build() -> Optimizer:
        request = _request("optimizer", overrides, lr=lr() if callable(lr) else lr, steps=steps, **options)
        built = _finished(request, partial(_optimizer, source, driver, request))
        built = replace(built, aggregate=aggregate or built.aggregate)
        if postprocess and not isinstance(built := postprocess(built), Optimizer):
            raise SpecError(f"postprocess returned {brief(repr(built))}, which is not an optimizer. Return one.")
        return built

    changing = callable(lr) or Overrides.of(overrides).changing
    return replace(build(), latest=build) if changing else build()


def problem(
    spec: Spec | Problem | Callable[..., Any],
    overrides: Given = None,
    *,
    steps: int | None = None,
    start: Any = None,
    noise: Any = None,
) -> Problem:
    """The problem that a spec describes, or a function from parameters to (loss, gradient), which needs a `start`."""
    if isinstance(spec, Problem):
        return spec
    if callable(spec):
        return from_function(spec, start, noise or 0.0)
    source, request = Source.of(spec), Request("problem", Overrides.of(overrides), steps=steps)

    def build() -> Problem:
        if not isinstance(source.content, str):
            raise SpecError(
                "a problem is a name, a call or a lambda. `optlab list problems` shows them.", place=source.name
            )
        value, _ = read_expression(source.content, request)
        call = value if isinstance(value, Call) else Call("problems.formula", (Argument(value),))
        call = call.given(
            **{name: value for name, value in {"start": start, "noise": noise}.items() if value is not None}
        )
        return _expect(Problem, Binder(request).bind(call, "problem", outermost=True), source)

    return _finished(request, build)


def _request(kind: Kind, given: Given, **options: Any) -> Request:
    overrides = Overrides.of(given)
    if key := overrides.key("lr", kind):
        options["lr"] = overrides.take(key)
    for name in options.keys() - _OPTIONS:
        raise SpecError(f"there is no option {name}. {suggest(name, _OPTIONS)}")
    return Request(kind, overrides, **{k: checked(k, v, _OPTIONS[k]) for k, v in options.items() if v is not None})


def _finished[T](request: Request, build: Callable[[], T]) -> T:
    with collecting_notes() as notes:
        value = request.overrides.gather([build])[0]
    return cast(T, _noted(value, notes))


def _noted(value: Any, notes: list[str]) -> Any:
    return replace(value, notes=tuple(dict.fromkeys((*value.notes, *notes))))


def _expect[T](kind: type[T], value: Any, source: Source) -> T:
    if not isinstance(value, kind):
        word = kind.__name__.lower()
        raise SpecError(f"{brief(source.name)} is no {word}. `optlab list {word}s` shows what there is.")
    return value


def _read(source: Source, request: Request) -> Recipe:
    """The recipe, with a typed expression put in its right place."""
    recipe = read_recipe(source, request)
    call = recipe.schedule
    if not recipe.typed or not isinstance(call, Call):
        return recipe
    with located(call.place):
        entry = registry.resolve(call.name, request.kind)
    if entry.kind == "optimizer" or (entry.kind != "schedule" and request.kind == "optimizer"):
        return replace(recipe, optimizer=call, schedule=None)
    inner = call.keywords.get("optimizer") or next(iter(call.arguments), None)
    wraps = any(p.has(Role.BASE_RATE) or p.has(Role.UNUSED_OPTIMIZER) for p in entry.parameters.values())
    return replace(recipe, optimizer=inner.value) if wraps and inner and isinstance(inner.value, Call) else recipe


# Schedules.


def _schedule(source: Source, request: Request) -> Schedule:
    recipe = _read(source, request)
    if recipe.schedule is None and recipe.optimizer:
        built = _bind_optimizer(recipe, _with_length(request, recipe), source)[0].schedule
        return replace(_on_clock(built, recipe, request), name=source.name)
    binder = Binder(_with_length(request, recipe))
    first = _bind_schedule(recipe, binder, source)
    if request.lr is not None and not binder.took_rate:
        note(f"{first.name} sets the rate itself, so lr={request.lr} has no effect")
    others = (_bind_schedule(recipe, replace(binder, group=group), source) for group in range(1, binder.groups))
    built = replace(first, groups=(first, *others)) if binder.groups > 1 else first
    return replace(_on_clock(built, recipe, request), name=source.name)


def _with_length(request: Request, recipe: Recipe) -> Request:
    """The request as the schedule sees it: `steps` counts the schedule's own ticks."""
    per_epoch = request.steps_per_epoch or recipe.steps_per_epoch
    steps = _run_length(request, recipe)
    if _by_epoch(request, recipe):
        steps = -(-steps // per_epoch) if steps and per_epoch else recipe.epochs
    return replace(request, steps=steps, steps_per_epoch=per_epoch)


def _by_epoch(request: Request, recipe: Recipe) -> bool:
    return request.stepped == "epoch" if request.stepped else recipe.unit == "epoch"


def _run_length(request: Request, recipe: Recipe) -> int | None:
    per_epoch = request.steps_per_epoch or recipe.steps_per_epoch
    return request.steps or recipe.steps or (recipe.epochs * per_epoch if recipe.epochs and per_epoch else None)


def _bind_schedule(recipe: Recipe, binder: Binder, source: Source) -> Schedule:
    value = recipe.schedule
    binder.took_rate = recipe.uses_lr
    if recipe.rate and binder.request.lr is None:
        with located(recipe.rate.place):
            label = recipe.rate.label or "lr"
            rate = checked(label, binder.resolved(recipe.rate.value, label, recipe.rate.place), Rate)
        outer = binder.request.optimizer_rate
        if binder.request.optimizer_rate_is == "written" and outer is not None and outer != rate:
            raise SpecError(f"two rates differ: the optimizer has lr={outer}, and {source.name} has {rate}. Keep one.")
        binder.request = replace(binder.request, optimizer_rate=rate, optimizer_rate_is="written")
    if isinstance(value, list | tuple | Mapping):
        value = as_call(value)
    if isinstance(value, Call):
        return _expect(Schedule, binder.bind(value, "schedule", outermost=True), source)
    if is_number(value):
        return Schedule(Constant(checked("the rate", value, Rate)), name=source.name)
    try:
        return _expect(Schedule, fit(value, Schedule) if isinstance(value, Formula) else value, source)
    except Misfit:
        raise SpecError(f"a schedule's lambda takes one variable, the step; {brief(source.name)} takes more.") from None


def _on_clock(built: Schedule, recipe: Recipe, request: Request) -> Schedule:
    """From the schedule's own ticks to the updates of the run, where enough is known."""
    by_epoch = _by_epoch(request, recipe) or (built.unit == "epoch" and not request.stepped)
    per_epoch = request.steps_per_epoch or recipe.steps_per_epoch
    ticks, updates = request.ticks_per_update or recipe.ticks_per_update, per_epoch if by_epoch and per_epoch else 1
    built = replace(built, groups=tuple(_on_clock(group, recipe, request) for group in built.groups), unit="step")
    if by_epoch and not per_epoch:
        built = replace(built, unit="epoch", run_length=recipe.epochs)
        if request.steps and request.kind == "schedule":
            raise SpecError("this schedule counts epochs, and --steps counts updates. Add --steps-per-epoch N.")
    else:
        built = replace(built, run_length=_run_length(request, recipe))
    if ahead := recipe.ticks_ahead:
        built = replace(
            built, curve=Shift(built.curve, -ahead), momentum=built.momentum and Shift(built.momentum, -ahead)
        )
    if (ticks, updates) == (1, 1):
        return built
    return replace(
        built,
        curve=Clock(built.curve, ticks, updates),
        momentum=built.momentum and Clock(built.momentum, ticks, updates),
        feedback=built.feedback and built.feedback.every(updates),
        horizon=built.horizon and -(-built.horizon * updates // ticks),
        warmup=built.warmup * updates / ticks,
    )


# Optimizers.


def _optimizer(source: Source | Optimizer, driver: Source | Schedule | None, request: Request) -> Optimizer:
    if isinstance(source, Optimizer):
        built = source if request.lr is None else replace(source, rate=request.lr)
        return built if driver is None else _driven(built, driver, Binder(request), request)
    recipe = _read(source, request)
    if recipe.optimizer is None:
        raise SpecError(f"{brief(source.name)} names no optimizer. `optlab list optimizers` shows what there is.")
    scheduled = driver is not None or recipe.schedule is not None
    built, binder = _bind_optimizer(recipe, _with_length(request, recipe), source, scheduled)
    if recipe.schedule is not None and driver is not None:
        raise SpecError(f"{brief(source.name)} has a schedule already. Leave out --schedule, or change it with --set.")
    if scheduled:
        return _driven(built, driver or source, binder, request, recipe)
    if binder.rate_is == "default" and registry.resolve(built.name).framework == registry.OWN:
        note(f"{built.name} has no rate, so it takes {built.schedule(0)}")
    return built.with_rates(lambda _, member: _on_clock(member.base_schedule, recipe, request))


def _bind_optimizer(
    recipe: Recipe, request: Request, source: Source, scheduled: bool = False
) -> tuple[Optimizer, Binder]:
    assert recipe.optimizer
    binder = Binder(request, rate_may_be_missing=scheduled)
    built = _expect(Optimizer, binder.bind(recipe.optimizer, "optimizer", outermost=True), source)
    built = recipe.finish(built) if recipe.finish else built
    if request.lr is not None and not (binder.took_rate or recipe.uses_lr):
        if not isinstance(built.base_schedule.curve, Constant):
            note(f"the schedule in {built.name} sets the rate itself, so lr={request.lr} has no effect")
        else:
            built = replace(built, rate=request.lr)
    return built, binder


def _driven(
    built: Optimizer, driver: Source | Schedule, bound: Binder, request: Request, own: Recipe | None = None
) -> Optimizer:
    """The optimizer with the schedule as its rate, group by group."""
    lr = _request("schedule", request.overrides).lr
    asked = replace(
        request, kind="schedule", lr=request.lr if lr is None else lr, steps=_run_length(request, own or Recipe())
    )

    def rates(group: int, member: Optimizer) -> Schedule:
        inner = member.base_schedule.curve
        rate = inner.value if isinstance(inner, Constant) and bound.rate_is != "missing" else None
        told = replace(asked, optimizer_rate=rate, optimizer_rate_is=bound.rate_is, optimizer_settings=member.settings)
        binder = Binder(replace(told, default_rate=built.settings.get("lr") if built.groups else None), group=group)
        if isinstance(driver, Schedule):
            result = driver.groups[group] if group < len(driver.groups) else driver
        else:
            recipe = own if own and own.schedule is not None else _read(driver, binder.request)
            binder.request, binder.groups = _with_length(binder.request, recipe), len(built.groups) or 1
            if recipe.schedule is None:
                result = _schedule(driver, asked)
            else:
                result = _on_clock(_bind_schedule(recipe, binder, driver), recipe, replace(asked, kind="optimizer"))
            if binder.groups > (len(built.groups) or 1):
                raise SpecError(f"the schedule is for {binder.groups} parameter groups, and the optimizer has fewer.")
        if not isinstance(inner, Constant) and inner != result.curve:
            raise SpecError(f"{built.name} holds a schedule already, and another is given. Keep one.")
        if bound.rate_is == "written" and rate is not None and not binder.took_rate:
            _reconcile(rate, result, binder, forced=request.lr is not None)
        return result

    return built.with_rates(rates)


def _reconcile(rate: Any, driver: Schedule, binder: Binder, forced: bool) -> None:
    """The optimizer's rate is written out, and the schedule has one of its own."""
    if not forced and not binder.overrules_rate:
        if any(rate == seen for seen in binder.rates_seen):
            return
        steps = np.concat([np.arange(10_000.0), [*driver.curve.knots(1e6)]])
        peak = np.nanmax(values_at(driver.curve, steps[steps >= 0]))
        if abs(peak - rate) > 1e-9 * peak:
            fix = "Write the formula with lr in it" if isinstance(driver.curve, Formula) else "Leave one of them out"
            raise SpecError(
                f"two rates differ: the optimizer has lr={rate}, and the schedule peaks at {peak:g}. {fix}."
            )
    else:
        note(f"{driver.name} sets the rate itself, so lr={rate} has no effect")
