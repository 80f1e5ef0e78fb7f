"""`deepspeed.runtime.lr_schedules`. The engine steps them only after an update, so the Warmup classes lag by one."""

from dataclasses import replace
from typing import Literal

import numpy as np

from optlab.dialects.scheduling import LastStep, Length, Span, ignores, linear_decay, resumed, starting_from, whole
from optlab.specs.notes import note
from optlab.specs.parameters import (
    BaseRate,
    Count,
    Fraction,
    NonNegative,
    PerGroup,
    Rate,
    Steps,
    UnusedOptimizer,
)
from optlab.specs.registry import dialect
from optlab_schedules import Schedule
from optlab_schedules.curves import (
    Clamp,
    Clock,
    Constant,
    Cosine,
    Curve,
    Decay,
    InverseTime,
    Join,
    Logarithm,
    PowerLaw,
    Ramp,
    Repeat,
    Shift,
    Triangle,
    between,
)

PATH = "deepspeed.runtime.lr_schedules."

type WarmupType = Literal["log", "linear"]


def _resumed(schedule: Schedule, last: int, rate: float | None = None) -> Schedule:
    """A resumed scheduler does not set the rate until its first step. `rate` is the optimizer's, where it is known."""
    if last < 0:
        return schedule
    later = resumed(schedule, last)
    if rate is None:
        note("update 0 of a resumed run has the optimizer's own rate, which is taken to be restored")
        return later
    return replace(later, curve=starting_from(rate, later.curve))


def _warmup(kind: WarmupType, steps: int) -> tuple[Curve, int]:
    """The share of the way up at each of the scheduler's steps, and how many there are: never fewer than 2."""
    steps = np.maximum(steps, 2)
    return Logarithm(steps) if kind == "log" else Ramp(0.0, 1.0, steps), steps


def _lagging(low: float, high: float, ramp: Curve, steps: int, then: Curve) -> Curve:
    return between(low, high, Join((Shift(Clamp(ramp, low=0), 1), then), (steps + 1,)))


@dialect(PATH + "WarmupLR")
def warmup_lr(
    optimizer: BaseRate,
    warmup_min_lr: PerGroup[Rate] = 0.0,
    warmup_max_lr: PerGroup[Rate | None] = None,
    warmup_num_steps: Steps = 1000,
    warmup_type: WarmupType = "log",
    last_batch_iteration: LastStep = -1,
) -> Schedule:
    """Up as log n / log warmup_num_steps by default, then flat. Updates 0 and 1 both have the minimum."""
    ramp, steps = _warmup(warmup_type, warmup_num_steps)
    peak = optimizer if warmup_max_lr is None else warmup_max_lr
    curve = _lagging(warmup_min_lr, peak, ramp, steps, Constant(1.0))
    return _resumed(Schedule(curve, warmup=steps + (warmup_type == "linear")), last_batch_iteration, optimizer)


@dialect(PATH + "WarmupDecayLR")
def warmup_decay_lr(
    optimizer: UnusedOptimizer,
    total_num_steps: Length,
    warmup_min_lr: PerGroup[Rate] = 0.0,
    warmup_max_lr: PerGroup[Rate] = 1e-3,
    warmup_num_steps: Steps = 1000,
    warmup_type: WarmupType = "log",
    last_batch_iteration: LastStep = -1,
) -> Schedule:
    """WarmupLR, then a line back down to warmup_min_lr. The peak is 1e-3 by default, whatever the optimizer's rate."""
    ramp, steps = _warmup(warmup_type, warmup_num_steps)
    curve = _lagging(warmup_min_lr, warmup_max_lr, ramp, steps, linear_decay(total_num_steps - steps))
    schedule = Schedule(curve, horizon=whole(total_num_steps), warmup=steps + (warmup_type == "linear"))
    return _resumed(schedule, last_batch_iteration)


@dialect(PATH + "WarmupCosineLR")
def warmup_cosine_lr(
    optimizer: BaseRate,
    total_num_steps: Length,
    warmup_min_ratio: NonNegative = 0.0,
    warmup_num_steps: Steps = 1000,
    cos_min_ratio: NonNegative = 1e-4,
    warmup_type: WarmupType = "log",
    last_batch_iteration: LastStep = -1,
) -> Schedule:
    """A logarithmic warmup by default, then half a cosine to cos_min_ratio of the rate. Update 0 has a rate of 0."""
    ramp, steps = _warmup(warmup_type, warmup_num_steps)
    decay = Shift(Decay(1.0, cos_min_ratio, np.maximum(total_num_steps - steps, 1), Cosine()), -1)
    curve = optimizer * Join((Constant(0.0), between(warmup_min_ratio, 1.0, ramp), decay), (1, steps + 1))
    return _resumed(Schedule(curve, horizon=whole(total_num_steps), warmup=steps), last_batch_iteration, optimizer)


@dialect(PATH + "OneCycle")
def one_cycle(
    optimizer: UnusedOptimizer,
    cycle_min_lr: PerGroup[Rate],
    cycle_max_lr: PerGroup[Rate],
    decay_lr_rate: NonNegative = 0.0,
    cycle_first_step_size: Length = 2000,
    cycle_second_step_size: Span | None = None,
    cycle_first_stair_count: Count = 0,
    cycle_second_stair_count: Count | None = None,
    decay_step_size: Span = 0,
    cycle_momentum: bool = True,
    cycle_min_mom: PerGroup[Fraction] = 0.8,
    cycle_max_mom: PerGroup[Fraction] = 0.9,
    decay_mom_rate: NonNegative = 0.0,
    last_batch_iteration: LastStep = -1,
) -> Schedule:
    """One triangle, then cycle_min_lr / (1 + decay_lr_rate * steps / decay_step_size).

    It cycles only an optimizer's betas, never SGD's momentum, and sets the second of them to 0.99.
    """
    up, stairs = cycle_first_step_size, cycle_first_stair_count
    down = up if cycle_second_step_size is None else cycle_second_step_size
    triangle = Triangle(up, down, stairs, stairs if cycle_second_stair_count is None else cycle_second_stair_count)
    cycle, after = Repeat(triangle, up + down), np.ceil(up + down) + 1
    if not decay_step_size:
        ignores("OneCycle without a decay_step_size", decay_lr_rate=decay_lr_rate, decay_mom_rate=decay_mom_rate)
    pace = 1 / decay_step_size if decay_step_size else 0.0

    def then(first: Curve, second: Curve) -> Curve:
        return Join((first, Shift(second, up + down - after)), (after,))

    rates = then(between(cycle_min_lr, cycle_max_lr, cycle), cycle_min_lr * InverseTime(decay_lr_rate * pace))
    schedule = Schedule(rates, horizon=None if decay_lr_rate * pace else whole(up + down), warmup=up)
    if cycle_momentum:
        momenta = then(between(cycle_max_mom, cycle_min_mom, cycle), cycle_max_mom / InverseTime(decay_mom_rate * pace))
        momenta = starting_from(cycle_min_mom, momenta)  # the wrong end, but that is what DeepSpeed does
        schedule = replace(schedule, momentum=momenta, beta2=0.99)
    return _resumed(schedule, last_batch_iteration)


@dialect(PATH + "LRRangeTest")
def lr_range_test(
    optimizer: UnusedOptimizer,
    lr_range_test_min_lr: PerGroup[Rate] = 1e-3,
    lr_range_test_step_size: Steps = 2000,
    lr_range_test_step_rate: NonNegative = 1.0,
    lr_range_test_staircase: bool = False,
    last_batch_iteration: LastStep = -1,
) -> Schedule:
    """min_lr * (1 + step_rate * n / step_size), for ever."""
    size = lr_range_test_step_size
    intervals = Clock(PowerLaw(1.0), 1, size) if lr_range_test_staircase else PowerLaw(1.0, size)
    return _resumed(Schedule(lr_range_test_min_lr * (1 + lr_range_test_step_rate * intervals)), last_batch_iteration)
