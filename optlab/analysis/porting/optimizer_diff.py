"""Compares two optimizers. Updates that differ prove a difference; updates that agree prove sameness only if every
setting that differs is one that they would have shown."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from optlab.analysis.porting.rates import MAX_COMPARED, Progress, telling_steps
from optlab.analysis.porting.schedule_diff import compare_schedules
from optlab.analysis.porting.settings import ALWAYS_FELT, Settings, differing, is_number, settings_of, shown
from optlab.analysis.porting.verdicts import Diff, Difference
from optlab.optimizers import Optimizer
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
    count = max(len(a.members), len(b.members))
    theirs = b.members
    if sorted(map(repr, _tensors(a))) == sorted(map(repr, _tensors(b))) and len(set(_tensors(a))) == count:
        theirs = [b.members[_tensors(b).index(tensors)] for tensors in _tensors(a)]
    elif a.groups and b.groups and (len(a.groups) != len(b.groups) or any(o != a.members[0] for o in a.members)):
        counted = len(a.groups) != len(b.groups)
        odd = Difference("groups", *(len(o.groups) if counted else " | ".join(_tensors(o)) for o in (a, b)))
        return _together(a, b, theirs, sparse, progress, [odd] * (odd.a != odd.b))
    return _together(a, b, theirs, sparse, progress, [])


def _tensors(optimizer: Optimizer) -> list[str]:
    return [", ".join(sorted(map(str, group.members))) for group in optimizer.groups]


def _together(
    a: Optimizer, b: Optimizer, theirs: list[Optimizer], sparse: bool, progress: Progress, more: list[Difference]
) -> Diff:
    """Group with group. An optimizer with no groups stands for all of the other's."""
    count, ours = max(len(a.members), len(theirs)), a.members
    each = [
        _compare(ours[min(i, len(ours) - 1)], theirs[min(i, len(theirs) - 1)], sparse, progress) for i in range(count)
    ]
    scopes = ["each group" if o.clips_by_group and len(o.groups) > 1 else "all groups" for o in (a, b)]
    if scopes[0] != scopes[1] and any("clip_global_norm" in settings_of(member) for member in ours):
        more = [*more, Difference("clip_global_norm over", *scopes)]
    labelled = [d._replace(setting=f"group {i}: {d.setting}") for i, own in enumerate(each) for d in own.differences]
    return replace(
        max(each, key=lambda own: (own.max_gap, not own.same)),
        same=not more and all(own.same for own in each),
        differences=(*more, *labelled),
        first_step=min((own.first_step for own in each if own.first_step is not None), default=None),
        notes=tuple(dict.fromkeys(text for own in each for text in own.notes)),
    )


def _compare(a: Optimizer, b: Optimizer, sparse: bool, progress: Progress) -> Diff:
    rates = compare_schedules(_rates(a), _rates(b), progress)
    ours, theirs = _settings(a), _settings(b)
    names = differing(ours, theirs)
    listed = [Difference(name, shown(ours, name, theirs), shown(theirs, name, ours)) for name in names]
    a, b = _runnable(a), _runnable(b)
    dense = probing.partings(a, b, _sizes(ours, theirs), _stretches(a.schedule, rates)) if names else []
    agree = all(each.step is None for each in dense)
    unfelt = [name for name in names if not _would_show(name, ours, theirs)]
    # Nothing can make up for one number that differs alone, however little.
    alone = len(names) == 1 and is_number(ours.get(names[0], theirs.get(names[0]))) and rates.same
    made_up_for = "gradient_scale" in names and all(isinstance(each.schedule.curve, Constant) for each in (a, b))
    same = agree and not unfelt and not alone and (rates.same or made_up_for)

    notes = list(rates.notes)
    rows, on_rows = _sparse(a, b, probes=agree and rates.same)
    if sparse or _is_for_sparse(a, ours) or _is_for_sparse(b, theirs):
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


def _sizes(*settings: Settings) -> list[float]:
    """The usual sizes; and beyond them, those that reach every epsilon and every clip."""
    numbers = [(name, value) for each in settings for name, value in each.items() if is_number(value) and value > 0]
    small = [size for name, eps in numbers if name.startswith("eps") for size in (eps, eps**0.5) if size < 5e-10]
    large = [10 * limit for name, limit in numbers if name.startswith("clip") and 10 < limit < 1e100]
    return sorted({*probing.SIZES, *(float(f"{size:.0e}") for size in small + large)})


def _stretches(schedule: Schedule, rates: Diff) -> list[int]:
    """Where to run some updates: at the start, where the rate first and most changes, and where the rates part."""
    assert rates.steps
    for length in (rates.steps, *[MAX_COMPARED] * (schedule.steps is None)):  # an open-ended one may turn much later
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


def _is_for_sparse(optimizer: Optimizer, settings: Settings) -> bool:
    """Nobody gets a lazy Adam without asking for it."""
    return optimizer.sparse.required or (optimizer.sparse.absent == "skip" and settings["rule"] == "Adam")


def _sparse(a: Optimizer, b: Optimizer, probes: bool) -> tuple[list[Difference], list[probing.Parting]]:
    """How they differ on sparse gradients. With `probes` they agree on dense ones, so computing can tell."""
    ours, theirs = a.sparse, b.sparse
    listed = [Difference("dense gradients", *("refused" if s.required else "taken" for s in (ours, theirs)))]
    listed, found = listed * (ours.required != theirs.required), []
    for field, name in (("absent", "absent rows"), ("repeats", "repeated rows")):
        ways = [getattr(each, field) for each in (ours, theirs)]
        clipped = field == "repeats" and ours.clips_listed != theirs.clips_listed and bool(a.before)
        if ways[0] == ways[1] and not clipped:
            continue
        if probes and not {"refuse"} & {ours.absent, theirs.absent, *ways}:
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
