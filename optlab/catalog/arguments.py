"""A signature in words."""

from dataclasses import dataclass
from typing import Any, Literal

from optlab.specs.checks import wanted
from optlab.specs.parameters import Parameters, Refused, Role
from optlab.specs.registry import Entry
from optlab.specs.signatures import REQUIRED, Parameter

_INSTEAD = {
    Role.BASE_RATE: "ignored, unless it is a call that gives the rate",
    Role.UNUSED_OPTIMIZER: "ignored: this schedule sets the rate itself",
}
_BESIDES = {
    Role.OWN_RATE: "by default the optimizer's",
    Role.RUN_LENGTH: "by default the run's length",
    Role.PER_GROUP: "or a list with one for each parameter group",
}


@dataclass(frozen=True)
class Argument:
    name: str
    status: Literal["computed", "ignored", "refused"]
    """An ignored one changes no number. A refused one takes only its default."""
    takes: str
    """Its type and range; or why it is refused."""
    required: bool
    default: Any
    keyword_only: bool
    aliases: tuple[str, ...]
    has_default: bool
    """One that is neither required nor has a default gets its value from the run."""

    def __str__(self) -> str:
        return f"{self.name}={self.default!r}" if self.has_default else self.name


def arguments(entry: Entry) -> list[Argument]:
    """In the framework's order."""
    return [_argument(parameter) for parameter in entry.parameters.values() if not parameter.has(Role.REQUEST)]


def _argument(parameter: Parameter) -> Argument:
    status: Literal["computed", "ignored", "refused"] = "computed"
    roles = [mark for mark in parameter.marks if isinstance(mark, Role)]
    instead = [_INSTEAD[role] for role in roles if role in _INSTEAD]
    if refused := parameter.mark(Refused):
        status, takes = "refused", refused.reason
    elif parameter.has(Role.IGNORED):
        status, takes = "ignored", "anything"
    elif parameter.mark(Parameters):
        takes = "ignored, unless it is a list of parameter groups"
    elif instead:
        takes = instead[0]
    else:
        takes = "; ".join([wanted(parameter.type, parameter.marks), *(_BESIDES[r] for r in roles if r in _BESIDES)])
    supplied = status == "ignored" or any(role in (*_INSTEAD, Role.OWN_RATE, Role.RUN_LENGTH) for role in roles)
    return Argument(
        "**keywords" if parameter.name == "**" else parameter.name,
        status,
        takes,
        required=parameter.default is REQUIRED and not supplied,
        default=None if parameter.default is REQUIRED else parameter.default,
        keyword_only=not parameter.positional,
        aliases=tuple(parameter.aliases),
        has_default=parameter.default is not REQUIRED and not parameter.mark(Parameters) and parameter.name != "**",
    )
