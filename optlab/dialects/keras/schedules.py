"""`keras.optimizers.schedules`, which tf_keras shares, and the callbacks that set the rate."""

from collections.abc import Sequence
from typing import Any, Literal, Unpack

from optlab.dialects.scheduling import Length, Losses, Shrink, Span, check_paired, following, ignores, whole
from optlab.specs.notes import note
from optlab.specs.parameters import BaseRate, Count, Ignored, NonNegative, Positive, Rate
from optlab.specs.registry import dialect
from optlab_schedules import Schedule, SpecError
from optlab_schedules.curves import (
    Clock,
    Cosine,
    Decay,
    Exponential,
    InverseTime,
    Piecewise,
    Polynomial,
    Ramp,
    Repeat,
    Stretch,
    warm_up,
)
from optlab_schedules.formulas import Formula
lazy from optlab_schedules.edits import Affine
lazy from optlab_schedules.feedback import Plateau
lazy from optlab_schedules.recursion import Turn, solve

PATH = "keras.optimizers.schedules."


@dialect(PATH + "ExponentialDecay")
def exponential_decay(
    initial_learning_rate: Rate,
    decay_steps: Length,
    decay_rate: NonNegative,
    staircase: bool = False,
    name: Ignored = None,
) -> Schedule:
    """rate * decay_rate^(n / decay_steps). Paddle's namesake decays by its factor at every step."""
    return Schedule(initial_learning_rate * Exponential(decay_rate, decay_steps, staircase))


@dialect(PATH + "InverseTimeDecay")
def inverse_time_decay(
    initial_learning_rate: Rate,
    decay_steps: Length,
    decay_rate: NonNegative,
    staircase: bool = False,
    name: Ignored = None,
) -> Schedule:
    """rate / (1 + decay_rate * n / decay_steps)."""
    decay = Clock(InverseTime(decay_rate), 1, decay_steps) if staircase else InverseTime(decay_rate / decay_steps)
    return Schedule(initial_learning_rate * decay)


@dialect(PATH + "PiecewiseConstantDecay")
def piecewise_constant_decay(boundaries: Sequence[float], values: list[Rate], name: Ignored = None) -> Schedule:
    """A boundary step still takes the earlier value; torch, optax and Paddle drop one update sooner."""
    check_paired(boundaries, values, "boundaries", "values")
    return Schedule(Piecewise(tuple(boundary // 1 + 1 for boundary in boundaries), tuple(values)))


@dialect(PATH + "PolynomialDecay")
def polynomial_decay(
    initial_learning_rate: Rate,
    decay_steps: Length,
    end_learning_rate: Rate = 1e-4,
    power: float = 1.0,
    cycle: bool = False,
    name: Ignored = None,
) -> Schedule:
    """end + (rate - end) * (1 - n / decay_steps)^power, which ends at 1e-4 by default, not at 0.

    With `cycle`, the decay is stretched to the next multiple of decay_steps whenever it runs out.
    """
    decay = Decay(initial_learning_rate, end_learning_rate, decay_steps, Polynomial(power))
    return Schedule(Stretch(decay, decay_steps)) if cycle else Schedule(decay, horizon=whole(decay_steps))


@dialect(PATH + "CosineDecay")
def cosine_decay(
    initial_learning_rate: Rate,
    decay_steps: Length,
    alpha: NonNegative = 0.0,
    name: Ignored = None,
    warmup_target: Rate | None = None,
    warmup_steps: Span = 0,
) -> Schedule:
    """Half a cosine down to alpha times the peak. decay_steps come after the warmup; optax's include it."""
    peak = initial_learning_rate if warmup_target is None else warmup_target
    if warmup_target is None:
        ignores("CosineDecay without a warmup_target", warmup_steps=warmup_steps)
        warmup_steps = 0
    decay = Decay(peak, alpha * peak, decay_steps, Cosine())
    curve = warm_up(Ramp(initial_learning_rate, peak, warmup_steps), warmup_steps, decay)
    return Schedule(curve, horizon=whole(warmup_steps + decay_steps), warmup=warmup_steps)


@dialect(PATH + "CosineDecayRestarts")
def cosine_decay_restarts(
    initial_learning_rate: Rate,
    first_decay_steps: Length,
    t_mul: Positive = 2.0,
    m_mul: NonNegative = 1.0,
    alpha: NonNegative = 0.0,
    name: Ignored = None,
) -> Schedule:
    """Cosines, each t_mul times as long and m_mul times as high above the floor. They double by default."""
    floor = alpha * initial_learning_rate
    if t_mul < 1:
        note(f"the cycles shrink to nothing by step {first_decay_steps / (1 - t_mul):.0f}; later rates are NaN")
    cosine = Decay(initial_learning_rate, floor, first_decay_steps, Cosine())
    return Schedule(Repeat(cosine, first_decay_steps, t_mul, m_mul, floor))


@dialect("keras.callbacks.LearningRateScheduler")
def learning_rate_scheduler(schedule: Any, verbose: Ignored = 0, *, optimizer: BaseRate = 1.0) -> Schedule:
    """A lambda of the epoch, or of the epoch and the current rate, which is applied before each epoch."""
    if not isinstance(schedule, Formula) or len(schedule.parameters) > 2:
        raise SpecError("schedule must be `lambda epoch: ...` or `lambda epoch, lr: ...`.", argument="schedule")
    curve = schedule if len(schedule.parameters) == 1 else solve([Turn(Affine(schedule))], optimizer)
    return Schedule(curve, unit="epoch")


@dialect("keras.callbacks.ReduceLROnPlateau")
def reduce_lr_on_plateau(
    monitor: str = "val_loss",
    factor: Shrink = 0.1,
    patience: Count = 10,
    verbose: Ignored = 0,
    mode: Literal["auto", "min", "max"] = "auto",
    min_delta: float = 1e-4,
    cooldown: Count = 0,
    min_lr: Rate = 0.0,
    *,
    optimizer: BaseRate = 1.0,
    **losses: Unpack[Losses],
) -> Schedule:
    """Drops after `patience` looks with no improvement, one sooner than torch's, and its threshold is absolute."""
    if mode == "auto" and not monitor.endswith(("loss", "accuracy")):
        raise SpecError(f"is a higher {monitor} better? Write mode='min' or mode='max'.", argument="mode")
    plateau = Plateau(
        rate=optimizer,
        factor=factor,
        patience=max(patience - 1, 0),
        threshold=abs(min_delta),
        relative=False,
        maximize=monitor.endswith("accuracy") if mode == "auto" else mode == "max",
        cooldown=cooldown,
        floor=min_lr,
        while_cooling="counts_last",
    )
    return following(plateau, losses)
