"""Finds the call that gives a schedule's rates in another framework."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from optlab.analysis.porting.drafts import OPTIMIZER, Code, Draft, tidy, written
from optlab.analysis.porting.forms import forms_of
from optlab.analysis.porting.rates import gap_between, gap_over, parting_after, peak_of, telling_steps
from optlab.analysis.porting.targets import Target
from optlab.plots.overlays import Overlay
from optlab.specs import building, registry
from optlab.specs.calls import leaves
from optlab.specs.parameters import Role
from optlab_schedules import Schedule, SpecError
from optlab_schedules.schedule import values_at

_CONFIRMED = 2**22  # up to this length a fit on the sample is confirmed at every step, while there is still a choice


@dataclass(frozen=True)
class Offer:
    draft: Draft | Code
    rates: tuple[float, ...]
    """Each group's base rate."""


def ported_schedule(source: Schedule, target: Target, alone: bool = True) -> Offer:
    """A form of the framework's own if one fits, else a lambda, else the nearest.

    Unless it stands `alone`, it will hold its optimizer's call, and so can name the optimizer only once.
    """
    length = Overlay((source,)).length
    steps = telling_steps([source.curve], 0, length)
    natives = [o for o in _natives(source, target, length) if alone or written(o.draft).count("(optimizer") < 2]
    ranked = []
    for offers in (natives, _formula(source, target, length)):
        for offer in offers:
            if (rank := _rank(source, offer, target, steps, length)) is not None:
                if not any(rank):
                    return offer
                ranked.append((rank, offer))
        if source.steps and any(not any(rank[:-1]) for rank, _ in ranked):
            break  # it differs only once the run is over
    if not ranked:
        raise SpecError(f"{target.name} has no schedule that comes near {source.name}. Choose another --to.")
    return min(ranked, key=lambda pair: pair[0])[1]


def _natives(source: Schedule, target: Target, length: int) -> Iterator[Offer]:
    seen = set()
    for form in forms_of(source, length):
        for draft in target.native(form) if form.peak or form.kind == "flat" else ():
            if (key := (str(draft), form.peak)) not in seen:
                seen.add(key)
                yield Offer(draft, (form.peak,))
    yield from (Offer(draft, (tidy(source(0)),)) for draft in _respelt(source, target))


def _respelt(source: Schedule, target: Target) -> Iterator[Draft]:
    """The source's own arguments, wherever the target has the same ones: a cycle with its momentum, say."""
    settings = {
        name: next(_respelt(value, target), value) if isinstance(value, Schedule) else value
        for name, value in source.settings.items()
    }
    if not settings or not all(
        isinstance(v, int | float | str | Draft | None) for v in leaves(list(settings.values()))
    ):
        return
    for entry in registry.entries(target.optimizers):
        known = {name: p for name, p in entry.parameters.items() if not p.has(Role.IGNORED)}
        stands_in = known.pop("optimizer", None)
        if (
            entry.kind == "schedule"
            and list(known) == list(settings)
            and not (stands_in and stands_in.has(Role.BASE_RATE))
        ):
            given = {name: value for name, value in settings.items() if value != known[name].default}
            lists = {name: list(value) for name, value in given.items() if isinstance(value, tuple)}
            yield Draft(entry.name, (OPTIMIZER,) * bool(stands_in), given | lists)


def _formula(source: Schedule, target: Target, length: int) -> Iterator[Offer]:
    curves = [group.curve for group in source.groups or [source]]
    steps = telling_steps(curves, 0, length)
    rates = [tidy(peak_of(values_at(curve, steps))) or 1.0 for curve in curves]
    if target.formula and (draft := target.formula(curves, rates, length)):
        yield Offer(draft, tuple(rates if target.wraps else rates[:1]))


def _rank(source: Schedule, offer: Offer, target: Target, steps: Any, length: int) -> tuple[float, ...] | None:
    """Lower is better: the gap in the run, what else is lost, and whether they part after the run."""
    draft = offer.draft.filled(OPTIMIZER, base_optimizer(offer)) if isinstance(offer.draft, Draft) else offer.draft
    peak = peak_of(values_at(source.curve, steps))
    with suppress(SpecError):
        built = building.schedule(written(draft))
        gap = gap_over(source.curve, built.curve, [steps]).largest
        gap = gap or (gap_between(source.curve, built.curve, length).largest if length <= _CONFIRMED else 0.0)
        if gap:  # one bad step should not outweigh all the others
            even = np.floor(np.linspace(0, length - 1, 500))
            typical = np.mean(
                [min(gap_over(source.curve, built.curve, [part], peak).largest, 10) for part in np.split(even, 20)]
            )
            return 1, min(gap, 10) + 10 * float(typical), 1
        lost = (source.momentum is None) != (built.momentum is None) or len(source.groups) != len(built.groups)
        return 0, float(lost), float(parting_after(source.curve, built.curve, length) is not None)
    return None


def base_optimizer(offer: Offer) -> Draft:
    """A stand-in that gives a scheduler its base rates."""
    groups = [{"params": [i], "lr": rate} for i, rate in enumerate(offer.rates)]
    return Draft("torch.optim.SGD", (groups if groups[1:] else Code("params"),), {"lr": offer.rates[0]})
