"""Finds the call that gives a schedule's rates in another framework."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from optlab.analysis.porting.drafts import OPTIMIZER, Code, Draft, tidy, written
from optlab.analysis.porting.forms import forms_of
from optlab.analysis.porting.rates import gap_over, parting_after, peak_of, telling_steps
from optlab.analysis.porting.targets import Target
from optlab.plots.overlays import Overlay
from optlab.specs import building, registry
from optlab.specs.parameters import Role
from optlab_schedules import Schedule, SpecError
from optlab_schedules.schedule import values_at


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
    if isinstance(same := _respelt(source, target), Offer):
        yield same
    seen = set()
    for form in forms_of(source, length):
        for draft in target.native(form) if form.peak or form.kind == "flat" else ():
            if (key := (str(draft), form.peak)) not in seen:
                seen.add(key)
                yield Offer(draft, (form.peak,))


def _respelt(source: Schedule, target: Target) -> Offer | None:
    """The target's own class for what no usual form covers: a cycle, and its momentum."""
    for entry in registry.entries(target.optimizers) if source.settings and source.momentum else ():
        taken = {name: p for name, p in entry.parameters.items() if name in source.settings}
        plain = all(isinstance(value, int | float | str | tuple | None) for value in source.settings.values())
        if plain and entry.kind == "schedule" and taken.keys() == source.settings.keys():
            keywords = {name: value for name, value in source.settings.items() if value != taken[name].default}
            stands_in = any(p.has(Role.UNUSED_OPTIMIZER) for p in entry.parameters.values())
            return Offer(Draft(entry.name, (OPTIMIZER,) * stands_in, keywords), (tidy(source(0)),))
    return None


def _formula(source: Schedule, target: Target, length: int) -> Iterator[Offer]:
    curves = [group.curve for group in source.groups or [source]]
    steps = telling_steps(curves, 0, length)
    rates = [tidy(peak_of(values_at(curve, steps))) or 1.0 for curve in curves]
    if target.formula and (draft := target.formula(curves, rates, length)):
        yield Offer(draft, tuple(rates if target.wraps else rates[:1]))


def _rank(source: Schedule, offer: Offer, target: Target, steps: Any, length: int) -> tuple[float, ...] | None:
    """Lower is better: the gap in the run, what else is lost, and whether they part after the run."""
    draft = offer.draft.filled(OPTIMIZER, base_optimizer(offer)) if isinstance(offer.draft, Draft) else offer.draft
    with suppress(SpecError):
        built = building.schedule(written(draft))
        gap = gap_over(source.curve, built.curve, [steps]).largest
        if gap:  # one bad step should not outweigh all the others
            even = np.floor(np.linspace(0, length - 1, 500))
            apart = np.nan_to_num(np.abs(values_at(source.curve, even) - values_at(built.curve, even)), nan=np.inf)
            return 1, gap + 10 * float(apart.mean()) / (peak_of(values_at(source.curve, steps)) or 1.0), 1
        lost = (source.momentum is None) != (built.momentum is None) or len(source.groups) != len(built.groups)
        return 0, float(lost), float(parting_after(source.curve, built.curve, length) is not None)
    return None


def base_optimizer(offer: Offer) -> Draft:
    """A stand-in that gives a scheduler its base rates."""
    groups = [{"params": [i], "lr": rate} for i, rate in enumerate(offer.rates)]
    return Draft("torch.optim.SGD", (groups if groups[1:] else Code("params"),), {"lr": offer.rates[0]})
