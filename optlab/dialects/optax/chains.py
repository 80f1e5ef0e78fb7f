"""Puts optax's transformations together. A chain that spells a known rule becomes that rule, and so equals it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any

import numpy as np

from optlab.optimizers import Optimizer
from optlab.rules.chain import AddDecay, Chain, Change, Times, Transformed, Trust
from optlab.rules.decay import coupled, decoupled
from optlab.rules.exclusion import ByMask
from optlab.rules.rmsprop import RMSprop
from optlab.rules.rule import Rule
from optlab.rules.sgd import SGD
from optlab.rules.trust import Lamb, Lars
from optlab.specs.notes import note
from optlab_schedules import Schedule, SpecError
from optlab_schedules.curves import Constant, Curve
from optlab_schedules.errors import brief
from optlab_schedules.schedule import values_at

MAX_LINKS = 100

type Mask = bool | dict[str, Any] | None
type Names = Mapping[str, str]

_DESCEND = Times(-1.0, by_rate=True)


@dataclass(frozen=True)
class Link:
    """A gradient transformation that is not a whole optimizer."""

    stage: Rule
    slots: Names = field(default=frozendict(), compare=False)
    rate: Schedule | float | None = None
    """What the stage takes as the optimizer's rate."""


NOTHING = Link(SGD())


def masked(mask: Mask, marked: Rule, rest: Rule) -> Rule:
    if isinstance(mask, dict):
        return ByMask(frozendict(_flat(mask)), marked, rest) if marked != rest else rest
    return rest if mask is False else marked


def _flat(mask: dict[str, Any], path: str = "") -> Iterator[tuple[str, bool]]:
    for key, value in mask.items():
        name = path + str(key).replace("/", ".")
        if isinstance(value, dict):
            yield from _flat(value, name + ".")
        elif isinstance(value, bool):
            yield name, value
        else:
            raise SpecError(f"the mask has {brief(repr(value))} for {brief(name)}. Write True or False.")


def chained(*parts: Link | Optimizer) -> Optimizer:
    given = tuple(link for part in parts for link in _links(part) if link != NOTHING)
    if len(given) > MAX_LINKS:
        raise SpecError(f"a chain may have {MAX_LINKS} transformations at most. Shorten this one.")
    clips = [link.stage for link in takewhile(lambda link: isinstance(link.stage, Transformed), given)]
    links, rate, factor = _with_one_rate(_merged(given[len(clips) :]))
    stages = [link.stage for link in links]
    if rule := _known(stages):
        # Past the rate, a buffer holds steps, which point the other way.
        turned = stages.index(_DESCEND) if _DESCEND in stages else len(links)
        slots = {slot: "-" * (i > turned) + name for i, link in enumerate(links) for slot, name in link.slots.items()}
    else:
        rule, slots = Chain(tuple(stages)), _numbered(links)
    before = tuple(clip.transform for clip in clips if isinstance(clip, Transformed))
    return Optimizer(
        rule,
        rate,
        slots,
        before,
        rate_factor=None if factor == 1 else Constant(factor),
        count_slot="count",
        stages=given,
    )


def whole(rule: Rule, rate: Schedule | float, slots: Names) -> Optimizer:
    """An optimizer whose rate is more than a last factor."""
    return chained(Link(Change(rule), slots, rate))


def _links(part: Link | Optimizer) -> tuple[Link, ...]:
    if isinstance(part, Optimizer) and not part.stages:
        raise SpecError(f"{part.name} is no transformation of optax's. Write optax's own.")
    return part.stages if isinstance(part, Optimizer) else (part,)


def _curve(rate: Schedule | float) -> Curve:
    return rate.curve if isinstance(rate, Schedule) else Constant(rate)


def _product(a: Schedule | float | None, b: Schedule | float | None) -> Schedule | float | None:
    if a is None or b is None:
        return b if a is None else a
    if isinstance(a, Schedule):
        return a if not isinstance(b, Schedule) and b == 1 else replace(a, curve=a.curve * _curve(b))
    return _product(b, a) if isinstance(b, Schedule) else a * b


def _merged(links: Iterable[Link]) -> list[Link]:
    """Factors that follow each other, as one."""
    merged: list[Link] = []
    for link in links:
        if merged and isinstance(link.stage, Times) and isinstance(last := merged[-1].stage, Times):
            link = Link(Times(last.factor * link.stage.factor), rate=_product(merged.pop().rate, link.rate))
        merged.append(link)
    return merged


def _with_one_rate(links: list[Link]) -> tuple[list[Link], Schedule | float, float]:
    """One link follows the optimizer's rate: a whole optimizer, or else the last schedule, or else the last factor.

    Also gives that rate, and a constant beside it, which stays when the rate is replaced.
    """
    scales = [i for i, link in enumerate(links) if isinstance(link.stage, Times)]
    wholes = [i for i, link in enumerate(links) if isinstance(link.stage, Change)]
    if len(wholes) > 1:
        raise SpecError("two whole optimizers in one chain are not computed. Keep one.")
    if not scales and not wholes:
        return _with_one_rate([*links, Link(Times(1.0))])
    ranked = sorted(scales, key=lambda i: (isinstance(links[i].rate, Schedule), links[i].rate is not None))
    lead, signs = (wholes or ranked)[-1], [-1.0] * len(wholes)
    links, rate, constant = list(links), links[lead].rate, 1.0
    for i in scales:
        sign, size, times = _factors(links[i])
        if i == lead:
            links[i], rate, constant = Link(Times(sign, by_rate=True)), size, times
        else:
            links[i] = Link(Times((size.curve if isinstance(size, Schedule) else size) * (sign * times)))
        signs.append(sign)
    if np.prod(signs) > 0:
        note("nothing in this chain negates the update, so it climbs the loss; scale_by_learning_rate would")
    assert rate is not None
    return links, rate, constant


def _factors(link: Link) -> tuple[float, Schedule | float, float]:
    """A sign, a rate and a positive constant."""
    assert isinstance(link.stage, Times)
    factor: Any = link.stage.factor
    sign, size = -1.0 if factor < 0 else 1.0, link.rate
    if size is None:
        return sign, abs(factor), 1.0
    if isinstance(size, Schedule):  # `scale_by_schedule(lambda n: -...)` brings the sign itself
        early = values_at(size.curve, np.array([[0], [1], [10], [1000]]))
        if (early <= 0).all() and (early < 0).any():
            return -sign, replace(size, curve=size.curve * -1.0), abs(factor)
    return sign, size, abs(factor)


def _known(stages: Sequence[Rule]) -> Rule | None:
    """The rule that these stages spell, if there is one."""

    def scaling(stage: Rule) -> bool:
        """It reads neither the parameter nor the rate."""
        return not isinstance(stage, Times | AddDecay | Trust | Transformed | Change | ByMask)

    if any(isinstance(stage, AddDecay) and isinstance(stage.decay, Curve) for stage in stages):
        return None
    decays: Any = [stage.decay for stage in stages if isinstance(stage, AddDecay)] or [0.0]
    match stages:
        case [Change(rule)]:
            return rule
        case [Times(-1.0, True)]:
            return SGD()
        case [Times(-1.0, True), SGD() as trace]:
            return replace(trace, lr_in_buffer=True)
        case [Trust() as trust, Times(-1.0, True), SGD() as trace] | [
            AddDecay(),
            Trust() as trust,
            Times(-1.0, True),
            SGD() as trace,
        ]:
            return Lars(replace(trace, lr_in_buffer=True), trust.coefficient, decays[0], trust.eps)
        case [RMSprop() as rule, Times(-1.0, True), SGD() as trace]:
            return replace(rule, descent=replace(trace, lr_in_buffer=True))
        case [RMSprop() as rule, SGD() as trace, Times(-1.0, True)]:
            return replace(rule, descent=trace)
        case [AddDecay(), *rest] if inner := _known(rest):
            return coupled(inner, decays[0])
        case [rule, Times(-1.0, True)] | [rule, AddDecay(), Times(-1.0, True)] if scaling(rule):
            return decoupled(rule, decays[0])
        case [rule, Trust(1.0, 0.0), Times(-1.0, True)] | [rule, AddDecay(), Trust(1.0, 0.0), Times(-1.0, True)] if (
            scaling(rule)
        ):
            return Lamb(rule, decays[0])
    return None


def _numbered(links: Sequence[Link]) -> dict[str, str]:
    """Slot names for a `Chain`. The second stage to use a name gets `trace_2`."""
    names, uses = {}, Counter[str]()
    for i, link in enumerate(links):
        uses.update({name.removeprefix("-") for name in link.slots.values()})
        for slot, name in link.slots.items():
            use = uses[name.removeprefix("-")]
            names[f"{i}.{slot}"] = f"{name}_{use}" if use > 1 else name
    return names
