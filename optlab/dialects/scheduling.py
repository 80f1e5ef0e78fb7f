"""What the schedulers of several frameworks have in common."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Annotated, Literal, TypedDict

import numpy as np

from optlab.specs.calls import Kind
from optlab.specs.notes import NoEffect, note
from optlab.specs.parameters import FromRequest, Range
from optlab_schedules import Schedule, SpecError
from optlab_schedules.curves import (
    Clock,
    Constant,
    Cosine,
    Curve,
    Decay,
    Exponential,
    Join,
    Polynomial,
    Repeat,
    Shift,
    Triangle,
    shifted,
    until,
)
from optlab_schedules.schedule import MAX_STEP
lazy from optlab_schedules.feedback import Watcher

type Length = Annotated[float, Range(0, MAX_STEP, open_low=True)]
"""A number of steps that divides. Scripts often compute one as a share of the run, so it need not be whole."""
type Span = Annotated[float, Range(0, MAX_STEP)]
"""The same, where it may be 0."""
type LastStep = Annotated[int, Range(-1)]
"""The step that a resumed run has done, or -1."""
type Shrink = Annotated[float, Range(0, 1, open_high=True)]
type StartFactor = Annotated[float, Range(0, 1, open_low=True)]
type Strategy = Literal["cos", "linear"]
type ScaleMode = Literal["cycle", "iterations"]

ANNEALING: dict[str, Curve] = {"cos": Cosine(), "linear": Polynomial()}


class Losses(TypedDict, total=False):
    """What a scheduler that follows the loss needs to know of the request."""

    metric: FromRequest[Sequence[float] | None]
    kind: FromRequest[Kind]
    optimizer_rate_is: FromRequest[str]


def check_sorted(boundaries: Sequence[float], name: str = "boundaries") -> None:
    for earlier, later in pairwise(boundaries):
        if later < earlier:
            raise SpecError(f"{name} must rise, but {later:g} follows {earlier:g}. Sort them.", argument=name)


def check_paired(boundaries: Sequence[float], values: Sequence[object], name: str, what: str) -> None:
    """One value before each of the boundaries, which are called `name`, and one after the last."""
    if len(values) != len(boundaries) + 1:
        message = f"{len(boundaries)} {name} need {len(boundaries) + 1} {what}, not {len(values)}. Add or remove some."
        raise SpecError(message, argument=name)
    check_sorted(boundaries, name)


def ignores(who: str, **arguments: object) -> None:
    """Note each of these arguments that the user wrote to no avail. Pass a false value for one that was not."""
    for name in (name for name, written in arguments.items() if written):
        note(NoEffect(f"{who} ignores {name}, so it has no effect"))


def whole(steps: float) -> int:
    """A horizon. Of a sweep's, the longest."""
    return int(np.ceil(np.asarray(steps).max()))


def starting_from(value: float, curve: Curve) -> Curve:
    """The curve, except that update 0 has this value."""
    if np.allclose(curve(np.float64(0)), value, rtol=1e-15, atol=0):
        return curve
    return Join((Constant(value), Shift(curve, -1)), (1,))


def raises_past(last: float, curve: Curve, who: str) -> Curve:
    note(f"{who} raises an error past step {last:.0f}; later rates are NaN")
    return until(last, curve)


def resumed(schedule: Schedule, last_step: int) -> Schedule:
    """The schedule of a run that goes on after `last_step`."""
    if last_step < 0:
        return schedule
    done = last_step + 1
    note(f"this run is resumed, so its update 0 is step {done} of the schedule")
    return replace(
        schedule,
        curve=Shift(schedule.curve, -done),
        momentum=schedule.momentum and Shift(schedule.momentum, -done),
        horizon=schedule.horizon and max(whole(schedule.horizon - done), 1),
        warmup=np.maximum(schedule.warmup - done, 0),
    )


def following(watcher: Watcher, losses: Losses) -> Schedule:
    """The schedule that follows the given metric, or else the loss of a run."""
    if (metric := losses.get("metric")) is not None:
        return Schedule(watcher.replay(np.asarray(metric, float).tolist()), horizon=len(metric))
    if losses.get("kind") == "schedule" and not losses.get("optimizer_rate_is"):
        raise SpecError(
            "a scheduler such as ReduceLROnPlateau follows the loss, so it has no curve of its own. "
            "Give it a series with --metric FILE, or use it in `optlab run --schedule`."
        )
    return Schedule(Constant(watcher.rate), feedback=watcher)


def one_cycle(levels: Sequence[float], share: float, steps: int, strategy: Strategy, argument: str) -> Curve:
    """Through three or four levels. The first phase ends at share * steps - 1, unrounded, and the last at steps - 1."""
    top = share * steps - 1
    if top == 0:
        message = f"{argument} makes the first phase one step long, and the framework then divides by 0. Change it."
        raise SpecError(message, argument=argument)
    ends = [0.0, *(top * i for i in range(1, len(levels) - 1)), steps - 1]
    begins = [0.0, *(np.maximum(np.floor(end) + 1, 0) for end in ends[1:-1])]
    phases = [
        shifted(Decay(start, stop, last - first, ANNEALING[strategy], hold=False), first - begin)
        for (start, stop), (first, last), begin in zip(pairwise(levels), pairwise(ends), begins, strict=True)
    ]
    return Join(tuple(phases), tuple(begins[1:]))


def linear_decay(steps: float) -> Curve:
    """max(0, (steps - n) / max(1, steps))."""
    return Decay(np.minimum(steps, 1), 0.0, steps, Polynomial()) if steps > 0 else Constant(0.0)


def cyclic(up: float, down: float | None, mode: str, gamma: float, scale: Curve | None, by: ScaleMode) -> Curve:
    """Smith's triangles, between 0 and 1. `scale`, of the cycle from 1 or of the step, takes the place of `mode`."""
    down = up if down is None else down
    triangles = Repeat(Triangle(up, down), up + down)
    if scale is not None:
        return triangles * (Clock(Shift(scale, -1), 1, up + down) if by == "cycle" else scale)
    modes = {
        "triangular": triangles,
        "triangular2": replace(triangles, scale=0.5),
        "exp_range": triangles * Exponential(gamma),
    }
    if mode not in modes:
        raise SpecError(f"mode is {mode!r}, but must be one of {', '.join(map(repr, modes))}.", argument="mode")
    ignores(f"mode {mode!r}", gamma=mode != "exp_range" and gamma != 1)
    return modes[mode]
