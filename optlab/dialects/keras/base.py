"""What every Keras 3 optimizer does around its rule: unscale, accumulate, clip, decay, and average."""

from collections.abc import Mapping
from typing import Annotated, TypedDict

from optlab.optimizers import Optimizer, Sparse
from optlab.rules.accumulation import Accumulation
from optlab.rules.averaging import MovingAverage
from optlab.rules.clipping import ClipNorm, ClipValue, Scale
from optlab.rules.decay import decoupled
from optlab.rules.rule import Rule, Transform
from optlab.specs.notes import NoEffect, note
from optlab.specs.parameters import (
    Alias,
    Count,
    Default,
    FloatOnly,
    Fraction,
    Ignored,
    LearningRate,
    NonNegative,
    Positive,
)
from optlab_schedules import Schedule, SpecError

type KerasRate = Annotated[LearningRate, Alias("lr"), FloatOnly("Keras 3")]
type Decay = NonNegative | None


class Options(TypedDict):
    clipnorm: NonNegative | None
    clipvalue: NonNegative | None
    global_clipnorm: NonNegative | None
    use_ema: Annotated[bool, Default(False)]
    ema_momentum: Annotated[Fraction, Default(0.99)]
    ema_overwrite_frequency: Count | None
    loss_scale_factor: Positive | None
    gradient_accumulation_steps: Count | None
    name: Ignored
    decay: float | None


def _clips(options: Options) -> tuple[Transform, ...]:
    each, value, together = options["clipnorm"], options["clipvalue"], options["global_clipnorm"]
    limits = {"clipnorm": each, "clipvalue": value, "global_clipnorm": together}
    if len(given := [name for name, limit in limits.items() if limit is not None]) > 1:
        raise SpecError(f"Keras clips in one way only, and {' and '.join(given)} are set. Keep one.", argument=given[1])
    if value:
        return (ClipValue(-value, value),)
    if each:
        return (ClipNorm(each, "tensor"),)
    if given and not together:
        note(NoEffect(f"Keras does not clip at all when {given[0]} is 0"))
    return (ClipNorm(together, "all"),) if together else ()


def _average(options: Options, calls: int) -> Rule | None:
    every = options["ema_overwrite_frequency"] or None
    if options["use_ema"]:
        return MovingAverage(options["ema_momentum"], calls + 1, overwrites_every=every, calls_per_update=calls)
    if every or options["ema_momentum"] != 0.99:
        note(NoEffect("ema_momentum and ema_overwrite_frequency do nothing without use_ema=True"))
    return None


def keras(
    rule: Rule, rate: Schedule | float, decay: float | None, options: Options, slots: Mapping[str, str]
) -> Optimizer:
    calls, scale = options["gradient_accumulation_steps"], options["loss_scale_factor"] or 1.0
    if calls == 1:
        raise SpecError(
            "gradient_accumulation_steps is 1, and Keras wants at least 2. Leave it out.",
            argument="gradient_accumulation_steps",
        )
    if options["decay"] is not None:
        note(NoEffect("Keras 3 ignores decay; InverseTimeDecay is the schedule that does the same"))
    rule, clips = decoupled(rule, decay), _clips(options)
    if calls:
        rule, clips = Accumulation(rule, calls, clips), ()
    return Optimizer(
        rule,
        rate,
        {**slots, "gathered": "gradient_accumulator"},
        before=(*(() if scale == 1 else (Scale(1 / scale),)), *clips),
        after=_average(options, calls or 1),
        # On TensorFlow, the global clip leaves a dense gradient.
        sparse=Sparse(repeats="sum" if options["global_clipnorm"] else "square_first", clips_listed=True),
        loss_scale=scale,
        count_slot="iteration",
    )
