"""`torch.optim.lr_scheduler`, and SWALR. Each gives its curve when alone, and the edit by which it acts in a list."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np

from optlab.dialects.scheduling import (
    ANNEALING,
    LastStep,
    Length,
    ScaleMode,
    Span,
    StartFactor,
    Strategy,
    check_paired,
    cyclic,
    ignores,
    one_cycle,
    raises_past,
    whole,
)
from optlab.dialects.torch.lists import Listed, Single, curves_of, members_of, singles
from optlab.dialects.torch.shared import Retired, finished, multiplier, note_retired, reduce_lr_on_plateau
from optlab.specs.notes import note
from optlab.specs.parameters import (
    BaseRate,
    Count,
    Fraction,
    Ignored,
    NonNegative,
    PerGroup,
    Positive,
    Rate,
    Steps,
    UnusedOptimizer,
)
from optlab.specs.registry import dialect
from optlab_schedules import Schedule, SpecError
from optlab_schedules.curves import Constant, Cosine, Curve, Decay, Polynomial, Ramp, Repeat, between
from optlab_schedules.edits import Along, Anneal, AtTicks, Geometric, Multiply, Overwrite, Rescale
from optlab_schedules.formulas import Formula, Operation, Variable
lazy from optlab_schedules.recursion import Turn, solve

PATH = "torch.optim.lr_scheduler."


def _schedule(
    single: Single,
    last_epoch: int,
    retired: Retired,
    curve: Curve | None = None,
    horizon: float | None = None,
    warmup: float = 0,
) -> Schedule:
    """`curve` is what the edit does alone, where a formula says that more plainly."""
    note_retired(retired)
    edit = single.edit
    curve = curve or edit.curve() or solve([Turn(edit, opening=edit.opening())], edit.base)
    return finished(Schedule(curve, single.momentum, warmup=warmup, member=single), horizon, last_epoch)


@dialect(PATH + "LambdaLR")
def lambda_lr(
    optimizer: BaseRate, lr_lambda: PerGroup[Formula], last_epoch: LastStep = -1, **old: Unpack[Retired]
) -> Schedule:
    """rate * lr_lambda(n). In a ChainedScheduler it overwrites what earlier members did."""
    note_retired(old)
    return multiplier(optimizer, lr_lambda, last_epoch)


@dialect(PATH + "MultiplicativeLR")
def multiplicative_lr(
    optimizer: BaseRate, lr_lambda: PerGroup[Formula], last_epoch: LastStep = -1, **old: Unpack[Retired]
) -> Schedule:
    """rate * lr_lambda(1) * ... * lr_lambda(n). In a SequentialLR it alone carries on from the current rate."""
    varies = isinstance(lr_lambda.body, Operation | Variable)
    edit = Multiply(lr_lambda, base=optimizer) if varies else Geometric(lr_lambda(0), base=optimizer)
    return _schedule(Single(edit, None), last_epoch, old)


@dialect(PATH + "StepLR")
def step_lr(
    optimizer: BaseRate, step_size: Steps, gamma: NonNegative = 0.1, last_epoch: LastStep = -1, **old: Unpack[Retired]
) -> Schedule:
    """rate * gamma^(n // step_size)."""
    return _schedule(Single(Geometric(gamma, step_size, base=optimizer)), last_epoch, old)


def at_milestones(milestones: Sequence[float], gamma: float) -> AtTicks:
    ignores("MultiStepLR", **{"a milestone that is not a whole number": any(step % 1 for step in milestones)})
    return AtTicks.of({step: np.power(gamma, times) for step, times in Counter(milestones).items()})


def for_a_while(factor: float, steps: float) -> AtTicks:
    """ConstantLR multiplies by the factor, and later divides by it."""
    if not factor and steps and not steps % 1:
        note(f"a factor of 0 cannot be undone: the framework raises an error at step {steps:.0f}; later rates are NaN")
        return replace(AtTicks.of({0: 0.0}), raises=steps)
    return AtTicks.of({steps: 1 / factor if factor else 1.0, 0: factor})


@dialect(PATH + "MultiStepLR")
def multi_step_lr(
    optimizer: BaseRate,
    milestones: Sequence[Span],
    gamma: NonNegative = 0.1,
    last_epoch: LastStep = -1,
    **old: Unpack[Retired],
) -> Schedule:
    """Multiplied by gamma at each milestone, one update sooner than in Keras. A repeated one applies twice."""
    edit = replace(at_milestones(milestones, gamma), base=optimizer)
    return _schedule(Single(edit, edit.opening()[0]), last_epoch, old)


@dialect(PATH + "ConstantLR")
def constant_lr(
    optimizer: BaseRate,
    factor: Fraction = 1 / 3,
    total_iters: Span = 5,
    last_epoch: LastStep = -1,
    **old: Unpack[Retired],
) -> Schedule:
    """rate * factor until total_iters, and then the rate. With total_iters=0 it never returns to the rate."""
    edit = replace(for_a_while(factor, total_iters), base=optimizer)
    return _schedule(Single(edit, factor if total_iters else 1.0), last_epoch, old)


@dialect(PATH + "LinearLR")
def linear_lr(
    optimizer: BaseRate,
    start_factor: StartFactor = 1 / 3,
    end_factor: Fraction = 1.0,
    total_iters: Span = 5,
    last_epoch: LastStep = -1,
    **old: Unpack[Retired],
) -> Schedule:
    """The rate times a factor that goes from start_factor to end_factor in a line. MMEngine's ends a step sooner."""
    ramp = Ramp(start_factor, end_factor, total_iters)
    single = Single(Along(ramp, start_factor, base=optimizer, last=total_iters), ramp(np.float64(0)))
    curve = optimizer * ramp if total_iters and not total_iters % 1 else None
    if end_factor > start_factor:
        return _schedule(single, last_epoch, old, curve, warmup=total_iters)
    return _schedule(single, last_epoch, old, curve, horizon=total_iters)


@dialect(PATH + "ExponentialLR")
def exponential_lr(
    optimizer: BaseRate, gamma: NonNegative, last_epoch: LastStep = -1, **old: Unpack[Retired]
) -> Schedule:
    """rate * gamma^n."""
    return _schedule(Single(Geometric(gamma, base=optimizer)), last_epoch, old)


@dialect(PATH + "PolynomialLR")
def polynomial_lr(
    optimizer: BaseRate, total_iters: Steps = 5, power: float = 1.0, last_epoch: LastStep = -1, **old: Unpack[Retired]
) -> Schedule:
    """rate * (1 - n / total_iters)^power, down to 0. It has no floor, where Keras's ends at 1e-4."""
    decay = Decay(1.0, 0.0, total_iters, Polynomial(power))
    single = Single(Along(decay, base=optimizer, last=total_iters))
    return _schedule(single, last_epoch, old, replace(decay, start=optimizer), total_iters)


@dialect(PATH + "CosineAnnealingLR")
def cosine_annealing_lr(
    optimizer: BaseRate, T_max: Length, eta_min: Rate = 0.0, last_epoch: LastStep = -1, **old: Unpack[Retired]
) -> Schedule:
    """eta_min + (rate - eta_min) * (1 + cos(pi n / T_max)) / 2. Past T_max it climbs again; optax's holds."""
    edit = Anneal(T_max, base=optimizer, floor=eta_min)
    return _schedule(Single(edit), last_epoch, old, edit.undisturbed(), T_max)


@dialect(PATH + "CosineAnnealingWarmRestarts")
def cosine_annealing_warm_restarts(
    optimizer: BaseRate,
    T_0: Steps,
    T_mult: Steps = 1,
    eta_min: Rate = 0.0,
    last_epoch: LastStep = -1,
    **old: Unpack[Retired],
) -> Schedule:
    """Cosines from the rate to eta_min, the first T_0 long and each T_mult times as long as the one before."""
    if T_mult > 1 and last_epoch + 1 >= 2 * T_0:
        note("torch loses its place when last_epoch is this late, and goes back to the second cycle")
        last_epoch = T_0 + (last_epoch + 1) % T_0 - 1
    edit = Rescale(Repeat(Decay(1.0, 0.0, T_0, Cosine()), T_0, T_mult), base=optimizer, floor=eta_min)
    return _schedule(Single(edit, None), last_epoch, old)


@dialect(PATH + "CyclicLR")
def cyclic_lr(
    optimizer: UnusedOptimizer,
    base_lr: PerGroup[Rate],
    max_lr: PerGroup[Rate],
    step_size_up: Length = 2000,
    step_size_down: Span | None = None,
    mode: str = "triangular",
    gamma: NonNegative = 1.0,
    scale_fn: Formula | None = None,
    scale_mode: ScaleMode = "cycle",
    cycle_momentum: bool = True,
    base_momentum: PerGroup[Fraction] = 0.8,
    max_momentum: PerGroup[Fraction] = 0.9,
    last_epoch: LastStep = -1,
    **old: Unpack[Retired],
) -> Schedule:
    """Smith 2017: triangles from base_lr to max_lr. The momentum goes the other way, which Paddle's does not."""
    height = cyclic(step_size_up, step_size_down, mode, gamma, scale_fn, scale_mode)
    momentum = between(max_momentum, base_momentum, height) if cycle_momentum else None
    single = Single(Overwrite(between(base_lr, max_lr, height)), None, momentum, offers=base_lr)
    return _schedule(single, last_epoch, old)


@dialect(PATH + "OneCycleLR")
def one_cycle_lr(
    optimizer: UnusedOptimizer,
    max_lr: PerGroup[Rate],
    total_steps: Steps | None = None,
    epochs: Steps | None = None,
    steps_per_epoch: Steps | None = None,
    pct_start: Fraction = 0.3,
    anneal_strategy: Strategy = "cos",
    cycle_momentum: bool = True,
    base_momentum: PerGroup[Fraction] = 0.85,
    max_momentum: PerGroup[Fraction] = 0.95,
    div_factor: Positive = 25.0,
    final_div_factor: Positive = 1e4,
    three_phase: bool = False,
    last_epoch: LastStep = -1,
    **old: Unpack[Retired],
) -> Schedule:
    """Smith & Topin 2018: from max_lr / div_factor up to max_lr, and down to that start / final_div_factor.

    The momentum goes the other way. It peaks and ends one update sooner than optax's.
    """
    if total_steps is not None:
        ignores("OneCycleLR with total_steps", epochs=epochs, steps_per_epoch=steps_per_epoch)
    elif epochs is None or steps_per_epoch is None:
        raise SpecError("OneCycleLR has no length. Give total_steps, or both epochs and steps_per_epoch.")
    else:
        total_steps = epochs * steps_per_epoch

    def through(first: float, top: float, last: float) -> Curve:
        levels = [first, top, *[first] * three_phase, last]
        return raises_past(
            total_steps, one_cycle(levels, pct_start, total_steps, anneal_strategy, "pct_start"), "torch"
        )

    rates = max_lr / div_factor, max_lr, max_lr / div_factor / final_div_factor
    momenta = (max_momentum, base_momentum, max_momentum) if cycle_momentum else ()
    edit = Overwrite(through(*rates), raises=total_steps + 1)
    single = Single(edit, None, through(*momenta) if momenta else None, imposes=rates + momenta)
    return _schedule(single, last_epoch, old, horizon=total_steps, warmup=np.maximum(pct_start * total_steps - 1, 0))


@dialect("torch.optim.swa_utils.SWALR")
def swa_lr(
    optimizer: BaseRate,
    swa_lr: PerGroup[Rate],
    anneal_epochs: Count = 10,
    anneal_strategy: Strategy = "cos",
    last_epoch: LastStep = -1,
) -> Schedule:
    """From the current rate to swa_lr in anneal_epochs steps, and then flat."""
    if last_epoch >= 0:
        raise SpecError("SWALR starts afresh whatever last_epoch is. Leave it out.", argument="last_epoch")
    if not anneal_epochs:
        return _schedule(Single(Overwrite(Constant(swa_lr), base=optimizer), None, counts_calls=True), -1, {})
    decay = Decay(1.0, 0.0, anneal_epochs, ANNEALING[anneal_strategy])
    single = Single(Along(decay, 1.0, base=optimizer, floor=swa_lr), None, counts_calls=True)
    return _schedule(single, -1, {}, replace(decay, start=optimizer, end=swa_lr))


@dialect(PATH + "SequentialLR")
def sequential_lr(
    optimizer: BaseRate,
    schedulers: list[Schedule],
    milestones: Sequence[Span],
    last_epoch: LastStep = -1,
    **old: Unpack[Retired],
) -> Schedule:
    """One scheduler after another. Each starts from the base rate, not from where the last one ended."""
    note_retired(old)
    listed = Listed(members_of(schedulers), tuple(map(float, milestones)))
    check_paired(milestones, schedulers, "milestones", "schedulers")
    if last_epoch >= 0:
        message = "last_epoch moves SequentialLR's milestones and not its members. Leave it out, and load its state."
        raise SpecError(message, argument="last_epoch")
    begins, ends = (0, *milestones), (*milestones, np.inf)
    first = next(i for i, end in enumerate(ends) if end > 0)
    return Schedule(
        *curves_of(listed, optimizer),
        horizon=schedulers[-1].horizon and whole(begins[-1] + schedulers[-1].horizon),
        warmup=np.minimum(schedulers[first].warmup, ends[first]),
        member=listed,
    )


@dialect(PATH + "ChainedScheduler")
def chained_scheduler(schedulers: list[Schedule], optimizer: Ignored = None) -> Schedule:
    """All the schedulers at every step, in order, each on the rate that the one before it left."""
    listed = Listed(members_of(schedulers))
    return Schedule(
        *curves_of(listed, next(singles(listed)).edit.base),
        horizon=max((schedule.horizon for schedule in schedulers if schedule.horizon), default=None),
        warmup=max(schedule.warmup for schedule in schedulers),
        member=listed,
    )


dialect(PATH + "ReduceLROnPlateau")(reduce_lr_on_plateau)
