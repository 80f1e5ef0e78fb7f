"""`optax.schedules`. Each has its own rate, and holds its last value."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from operator import mul
from typing import Any, Literal

import numpy as np

from optlab.dialects.scheduling import Length, Span, check_paired, ignores, whole
from optlab.specs.binding import Binder
from optlab.specs.calls import Call
from optlab.specs.parameters import Count, Fraction, NonNegative, Positive, Rate
from optlab.specs.registry import dialect
from optlab.specs.request import Request
from optlab_schedules import Schedule, SpecError
from optlab_schedules.curves import (
    Clamp,
    Constant,
    Cosine,
    Curve,
    Decay,
    Exponential,
    Join,
    Piecewise,
    Polynomial,
    Ramp,
    Shift,
    at_least,
    at_most,
    warm_up,
)

PATH = "optax."


def _delayed(curve: Curve, delay: float) -> Curve:
    return Shift(Clamp(curve, low=0), delay) if delay else curve


@dialect(PATH + "constant_schedule")
def constant_schedule(value: Rate) -> Schedule:
    """One rate throughout."""
    return Schedule(Constant(value))


@dialect(PATH + "polynomial_schedule")
def polynomial_schedule(
    init_value: Rate, end_value: Rate, power: float, transition_steps: Span, transition_begin: Span = 0
) -> Schedule:
    """end + (init - end) * (1 - progress)^power. A transition of 0 steps stays at init_value for ever."""
    if not transition_steps:
        ignores("a transition of 0 steps", end_value=end_value != init_value)
        return Schedule(Constant(init_value))
    curve = _delayed(Decay(init_value, end_value, transition_steps, Polynomial(power)), transition_begin)
    last = transition_begin + transition_steps
    return Schedule(curve, warmup=last) if end_value > init_value else Schedule(curve, horizon=whole(last))


@dialect(PATH + "linear_schedule")
def linear_schedule(init_value: Rate, end_value: Rate, transition_steps: Span, transition_begin: Span = 0) -> Schedule:
    """A straight line from init_value to end_value. A transition of 0 steps stays at init_value for ever."""
    return polynomial_schedule(init_value, end_value, 1.0, transition_steps, transition_begin)


def _levels(first: float, scales: Mapping[float, float] | None) -> tuple[tuple[float, ...], tuple[float, ...]]:
    boundaries = tuple(sorted(scales or {}))
    return boundaries, tuple(accumulate(((scales or {})[step] for step in boundaries), mul, initial=first))


@dialect(PATH + "piecewise_constant_schedule")
def piecewise_constant_schedule(
    init_value: Rate, boundaries_and_scales: dict[NonNegative, NonNegative] | None = None
) -> Schedule:
    """Multiplied by each scale from its boundary on. Keras and Paddle list rates, not factors."""
    return Schedule(Piecewise(*_levels(init_value, boundaries_and_scales)))


@dialect(PATH + "exponential_decay")
def exponential_decay(
    init_value: Rate,
    transition_steps: Span,
    decay_rate: NonNegative,
    transition_begin: Span = 0,
    staircase: bool = False,
    end_value: Rate | None = None,
) -> Schedule:
    """init * decay_rate^((n - begin) / transition_steps), as far as end_value. A decay_rate of 0 means no decay."""
    if not transition_steps or not decay_rate:
        ignores("a transition_steps or decay_rate of 0", **{"the decay": True})
        return Schedule(Constant(init_value))
    curve = _delayed(init_value * Exponential(decay_rate, transition_steps, staircase), transition_begin)
    return Schedule(curve if end_value is None else (at_least if decay_rate < 1 else at_most)(curve, end_value))


@dialect(PATH + "cosine_decay_schedule")
def cosine_decay_schedule(
    init_value: Rate, decay_steps: Length, alpha: NonNegative = 0.0, exponent: float = 1.0
) -> Schedule:
    """Half a cosine from init_value to alpha * init_value; torch's climbs again, and this one holds."""
    decay = Decay(init_value, alpha * init_value, decay_steps, Cosine() ** exponent)
    return Schedule(decay, horizon=whole(decay_steps))


@dialect(PATH + "piecewise_interpolate_schedule")
def piecewise_interpolate_schedule(
    interpolate_type: Literal["linear", "cosine"],
    init_value: Rate,
    boundaries_and_scales: dict[Count, NonNegative] | None = None,
) -> Schedule:
    """Lines or half cosines between levels. Each scale multiplies the level before."""
    boundaries, levels = _levels(init_value, boundaries_and_scales)  # type: ignore[arg-type]
    if not boundaries:
        return Schedule(Constant(init_value))
    shape = Cosine() if interpolate_type == "cosine" else Polynomial()
    stretches = zip(pairwise(levels), pairwise((0, *boundaries)), strict=True)
    pieces = [Decay(start, end, last - first, shape) for (start, end), (first, last) in stretches]
    warmup = boundaries[0] if levels[1] > levels[0] else 0
    curve = Join((*pieces, Constant(levels[-1])), boundaries)
    return Schedule(curve, horizon=whole(boundaries[-1]) or None, warmup=warmup)


@dialect(PATH + "linear_onecycle_schedule")
def linear_onecycle_schedule(
    transition_steps: Length,
    peak_value: Rate,
    pct_start: Fraction = 0.3,
    pct_final: Fraction = 0.85,
    div_factor: Positive = 25.0,
    final_div_factor: Positive = 1e4,
) -> Schedule:
    """Up from peak / div_factor, down to it again at pct_final, then on down by final_div_factor. No momentum."""
    scales = {
        int(pct_start * transition_steps): div_factor,
        int(pct_final * transition_steps): 1 / div_factor,
        transition_steps: 1 / final_div_factor,
    }
    return piecewise_interpolate_schedule("linear", peak_value / div_factor, scales)  # type: ignore[arg-type]


@dialect(PATH + "cosine_onecycle_schedule")
def cosine_onecycle_schedule(
    transition_steps: Length,
    peak_value: Rate,
    pct_start: Fraction = 0.3,
    div_factor: Positive = 25.0,
    final_div_factor: Positive = 1e4,
) -> Schedule:
    """Peaks at int(pct_start * steps) and ends at `steps`, each one update later than torch's. No momentum."""
    scales = {int(pct_start * transition_steps): div_factor, int(transition_steps): 1 / (div_factor * final_div_factor)}
    return piecewise_interpolate_schedule("cosine", peak_value / div_factor, scales)


@dialect(PATH + "warmup_constant_schedule")
def warmup_constant_schedule(init_value: Rate, peak_value: Rate, warmup_steps: Span) -> Schedule:
    """A line up to peak_value, then flat. A warmup of 0 steps stays at init_value for ever."""
    if not warmup_steps:
        ignores("a warmup of 0 steps", peak_value=peak_value != init_value)
        return Schedule(Constant(init_value))
    return Schedule(Ramp(init_value, peak_value, warmup_steps), warmup=warmup_steps)


@dialect(PATH + "warmup_cosine_decay_schedule")
def warmup_cosine_decay_schedule(
    init_value: Rate,
    peak_value: Rate,
    warmup_steps: Span,
    decay_steps: Length,
    end_value: Rate = 0.0,
    exponent: float = 1.0,
) -> Schedule:
    """A line up, then half a cosine. decay_steps includes the warmup; Keras's comes after it."""
    if decay_steps <= warmup_steps:
        raise SpecError(
            f"decay_steps is {decay_steps:g}, but includes the warmup of {warmup_steps:g} steps. Make it longer.",
            argument="decay_steps",
        )
    decay = Decay(peak_value, end_value if peak_value else 0.0, decay_steps - warmup_steps, Cosine() ** exponent)
    curve = warm_up(Ramp(init_value, peak_value, warmup_steps), warmup_steps, decay)
    return Schedule(curve, horizon=whole(decay_steps), warmup=warmup_steps)


@dialect(PATH + "warmup_exponential_decay_schedule")
def warmup_exponential_decay_schedule(
    init_value: Rate,
    peak_value: Rate,
    warmup_steps: Span,
    transition_steps: Span,
    decay_rate: NonNegative,
    transition_begin: Span = 0,
    staircase: bool = False,
    end_value: Rate | None = None,
) -> Schedule:
    """A line up, then exponential_decay, whose clock starts after the warmup."""
    decay = exponential_decay(peak_value, transition_steps, decay_rate, transition_begin, staircase, end_value)
    return Schedule(warm_up(Ramp(init_value, peak_value, warmup_steps), warmup_steps, decay.curve), warmup=warmup_steps)


@dialect(PATH + "sgdr_schedule")
def sgdr_schedule(cosine_kwargs: list[dict[str, Any]]) -> Schedule:
    """One warmup_cosine_decay_schedule after another, each from a dict of its arguments."""
    if not cosine_kwargs:
        raise SpecError("cosine_kwargs is empty. Give a dict for each cycle.", argument="cosine_kwargs")
    binder = Binder(Request("schedule"))
    cycles = [binder.bind(Call(PATH + "warmup_cosine_decay_schedule").given(**kwargs)) for kwargs in cosine_kwargs]
    *restarts, end = accumulate(cycle.settings["decay_steps"] for cycle in cycles)
    curve = Join(tuple(cycle.curve for cycle in cycles), tuple(restarts))
    return Schedule(curve, horizon=whole(end), warmup=cycles[0].warmup)


@dialect(PATH + "join_schedules")
def join_schedules(schedules: list[Schedule], boundaries: Sequence[Span]) -> Schedule:
    """Each schedule takes over at its boundary, with its own clock at 0."""
    check_paired(boundaries, schedules, "boundaries", "schedules")
    first, last, begin = schedules[0], schedules[-1], boundaries[-1] if boundaries else 0
    return Schedule(
        Join(tuple(schedule.curve for schedule in schedules), tuple(boundaries)),
        horizon=last.horizon and whole(begin + last.horizon),
        warmup=np.minimum(first.warmup, boundaries[0]) if boundaries else first.warmup,
    )
