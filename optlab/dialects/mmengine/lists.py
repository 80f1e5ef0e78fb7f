"""MMEngine's `param_scheduler`: members act in order while begin <= step < end, and leave their effect behind."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from optlab.dialects.scheduling import whole
from optlab.specs.calls import Argument, Call
from optlab.specs.overrides import Gaps, NoLength
from optlab_schedules import Schedule, SpecError
from optlab_schedules.curves import Curve
from optlab_schedules.errors import brief
from optlab_schedules.recursion import Turn, solve

INF = 10**9
"""MMEngine's default `end`."""


@dataclass(frozen=True)
class Acts:
    """A scheduler's turns on its own clock, and what is known of its curve."""

    turns: Sequence[Turn]
    horizon: float | None = None
    warmup: float = 0


@dataclass(frozen=True)
class Member:
    """A scheduler before it is built: its list may still fill in `end`, or convert epochs to updates."""

    build: Callable[[float, float, int], Acts]
    """Given the base value, the number of ticks from begin to end, and the ticks in each that the user counted."""
    base: float
    begin: float
    end: float
    by_epoch: bool
    convert: bool
    needs_end: bool = False
    """Its shape depends on `end`."""
    imposes: float | None = None
    """The base rate that OneCycleLR gives to those built after it."""
    target: Literal["lr", "momentum"] = "lr"


def as_call(value: Sequence[Any] | Mapping[str, Any]) -> Call:
    """A list of schedulers as one call. Members may be calls, or dicts with a `type` as in a config."""
    members = [value] if isinstance(value, Mapping) else list(value)
    calls = [_member_call(member) if isinstance(member, Mapping) else member for member in members]
    runner = any(isinstance(member, Mapping) for member in members)
    return Call("mmengine.param_scheduler", keywords={"schedulers": Argument(calls)}).given(runner=runner)


def _member_call(member: Mapping[str, Any]) -> Call:
    kind = member.get("type")
    name = kind if isinstance(kind, str) else getattr(kind, "text", "")  # a class, in a config with imports
    if not name:
        raise SpecError(f"the scheduler {brief(member)} has no type. Write one, as in dict(type='LinearLR').")
    keywords = {str(key): Argument(value) for key, value in member.items() if key not in ("type", "_scope_")}
    return Call(f"mmengine.optim.{name.rpartition('.')[2]}", keywords=keywords)


def no_epoch_length(why: str) -> Gaps:
    return Gaps(f"{why}, so the length of an epoch is needed. Give it with --steps-per-epoch N.")


def ended(member: Member, max_epochs: int | None, max_iters: int | None) -> Member:
    """The runner gives a member that has no `end` the run's."""
    end = max_epochs if member.by_epoch else max_iters
    if member.end == INF and end is None and member.needs_end:
        option = "--steps N and --steps-per-epoch N" if member.by_epoch else "--steps N"
        raise NoLength(f"a scheduler has no end, so the run's length is needed. Give {option}, or write end=N.")
    return replace(member, end=end) if member.end == INF and end is not None else member


def together(members: Sequence[Member], base: float, per_epoch: int | None, epoch: int) -> Schedule:
    """What the members make of one value. Those that count epochs advance once in `epoch` updates."""
    turns, horizons, warmup, initial = [], [], 0.0, base
    for member in members:
        if member.convert and per_epoch is None:
            raise no_epoch_length("convert_to_iter_based is set")
        stretch = per_epoch if member.convert and per_epoch else 1
        every = epoch if member.by_epoch and not member.convert else 1
        begin, end = int(member.begin * stretch), INF if member.end == INF else int(member.end * stretch)
        if end <= begin:
            raise SpecError(
                f"end is {member.end:g}, but must be after begin, which is {member.begin:g}.", argument="end"
            )
        initial = initial if member.imposes is None else member.imposes
        acts = member.build(initial, end - begin, stretch)
        turns += [
            Turn(turn.edit, begin + turn.begin, min(begin + turn.end, end), begin + turn.origin, opening, every)
            for turn in acts.turns
            if begin + turn.begin < end and (opening := turn.opening or turn.edit.opening())
        ]
        if acts.horizon is not None and begin + acts.horizon < INF:
            horizons.append(whole(np.minimum(begin + acts.horizon, end)) * every)
        if acts.warmup and begin * every <= warmup + every:
            warmup = np.maximum(warmup, np.minimum(begin + acts.warmup, end) * every)
    return Schedule(_solved(turns, base), horizon=max(horizons, default=None), warmup=warmup)


def _solved(turns: list[Turn], base: float) -> Curve:
    """They are built in the order of the list; but after an epoch's last update, those that count updates go first."""
    if all(turn.every == 1 for turn in turns):
        return solve(turns, base)
    first = base
    for a, b in (turn.opening for turn in turns if turn.begin == 0 and turn.opening):
        first = a * first + b
    opened = [replace(turn, opening=(0.0, first)) if turn.begin == 0 else turn for turn in turns]
    return solve(sorted(opened, key=lambda turn: turn.every), first)
