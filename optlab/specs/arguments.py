"""Pairs a call's arguments with the parameters of a dialect's function."""

from collections.abc import Mapping
from typing import Any

from optlab.specs import registry
from optlab.specs.calls import Argument, Call
from optlab.specs.notes import note
from optlab.specs.parameters import Role
from optlab.specs.registry import Entry
from optlab.specs.signatures import REQUIRED
from optlab_schedules.errors import SpecError, brief, suggest


def match_arguments(call: Call, entry: Entry) -> dict[str, Argument]:
    """The call's arguments by parameter name."""
    known = entry.parameters
    positions = [name for name, parameter in known.items() if parameter.positional]
    given, arguments = {}, list(call.arguments)
    for name in positions:
        if name.startswith("*"):
            given[name], arguments = Argument([argument.value for argument in arguments], call.place), []
        elif arguments:
            given[name] = arguments.pop(0)
    if arguments:
        raise SpecError(
            f"{entry.name} takes {len(positions)} arguments by position ({', '.join(positions)}). Name the rest."
        )
    spellings = {
        spelling: name for name, p in known.items() for spelling in (name, *p.aliases) if not p.has(Role.REQUEST)
    }
    for keyword, argument in call.keywords.items():
        name = spellings.get(keyword, keyword if "**" in known else "")
        if not name:
            hint = _suggest_keyword(keyword, [n for n in spellings if n in known])
            raise SpecError(
                f"{entry.name} has no argument {brief(argument.label or keyword)}. {hint}", place=argument.place
            )
        if name in given:
            raise SpecError(f"{name} is given twice. Keep one.", place=argument.place)
        if name != keyword:
            note(f"{keyword} is read as {name}")
        given[name] = argument
    return given


def _suggest_keyword(keyword: str, names: list[str]) -> str:
    for synonyms in ({"lr", "learning_rate"}, {"eps", "epsilon"}, {"betas", "b1", "beta1", "beta_1"}):
        if keyword in synonyms and (there := synonyms & set(names)):
            return f"Did you mean {min(there)}?"
    return suggest(keyword, names)


def rate_in(optimizer: Call) -> tuple[Argument | None, Any]:
    """The argument that is its rate, if that is written, and the default. A shared name is taken for torch's."""
    for keyword in ("lr", "learning_rate"):
        if keyword in optimizer.keywords:
            return optimizer.keywords[keyword], None
    found = registry.find(optimizer.name, "optimizer")
    for entry in (entry for entry in found if entry.framework == "torch" or len(found) == 1):
        for name, parameter in entry.parameters.items():
            if parameter.has(Role.OPTIMIZER_RATE):
                default = None if parameter.default is REQUIRED else parameter.default
                return match_arguments(optimizer, entry).get(name), default
    return None, None


def is_groups(value: Any) -> bool:
    return isinstance(value, list | tuple) and bool(value) and all(isinstance(item, Mapping) for item in value)


def invoke(entry: Entry, values: dict[str, Any]) -> Any:
    """Call the function with values by parameter name, where `*args` goes by `*` and its name."""
    if not any(name.startswith("*") for name in values):
        return entry.function(**values)
    positional = [name for name in values if name in entry.parameters and entry.parameters[name].positional]
    *fixed, rest = (values[name] for name in positional)
    return entry.function(*fixed, *rest, **{name: value for name, value in values.items() if name not in positional})
