"""Writes the call that computes the same in another framework, and checks it by reading it back."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Unpack

from optlab.analysis.porting.drafts import OPTIMIZER, PARAMS, RATE, Draft, written
from optlab.analysis.porting.rates import top_rate
from optlab.analysis.porting.reading import Only, subject
from optlab.analysis.porting.schedule_diff import compare_schedules
from optlab.analysis.porting.schedule_search import Offer, ported_schedule
from optlab.analysis.porting.targets import TARGETS, Target
from optlab.analysis.porting.verdicts import Diff, Difference, told_apart
from optlab.specs import building, registry
from optlab.specs.checks import checked
from optlab.specs.overrides import Overrides
from optlab.specs.parameters import Parameters
from optlab.specs.request import RunOptions
from optlab.specs.sources import Spec
from optlab_schedules import Schedule, SpecError
from optlab_schedules.curves import Constant
from optlab_schedules.errors import brief, suggest
lazy from optlab.analysis.porting.optimizer_diff import compare_optimizers
lazy from optlab.analysis.porting.optimizer_search import candidates, refitted
lazy from optlab.analysis.porting.settings import settings_of
lazy from optlab.optimizers import Optimizer

_MOST_REASONS = 6


@dataclass(frozen=True)
class Conversion:
    spec: str
    lr: float | None
    """The base rate that the optimizer needs, where the call is a scheduler that scales it."""
    check: Diff
    """The source against what `spec` computes."""
    notes: tuple[str, ...]

    @property
    def exact(self) -> bool:
        return self.check.same


def convert(
    spec: Spec | Schedule | Optimizer,
    to: str,
    *,
    steps: int | None = None,
    schedule: Spec | Schedule | None = None,
    only: Only = None,
    lr: Any = None,
    overrides: building.Given = None,
    **options: Unpack[RunOptions],
) -> Conversion:
    """The call, or the Model Garden config, that computes the same in `to`; or the nearest, with the reason.

    An optimizer takes its schedule, clips and decay along. With `only="schedule"`, just the rates are converted.
    """
    if not isinstance(to, str) or to.lower() not in TARGETS:
        raise SpecError(f"cannot convert to {brief(repr(to))}. {suggest(str(to), TARGETS)}")
    target, shared = TARGETS[to.lower()], Overrides.of(overrides)
    run: dict[str, Any] = {"lr": lr, "steps": steps, **options}
    given, rates_only = subject(spec, shared, run), checked("only", only, Only) is not None
    if schedule is None and (rates_only or not given.has_optimizer):
        rates = building.schedule(given.rates, overrides=shared, **run)
        if given.unread and not rates_only:
            raise given.refusal("convert")
        return _schedule(rates, target)
    if isinstance(given.spec, Schedule):
        raise SpecError("--schedule drives an optimizer, and this is a schedule. Leave it out.")
    optimizer = building.optimizer(given.spec, schedule, shared, **run)
    if rates_only:
        return _schedule(replace(optimizer.schedule, notes=optimizer.notes), target)
    return _optimizer(optimizer, target)


def _on_own_clock(source: Schedule, target: Target) -> tuple[Schedule, list[str]]:
    if source.feedback:
        raise SpecError(
            f"{source.name} follows the loss, and only a curve can be converted. Convert the optimizer alone."
        )
    if source.unit == "step":
        return source, []
    if target.counts_updates:
        raise SpecError(f"this schedule counts epochs, and {target.name} counts updates. Add --steps-per-epoch N.")
    return replace(source, unit="step"), ["advance the schedule once an epoch, as the source does"]


def _schedule(given: Schedule, target: Target) -> Conversion:
    source, notes = _on_own_clock(given, target)
    offer = ported_schedule(source, target)
    text, rates = target.text(offer.draft), offer.rates if offer.scales else ()
    back = building.schedule(offer.standalone if rates else text, steps=source.run_length)
    check = compare_schedules(replace(source, settings={}), replace(back, horizon=source.horizon))
    if rates:
        notes.append(f"give the optimizer{"'s groups" * (len(rates) > 1)} lr={', '.join(map(written, rates))}")
    notes += _verdict(check, target, text)
    return Conversion(text, rates[0] if rates else None, check, (*given.notes, *notes))


def _optimizer(given: Optimizer, target: Target) -> Conversion:
    rates, notes = _on_own_clock(given.schedule, target)
    source = given.with_rates(lambda _, member: replace(member.base_schedule, unit="step"))
    constant = all(isinstance(each.curve, Constant) and not each.momentum for each in rates.groups or [rates])
    offer = None if constant else ported_schedule(rates, target, alone=False)
    tried = []
    for text in _texts(source, offer, target):
        try:
            back = building.optimizer(text, steps=rates.run_length)
        except SpecError:
            continue
        back = back.with_rates(lambda _, member: replace(member.base_schedule, horizon=rates.horizon))
        tried.append((text, compare_optimizers(source, back)))
        if tried[-1][1].same:
            break
    if not tried:
        rule = settings_of(source)["rule"]
        raise SpecError(f"{target.name} has no optimizer like {rule}. `optlab list optimizers` shows what each has.")
    text, check = min(tried, key=lambda pair: (not pair[1].same, 0 if source.groups else _remoteness(pair[1])))
    lr = offer.rates[0] if offer and offer.scales else None
    notes += [*_verdict(check, target, text), *_loop_clips(source, target)]
    if "{'params': " in text:
        notes.append("each group's params are named as in the source; put the tensors themselves there")
    return Conversion(text, lr, check, (*given.notes, *notes))


def _remoteness(check: Diff) -> float:
    """The gaps on all sizes of gradient count, so that a fit on the usual ones is not given up for the tiniest."""
    return round(sum(min(each.first, 1) + min(each.later, 1) for each in check.gradients), 2)


def _texts(source: Optimizer, offer: Offer | None, target: Target) -> Iterator[str]:
    """Each candidate for the optimizer, put together with its rate or its schedule."""
    rates = list(offer.rates) if offer and target.wraps else [top_rate(each.schedule) for each in source.members]
    for draft in candidates(source.members[0], target):
        whole = _with_groups(draft, source, rates, target)
        if offer is None:
            yield target.text(whole.filled(RATE, rates[0]))
        elif target.wraps and isinstance(offer.draft, Draft):
            yield target.text(offer.draft.filled(OPTIMIZER, whole.filled(RATE, rates[0])))
        else:
            yield target.text(whole.filled(RATE, offer.draft))


def _with_groups(draft: Draft, source: Optimizer, rates: list[float], target: Target) -> Draft:
    """Where the call takes parameter groups, each gets the arguments in which it departs from the first."""
    known = registry.resolve(draft.name).parameters
    marker = next((mark for parameter in known.values() if (mark := parameter.mark(Parameters))), None)
    if len(source.groups) < 2 or marker is None or len(rates) != len(source.groups):
        return draft
    groups = []
    for group, rate in zip(source.groups, rates, strict=True):
        own = refitted(draft.name, group.optimizer, target)
        values = {name: own.keywords.get(name, known[name].default) for name in {**draft.keywords, **own.keywords}}
        odd = {name: v for name, v in values.items() if v != draft.keywords.get(name, known[name].default)}
        if rate != rates[0]:
            key = next(name for name, value in draft.keywords.items() if value is RATE)
            odd[key] = rate / rates[0] if marker.rate_multiplies else rate
        groups.append({"params": list(group.members), **odd})
    return draft.filled(PARAMS, groups)


def _loop_clips(source: Optimizer, target: Target) -> Iterator[str]:
    settings = settings_of(source)
    for name, function in (("clip_value", "clip_grad_value_"), ("clip_global_norm", "clip_grad_norm_")):
        if function in target.withheld and isinstance(settings.get(name), int | float):
            yield f"clip in the loop, before each step: torch.nn.utils.{function}(params, {settings[name]})"


def _verdict(check: Diff, target: Target, text: str) -> Iterator[str]:
    """What the reading back found."""
    yield from (note.replace("in the first", "in the source").replace("in the second", "here") for note in check.notes)
    for module, line in (("math.", "import math"), ("jnp.", "import jax.numpy as jnp")):
        if module in text:
            yield f"the lambda needs `{line}`"
    if not check.same:
        yield f"{target.name} has no exact form, so this is the nearest: it is {check.summary}"
        yield from map(_reason, check.differences[:_MOST_REASONS])


def _reason(difference: Difference) -> str:
    ours, theirs = told_apart(difference.a, difference.b)
    return f"{difference.setting}: {ours} in the source; {theirs} here"
