"""Parameter groups: which tensors belong to each, and the optimizer that each gets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

from optlab.specs.calls import Argument, Call, Unknown, leaves
from optlab.specs.checks import checked
from optlab.specs.parameters import Parameters, Rate, Role
from optlab_schedules.curves import Constant
from optlab_schedules.errors import SpecError, suggest

if TYPE_CHECKING:
    from optlab.optimizers import Optimizer
    from optlab.specs.binding import Binder
    from optlab.specs.registry import Entry


@dataclass(frozen=True)
class Group:
    members: tuple[str | int, ...]
    """Positions, names, patterns such as `*.bias`, or modules such as `model.head`."""
    optimizer: Optimizer

    def holds(self, position: int, name: str) -> bool:
        return any(member == position if isinstance(member, int) else _names(member, name) for member in self.members)


def _names(member: str, name: str) -> bool:
    # A model's own variable (`model` in `model.head`) is no part of its tensors' names.
    spellings = {member, member.partition(".")[2]} - {""}
    return any(fnmatchcase(name, spelling) or name.startswith(spelling + ".") for spelling in spellings)


def assign(groups: Sequence[Group], names: Sequence[str]) -> list[int]:
    """The group of each tensor. Where no group names any tensor, and they are as many, they pair up in order."""
    found = [[i for i, group in enumerate(groups) if group.holds(at, name)] for at, name in enumerate(names)]
    if not any(found) and len(groups) in (1, len(names)):
        return [at % len(groups) for at in range(len(names))]
    for name, homes in zip(names, found, strict=True):
        if len(homes) != 1:
            raise SpecError(
                f"tensor {name or '(unnamed)'} is in {len(homes)} parameter groups, and must be in one. "
                "List each group's tensors by name or position, as in {'params': ['w', 'b']} or {'params': [0, 1]}."
            )
    return [homes[0] for homes in found]


def grouped(
    binder: Binder,
    call: Call,
    entry: Entry,
    given: Mapping[str, Argument],
    key: str,
    kind: Parameters,
    whole: Optimizer,
) -> Optimizer:
    """Bind the call once more for each group, with the group's settings in place of its own."""
    place, groups = given[key].place, []
    rate = next(name for name, parameter in entry.parameters.items() if parameter.has(Role.OPTIMIZER_RATE))
    allowed = kind.keys or [name for name in entry.parameters if name != key]
    for group in given[key].value:
        settings = {name: value for name, value in group.items() if name not in ("params", "name")}
        for name in settings.keys() - set(allowed):
            raise SpecError(
                f"a parameter group of {entry.name} cannot set {name}. {suggest(str(name), allowed)}", place=place
            )
        factor = settings.pop(rate, None) if kind.rate_multiplies else None
        arguments = {name: Argument(value, place, uses=frozenset({"lr"})) for name, value in settings.items()}
        member = replace(binder).build(call, entry, {**given, **arguments})
        if factor is not None:
            member = replace(member, rate_factor=Constant(checked(rate, binder.resolved(factor, rate, place), Rate)))
        groups.append(Group(tuple(map(_member, leaves(group.get("params", [])))), member))
    return replace(
        whole, groups=tuple(groups), settings={**whole.settings, "groups": [g.optimizer.settings for g in groups]}
    )


def _member(value: Any) -> str | int:
    if isinstance(value, Call):
        return value.name.removesuffix(".parameters")
    return value.text if isinstance(value, Unknown) else value if isinstance(value, int) else str(value)
