"""What SequentialLR and ChainedScheduler make of their members, which all act on one optimizer.

Members are taken to have been built in the order in which they are listed.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from optlab.dialects.torch.shared import Multiplier
from optlab.specs.notes import note
from optlab_schedules import Schedule, SpecError
from optlab_schedules.curves import Curve, Undefined
from optlab_schedules.edits import Change, Edit, Overwrite, Rescale
lazy from optlab_schedules.recursion import Turn, solve

_ZERO = np.float64(0)


@dataclass(frozen=True)
class Single:
    """One scheduler."""

    edit: Edit
    restart: float | None = 1.0
    """The share of the base rate that it starts from at its milestone. None: it acts as at any other step."""
    momentum: Curve | None = None
    offers: float | None = None
    """The rate that CyclicLR gives the optimizer, which is the base rate of all if it is built first."""
    imposes: tuple[float, ...] = ()
    """What OneCycleLR keeps in the optimizer. The first is the base rate of those built after it."""
    counts_calls: bool = False
    """SWALR keeps a count of its own, which a list does not always reset."""


@dataclass(frozen=True)
class Listed:
    """Members that act in turn between `milestones`, or without those all at every step."""

    members: tuple[Member, ...]
    milestones: tuple[float, ...] | None = None


type Member = Single | Listed


def members_of(schedules: Sequence[Schedule]) -> tuple[Member, ...]:
    if not schedules:
        raise SpecError("schedulers is empty. List at least one.", argument="schedulers")
    for schedule in schedules:
        if not isinstance(schedule.member, Single | Listed | Multiplier):
            raise SpecError(
                f"schedulers holds {schedule.name}. List only torch's own, which follow the step and are not resumed.",
                argument="schedulers",
            )
    members = (schedule.member for schedule in schedules)
    return tuple(Single(Rescale(m.factor, base=m.rate), None) if isinstance(m, Multiplier) else m for m in members)


def singles(member: Member) -> Iterator[Single]:
    if isinstance(member, Single):
        yield member
    else:
        for inner in member.members:
            yield from singles(inner)


def curves_of(listed: Listed, rate: float) -> tuple[Curve, Curve | None]:
    """The rate and the momentum, given the optimizer's rate."""
    _check_shared(listed)
    optimizer = _Optimizer(rate)
    built = optimizer.build(listed)
    spells = [(turn, momentum) for turn, momentum in _spells(built, 0, np.inf, ahead=0) if turn.begin < turn.end]
    rates = _from_start([turn for turn, _ in spells], optimizer.rate)
    cycling = [replace(turn, edit=Overwrite(curve), opening=None) for turn, curve in spells if curve is not None]
    return rates, None if optimizer.momentum is None else _from_start(cycling, optimizer.momentum)


def _from_start(turns: list[Turn], value: float) -> Curve:
    """What the turns make of the value that the constructors left for update 0."""
    return solve([replace(turn, opening=(0.0, value)) if turn.begin == 0 else turn for turn in turns], value)


def _check_shared(listed: Listed) -> None:
    """Refuse the lists in which torch's schedulers spoil each other's state."""
    cycles = [single.imposes for single in singles(listed) if single.imposes]
    if any(cycle != cycles[0] for cycle in cycles):
        message = "in torch, the OneCycleLRs in schedulers would all use the last one's rates. Give them the same."
        raise SpecError(message, argument="schedulers")
    cycling = [bool(single.imposes) for single in singles(listed) if single.momentum is not None]
    if cycling != sorted(cycling):
        message = "in torch, a CyclicLR replaces the momenta of an earlier OneCycleLR. Give one cycle_momentum=False."
        raise SpecError(message, argument="schedulers")
    lists = [member for member in (listed, *listed.members) if isinstance(member, Listed)]
    if lists[1:] and any(step % 1 for inner in lists for step in inner.milestones or ()):
        raise SpecError("milestones must be whole where a list holds a list. Round them.", argument="milestones")
    if counters := [single for single in singles(listed) if single.counts_calls]:
        direct = any(member is counters[0] for member in listed.members)
        if counters[1:] or not direct or any(step % 1 for step in listed.milestones or ()):
            message = "schedulers may hold one SWALR, outside any inner list, and then needs whole milestones."
            raise SpecError(message, argument="schedulers")


def _restart(single: Single) -> Change | None:
    return None if single.restart is None else (0.0, single.edit.base * single.restart)


def _spells(member: Member, begin: float, end: float, ahead: int) -> Iterator[tuple[Turn, Curve | None]]:
    """When each scheduler acts, with its momentum. A list inside a SequentialLR has been stepped `ahead` already."""
    if isinstance(member, Single):
        yield Turn(member.edit, begin, end, origin=begin), member.momentum
    elif member.milestones is None:
        for inner in member.members:
            yield from _spells(inner, begin, end, ahead)
    else:
        first = bisect_right(member.milestones, ahead)
        edges = [0, *(min(float(np.ceil(step)) - ahead, end) for step in member.milestones), end]
        yield from _spells(member.members[first], 0, edges[first + 1], ahead + 1)
        for i in range(first + 1, len(member.members)):
            inner, start, stop = member.members[i], edges[i], edges[i + 1]
            if isinstance(inner, Single):
                opening = None if member.milestones[i - 1] % 1 else _restart(inner)
                yield Turn(inner.edit, start, stop, start, opening), inner.momentum
            elif start < stop:
                note(f"torch raises an error at step {start:.0f}, where a list inside a list begins; the rest is NaN")
                yield Turn(Overwrite(Undefined()), start, end), None
                return


@dataclass
class _Optimizer:
    """Follows what the constructors do to the optimizer, to find each base rate and the rate of update 0."""

    rate: Any
    initial: Any = None
    momentum: Any = None

    def build(self, member: Member) -> Member:
        if isinstance(member, Listed):
            member = replace(member, members=tuple(map(self.build, member.members)))
            if member.milestones is not None:
                self.rate = self.initial
                self._begin(member.members[bisect_right(member.milestones, 0)])
            return member
        self.rate = self.rate if member.offers is None else member.offers
        self.initial = member.imposes[0] if member.imposes else self.rate if self.initial is None else self.initial
        member = replace(member, edit=replace(member.edit, base=self.initial))
        self._apply(member, member.edit.opening() if member.offers is None else (0.0, self.initial))
        return member

    def _begin(self, member: Member, nested: bool = False) -> None:
        """SequentialLR starts its first member again. A list does not know to hold back, and takes a whole step."""
        if isinstance(member, Single):
            self._apply(member, member.edit(_ZERO) if nested else member.edit.opening())
        elif member.milestones is None:
            for inner in member.members:
                self._begin(inner, nested=True)
        else:
            index = bisect_right(member.milestones, 1)
            if not isinstance(inner := member.members[index], Single):
                raise SpecError("schedulers holds lists three deep. Write them as one list.", argument="schedulers")
            restarts = index and member.milestones[index - 1] == 1
            self._apply(inner, (restarts and _restart(inner)) or inner.edit(_ZERO))

    def _apply(self, single: Single, change: Change) -> None:
        self.rate = change[0] * self.rate + change[1]
        self.momentum = self.momentum if single.momentum is None else single.momentum(_ZERO)
