"""Whether a spec is to be taken as an optimizer, or only as a schedule."""

from typing import Any, Literal

from optlab.specs import registry
from optlab.specs.binding import located
from optlab.specs.calls import Call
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
    known = {name: value for name, value in options.items() if name in Request.__annotations__}
    try:
        recipe = read_recipe(given, Request("optimizer", Overrides(overrides.values), **known))
    except SpecError, TypeError:
        return False  # building its schedule will say what is wrong, if that is at fault too
    if not recipe.typed or not isinstance(call := recipe.schedule, Call):
        return recipe.optimizer is not None
    with located(call.place):
        kind = registry.resolve(call.name).kind
    if kind != "schedule":
        return kind != "problem"
    wrapped = call.keywords.get("optimizer") or next(iter(call.arguments), None)
    inner = wrapped.value if wrapped else None
    return isinstance(inner, Call) and [entry.kind for entry in registry.find(inner.name)] == ["optimizer"]
