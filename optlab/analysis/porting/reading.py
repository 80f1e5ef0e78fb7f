"""Whether a spec is to be taken as an optimizer, or only as a schedule."""

from typing import Any, Literal

from optlab.specs import registry
from optlab.specs.binding import located
from optlab.specs.calls import Call
from optlab.specs.notes import note
from optlab.specs.overrides import Overrides
from optlab.specs.recipes import read_recipe
from optlab.specs.request import Request
from optlab.specs.sources import Source, Spec
from optlab_schedules import Schedule, SpecError
lazy from optlab.optimizers import Optimizer

type Only = Literal["schedule"] | None
type Subject = Source | Schedule | Optimizer


def subject(spec: Spec | Schedule | Optimizer) -> Subject:
    """Read once: standard input cannot be read again."""
    return spec if isinstance(spec, Schedule) or hasattr(spec, "rule") else Source.of(spec)  # type: ignore[return-value]


def has_optimizer(given: Subject, overrides: Overrides, options: dict[str, Any]) -> bool:
    if not isinstance(given, Source):
        return not isinstance(given, Schedule)
    request = Request.of("optimizer", Overrides(overrides.values), **options)
    try:
        recipe = read_recipe(given, request)
    except SpecError as error:  # building its schedule raises, if that is at fault too
        note(f"only the schedule of {given.name} is taken, and not its optimizer: {error}")
        return False
    if not recipe.typed or not isinstance(call := recipe.schedule, Call):
        return recipe.optimizer is not None
    with located(call.place):
        kind = registry.resolve(call.name).kind
    if kind != "schedule":
        return kind != "problem"
    wrapped = call.keywords.get("optimizer") or next(iter(call.arguments), None)
    inner = wrapped.value if wrapped else None
    return isinstance(inner, Call) and [entry.kind for entry in registry.find(inner.name)] == ["optimizer"]
