"""Compares two schedules: the rate and the momentum of each parameter group."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from optlab.analysis.porting.rates import (
    MAX_COMPARED,
    Gap,
    Progress,
    gap_between,
    gap_over,
    parting_after,
    telling_steps,
)
from optlab.analysis.porting.verdicts import Diff, Difference
from optlab.plots.overlays import Overlay
from optlab_schedules import Schedule
from optlab_schedules.curves import Constant, Curve
from optlab_schedules.schedule import values_at


def compare_schedules(a: Schedule, b: Schedule, progress: Progress = None) -> Diff:
    length, notes = _span(a, b)
    differences: list[Difference] = []
    rates: list[Gap] = []
    others: list[Gap] = []
    if a.groups and b.groups and len(a.groups) != len(b.groups):
        differences.append(Difference("groups", len(a.groups), len(b.groups)))
    for i, (ours, theirs) in enumerate(_groups(a, b)):
        label = f"group {i}: " if a.groups or b.groups else ""
        rates.append(gap_between(ours.curve, theirs.curve, length, progress))
        differences += _values(f"{label}lr", ours.curve, theirs.curve, rates[-1])
        if ours.momentum and theirs.momentum:
            others.append(gap_between(ours.momentum, theirs.momentum, length, progress))
            differences += _values(f"{label}momentum", ours.momentum, theirs.momentum, others[-1])
        elif ours.momentum or theirs.momentum:
            others.append(Gap(0))
            cycled = ("cycled" if each.momentum else None for each in (ours, theirs))
            differences.append(Difference(f"{label}momentum", *cycled))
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


def side_by_side[T](ours: Sequence[T], theirs: Sequence[T]) -> list[tuple[T, T]]:
    """The last of the shorter list stands for the rest."""
    count = max(len(ours), len(theirs))
    return [(ours[min(i, len(ours) - 1)], theirs[min(i, len(theirs) - 1)]) for i in range(count)]


def _groups(a: Schedule, b: Schedule) -> list[tuple[Schedule, Schedule]]:
    return side_by_side(a.groups or [a], b.groups or [b])


def _span(a: Schedule, b: Schedule) -> tuple[int, list[str]]:
    """How many steps to compare, and notes on that: the run's, or with no length as many as it takes them to part."""
    shown = Overlay((a, b))
    length, units = shown.length, f"{shown.unit}s"
    if a.run_length and b.run_length:
        unequal = f"the runs have {a.run_length:,} and {b.run_length:,} {units}; the longer is compared"
        return length, [unequal] * (a.run_length != b.run_length)
    curves = [(x.curve, y.curve) for x, y in _groups(a, b)]
    curves += [(x.momentum, y.momentum) for x, y in _groups(a, b) if x.momentum and y.momentum]
    open_ended, assumed = not shown.steps, "nothing gives the run's length, so"
    if any(gap_over(x, y, [telling_steps([x, y], 0, length)]).largest for x, y in curves):
        return length, [f"{assumed} {length:,} {units} are compared"] * open_ended
    late = min((step for x, y in curves if (step := parting_after(x, y, length)) is not None), default=None)
    if late is None:
        sampled = open_ended and any(x != y for x, y in curves)
        return length, [f"{assumed} later {units} were sampled too, and agree"] * sampled
    if not open_ended:
        return length, [f"in a run longer than {length:,} {units} they would part, by {late:,}"]
    longer = max(min(2 * late, MAX_COMPARED), late + 1)
    return longer, [f"{assumed} {longer:,} {units} are compared"]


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
