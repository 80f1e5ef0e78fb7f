"""Megatron's one scheduler. Its training script counts samples, and advances it by the global batch size."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from optlab.dialects.scheduling import Length, Span, whole
from optlab.specs.notes import note
from optlab.specs.parameters import FromRequest, Ignored, NonNegative, Rate, UnusedOptimizer
from optlab.specs.registry import dialect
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
    PowerLaw,
    Ramp,
    Shift,
    at_least,
)
from optlab_schedules.errors import brief

SHAPES: dict[str, Curve] = {
    "linear": Polynomial(),
    "cosine": Cosine(),
    "exponential": 2 * Exponential(0.5) - 1,
    "minus_sqrt": 1 - PowerLaw(0.5),
}


@dialect("megatron.core.optimizer_param_scheduler.OptimizerParamScheduler")
def optimizer_param_scheduler(
    optimizer: UnusedOptimizer,
    init_lr: Rate,
    max_lr: Rate,
    min_lr: Rate,
    lr_warmup_steps: Span,
    lr_decay_steps: Length,
    lr_decay_style: Literal["constant", "linear", "cosine", "inverse-square-root", "WSD"],
    start_wd: NonNegative,
    end_wd: NonNegative,
    wd_incr_steps: Ignored,
    wd_incr_style: Literal["constant", "linear", "cosine"],
    use_checkpoint_opt_param_scheduler: Ignored = True,
    override_opt_param_scheduler: Ignored = False,
    wsd_decay_steps: Length | None = None,
    lr_wsd_decay_style: Literal["linear", "cosine", "exponential", "minus_sqrt"] | None = None,
    step_lr_rescale_schedule: str | None = None,
    step_lr_rescale_warmup_samples: NonNegative = 0,
    *,
    ticks_per_update: FromRequest[int | None] = None,
    optimizer_settings: FromRequest[Mapping[str, Any]] = frozendict(),
) -> Schedule:
    """A line up to max_lr, then a decay to min_lr at lr_decay_steps, which include the warmup, as in optax."""
    for name, rate in {"init_lr": init_lr, "min_lr": min_lr}.items():
        if rate > max_lr:
            raise SpecError(f"{name} is {rate:g}, but must be at most max_lr, which is {max_lr:g}.", argument=name)
    if lr_warmup_steps >= lr_decay_steps:
        message = f"lr_decay_steps is {lr_decay_steps:g}, but includes the {lr_warmup_steps:g} of the warmup. Raise it."
        raise SpecError(message, argument="lr_decay_steps")
    _check_weight_decay(start_wd, end_wd, optimizer_settings)
    if ticks_per_update is None:
        note("each update advances it by 1; if its lengths count samples, give the batch size as --ticks-per-update")

    decay: Curve  # on the clock of the whole run
    if lr_decay_style == "constant":
        decay = Constant(max_lr)
    elif lr_decay_style == "inverse-square-root":
        root = at_least(max_lr * Clamp(PowerLaw(-0.5, np.maximum(lr_warmup_steps, 1)), low=1), min_lr)
        decay = Join((root, Constant(min_lr)), (np.floor(lr_decay_steps) + 1,))
    elif lr_decay_style != "WSD":
        decay = Shift(Decay(max_lr, min_lr, lr_decay_steps - lr_warmup_steps, SHAPES[lr_decay_style]), lr_warmup_steps)
    elif wsd_decay_steps is None or lr_wsd_decay_style is None:
        raise SpecError("the style 'WSD' needs wsd_decay_steps and lr_wsd_decay_style. Give both.")
    else:
        fade = Decay(max_lr, min_lr, wsd_decay_steps, SHAPES[lr_wsd_decay_style])
        decay = Shift(Clamp(fade, low=0), lr_decay_steps - wsd_decay_steps)
    if lr_warmup_steps:
        after = np.floor(lr_warmup_steps) + 1
        decay = Join((Ramp(init_lr, max_lr, lr_warmup_steps), Shift(decay, -after)), (after,))
    if step_lr_rescale_schedule is not None:
        decay *= _rescaling(step_lr_rescale_schedule, step_lr_rescale_warmup_samples)
    return Schedule(decay, horizon=whole(lr_decay_steps), warmup=lr_warmup_steps)


def _check_weight_decay(start: float, end: float, optimizer: Mapping[str, Any]) -> None:
    """Megatron overwrites the optimizer's weight decay, which optlab's schedules cannot."""
    if end < start:
        raise SpecError(f"end_wd is {end:g}, but must be at least start_wd, which is {start:g}.", argument="end_wd")
    if optimizer and not start == end == optimizer.get("weight_decay", end):
        raise SpecError(
            "Megatron sets the optimizer's weight decay from start_wd and end_wd, and optlab does not. "
            "Make both equal to the optimizer's weight_decay.",
            argument="start_wd",
        )


def _rescaling(text: str, samples: float) -> Curve:
    """Factors from text such as "0:1, 5000:0.5". Each is reached in a line over `samples` steps."""
    try:
        pairs = [entry.split(":") for entry in text.replace(",", " ").split()]
        steps, factors = [int(step) for step, _ in pairs], [float(factor) for _, factor in pairs]
    except ValueError:
        steps, factors = [], []
    apart = all(later - earlier >= max(samples, 1) for earlier, later in pairwise(steps))
    if steps[:1] != [0] or not apart or not all(0 < factor < np.inf for factor in factors):
        raise SpecError(
            f"step_lr_rescale_schedule is {brief(repr(text))}, but must be like '0:1, 5000:0.5': factors above 0, "
            "at steps that start from 0 and lie at least step_lr_rescale_warmup_samples apart.",
            argument="step_lr_rescale_schedule",
        )
    if not samples:
        return Piecewise(tuple(steps[1:]), tuple(factors))
    return Join((Constant(factors[0]), *(Ramp(*pair, samples) for pair in pairwise(factors))), tuple(steps[1:]))
