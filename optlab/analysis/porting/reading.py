"""Whether a spec is to be taken as an optimizer, or only as a schedule."""

from dataclasses import dataclass, replace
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


@dataclass(frozen=True)
class Subject:
    """A spec, read once, since standard input cannot be read again."""

    spec: Source | Schedule | Optimizer
    has_optimizer: bool = False
    is_call: bool = False
    """It is one expression, and so says nothing of the run."""
    unread: SpecError | None = None
    """Why its optimizer cannot be read. Its schedule may still be."""

    @property
    def is_schedule(self) -> bool:
        """It was given as a schedule, and is no config or script that an optimizer might be expected in."""
        return not self.has_optimizer and (self.is_call or isinstance(self.spec, Schedule))

    @property
    def rates(self) -> Source | Schedule:
        return self.spec if isinstance(self.spec, Source | Schedule) else self.spec.schedule

    def refusal(self, verb: str) -> SpecError:
        """For an answer that would pass over its optimizer."""
        error = self.unread or SpecError("it names no optimizer.", place=self.rates.name)
        return SpecError(f"{error.message}\nTo {verb} just the rates, add --only schedule.", place=error.place)


def subject(spec: Spec | Schedule | Optimizer, overrides: Overrides, run: dict[str, Any]) -> Subject:
    if isinstance(spec, Schedule) or hasattr(spec, "rule"):  # naming Optimizer would import it
        return Subject(spec, has_optimizer=not isinstance(spec, Schedule))  # type: ignore[arg-type]
    found = Subject(source := Source.of(spec))
    request = Request.of("optimizer", Overrides(overrides.values), **run)
    try:
        recipe = read_recipe(source, request)
    except SpecError as error:
        return replace(found, unread=error)
    if recipe.typed and isinstance(recipe.schedule, Call):
        return replace(found, has_optimizer=_holds_optimizer(recipe.schedule), is_call=True)
    return replace(found, has_optimizer=recipe.optimizer is not None, is_call=recipe.typed)


def _holds_optimizer(call: Call) -> bool:
    with located(call.place):
        kind = registry.resolve(call.name).kind
    if kind != "schedule":
        return kind != "problem"
    wrapped = call.keywords.get("optimizer") or next(iter(call.arguments), None)
    inner = wrapped.value if wrapped else None
    return isinstance(inner, Call) and [entry.kind for entry in registry.find(inner.name)] == ["optimizer"]
