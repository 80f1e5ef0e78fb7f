"""The `learning_rate` and `warmup` blocks. An `offset` is subtracted from the step, and the result is not clamped."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from optlab.dialects.keras import schedules as keras
from optlab.dialects.scheduling import check_sorted
from optlab.specs.parameters import Count, Ignored, NonNegative, Rate, Steps
from optlab.specs.registry import dialect
from optlab_schedules import Schedule, SpecError
from optlab_schedules.curves import (
    Clamp,
    Constant,
    Cosine,
    Curve,
    Decay,
    Join,
    Polynomial,
    PowerLaw,
    Ramp,
    Shift,
    Undefined,
    at_most,
    warm_up,
)


def _offset(schedule: Schedule, offset: int) -> Schedule:
    if not offset:
        return schedule
    return replace(
        schedule, curve=Shift(schedule.curve, offset), horizon=schedule.horizon and schedule.horizon + offset
    )


@dialect("garden.constant")
def constant(learning_rate: Rate = 0.1, *, name: Ignored = None) -> Schedule:
    """One rate throughout."""
    return Schedule(Constant(learning_rate))


@dialect("garden.stepwise")
def stepwise(boundaries: list[int], values: list[Rate], offset: int = 0, *, name: Ignored = None) -> Schedule:
    """A boundary step still takes the earlier value."""
    return _offset(keras.piecewise_constant_decay(boundaries, values), offset)


@dialect("garden.exponential")
def exponential(
    initial_learning_rate: Rate,
    decay_steps: Steps,
    decay_rate: NonNegative,
    staircase: bool = False,
    offset: int = 0,
    *,
    name: Ignored = None,
) -> Schedule:
    """Keras's ExponentialDecay. Before the offset it lies above the initial rate."""
    return _offset(keras.exponential_decay(initial_learning_rate, decay_steps, decay_rate, staircase), offset)


@dialect("garden.polynomial")
def polynomial(
    initial_learning_rate: Rate,
    decay_steps: Steps,
    end_learning_rate: Rate = 1e-4,
    power: float = 1.0,
    cycle: bool = False,
    offset: int = 0,
    *,
    name: Ignored = None,
) -> Schedule:
    """Keras's PolynomialDecay. It ends at 1e-4 by default, not at 0."""
    return _offset(keras.polynomial_decay(initial_learning_rate, decay_steps, end_learning_rate, power, cycle), offset)


@dialect("garden.cosine")
def cosine(
    initial_learning_rate: Rate, decay_steps: Steps, alpha: NonNegative = 0.0, offset: int = 0, *, name: Ignored = None
) -> Schedule:
    """Counts from step 0, warmup included. Before the offset it is mirrored."""
    decay = Decay(initial_learning_rate, alpha * initial_learning_rate, decay_steps, Cosine())
    return _offset(Schedule(decay, horizon=decay_steps), offset)


@dialect("garden.power")
def direct_power(initial_learning_rate: Rate, power: float = -0.5, *, name: Ignored = None) -> Schedule:
    """rate * max(n, 1)^power."""
    return Schedule(initial_learning_rate * Clamp(PowerLaw(power), low=1))


@dialect("garden.power_linear")
def power_linear(
    initial_learning_rate: Rate,
    total_decay_steps: Count,
    power: float = -0.5,
    linear_decay_fraction: NonNegative = 0.1,
    offset: int = 0,
    *,
    name: Ignored = None,
) -> Schedule:
    """The power law, brought linearly to 0 over the last share of the steps."""
    curve, tail = direct_power(initial_learning_rate, power).curve, total_decay_steps * linear_decay_fraction
    if not tail:
        return _offset(Schedule(curve), offset)
    fade = Shift(Clamp(Decay(1.0, 0.0, tail, Polynomial()), low=0), total_decay_steps - tail)
    return _offset(Schedule(curve * fade, horizon=total_decay_steps), offset)


@dialect("garden.power_with_offset")
def power_with_offset(
    initial_learning_rate: Rate,
    power: float = -0.5,
    offset: int = 0,
    pre_offset_learning_rate: Rate = 1e6,
    *,
    name: Ignored = None,
) -> Schedule:
    """The pre-offset rate applies through step `offset`, so by default update 0 has a rate of a million."""
    after = Shift(at_most(direct_power(initial_learning_rate, power).curve, pre_offset_learning_rate), -1)
    return Schedule(Join((Constant(pre_offset_learning_rate), after), (offset + 1,)))


@dialect("garden.step_cosine_with_offset")
def step_cosine_with_offset(
    boundaries: list[int], values: list[Rate], offset: int = 0, *, name: Ignored = None
) -> Schedule:
    """A cosine from each value to the next. The first is timed from 0, and from the last boundary on it is NaN."""
    if not values or len(boundaries) != len(values):
        raise SpecError(
            f"there are {len(boundaries)} boundaries and {len(values)} values. Give one for each.",
            argument="boundaries",
        )
    check_sorted(boundaries)
    stretches = zip(pairwise(values), pairwise(boundaries), strict=True)
    pieces = [Decay(start, end, last - first, Cosine(), hold=False) for (start, end), (first, last) in stretches]
    curve = Join((*pieces, Undefined()), tuple(boundaries[1:]))
    return _offset(Schedule(curve, horizon=boundaries[-1]), offset)


def _warmed_up(schedule: Schedule, ramp: Curve, steps: int) -> Schedule:
    return replace(schedule, curve=warm_up(ramp, steps, Shift(schedule.curve, -steps)), warmup=steps)


@dialect("garden.linear_warmup")
def linear_warmup(
    schedule: Schedule, warmup_steps: Count, warmup_learning_rate: Rate = 0.0, *, name: Ignored = None
) -> Schedule:
    """Climbs to the value that the schedule has decayed to by then, and so may stop short of its initial rate."""
    return _warmed_up(
        schedule, Ramp(warmup_learning_rate, schedule.curve(warmup_steps * np.float64(1)), warmup_steps), warmup_steps
    )


@dialect("garden.polynomial_warmup")
def polynomial_warmup(schedule: Schedule, warmup_steps: Count, power: float = 1.0, *, name: Ignored = None) -> Schedule:
    """(n / warmup_steps)^power of the schedule's value at its end. Step 0 has the rate of step 1."""
    ramp = Ramp(0.0, schedule.curve(warmup_steps * np.float64(1)), warmup_steps, power)
    return _warmed_up(schedule, Clamp(ramp, low=1), warmup_steps)
