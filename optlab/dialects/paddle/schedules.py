"""`paddle.optimizer.lr`. Each has its own rate."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal, Unpack

import numpy as np

from optlab.dialects.scheduling import (
    LastStep,
    Length,
    Losses,
    ScaleMode,
    Shrink,
    StartFactor,
    Strategy,
    check_paired,
    check_sorted,
    cyclic,
    following,
    one_cycle,
    raises_past,
    resumed,
    whole,
)
from optlab.specs.parameters import Count, Fraction, Ignored, NonNegative, Positive, Range, Rate, Steps
from optlab.specs.registry import dialect
from optlab_schedules import Schedule, SpecError
from optlab_schedules.curves import (
    Constant,
    Cosine,
    Curve,
    Decay,
    Exponential,
    InverseTime,
    Join,
    Piecewise,
    Polynomial,
    PowerLaw,
    Ramp,
    Repeat,
    Stretch,
    at_most,
    between,
)
from optlab_schedules.formulas import Formula
lazy from optlab_schedules.edits import Along, Anneal, Edit, Multiply
lazy from optlab_schedules.feedback import Plateau
lazy from optlab_schedules.recursion import Turn, solve

PATH = "paddle.optimizer.lr."


def _schedule(curve: Curve, last_epoch: int, horizon: float | None = None, warmup: float = 0) -> Schedule:
    """LinearWarmup sets the clock of the schedule inside it, so that takes the one that is not resumed."""
    fresh = Schedule(curve, horizon=None if horizon is None else whole(horizon), warmup=warmup)
    return replace(resumed(fresh, last_epoch), member=fresh)


def _recursive(schedule: Schedule, edit: Edit, last_epoch: int) -> Schedule:
    """A resumed recursion starts from the base rate again, and not from where it had got to."""
    if last_epoch < 0:
        return schedule
    turns = [Turn(edit, origin=-int(last_epoch) - 1)] if last_epoch + 1 <= edit.last else []
    return replace(schedule, curve=solve(turns, edit.base))


@dialect(PATH + "NoamDecay")
def noam_decay(
    d_model: Positive,
    warmup_steps: Length,
    learning_rate: Rate = 1.0,
    last_epoch: LastStep = -1,
    verbose: Ignored = False,
) -> Schedule:
    """Vaswani et al. 2017: rate / sqrt(d_model) * min(n^-0.5, n * warmup_steps^-1.5)."""
    shape = at_most(PowerLaw(-0.5), PowerLaw(1.0, warmup_steps**1.5))
    return _schedule(learning_rate * d_model**-0.5 * shape, last_epoch, warmup=warmup_steps)


@dialect(PATH + "PiecewiseDecay")
def piecewise_decay(
    boundaries: Sequence[float], values: list[Rate], last_epoch: LastStep = -1, verbose: Ignored = False
) -> Schedule:
    """Each value applies from its boundary on, one update sooner than in Keras."""
    if not boundaries:
        raise SpecError("boundaries is empty. Give at least one.", argument="boundaries")
    check_paired(boundaries, values, "boundaries", "values")
    return _schedule(Piecewise(tuple(boundaries), tuple(values)), last_epoch)


@dialect(PATH + "NaturalExpDecay")
def natural_exp_decay(
    learning_rate: Rate, gamma: Positive, last_epoch: LastStep = -1, verbose: Ignored = False
) -> Schedule:
    """rate * exp(-gamma * n)."""
    return _schedule(learning_rate * Exponential(np.exp(-1), 1 / gamma), last_epoch)


@dialect(PATH + "InverseTimeDecay")
def inverse_time_decay(
    learning_rate: Rate, gamma: NonNegative, last_epoch: LastStep = -1, verbose: Ignored = False
) -> Schedule:
    """rate / (1 + gamma * n). Keras's divides n by decay_steps."""
    return _schedule(learning_rate * InverseTime(gamma), last_epoch)


@dialect(PATH + "PolynomialDecay")
def polynomial_decay(
    learning_rate: Rate,
    decay_steps: Steps,
    end_lr: Rate = 1e-4,
    power: Positive = 1.0,
    cycle: bool = False,
    last_epoch: LastStep = -1,
    verbose: Ignored = False,
) -> Schedule:
    """end + (rate - end) * (1 - n / decay_steps)^power, as in Keras. It ends at 1e-4 by default, not at 0."""
    decay = Decay(learning_rate, end_lr, decay_steps, Polynomial(power))
    return _schedule(Stretch(decay, decay_steps), last_epoch) if cycle else _schedule(decay, last_epoch, decay_steps)


@dialect(PATH + "LinearWarmup")
def linear_warmup(
    learning_rate: Rate | Schedule,
    warmup_steps: Steps,
    start_lr: Rate,
    end_lr: Rate,
    last_epoch: LastStep = -1,
    verbose: Ignored = False,
) -> Schedule:
    """A line to end_lr, whatever follows. Then learning_rate, a number or a schedule whose clock starts there."""
    if end_lr <= start_lr:
        raise SpecError(f"end_lr is {end_lr:g}, but must be above start_lr, which is {start_lr:g}.", argument="end_lr")
    if not isinstance(learning_rate, Schedule):
        then = Schedule(Constant(learning_rate))
    elif not isinstance(then := learning_rate.member, Schedule):
        message = f"learning_rate is {learning_rate.name}. Give a number, or a Paddle schedule that follows the step."
        raise SpecError(message, argument="learning_rate")
    elif learning_rate.name.endswith("LinearLR") and last_epoch >= warmup_steps:
        raise SpecError("Paddle cannot resume a LinearLR inside a warmup. Leave out last_epoch.", argument="last_epoch")
    curve = Join((Ramp(start_lr, end_lr, warmup_steps), then.curve), (warmup_steps,))
    return _schedule(curve, last_epoch, then.horizon and warmup_steps + then.horizon, warmup_steps)


@dialect(PATH + "ExponentialDecay")
def exponential_decay(
    learning_rate: Rate,
    gamma: Annotated[float, Range(0, 1, open_low=True, open_high=True)],
    last_epoch: LastStep = -1,
    verbose: Ignored = False,
) -> Schedule:
    """rate * gamma^n. Keras's namesake divides n by decay_steps."""
    return _schedule(learning_rate * Exponential(gamma), last_epoch)


@dialect(PATH + "MultiStepDecay")
def multi_step_decay(
    learning_rate: Rate,
    milestones: Sequence[float],
    gamma: Shrink = 0.1,
    last_epoch: LastStep = -1,
    verbose: Ignored = False,
) -> Schedule:
    """Multiplied by gamma from each milestone on. Unlike torch's, the milestones must rise."""
    check_sorted(milestones, "milestones")
    if len(set(milestones)) < len(milestones):
        raise SpecError("milestones has a step twice, which Paddle refuses. Keep one.", argument="milestones")
    rates = tuple(learning_rate * gamma**drops for drops in range(len(milestones) + 1))
    return _schedule(Piecewise(tuple(milestones), rates), last_epoch)


@dialect(PATH + "StepDecay")
def step_decay(
    learning_rate: Rate, step_size: Steps, gamma: Shrink = 0.1, last_epoch: LastStep = -1, verbose: Ignored = False
) -> Schedule:
    """rate * gamma^(n // step_size)."""
    return _schedule(learning_rate * Exponential(gamma, step_size, stairs=True), last_epoch)


@dialect(PATH + "LambdaDecay")
def lambda_decay(
    learning_rate: Rate, lr_lambda: Formula, last_epoch: LastStep = -1, verbose: Ignored = False
) -> Schedule:
    """rate * lr_lambda(n)."""
    return _schedule(learning_rate * lr_lambda, last_epoch)


@dialect(PATH + "MultiplicativeDecay")
def multiplicative_decay(
    learning_rate: Rate, lr_lambda: Formula, last_epoch: LastStep = -1, verbose: Ignored = False
) -> Schedule:
    """rate * lr_lambda(1) * ... * lr_lambda(n)."""
    edit = Multiply(lr_lambda)
    return _schedule(solve([Turn(edit, opening=edit.opening())], learning_rate), last_epoch)


@dialect(PATH + "CosineAnnealingDecay")
def cosine_annealing_decay(
    learning_rate: Rate, T_max: Steps, eta_min: Rate = 0, last_epoch: LastStep = -1, verbose: Ignored = False
) -> Schedule:
    """Half a cosine to eta_min, and past T_max it climbs again. Resumed, it still starts from learning_rate."""
    edit = Anneal(T_max, base=learning_rate, floor=eta_min)
    return _recursive(_schedule(edit.undisturbed(), last_epoch, T_max), edit, last_epoch)


@dialect(PATH + "CosineAnnealingWarmRestarts")
def cosine_annealing_warm_restarts(
    learning_rate: Rate,
    T_0: Steps,
    T_mult: Steps = 1,
    eta_min: Rate = 0,
    last_epoch: LastStep = -1,
    verbose: Ignored = False,
) -> Schedule:
    """Cosines from the rate to eta_min, the first T_0 long and each T_mult times as long as the one before."""
    if last_epoch + 1 >= T_0 * (1 + T_mult):
        message = "Paddle loses its place if last_epoch is past the second cycle. Restore its state instead."
        raise SpecError(message, argument="last_epoch")
    return _schedule(Repeat(Decay(learning_rate, eta_min, T_0, Cosine()), T_0, T_mult), last_epoch)


@dialect(PATH + "LinearLR")
def linear_lr(
    learning_rate: Rate,
    total_steps: Steps,
    start_factor: StartFactor = 1 / 3,
    end_factor: Fraction = 1.0,
    last_epoch: LastStep = -1,
    verbose: Ignored = False,
) -> Schedule:
    """The rate times a factor that goes in a line from start_factor to end_factor, then holds."""
    ramp, rises = Ramp(start_factor, end_factor, total_steps), end_factor > start_factor
    schedule = _schedule(learning_rate * ramp, last_epoch, None if rises else total_steps, total_steps if rises else 0)
    return _recursive(schedule, Along(ramp, base=learning_rate, last=total_steps), last_epoch)


@dialect(PATH + "OneCycleLR")
def one_cycle_lr(
    max_learning_rate: Rate,
    total_steps: Steps,
    divide_factor: Positive = 25.0,
    end_learning_rate: Rate = 1e-4,
    phase_pct: Fraction = 0.3,
    anneal_strategy: Strategy = "cos",
    three_phase: bool = False,
    last_epoch: LastStep = -1,
    verbose: Ignored = False,
) -> Schedule:
    """As torch's, but it ends at the absolute end_learning_rate, and leaves the momentum alone."""
    if three_phase and phase_pct >= 0.5:
        raise SpecError(f"phase_pct is {phase_pct:g}, but with three_phase it must be below 0.5.", argument="phase_pct")
    first = max_learning_rate / divide_factor
    levels = [first, max_learning_rate, *[first] * three_phase, end_learning_rate]
    curve = raises_past(total_steps, one_cycle(levels, phase_pct, total_steps, anneal_strategy, "phase_pct"), "Paddle")
    return _schedule(curve, last_epoch, total_steps, np.maximum(phase_pct * total_steps - 1, 0))


@dialect(PATH + "CyclicLR")
def cyclic_lr(
    base_learning_rate: Rate,
    max_learning_rate: Rate,
    step_size_up: Steps,
    step_size_down: Steps | None = None,
    mode: str = "triangular",
    exp_gamma: NonNegative = 1.0,
    scale_fn: Formula | None = None,
    scale_mode: ScaleMode = "cycle",
    last_epoch: LastStep = -1,
    verbose: Ignored = False,
) -> Schedule:
    """Triangles between the two rates, as in torch, but it leaves the momentum alone."""
    height = cyclic(step_size_up, step_size_down, mode, exp_gamma, scale_fn, scale_mode)
    return _schedule(between(base_learning_rate, max_learning_rate, height), last_epoch)


@dialect(PATH + "ReduceOnPlateau")
def reduce_on_plateau(
    learning_rate: Rate,
    mode: Literal["min", "max"] = "min",
    factor: Shrink = 0.1,
    patience: Count = 10,
    threshold: NonNegative = 1e-4,
    threshold_mode: Literal["rel", "abs"] = "rel",
    cooldown: Count = 0,
    min_lr: Rate = 0,
    epsilon: NonNegative = 1e-8,
    verbose: Ignored = False,
    **losses: Unpack[Losses],
) -> Schedule:
    """As torch's ReduceLROnPlateau, but it does not look at the loss during the cooldown."""
    plateau = Plateau(
        rate=learning_rate,
        factor=factor,
        patience=patience,
        threshold=threshold,
        relative=threshold_mode == "rel",
        maximize=mode == "max",
        cooldown=cooldown,
        floor=min_lr,
        least_change=epsilon,
        while_cooling="looks_away",
    )
    return following(plateau, losses)
