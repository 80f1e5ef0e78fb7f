"""What a name means, or what a spec sets."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Unpack, cast

from optlab.catalog.arguments import Argument, arguments
from optlab.catalog.examples import example
from optlab.catalog.listing import docstring, framework_of, kind_of
from optlab.catalog.namesakes import FEATURES, Namesake, namesakes, rates
from optlab.catalog.settings import Block, blocks
from optlab.specs import building, registry
from optlab.specs.assembly import schedule_of
from optlab.specs.binding import Binder
from optlab.specs.calls import Call, Kind, Recipe
from optlab.specs.notes import collecting_notes, note
from optlab.specs.overrides import Overrides
from optlab.specs.recipes import read_recipe
from optlab.specs.registry import Entry
from optlab.specs.request import Request, RunOptions
from optlab.specs.sources import Source, Spec
from optlab_schedules import Schedule
from optlab_schedules.curves import Constant
from optlab_schedules.errors import SpecError
from optlab_schedules.formulas import Formula
lazy from optlab.catalog.anatomy import Part, conventions, parts, slots
lazy from optlab.optimizers import Optimizer
lazy from optlab.problems.problem import Problem


@dataclass(frozen=True)
class Description:
    """A name has `arguments`, an `example` and `namesakes`. A spec has `settings` instead."""

    name: str
    kind: str
    framework: str = ""
    doc: str = ""
    """For a schedule or a problem, this holds the formula."""
    parts: list[Part] = field(default_factory=list)
    """An optimizer's rules, each with its formula."""
    arguments: list[Argument] = field(default_factory=list)
    settings: list[Block] = field(default_factory=list)
    slots: dict[str, str] = field(default_factory=dict)
    conventions: dict[str, str] = field(default_factory=dict)
    run: dict[str, Any] = field(default_factory=dict)
    """What is known of a spec's run (its length, warmup and rates), or of a problem (its size and minimum)."""
    example: str = ""
    rates: list[float] = field(default_factory=list)
    """The example's, if it is a schedule's, at the updates `namesakes.AT`."""
    namesakes: list[Namesake] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def describe(
    spec: Spec,
    lr: float | None = None,
    steps: int | None = None,
    overrides: building.Given = None,
    **options: Unpack[RunOptions],
) -> Description:
    """A name's formula, arguments, slots, conventions and namesakes; or the settings of a call, config or script.

    A name with any option given counts as a call.
    """
    source, given = Source.of(spec), Overrides.of(overrides)
    chosen: dict[str, Any] = {k: v for k, v in {"lr": lr, "steps": steps, **options}.items() if v is not None}
    text = source.content.strip() if isinstance(source.content, str) else ""
    with collecting_notes() as notes:
        if all(part.isidentifier() for part in text.split(".")) and not (chosen or given.values):
            entry = registry.resolve(text)
            found = of_name(entry)
            if found.kind in ("optimizer", "schedule"):
                found = replace(found, namesakes=namesakes(entry, cast(Kind, found.kind)))
            if text == entry.name and registry.find(text, "problem") != [entry]:
                note(f"{text} is also a problem, which is problems.{text} here")
        else:
            found = given.gather([lambda: _of_spec(source, given, chosen)])[0]
    return replace(found, notes=list(dict.fromkeys([*found.notes, *notes])))


# Names.


def of_name(entry: Entry) -> Description:
    """All but its namesakes."""
    kind = kind_of(entry)
    found = Description(entry.name, kind, framework_of(entry), docstring(entry.function), arguments=arguments(entry))
    if kind == "refused":
        return replace(found, doc=f"Refused. {_refusal(entry)}", arguments=[])
    if not (built := example(entry)):
        return found
    found = replace(found, example=built.call)
    if kind == "schedule":
        return replace(found, rates=rates(built.value))
    if kind == "problem":
        return replace(found, run=_extent(built.value))
    if kind != "optimizer":
        return found
    found = _with_anatomy(found, built.value)
    for when, variant in _variants(entry):
        found.parts.extend(replace(p, when=when) for p in parts(variant) if all(p.name != q.name for q in found.parts))
        for name, traits in slots(variant).items():
            found.slots.setdefault(name, "; ".join([*traits, f"only with {when}"]))
    return found


def _refusal(entry: Entry) -> str:
    try:
        Binder(Request("optimizer")).bind(Call(entry.name))
    except SpecError as error:
        return error.message
    return ""


def _variants(entry: Entry) -> Iterator[tuple[str, Optimizer]]:
    """The optimizer with each feature on that is off by default, and may bring a rule or a slot with it."""
    for argument in arguments(entry):
        value = True if argument.default is False else FEATURES.get(argument.name)
        is_off = value and not argument.default and argument.status == "computed" and argument.name != "maximize"
        if is_off and (built := example(entry, **{argument.name: value})):
            yield argument.name, built.value


def _with_anatomy(found: Description, optimizer: Optimizer) -> Description:
    every = [part for member in optimizer.members for part in parts(member)]
    return replace(
        found,
        parts=[part for i, part in enumerate(every) if part not in every[:i]],
        slots={name: "; ".join(traits) for name, traits in slots(optimizer).items()},
        conventions=conventions(optimizer),
    )


# Specs.


def _of_spec(source: Source, overrides: Overrides, options: dict[str, Any]) -> Description:
    """A file is described by its optimizer, schedule included; or, failing that, by its schedule alone."""
    recipe = Recipe()
    try:
        recipe = _read(source, "optimizer", overrides, options)
        if recipe.typed:
            return _of_typed(source, recipe.schedule, overrides, options)
        return _of_optimizer(source, overrides, options)
    except SpecError as error:
        if recipe.typed:
            raise
        try:
            found = _of_schedule(source, _read(source, "schedule", overrides, options).schedule, overrides, options)
        except SpecError as second:
            if recipe.optimizer or str(second) == str(error):
                raise error from None
            raise second from None
        note(f"only the schedule is described: {error}")
        return found


def _read(source: Source, kind: Kind, overrides: Overrides, options: dict[str, Any]) -> Recipe:
    with collecting_notes():  # they come again when it is built
        return read_recipe(source, Request.of(kind, overrides, **options))


def _of_typed(source: Source, value: Any, overrides: Overrides, options: dict[str, Any]) -> Description:
    entry = registry.resolve(value.name) if isinstance(value, Call) else None
    kind = kind_of(entry) if entry else "problem" if isinstance(value, Formula) and _is_loss(value) else "schedule"
    if entry and kind == "part":
        Binder(Request("optimizer", overrides)).bind(value, outermost=True)
        return replace(of_name(entry), notes=[f"{entry.name} is only a part; for settings, describe its optimizer"])
    if kind == "problem":
        for name in options.keys() - {"steps"}:
            raise SpecError(f"{name} has no effect on a problem. Leave it out.")
        problem = building.problem(source, overrides, steps=options.get("steps"))
        settings, notes = list(blocks("problem", problem)), list(problem.notes)
        found = Description(source.name, kind, settings=settings, run=_extent(problem), notes=notes)
    elif kind == "schedule":
        found = _of_schedule(source, value, overrides, options)
    else:
        found = _of_optimizer(source, overrides, options)
    return replace(found, framework=framework_of(entry), doc=docstring(entry.function)) if entry else found


def _of_schedule(source: Source, value: Any, overrides: Overrides, options: dict[str, Any]) -> Description:
    # As if it drove an optimizer: one that follows the loss has no curve alone, but it has settings.
    schedule = schedule_of(source, replace(Request.of("schedule", overrides, **options), optimizer_rate_is="default"))
    name = registry.resolve(value.name, "schedule").name if isinstance(value, Call) else ""
    settings = list(blocks("schedule", replace(schedule, name=name))) if schedule.settings else []
    return Description(source.name, "schedule", settings=settings, run=_run(schedule), notes=list(schedule.notes))


def _is_loss(formula: Formula) -> bool:
    """A schedule's lambda begins with the step, which has no default, and has no other variable."""
    return [default is None for default in formula.defaults] != [True] + [False] * (len(formula.defaults) - 1)


def _of_optimizer(source: Source, overrides: Overrides, options: dict[str, Any]) -> Description:
    optimizer = building.optimizer(source, overrides=overrides, **options)
    settings, driver = list(blocks("optimizer", optimizer)), optimizer.base_schedule
    if driver.settings and all(block.name != driver.name for block in settings):
        settings += blocks("schedule", driver)
    elif not (driver.settings or isinstance(driver.curve, Constant)):
        settings.append(Block("schedule", "", {"rate": getattr(driver.curve, "text", "a formula of the step")}, ()))
    found = Description(source.name, "optimizer", settings=settings, run=_run(optimizer.schedule))
    return replace(_with_anatomy(found, optimizer), notes=list(optimizer.notes))


def _extent(problem: Problem) -> dict[str, Any]:
    shapes = ", ".join(f"{name} {shape}" for name, shape in zip(problem.start, problem.shapes, strict=True))
    facts = {"tensors": shapes, "parameters": problem.size, "least loss": problem.least}
    return {name: value for name, value in facts.items() if value is not None}


def _run(schedule: Schedule) -> dict[str, Any]:
    unit = "epochs" if schedule.unit == "epoch" else "updates"
    facts: dict[str, Any] = {unit: schedule.steps, "warmup": schedule.warmup or None}
    if schedule.feedback:
        facts["rate"] = "follows the loss"
    else:
        facts["first rate"] = schedule(0)
        facts["rate after the warmup"] = schedule(round(schedule.warmup)) if schedule.warmup else None
        facts["last rate"] = schedule(schedule.steps - 1) if schedule.steps else None
    return {name: value for name, value in facts.items() if value is not None}
