"""Compares two schedules: the rate and the momentum of each parameter group."""

from collections.abc import Iterator
from dataclasses import replace

from optlab.analysis.porting.rates import Gap, Progress, gap_between, pairs_of, span_of
from optlab.analysis.porting.verdicts import Diff, Difference
from optlab.plots.overlays import Overlay
from optlab_schedules import Schedule
from optlab_schedules.curves import Constant, Curve
from optlab_schedules.schedule import values_at


def compare_schedules(a: Schedule, b: Schedule, progress: Progress = None) -> Diff:
    length, notes = span_of(a, b)
    differences: list[Difference] = []
    rates: list[Gap] = []
    others: list[Gap] = []
    if a.groups and b.groups and len(a.groups) != len(b.groups):
        differences.append(Difference("groups", len(a.groups), len(b.groups)))
    for label, ours, theirs in pairs_of(a, b):
        rates.append(gap_between(ours.curve, theirs.curve, length, progress))
        differences += _values(f"{label}lr", ours.curve, theirs.curve, rates[-1])
        if ours.momentum and theirs.momentum:
            others.append(gap_between(ours.momentum, theirs.momentum, length, progress))
            differences += _values(f"{label}momentum", ours.momentum, theirs.momentum, others[-1])
        elif ours.momentum or theirs.momentum:
            others.append(Gap(0))
            differences.append(
                Difference(f"{label}momentum", *("cycled" if s.momentum else None for s in (ours, theirs)))
            )
        if ours.beta2 != theirs.beta2:
            others.append(Gap(0))
            differences.append(Difference(f"{label}beta2", ours.beta2, theirs.beta2))
    parted = [gap for gap in rates if gap.first is not None] or [gap for gap in others if gap.first is not None]
    worst = max(parted, key=lambda gap: gap.largest, default=Gap())
    return Diff(
        "schedule",
        same=not differences,
        differences=(*_arguments(a, b), *differences) if differences else (),
        first_step=min((gap.first or 0 for gap in parted), default=None),
        max_gap=worst.largest,
        max_gap_step=worst.at,
        steps=length,
        notes=tuple(notes),
        rates=Overlay((replace(a, run_length=length), replace(b, run_length=length))),
    )


def _values(name: str, a: Curve, b: Curve, gap: Gap) -> Iterator[Difference]:
    """Where they first part, and where they are furthest apart."""
    constant = isinstance(a, Constant) and isinstance(b, Constant)
    for step in dict.fromkeys([gap.first, gap.at]):
        if step is not None:
            yield Difference(name if constant else f"{name}({step})", *(float(values_at(c, step)) for c in (a, b)))


def _arguments(a: Schedule, b: Schedule) -> Iterator[Difference]:
    """Of two calls to one function. The arguments of different functions need not mean the same."""
    if list(a.settings) != list(b.settings):
        return
    for name, ours in a.settings.items():
        if isinstance(ours, Schedule) and isinstance(theirs := b.settings[name], Schedule):
            yield from _arguments(ours, theirs)
        elif ours != b.settings[name] and not (isinstance(ours, tuple) and any(isinstance(s, Schedule) for s in ours)):
            yield Difference(name, ours, b.settings[name])
