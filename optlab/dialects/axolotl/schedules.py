from dataclasses import dataclass

import numpy as np

from optlab.specs.parameters import BaseRate, Count, Fraction, NonNegative, Positive, Rate, Steps, UnusedOptimizer
from optlab.specs.registry import dialect
from optlab_schedules import Schedule
from optlab_schedules.curves import Array, Clamp, Cosine, Curve, Decay, Ramp, Shift, warm_up
from optlab_schedules.errors import SpecError


@dataclass(frozen=True)
class Rex(Curve):
    """The shape z / (0.1 + 0.9 z), where z = 1 - p."""

    def __call__(self, progress: Array) -> Array:
        return (1 - progress) / (0.1 + 0.9 * (1 - progress))


@dataclass(frozen=True)
class Notches(Curve):
    """1, but it falls to `floor` in the `fall` steps before each multiple of `period`, and is back `rise` later."""

    period: int
    rise: int
    fall: int
    floor: float

    def __call__(self, n: Array) -> Array:
        position = n % self.period
        share = np.where(
            position < self.rise, position / self.rise, np.minimum((self.period - position) / self.fall, 1)
        )
        return np.where(n < self.period - self.fall, 1.0, self.floor + (1 - self.floor) * share)


@dialect("axolotl.get_cosine_schedule_with_quadratic_warmup")
def cosine_with_quadratic_warmup(
    optimizer: BaseRate, num_warmup_steps: Count, num_training_steps: Steps, num_cycles: NonNegative = 0.5
) -> Schedule:
    """The warmup is (n / W)^2."""
    decay = Decay(optimizer, 0.0, max(1, num_training_steps - num_warmup_steps), Cosine(num_cycles), hold=False)
    return _warmed(optimizer, num_warmup_steps, decay, num_training_steps, power=2.0)


@dialect("axolotl.get_cosine_schedule_with_min_lr")
def cosine_with_min_lr(
    optimizer: BaseRate, num_warmup_steps: Count, num_training_steps: Steps, min_lr_ratio: Fraction = 0.0
) -> Schedule:
    """The warmup starts from 0, not from the floor."""
    length = max(1, num_training_steps - num_warmup_steps)
    decay = Decay(optimizer, optimizer * min_lr_ratio, length, Cosine(), hold=False)
    return _warmed(optimizer, num_warmup_steps, decay, num_training_steps)


@dialect("axolotl.get_cosine_schedule_with_warmup_decay_constant")
def cosine_then_constant(
    optimizer: BaseRate,
    num_warmup_steps: Count,
    num_training_steps: Steps,
    constant_lr_ratio: Fraction,
    min_lr_ratio: Fraction,
    num_cycles: NonNegative = 0.5,
) -> Schedule:
    """Reaches its floor after `constant_lr_ratio` of the run, and stays there."""
    length = int(num_training_steps * constant_lr_ratio) - num_warmup_steps
    decay = Decay(optimizer, optimizer * min_lr_ratio, max(1, length), Cosine(num_cycles), hold=False)
    return _warmed(optimizer, num_warmup_steps, Clamp(decay, high=length), num_training_steps)


def _warmed(peak: float, warmup: int, decay: Curve, total: int, power: float = 1.0) -> Schedule:
    return Schedule(warm_up(Ramp(0.0, peak, warmup, power), warmup, decay), horizon=total, warmup=warmup)


@dialect("axolotl.RexLR")
def rex(
    optimizer: BaseRate, max_lr: Positive, min_lr: Rate, total_steps: Steps, num_warmup_steps: Count = 0
) -> Schedule:
    """Runs one step ahead. It peaks at the optimizer's rate: `max_lr` only says what share of that `min_lr` is."""
    if min_lr > max_lr:
        raise SpecError(f"min_lr is {min_lr}, which is above max_lr. Lower it.", argument="min_lr")
    if num_warmup_steps > total_steps:
        raise SpecError(f"the warmup of {num_warmup_steps} is longer than the run of {total_steps}. Shorten it.")
    decay = Decay(optimizer, optimizer * min_lr / max_lr, max(1, total_steps - num_warmup_steps), Rex())
    curve = Shift(_warmed(optimizer, num_warmup_steps, decay, total_steps).curve, -1)
    return Schedule(curve, horizon=total_steps, warmup=max(num_warmup_steps - 1, 0))


@dialect("axolotl.JaggedLRRestartScheduler")
def jagged(
    optimizer: UnusedOptimizer,
    inner_schedule: Schedule,
    jagged_restart_steps: Steps,
    jagged_restart_warmup_steps: Steps,
    jagged_restart_anneal_steps: Steps = 1,
    min_lr_scale: Fraction = 0.001,
) -> Schedule:
    """ReLoRA's restarts, cut into another schedule. It runs one step ahead, and so does that schedule."""
    notches = Notches(jagged_restart_steps, jagged_restart_warmup_steps, jagged_restart_anneal_steps, min_lr_scale)
    inner = inner_schedule
    momentum = inner.momentum and Shift(inner.momentum, -1)
    ahead = 2 if inner.name == "axolotl.RexLR" else 1  # it counts on from the inner one, and Rex is ahead already
    curve = Shift(inner.curve, -1) * Shift(notches, -ahead)
    return Schedule(curve, momentum, horizon=inner.horizon, warmup=max(inner.warmup - 1, 0))
