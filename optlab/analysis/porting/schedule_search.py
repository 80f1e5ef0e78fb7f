"""Finds the call that gives a schedule's rates in another framework."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from optlab.analysis.porting.drafts import OPTIMIZER, PARAMS, Code, Draft, call, tidy, written
from optlab.analysis.porting.forms import forms_of
from optlab.analysis.porting.rates import gap_between, gap_over, parting_after, peak_of, telling_steps
from optlab.analysis.porting.targets import Target
from optlab.plots.overlays import Overlay
from optlab.specs import building, registry
from optlab.specs.calls import leaves
from optlab.specs.parameters import Role
from optlab_schedules import Schedule, SpecError
from optlab_schedules.curves import Array
from optlab_schedules.schedule import values_at

_CONFIRMED = 2**22  # up to this length a fit on the sample is confirmed at every step, while there is still a choice


@dataclass(frozen=True)
class Offer:
    draft: Draft | Code
    rates: tuple[float, ...]
    """Each group's base rate."""

    @property
    def scales(self) -> bool:
        """Whether it is a scheduler that takes an optimizer, and scales its rate."""
        return isinstance(self.draft, Draft) and OPTIMIZER in self.draft.arguments

    @property
    def standalone(self) -> str:
        """As text that gives the rates by itself: a scheduler gets a stand-in for its optimizer."""
        groups = [{"params": [i], "lr": rate} for i, rate in enumerate(self.rates)]
        stand_in = call("torch.optim.SGD", groups if groups[1:] else PARAMS, lr=self.rates[0])
        return written(self.draft.filled(OPTIMIZER, stand_in) if isinstance(self.draft, Draft) else self.draft)


class _Misfit(NamedTuple):
    """The less, the better, in this order."""

    gap: float
    """Within the run."""
    loses_more: bool = False
    """A cycled momentum, or parameter groups."""
    parts_later: bool = False


def ported_schedule(source: Schedule, target: Target, alone: bool = True) -> Offer:
    """A form of the framework's own if one fits, else a lambda, else the nearest.

    Unless it stands `alone`, it will hold its optimizer's call, and so can name the optimizer only once.
    """
    length = Overlay((source,)).length
    steps = telling_steps([source.curve], 0, length)
    natives = [o for o in _natives(source, target, length) if alone or written(o.draft).count("(optimizer") < 2]
    ranked = _ranked(source, natives, steps, length)
    fits_so_far = any(not (misfit.gap or misfit.loses_more) for misfit, _ in ranked)
    if not fits_so_far or (any(ranked[-1][0]) and not source.steps):
        ranked += _ranked(source, _formula(source, target, length), steps, length)
    if not ranked:
        raise SpecError(f"{target.name} has no schedule that comes near {source.name}. Choose another --to.")
    return min(ranked, key=lambda pair: pair[0])[1]


def _ranked(source: Schedule, offers: Iterable[Offer], steps: Array, length: int) -> list[tuple[_Misfit, Offer]]:
    """Up to the first that fits in every way."""
    ranked = []
    for offer in offers:
        with suppress(SpecError):  # the framework refuses it
            ranked.append((misfit := _misfit(source, offer, steps, length), offer))
            if not any(misfit):
                break
    return ranked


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
    is_writable = all(isinstance(value, int | float | str | Draft | None) for value in leaves(settings))
    if not settings or not is_writable:
        return
    for entry in registry.entries(target.optimizers):
        known = {name: p for name, p in entry.parameters.items() if not p.has(Role.IGNORED)}
        stands_in = known.pop("optimizer", None)
        needs_rate = stands_in and stands_in.has(Role.BASE_RATE)
        if entry.kind == "schedule" and list(known) == list(settings) and not needs_rate:
            given = {name: value for name, value in settings.items() if value != known[name].default}
            lists = {name: list(value) for name, value in given.items() if isinstance(value, tuple)}
            yield Draft(entry.name, (OPTIMIZER,) * bool(stands_in), given | lists)


def _formula(source: Schedule, target: Target, length: int) -> Iterator[Offer]:
    curves = [group.curve for group in source.groups or [source]]
    steps = telling_steps(curves, 0, length)
    rates = [tidy(peak_of(values_at(curve, steps))) or 1.0 for curve in curves]
    if target.formula and (draft := target.formula(curves, rates, length)):
        yield Offer(draft, tuple(rates if target.wraps else rates[:1]))


def _misfit(source: Schedule, offer: Offer, steps: Array, length: int) -> _Misfit:
    built = building.schedule(offer.standalone)
    wanted, got = source.curve, built.curve
    gap = gap_over(wanted, got, [steps]).largest
    if not gap and length <= _CONFIRMED:
        gap = gap_between(wanted, got, length).largest
    if gap:  # one bad step should not outweigh all the others
        peak, stretches = peak_of(values_at(wanted, steps)), np.split(np.floor(np.linspace(0, length - 1, 500)), 20)
        typical = np.mean([min(gap_over(wanted, got, [stretch], peak).largest, 10) for stretch in stretches])
        return _Misfit(min(gap, 10) + 10 * float(typical))
    loses_more = (source.momentum is None) != (built.momentum is None) or len(source.groups) != len(built.groups)
    return _Misfit(0.0, loses_more, parting_after(wanted, got, length) is not None)
