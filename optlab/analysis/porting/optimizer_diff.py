"""Compares two optimizers. Updates that differ prove a difference; updates that agree prove sameness only if every
setting that differs is one that they would have shown."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from optlab.analysis.porting.rates import MAX_COMPARED, Progress, telling_steps
from optlab.analysis.porting.schedule_diff import compare_schedules, side_by_side
from optlab.analysis.porting.settings import ALWAYS_FELT, Settings, differing, is_lazy, settings_of, shown
from optlab.analysis.porting.verdicts import Diff, Difference
from optlab.optimizers import Optimizer
from optlab.specs.swept import is_number
from optlab_schedules import Schedule
from optlab_schedules.curves import Constant, Piecewise
from optlab_schedules.schedule import values_at
lazy from optlab.analysis.porting import probing

_SPARSE = {
    "zero": "updated as if their gradient were 0",
    "skip": "left alone",
    "sum": "summed first",
    "square_first": "squared separately",
    "in_turn": "applied in turn",
    "refuse": "refused",
}


def compare_optimizers(a: Optimizer, b: Optimizer, sparse: bool = False, progress: Progress = None) -> Diff:
    if not (a.groups or b.groups):
        return _compare(a, b, sparse, progress)
    pairs, more = _paired(a, b)
    each = [_compare(ours, theirs, sparse, progress) for ours, theirs in pairs]
    scopes = ["each group" if o.clips_by_group and len(o.groups) > 1 else "all groups" for o in (a, b)]
    if scopes[0] != scopes[1] and any("clip_global_norm" in settings_of(member) for member in a.members):
        more = [*more, Difference("clip_global_norm over", *scopes)]
    labelled = [d._replace(setting=f"group {i}: {d.setting}") for i, own in enumerate(each) for d in own.differences]
    return replace(
        max(each, key=lambda own: (own.max_gap, not own.same)),
        same=not more and all(own.same for own in each),
        differences=(*more, *labelled),
        first_step=min((own.first_step for own in each if own.first_step is not None), default=None),
        notes=tuple(dict.fromkeys(text for own in each for text in own.notes)),
    )


def _paired(a: Optimizer, b: Optimizer) -> tuple[list[tuple[Optimizer, Optimizer]], list[Difference]]:
    """Groups by their tensors, or else in order; and how the grouping differs. No groups stand for all."""
    ours, theirs = ([", ".join(sorted(map(str, group.members))) for group in each.groups] for each in (a, b))
    if sorted(ours) == sorted(set(theirs)) and len(ours) == len(theirs):
        return [(own, b.members[theirs.index(tensors)]) for own, tensors in zip(a.members, ours, strict=True)], []
    pairs = side_by_side(a.members, b.members)
    if ours and theirs and len(ours) != len(theirs):
        return pairs, [Difference("groups", len(ours), len(theirs))]
    if ours and theirs and ours != theirs and any(member != a.members[0] for member in a.members):
        return pairs, [Difference("groups", " | ".join(ours), " | ".join(theirs))]
    return pairs, []


def _compare(a: Optimizer, b: Optimizer, sparse: bool, progress: Progress) -> Diff:
    rates = compare_schedules(_rates(a), _rates(b), progress)
    ours, theirs = _settings(a), _settings(b)
    names = differing(ours, theirs)
    listed = [Difference(name, shown(ours, name, theirs), shown(theirs, name, ours)) for name in names]
    a, b = _runnable(a), _runnable(b)
    dense = probing.partings(a, b, probing.sizes_for(a, b), _stretches(a.schedule, rates)) if names else []
    agree = all(each.step is None for each in dense)
    unfelt = [name for name in names if not _would_show(name, ours, theirs)]
    # Nothing can make up for one number that differs alone, however little.
    alone = len(names) == 1 and is_number(ours.get(names[0], theirs.get(names[0]))) and rates.same
    made_up_for = "gradient_scale" in names and all(isinstance(each.schedule.curve, Constant) for each in (a, b))
    same = agree and not unfelt and not alone and (rates.same or made_up_for)

    notes = list(rates.notes)
    rows, on_rows = _sparse(a, b, probes=agree and rates.same)
    if sparse or any(each.sparse.required or is_lazy(each) for each in (a, b)):
        same, listed, dense = same and not rows, listed + rows, dense + on_rows
    else:
        notes += [
            f"with sparse gradients, {d.setting} are {d.a} in the first and {d.b} in the second"
            for d in rows
            if same and "refused" not in d
        ]
    if same:
        notes += _only_at_this_rate(a, b, names)
        return Diff("optimizer", True, steps=rates.steps, notes=tuple(notes), rates=rates.rates)
    parted = [each for each in dense if each.step is not None]
    found = replace(rates, kind="optimizer", same=False, differences=(*listed, *rates.differences), notes=tuple(notes))
    if not parted or not (names or rates.same):
        return found
    first = min(step for step in (rates.first_step, *(each.step for each in parted)) if step is not None)
    largest = max(rates.max_gap, *(max(each.first, each.later) for each in parted))
    return replace(found, first_step=first, max_gap=largest, gradients=tuple(dense))


def _rates(optimizer: Optimizer) -> Schedule:
    """What a schedule does to the betas is among the settings."""
    return replace(optimizer.schedule, feedback=None, beta2=None, name=optimizer.schedule.name or optimizer.name)


def _settings(optimizer: Optimizer) -> Settings:
    feedback = optimizer.schedule.feedback
    follows = {"lr follows": type(feedback).__name__} if feedback else {}
    own = {f"plateau_{name}": value for name, value in vars(feedback).items()} if feedback else {}
    return settings_of(optimizer) | follows | own


def _runnable(optimizer: Optimizer) -> Optimizer:
    return replace(optimizer, rate=replace(optimizer.base_schedule, feedback=None, unit="step"))


def _would_show(name: str, ours: Settings, theirs: Settings) -> bool:
    if name == "weight_decay" and (name in ours) != (name in theirs):
        return False  # it may be too faint to show, and nothing else stands in for it
    plain = all(isinstance(each.get(name), int | float | str | None) for each in (ours, theirs))
    return plain and name.partition(" (")[0] in ALWAYS_FELT


def _stretches(schedule: Schedule, rates: Diff) -> list[int]:
    """Where to run some updates: at the start, where the rate first and most changes, and where the rates part."""
    assert rates.steps
    further = [] if schedule.steps else [MAX_COMPARED]  # an open-ended one may turn much later
    for length in (rates.steps, *further):
        n = telling_steps([schedule.curve], 1, length)
        with np.errstate(all="ignore"):
            changes = np.nan_to_num(np.abs(values_at(schedule.curve, n) - values_at(schedule.curve, n - 1)))
        if changes.any():
            break
    turns = [int(n[(changes > 0).argmax()]), int(n[changes.argmax()])] if changes.any() else []
    late = [step for step in (*turns, rates.max_gap_step) if step and step >= probing.UPDATES - 1]
    return [0, *sorted({step - probing.UPDATES // 4 for step in late})]


def _only_at_this_rate(a: Optimizer, b: Optimizer, names: list[str]) -> Iterator[str]:
    if names and a.schedule(0) and a.schedule(0) == b.schedule(0):
        cut = partial(replace, rate=Schedule(a.schedule(0) * Piecewise((2,), (1.0, 0.1))), rate_factor=None)
        if probing.partings(cut(a), cut(b), [1.0])[0].step is not None:
            yield (
                f"they agree only at a constant rate, as they differ in {' and '.join(names)}; "
                "with a schedule (--schedule) they part"
            )


def _sparse(a: Optimizer, b: Optimizer, probes: bool) -> tuple[list[Difference], list[probing.Parting]]:
    """How they differ on sparse gradients. With `probes` they agree on dense ones, so computing can tell."""
    ours, theirs = a.sparse, b.sparse
    listed, found = [], []
    if ours.required != theirs.required:
        listed.append(Difference("dense gradients", *("refused" if s.required else "taken" for s in (ours, theirs))))
    for field, name in (("absent", "absent rows"), ("repeats", "repeated rows")):
        ways = [getattr(each, field) for each in (ours, theirs)]
        clipped = field == "repeats" and ours.clips_listed != theirs.clips_listed and bool(a.before)
        if ways[0] == ways[1] and not clipped:
            continue
        if probes and "refuse" not in (ours.absent, theirs.absent, *ways):
            (parting,) = probing.partings(a, b, [1.0], rows=field)  # type: ignore[arg-type]
            if parting.step is None:
                continue
            found.append(replace(parting, gradient=f"sparse, {name}"))
        words = [
            _SPARSE[way] + " after clipping" * (clipped and s.clips_listed)
            for way, s in zip(ways, (ours, theirs), strict=True)
        ]
        if field == "absent" or "refuse" not in (ours.absent, theirs.absent):
            listed.append(Difference(name, *words))
    return listed, found
