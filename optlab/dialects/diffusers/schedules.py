"""`diffusers.optimization`. Most are transformers' schedulers under another path."""

from dataclasses import replace
from typing import Literal

from optlab.dialects.scheduling import LastStep, Length, Span, ignores, linear_decay, whole
from optlab.dialects.torch.shared import multiplier
from optlab.dialects.transformers import schedules as transformers
from optlab.specs.parameters import BaseRate, NonNegative, Positive
from optlab.specs.registry import dialect
from optlab_schedules import Schedule, SpecError
from optlab_schedules.curves import Piecewise, Ramp, between, warm_up
from optlab_schedules.errors import brief

PATH = "diffusers.optimization."

type Name = Literal[
    "linear", "cosine", "cosine_with_restarts", "polynomial", "constant", "constant_with_warmup", "piecewise_constant"
]

dialect(PATH + "get_constant_schedule")(transformers.constant)
dialect(PATH + "get_constant_schedule_with_warmup")(transformers.constant_with_warmup)
dialect(PATH + "get_cosine_schedule_with_warmup")(transformers.cosine)
dialect(PATH + "get_cosine_with_hard_restarts_schedule_with_warmup")(transformers.cosine_with_restarts)
dialect(PATH + "get_polynomial_decay_schedule_with_warmup")(transformers.polynomial)


@dialect(PATH + "get_linear_schedule_with_warmup")
def linear(
    optimizer: BaseRate,
    num_warmup_steps: Span,
    num_training_steps: Length,
    last_epoch: LastStep = -1,
    f_min: NonNegative = 0.0,
    f_max: NonNegative = 1.0,
) -> Schedule:
    """A line from 0 up to f_max times the rate, then a line down to f_min times it, where it stays."""
    decay = between(f_min, f_max, linear_decay(num_training_steps - num_warmup_steps))
    factor = warm_up(Ramp(0.0, f_max, transformers.span(0, num_warmup_steps)), num_warmup_steps, decay)
    return multiplier(optimizer, factor, last_epoch, num_training_steps, num_warmup_steps)


@dialect(PATH + "get_piecewise_constant_schedule")
def piecewise_constant(optimizer: BaseRate, step_rules: str, last_epoch: LastStep = -1) -> Schedule:
    """With "1:10,0.1:20,0.01", the rate times 1 before step 10, times 0.1 before step 20, and times 0.01 from there."""
    *rules, last = step_rules.split(",")
    try:
        until = dict(sorted({int(step): float(factor) for factor, step in (rule.split(":") for rule in rules)}.items()))
        factors = Piecewise(tuple(map(float, until)), (*until.values(), float(last)))
    except ValueError, OverflowError:
        message = f"step_rules is {brief(step_rules)!r}. Write FACTOR:STEP pairs and a last factor, as in '1:10,0.1'."
        raise SpecError(message, argument="step_rules") from None
    return multiplier(optimizer, factors, last_epoch)


@dialect(PATH + "get_scheduler")
def get_scheduler(
    name: Name,
    optimizer: BaseRate,
    step_rules: str | None = None,
    num_warmup_steps: Span | None = None,
    num_training_steps: Length | None = None,
    num_cycles: Positive = 1,
    power: float = 1.0,
    last_epoch: LastStep = -1,
    *,
    default_rate: transformers.DefaultRate = None,
) -> Schedule:
    """Any of the above by its short name. "constant" has no warmup, and "cosine" is not given num_cycles."""

    def needed[T](value: T | None, key: str) -> T:
        if value is None:
            raise SpecError(f"the scheduler {name!r} needs {key}. Give it.", argument=key)
        return value

    ignores(
        f"the scheduler {name!r}",
        step_rules=name != "piecewise_constant" and step_rules,
        num_warmup_steps=name in ("constant", "piecewise_constant") and num_warmup_steps,
        num_cycles=name != "cosine_with_restarts" and num_cycles != 1,
        power=name != "polynomial" and power != 1,
    )
    if name == "constant":
        built = transformers.constant(optimizer, last_epoch)
    elif name == "piecewise_constant":
        built = piecewise_constant(optimizer, needed(step_rules, "step_rules"), last_epoch)
    elif name == "constant_with_warmup":
        built = transformers.constant_with_warmup(optimizer, needed(num_warmup_steps, "num_warmup_steps"), last_epoch)
    else:
        lengths = needed(num_warmup_steps, "num_warmup_steps"), needed(num_training_steps, "num_training_steps")
        if name == "cosine_with_restarts":
            return transformers.cosine_with_restarts(optimizer, *lengths, num_cycles, last_epoch)
        if name == "polynomial":
            return transformers.polynomial(optimizer, *lengths, 1e-7, power, last_epoch, default_rate=default_rate)
        if name == "cosine":
            return transformers.cosine(optimizer, *lengths, last_epoch=last_epoch)
        return linear(optimizer, *lengths, last_epoch)
    return built if num_training_steps is None else replace(built, horizon=whole(num_training_steps))
