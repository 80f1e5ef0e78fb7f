"""`timm.scheduler`. The warmup hides the start of the decay, unless `warmup_prefix` puts the decay after it."""

from dataclasses import replace
from typing import Annotated, Any, Literal, Unpack

import numpy as np

from optlab.dialects.scheduling import (
    Length,
    Losses,
    Shrink,
    Span,
    check_sorted,
    following,
    ignores,
    starting_from,
    whole,
)
from optlab.specs.notes import note
from optlab.specs.parameters import BaseRate, Count, Ignored, NonNegative, Positive, Range, Rate, Refused
from optlab.specs.registry import dialect
from optlab_schedules import Schedule, SpecError
from optlab_schedules.curves import (
    Bent,
    Constant,
    Cosine,
    Curve,
    Decay,
    Exponential,
    Join,
    Piecewise,
    Polynomial,
    PowerLaw,
    Ramp,
    Repeat,
    Shift,
    Tanh,
    Undefined,
    at_least,
    shifted,
)
from optlab_schedules.formulas import Formula
from optlab_schedules.schedule import MAX_STEP
lazy from optlab_schedules.feedback import Plateau

PATH = "timm.scheduler."

type Noise = Annotated[Any, Refused("the noise comes from torch's random numbers")]
type Kind = Literal["cosine", "tanh", "step", "constant", "multistep", "plateau", "poly", "wsd", "rsqrt", "none"]
type DecayName = Literal["linear", "1-sqrt", "cosine", "power", "exp"]


def _warmed_up(
    decay: Curve, horizon: float | None, steps: float, start: float, peak: float, prefix: bool = True
) -> Schedule:
    if steps:
        curve: Curve = Join((Ramp(start, peak, steps), decay if prefix else Shift(decay, -steps)), (steps,))
    else:
        curve = starting_from(peak, decay)  # nothing steps the scheduler before update 0
    return Schedule(curve, horizon=None if horizon is None else whole(horizon + steps * prefix) or None, warmup=steps)


def _cycles(
    shape: Curve, rate: float, floor: float, period: float, growth: float, scale: float, limit: int
) -> tuple[Curve, float]:
    """`limit` decays and then the floor, and their length. `scale` shrinks the peak itself, not its height."""
    first = Decay(rate, floor, period, shape)
    cycles = Repeat(replace(first, start=1.0, end=0.0), period, growth)
    curve = first if limit <= 1 else rate * replace(cycles, scale=scale) + floor * (1 - cycles)
    if growth < 1:
        note(f"timm raises an error from step {period / (1 - growth):.0f}, where the cycles shrink to nothing")
        ends = (cycles.start_of(limit), period / (1 - growth))
        return Join((curve, Constant(floor), Undefined()), ends), ends[0]
    length = np.minimum(cycles.start_of(limit), MAX_STEP)
    return Join((curve, Constant(floor)), (length,)), length


@dialect(PATH + "CosineLRScheduler")
def cosine(
    optimizer: BaseRate,
    t_initial: Length,
    lr_min: Rate = 0.0,
    cycle_mul: Positive = 1.0,
    cycle_decay: NonNegative = 1.0,
    cycle_limit: Count = 1,
    warmup_t: Span = 0,
    warmup_lr_init: Rate = 0.0,
    warmup_prefix: bool = False,
    t_in_epochs: bool = True,
    noise_range_t: Noise = None,
    noise_pct: Ignored = 0.67,
    noise_std: Ignored = 1.0,
    noise_seed: Ignored = 42,
    k_decay: Positive = 1.0,
    initialize: Ignored = True,
) -> Schedule:
    """cycle_limit half cosines of progress^k_decay, then lr_min. The warmup reaches the rate, then drops onto them."""
    shape = _bent(Cosine(), k_decay)
    decay, length = _cycles(shape, optimizer, lr_min, t_initial, cycle_mul, cycle_decay, cycle_limit)
    return _warmed_up(decay, length, warmup_t, warmup_lr_init, optimizer, warmup_prefix)


def _bent(shape: Curve, power: float) -> Curve:
    return shape if power == 1 else Bent(shape, power)


@dialect(PATH + "PolyLRScheduler")
def poly(
    optimizer: BaseRate,
    t_initial: Length,
    power: float = 0.5,
    lr_min: Rate = 0.0,
    cycle_mul: Positive = 1.0,
    cycle_decay: NonNegative = 1.0,
    cycle_limit: Count = 1,
    warmup_t: Span = 0,
    warmup_lr_init: Rate = 0.0,
    warmup_prefix: bool = False,
    t_in_epochs: bool = True,
    noise_range_t: Noise = None,
    noise_pct: Ignored = 0.67,
    noise_std: Ignored = 1.0,
    noise_seed: Ignored = 42,
    k_decay: Positive = 1.0,
    initialize: Ignored = True,
) -> Schedule:
    """As CosineLRScheduler, with the shape (1 - progress^k_decay)^power. The power is 0.5 by default, not 1."""
    shape = _bent(Polynomial(power), k_decay)
    decay, length = _cycles(shape, optimizer, lr_min, t_initial, cycle_mul, cycle_decay, cycle_limit)
    return _warmed_up(decay, length, warmup_t, warmup_lr_init, optimizer, warmup_prefix)


@dialect(PATH + "TanhLRScheduler")
def tanh(
    optimizer: BaseRate,
    t_initial: Length,
    lb: float = -7.0,
    ub: float = 3.0,
    lr_min: Rate = 0.0,
    cycle_mul: Positive = 1.0,
    cycle_decay: NonNegative = 1.0,
    cycle_limit: Count = 1,
    warmup_t: Span = 0,
    warmup_lr_init: Rate = 0.0,
    warmup_prefix: bool = False,
    t_in_epochs: bool = True,
    noise_range_t: Noise = None,
    noise_pct: Ignored = 0.67,
    noise_std: Ignored = 1.0,
    noise_seed: Ignored = 42,
    initialize: Ignored = True,
) -> Schedule:
    """Hsueh et al. 2018: (1 - tanh(x)) / 2 as x goes from lb to ub. Its warmup climbs to where the curve is by then."""
    if lb >= ub:
        raise SpecError(f"lb is {lb:g}, but must be below ub, which is {ub:g}.", argument="lb")
    decay, length = _cycles(Tanh(lb, ub), optimizer, lr_min, t_initial, cycle_mul, cycle_decay, cycle_limit)
    peak = optimizer if warmup_prefix or not warmup_t else decay(warmup_t * np.float64(1))
    return _warmed_up(decay, length, warmup_t, warmup_lr_init, peak, warmup_prefix)


@dialect(PATH + "StepLRScheduler")
def step(
    optimizer: BaseRate,
    decay_t: Length,
    decay_rate: NonNegative = 1.0,
    warmup_t: Span = 0,
    warmup_lr_init: Rate = 0.0,
    warmup_prefix: bool = True,
    t_in_epochs: bool = True,
    noise_range_t: Noise = None,
    noise_pct: Ignored = 0.67,
    noise_std: Ignored = 1.0,
    noise_seed: Ignored = 42,
    initialize: Ignored = True,
) -> Schedule:
    """rate * decay_rate^(n // decay_t), where n counts from the end of the warmup by default."""
    decay = optimizer * Exponential(decay_rate, decay_t, stairs=True)
    return _warmed_up(decay, None, warmup_t, warmup_lr_init, optimizer, warmup_prefix)


@dialect(PATH + "MultiStepLRScheduler")
def multi_step(
    optimizer: BaseRate,
    decay_t: list[Span],
    decay_rate: NonNegative = 1.0,
    warmup_t: Span = 0,
    warmup_lr_init: Rate = 0.0,
    warmup_prefix: bool = True,
    t_in_epochs: bool = True,
    noise_range_t: Noise = None,
    noise_pct: Ignored = 0.67,
    noise_std: Ignored = 1.0,
    noise_seed: Ignored = 42,
    initialize: Ignored = True,
) -> Schedule:
    """Multiplied by decay_rate one step before each of decay_t, which count from the end of the warmup by default."""
    check_sorted(decay_t, "decay_t")
    rates = tuple(optimizer * np.power(decay_rate, drops) for drops in range(len(decay_t) + 1))
    decay = Piecewise(tuple(milestone - 1 for milestone in decay_t), rates)
    return _warmed_up(decay, None, warmup_t, warmup_lr_init, optimizer, warmup_prefix)


@dialect(PATH + "WSDLRScheduler")
def wsd(
    optimizer: BaseRate,
    t_initial: Length,
    decay_t: Length,
    lr_min: Rate = 0.0,
    stable_fn: Literal["constant", "rsqrt", "power"] = "constant",
    stable_timescale: Span | None = None,
    stable_power: Positive = 0.5,
    decay_fn: DecayName | Formula = "1-sqrt",
    decay_power: Positive = 0.5,
    decay_ratio: Annotated[float, Range(0, 1, open_low=True, open_high=True)] = 0.1,
    warmup_t: Span = 0,
    warmup_lr_init: Rate = 0.0,
    t_in_epochs: bool = True,
    noise_range_t: Noise = None,
    noise_pct: Ignored = 0.67,
    noise_std: Ignored = 1.0,
    noise_seed: Ignored = 42,
    initialize: Ignored = True,
) -> Schedule:
    """Warmup, then t_initial more steps: stable or a slow power law, with a decay to lr_min over the last decay_t."""
    if decay_t > t_initial:
        raise SpecError(f"decay_t is {decay_t:g}, but must be at most t_initial, {t_initial:g}.", argument="decay_t")
    stable: Curve = Constant(np.maximum(optimizer, lr_min))
    if stable_fn != "constant":
        if not (timescale := warmup_t if stable_timescale is None else stable_timescale):
            message = f"stable_fn {stable_fn!r} needs a stable_timescale above 0, or a warmup. Give one."
            raise SpecError(message, argument="stable_timescale")
        power = 0.5 if stable_fn == "rsqrt" else stable_power
        stable = at_least(optimizer * Shift(PowerLaw(-power, timescale), -timescale), lr_min)
    shapes = {
        "linear": Polynomial(),
        "1-sqrt": 1 - PowerLaw(0.5),
        "cosine": Cosine(),
        "power": 1 - PowerLaw(decay_power),
        "exp": (Exponential(decay_ratio) - decay_ratio) / (1 - decay_ratio),
    }
    begin = t_initial - decay_t
    fade = Decay(1.0, 0.0, decay_t, shapes[decay_fn] if isinstance(decay_fn, str) else decay_fn)
    first = np.floor(begin) + 1 if isinstance(decay_fn, Formula) else begin  # a formula need not start from 1
    decay = Join((stable, lr_min + (Shift(stable, -first) - lr_min) * shifted(fade, begin - first)), (first,))
    return _warmed_up(decay, t_initial, warmup_t, warmup_lr_init, optimizer)


@dialect(PATH + "PlateauLRScheduler")
def plateau(
    optimizer: BaseRate,
    decay_rate: Shrink = 0.1,
    patience_t: Count = 10,
    threshold: NonNegative = 1e-4,
    cooldown_t: Count = 0,
    warmup_t: Count = 0,
    warmup_lr_init: Rate = 0.0,
    lr_min: Rate = 0.0,
    mode: Literal["min", "max"] = "max",
    noise_range_t: Noise = None,
    noise_type: Ignored = "normal",
    noise_pct: Ignored = 0.67,
    noise_std: Ignored = 1.0,
    noise_seed: Ignored = None,
    initialize: Ignored = True,
    **losses: Unpack[Losses],
) -> Schedule:
    """A warmup, then torch's ReduceLROnPlateau. By default it wants the metric to rise, as an accuracy does."""
    watcher = Plateau(
        rate=warmup_lr_init if warmup_t else optimizer,
        factor=decay_rate,
        patience=patience_t,
        threshold=threshold,
        relative=True,
        maximize=mode == "max",
        cooldown=cooldown_t,
        floor=lr_min,
        least_change=1e-8,
        begin=warmup_t,
        ramp=(optimizer - warmup_lr_init) / warmup_t if warmup_t else 0.0,
    )
    return replace(following(watcher, losses), warmup=warmup_t)


@dialect(PATH + "create_scheduler_v2")
def create_scheduler_v2(
    optimizer: BaseRate,
    sched: Kind = "cosine",
    num_epochs: Length = 300,
    decay_epochs: Length | None = None,
    decay_milestones: tuple[Span, ...] = (90, 180, 270),
    cooldown_epochs: Count = 0,
    patience_epochs: Count = 10,
    decay_rate: NonNegative = 0.1,
    min_lr: Rate = 0.0,
    warmup_lr: Rate = 1e-5,
    warmup_epochs: Count = 0,
    warmup_prefix: bool = False,
    noise: Noise = None,
    noise_pct: Ignored = 0.67,
    noise_std: Ignored = 1.0,
    noise_seed: Ignored = 42,
    cycle_mul: Positive = 1.0,
    cycle_decay: NonNegative = 0.1,
    cycle_limit: Count = 1,
    k_decay: Positive = 1.0,
    decay_fn: DecayName | Formula | None = None,
    stable_timescale: Span | None = None,
    plateau_mode: Literal["min", "max"] = "max",
    step_on_epochs: bool = True,
    updates_per_epoch: Count = 0,
    **losses: Unpack[Losses],
) -> Schedule:
    """Any of the above, from the options of timm's training script. It counts epochs, unless step_on_epochs=False."""
    if not step_on_epochs and (sched == "plateau" or not updates_per_epoch):
        message = "step_on_epochs=False needs updates_per_epoch, and a sched other than 'plateau'. Change one."
        raise SpecError(message, argument="step_on_epochs")
    tick = 1 if step_on_epochs else updates_per_epoch
    length, warm = num_epochs * tick, warmup_epochs * tick
    ramp: dict[str, Any] = {"warmup_t": warm, "warmup_lr_init": warmup_lr}
    prefixed: dict[str, Any] = ramp | {"warmup_prefix": warmup_prefix}
    cycles: dict[str, Any] = prefixed | {
        "lr_min": min_lr,
        "cycle_mul": cycle_mul,
        "cycle_decay": cycle_decay,
        "cycle_limit": cycle_limit,
    }
    match sched:
        case "cosine":
            schedule = cosine(optimizer, length, k_decay=k_decay, **cycles)
        case "poly":
            schedule = poly(optimizer, length, decay_rate, k_decay=k_decay, **cycles)
        case "tanh":
            schedule = tanh(optimizer, length, **cycles)
        case "step":
            schedule = step(optimizer, (decay_epochs or 90) * tick, decay_rate, **prefixed)
        case "constant":
            schedule = step(optimizer, 1, **prefixed)
        case "multistep":
            schedule = multi_step(optimizer, [epoch * tick for epoch in decay_milestones], decay_rate, **prefixed)
        case "plateau":
            schedule = plateau(
                optimizer, decay_rate, patience_epochs, lr_min=min_lr, mode=plateau_mode, **ramp, **losses
            )
        case "wsd" | "rsqrt":
            span, share = length if warmup_prefix else length - warm, decay_epochs or 0.2
            if not 0 < (fading := round(share * (span if share < 1 else tick))) <= span:
                message = f"decay_epochs makes a decay of {fading} steps, out of {span:g} after the warmup. Change it."
                raise SpecError(message, argument="decay_epochs")
            stable, shape = ("rsqrt", "linear") if sched == "rsqrt" else ("constant", "1-sqrt")
            options: dict[str, Any] = ramp | {"stable_fn": stable, "decay_fn": decay_fn or shape}
            schedule = wsd(
                optimizer,
                span,
                fading,
                min_lr,
                stable_timescale=stable_timescale and stable_timescale * tick,
                **options,
            )
        case _:
            schedule = Schedule(Constant(optimizer))
    if sched in ("step", "constant", "multistep", "plateau", "none"):
        ignores(f"sched {sched!r}", cooldown_epochs=cooldown_epochs, min_lr=min_lr and sched != "plateau")
        horizon = length + warm * warmup_prefix
    else:
        horizon = (schedule.horizon or 0) + cooldown_epochs * tick
    return replace(schedule, horizon=whole(horizon) or None, unit="epoch" if step_on_epochs else "step")
