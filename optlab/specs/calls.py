"""The small tree that every form of input is read into."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from optlab_schedules.schedule import Unit

type Kind = Literal["schedule", "optimizer", "problem"]


@dataclass(frozen=True)
class Unknown:
    """A value that the spec does not give. That is an error only if a number depends on it."""

    text: str
    names: tuple[str, ...] = ()
    """The free names that would give it."""
    reason: str = ""
    """What to tell the user instead, where no name would."""


@dataclass(frozen=True)
class Argument:
    value: Any
    """Plain data, which may hold a Call, a Formula or an Unknown."""
    place: str = ""
    label: str = ""
    """What the user calls it, if not by its keyword: a config's dotted key."""
    uses: frozenset[str] = frozenset()
    """The overrides that went into the value, which therefore do not replace it."""


@dataclass(frozen=True)
class Call:
    name: str
    arguments: tuple[Argument, ...] = ()
    keywords: Mapping[str, Argument] = frozendict()
    place: str = ""
    label: str = ""
    """The dotted key of the config block that holds the keywords."""

    def given(self, **keywords: Any) -> Call:
        """The same call with these keywords too. A plain value takes the call's own place."""
        wrapped = {k: v if isinstance(v, Argument) else Argument(v, self.place) for k, v in keywords.items()}
        return replace(self, keywords={**self.keywords, **wrapped})


@dataclass(frozen=True)
class Recipe:
    """What a config or script says about a run.

    With no `schedule`, the optimizer's rate is the schedule. A torch-like scheduler leaves out its `optimizer`
    argument, or holds the optimizer's call there.
    """

    optimizer: Call | None = None
    schedule: Any = None
    """A Call, a Formula, or a list of MMEngine's calls."""
    rate: Argument | None = None
    """The base rate, where it is known without `optimizer`."""
    steps: int | None = None
    epochs: int | None = None
    steps_per_epoch: int | None = None
    unit: Unit = "step"
    """What advances the schedule."""
    ticks_per_update: int = 1
    ticks_ahead: int = 0
    """How often the schedule has advanced before the first update."""
    finish: Callable[[Any], Any] | None = None
    """What the stack does around its optimizer, such as clipping: from the bound optimizer to the one that runs."""
    uses_lr: bool = False
    """`--lr`, or the optimizer's rate, has gone into it by name."""
    typed: bool = False
    """It is one expression, kept in `schedule` whatever it turns out to be."""


def leaves(value: Any) -> Iterator[Any]:
    """Everything in plain data, without entering calls."""
    if isinstance(value, list | tuple | Mapping):
        for item in (*value, *value.values()) if isinstance(value, Mapping) else value:
            yield from leaves(item)
    else:
        yield value
