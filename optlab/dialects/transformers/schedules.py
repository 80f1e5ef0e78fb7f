"""`transformers.optimization`. Each is a LambdaLR: a multiplier of the optimizer's rate, which warms up from 0."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal, Unpack

import numpy as np

from optlab.dialects.scheduling import LastStep, Length, Losses, Span, following, ignores, linear_decay, whole
from optlab.dialects.torch.shared import multiplier, reduce_lr_on_plateau
from optlab.specs.binding import Binder
from optlab.specs.calls import Call
from optlab.specs.parameters import (
    BaseRate,
    Count,
    Fraction,
    FromRequest,
    Ignored,
    NonNegative,
    PerGroup,
    Positive,
    Range,
    Rate,
    Unsupported,
)
from optlab.specs.registry import dialect, resolve
from optlab.specs.request import Request
from optlab_schedules import Schedule, SpecError
from optlab_schedules.curves import (
    Constant,
    Cosine,
    Curve,
    Decay,
    Join,
    Polynomial,
    PowerLaw,
    Ramp,
    Repeat,
    Shift,
    at_least,
    shifted,
    warm_up,
)
from optlab_schedules.errors import brief, suggest
lazy from optlab_schedules.feedback import Greedy

PATH = "transformers."
SCHEDULERS = {
    "linear": "get_linear_schedule_with_warmup",
    "cosine": "get_cosine_schedule_with_warmup",
    "cosine_with_restarts": "get_cosine_with_hard_restarts_schedule_with_warmup",
    "polynomial": "get_polynomial_decay_schedule_with_warmup",
    "constant": "get_constant_schedule",
    "constant_with_warmup": "get_constant_schedule_with_warmup",
    "inverse_sqrt": "get_inverse_sqrt_schedule",
    "reduce_lr_on_plateau": "get_reduce_on_plateau_schedule",
    "cosine_with_min_lr": "get_cosine_with_min_lr_schedule_with_warmup",
    "cosine_warmup_with_min_lr": "get_cosine_with_min_lr_schedule_with_warmup_lr_rate",
    "warmup_stable_decay": "get_wsd_schedule",
    "greedy": "get_greedy_schedule",
}

type Shape = Literal["linear", "cosine", "1-sqrt"]
type DefaultRate = FromRequest[float | None]
"""An absolute floor is turned into a share of the optimizer's own rate, and then applied to each group's."""


def span(first: float, last: float) -> Any:
    return np.maximum(last - first, 1)


def _warmed_up(rate: float, warmup: float, then: Curve, last_epoch: int, total: float | None = None) -> Schedule:
    return multiplier(rate, warm_up(Ramp(0.0, 1.0, span(0, warmup)), warmup, then), last_epoch, total, warmup)


@dialect(PATH + "get_constant_schedule")
def constant(optimizer: BaseRate, last_epoch: LastStep = -1) -> Schedule:
    """The optimizer's rate throughout."""
    return multiplier(optimizer, Constant(1.0), last_epoch)


@dialect(PATH + "get_constant_schedule_with_warmup")
def constant_with_warmup(optimizer: BaseRate, num_warmup_steps: Span, last_epoch: LastStep = -1) -> Schedule:
    """rate * min(n / num_warmup_steps, 1)."""
    return _warmed_up(optimizer, num_warmup_steps, Constant(1.0), last_epoch)


@dialect(PATH + "get_linear_schedule_with_warmup")
def linear(
    optimizer: BaseRate, num_warmup_steps: Span, num_training_steps: Length, last_epoch: LastStep = -1
) -> Schedule:
    """A line up, then a line down to 0 at num_training_steps, where it stays."""
    decay = linear_decay(num_training_steps - num_warmup_steps)
    return _warmed_up(optimizer, num_warmup_steps, decay, last_epoch, num_training_steps)


def _cosine(floor: float, warmup: float, total: float, waves: float) -> Curve:
    cosine = Decay(1.0, floor, span(warmup, total), Cosine(waves), hold=False)
    return cosine if floor <= 1 else at_least(cosine, 0.0)


@dialect(PATH + "get_cosine_schedule_with_warmup")
def cosine(
    optimizer: BaseRate,
    num_warmup_steps: Span,
    num_training_steps: Length,
    num_cycles: NonNegative = 0.5,
    last_epoch: LastStep = -1,
) -> Schedule:
    """A line up, then num_cycles whole waves by num_training_steps. Past that it climbs again; optax's holds."""
    decay = _cosine(0.0, num_warmup_steps, num_training_steps, num_cycles)
    return _warmed_up(optimizer, num_warmup_steps, decay, last_epoch, num_training_steps)


@dialect(PATH + "get_cosine_with_hard_restarts_schedule_with_warmup")
def cosine_with_restarts(
    optimizer: BaseRate,
    num_warmup_steps: Span,
    num_training_steps: Length,
    num_cycles: Positive = 1,
    last_epoch: LastStep = -1,
) -> Schedule:
    """A line up, then num_cycles half cosines of equal length, and 0 from num_training_steps on."""
    length = span(num_warmup_steps, num_training_steps)
    decay = Decay(1.0, 0.0, length / num_cycles, Cosine())
    cycles = decay if num_cycles == 1 else Join((Repeat(decay, length / num_cycles), Constant(0.0)), (length,))
    return _warmed_up(optimizer, num_warmup_steps, cycles, last_epoch, num_training_steps)


@dialect(PATH + "get_polynomial_decay_schedule_with_warmup")
def polynomial(
    optimizer: BaseRate,
    num_warmup_steps: Span,
    num_training_steps: Length,
    lr_end: Rate = 1e-7,
    power: float = 1.0,
    last_epoch: LastStep = -1,
    *,
    default_rate: DefaultRate = None,
) -> Schedule:
    """A line up, then lr_end + (rate - lr_end) * (1 - progress)^power, and lr_end from num_training_steps on."""
    rate, left = optimizer if default_rate is None else default_rate, num_training_steps - num_warmup_steps
    if lr_end >= rate:
        raise SpecError(f"lr_end is {lr_end:g}, but must be below the rate, which is {rate:g}.", argument="lr_end")
    if left == 0:
        message = "num_training_steps equals the warmup, and transformers then divides by 0. Make it longer."
        raise SpecError(message, argument="num_training_steps")
    decay: Curve = Decay(1.0, lr_end / rate, left, Polynomial(power)) if left > 0 else Constant(lr_end / rate)
    if power <= 0 < left:  # such a power does not arrive by itself
        decay = Join((decay, Constant(lr_end / rate)), (np.floor(num_training_steps) + 1 - num_warmup_steps,))
    return _warmed_up(optimizer, num_warmup_steps, decay, last_epoch, num_training_steps)


@dialect(PATH + "get_inverse_sqrt_schedule")
def inverse_sqrt(
    optimizer: BaseRate, num_warmup_steps: Span, timescale: Length | None = None, last_epoch: LastStep = -1
) -> Schedule:
    """A line up, then rate / sqrt(1 + (n - warmup) / timescale). The timescale is the warmup, or 10,000 with none."""
    timescale = (num_warmup_steps or 10_000) if timescale is None else timescale
    return _warmed_up(optimizer, num_warmup_steps, Shift(PowerLaw(-0.5, timescale), -timescale), last_epoch)


def _floor(rate: float, default_rate: float | None, min_lr: float | None, min_lr_rate: float | None) -> float:
    if min_lr is None and min_lr_rate is not None:
        return min_lr_rate
    if min_lr is None or min_lr_rate is not None:
        raise SpecError("this schedule needs exactly one of min_lr and min_lr_rate. Give one.", argument="min_lr")
    if not (rate := rate if default_rate is None else default_rate):
        raise SpecError("min_lr is divided by the optimizer's rate, which is 0. Give a rate.", argument="min_lr")
    return min_lr / rate


@dialect(PATH + "get_cosine_with_min_lr_schedule_with_warmup")
def cosine_with_min_lr(
    optimizer: BaseRate,
    num_warmup_steps: Span,
    num_training_steps: Length,
    num_cycles: NonNegative = 0.5,
    last_epoch: LastStep = -1,
    min_lr: Rate | None = None,
    min_lr_rate: NonNegative | None = None,
    *,
    default_rate: DefaultRate = None,
) -> Schedule:
    """The cosine schedule, down to min_lr or to min_lr_rate times the rate. The warmup still starts from 0."""
    floor = _floor(optimizer, default_rate, min_lr, min_lr_rate)
    decay = _cosine(floor, num_warmup_steps, num_training_steps, num_cycles)
    return _warmed_up(optimizer, num_warmup_steps, decay, last_epoch, num_training_steps)


@dialect(PATH + "get_cosine_with_min_lr_schedule_with_warmup_lr_rate")
def cosine_warmup_with_min_lr(
    optimizer: BaseRate,
    num_warmup_steps: Span,
    num_training_steps: Length,
    num_cycles: NonNegative = 0.5,
    last_epoch: LastStep = -1,
    min_lr: Rate | None = None,
    min_lr_rate: NonNegative | None = None,
    warmup_lr_rate: NonNegative | None = None,
    *,
    default_rate: DefaultRate = None,
) -> Schedule:
    """The same one step ahead, so that update 0 has a rate: 1 / warmup of the peak, or warmup_lr_rate of it."""
    floor = _floor(optimizer, default_rate, min_lr, min_lr_rate)
    decay = Shift(_cosine(floor, num_warmup_steps, num_training_steps, num_cycles), -1)
    if warmup_lr_rate is None:
        ramp: Curve = Shift(PowerLaw(1.0, span(0, num_warmup_steps)), -1)
    else:
        ramp = Decay(warmup_lr_rate, 1.0, span(1, num_warmup_steps), Polynomial(), hold=False)
    factor = warm_up(ramp, num_warmup_steps, decay)
    return multiplier(optimizer, factor, last_epoch, num_training_steps, num_warmup_steps)


@dialect(PATH + "get_wsd_schedule")
def wsd(
    optimizer: BaseRate,
    num_warmup_steps: Span,
    num_decay_steps: Span,
    num_training_steps: Length | None = None,
    num_stable_steps: Span | None = None,
    warmup_type: Shape = "linear",
    decay_type: Shape = "cosine",
    min_lr_ratio: Fraction = 0,
    num_cycles: NonNegative = 0.5,
    last_epoch: LastStep = -1,
) -> Schedule:
    """Warmup, stable, decay. Both the warmup and the decay have min_lr_ratio as their floor."""
    if num_stable_steps is None:
        if num_training_steps is None:
            raise SpecError("this schedule has no length. Give num_training_steps or num_stable_steps.")
        num_stable_steps = num_training_steps - num_warmup_steps - num_decay_steps
    ignores(f"decay_type {decay_type!r}", num_cycles=decay_type != "cosine" and num_cycles != 0.5)
    rising = {"linear": Polynomial(), "cosine": Cosine(), "1-sqrt": Polynomial(0.5)}[warmup_type]
    falling = {"linear": Polynomial(), "cosine": Cosine(num_cycles), "1-sqrt": 1 - PowerLaw(0.5)}[decay_type]
    begin, end = num_warmup_steps + num_stable_steps, num_warmup_steps + num_stable_steps + num_decay_steps
    late = np.maximum(-num_stable_steps, 0)  # where the lengths overlap, the warmup hides the start of the decay
    pieces = (
        Decay(min_lr_ratio, 1.0, span(0, num_warmup_steps), rising),
        Constant(1.0),
        shifted(Decay(1.0, min_lr_ratio, span(0, num_decay_steps), falling), -late),
        Constant(min_lr_ratio),
    )
    factor = Join(pieces, (num_warmup_steps, begin + late, np.maximum(end, num_warmup_steps)))
    return multiplier(optimizer, factor, last_epoch, end, num_warmup_steps)


dialect(PATH + "get_reduce_on_plateau_schedule")(reduce_lr_on_plateau)


@dialect(PATH + "get_greedy_schedule", PATH + "GreedyLR")
def greedy(
    optimizer: BaseRate,
    mode: Literal["min", "max"] = "min",
    factor: Annotated[float, Range(0, 1, open_low=True, open_high=True)] = 0.95,
    patience: Count = 10,
    threshold: NonNegative = 1e-6,
    threshold_mode: Literal["rel", "abs"] = "abs",
    cooldown: Count = 0,
    warmup: Count = 0,
    min_lr: PerGroup[Rate] = 1e-3,
    max_lr: PerGroup[Rate] = 1.0,
    eps: NonNegative = 1e-8,
    verbose: Ignored = False,
    smooth: Unsupported = False,
    window_size: Ignored = 50,
    reset_start: Count = 500,
    **losses: Unpack[Losses],
) -> Schedule:
    """As ReduceLROnPlateau, and the rate is also raised while the loss keeps improving. It has no curve of its own."""
    watcher = Greedy(
        rate=optimizer,
        factor=factor,
        patience=patience,
        threshold=threshold,
        relative=threshold_mode == "rel",
        maximize=mode == "max",
        cooldown=cooldown,
        floor=min_lr,
        least_change=eps,
        ceiling=max_lr,
        rest=warmup,
        resets_after=reset_start,
    )
    return following(watcher, losses)


@dialect(PATH + "get_scheduler")
def get_scheduler(
    name: str,
    optimizer: BaseRate,
    num_warmup_steps: Span | None = None,
    num_training_steps: Length | None = None,
    scheduler_specific_kwargs: Mapping[str, Any] | None = None,
    *,
    default_rate: DefaultRate = None,
    **losses: Unpack[Losses],
) -> Schedule:
    """Any of the above by its short name, as the Trainer's lr_scheduler_type gives it. "constant" has no warmup."""
    if name not in SCHEDULERS:
        raise SpecError(f"name is {brief(name)}, which is no scheduler. {suggest(name, SCHEDULERS)}", argument="name")
    entry, given = resolve(PATH + SCHEDULERS[name], "schedule"), dict(scheduler_specific_kwargs or {})
    if name in ("constant", "constant_with_warmup"):
        ignores(f"the scheduler {name!r}", scheduler_specific_kwargs=given)
        given = {}
    for key, steps in {"num_warmup_steps": num_warmup_steps, "num_training_steps": num_training_steps}.items():
        if key in given:
            raise SpecError(f"scheduler_specific_kwargs holds {key}, which has a place of its own. Move it there.")
        if key in entry.parameters:
            if steps is None and entry.parameters[key].default is not None:
                raise SpecError(f"the scheduler {name!r} needs {key}. Give it.", argument=key)
            given[key] = steps
    if "num_warmup_steps" not in given:
        ignores(f"the scheduler {name!r}", num_warmup_steps=num_warmup_steps)
    request = replace(Request("schedule", lr=optimizer, default_rate=default_rate), **losses)
    binder = Binder(request)
    try:
        schedule: Schedule = binder.bind(Call(entry.name).given(**given))
    except SpecError as error:
        error.argument = error.argument if error.argument.startswith("num_") else "scheduler_specific_kwargs"
        raise
    if binder.groups > 1:
        raise SpecError(f"scheduler_specific_kwargs has a value for each group. Call {entry.short} itself.")
    if schedule.horizon is None and num_training_steps is not None:
        return replace(schedule, horizon=whole(num_training_steps))
    return schedule
