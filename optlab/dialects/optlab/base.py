"""What optlab's own optimizers share, and PyTorch's with them."""

from collections.abc import Mapping
from typing import Annotated, Any, TypedDict

from optlab.optimizers import Optimizer, Precision
from optlab.rules.clipping import ClipNorm, ClipValue, Scale
from optlab.rules.muon import MAX_ITERATIONS
from optlab.rules.rule import Rule, Transform
from optlab.specs.parameters import Beta, Default, Positive, Range
from optlab_schedules import Schedule

ADAM_SLOTS = {"m": "exp_avg", "v": "exp_avg_sq", "v_max": "max_exp_avg_sq"}

type Betas = tuple[Beta, Beta]
type Etas = tuple[
    Annotated[float, Range(0, 1, open_low=True, open_high=True)], Annotated[float, Range(1, open_low=True)]
]
type AtLeastOne = Annotated[float, Range(1)]
type Iterations = Annotated[int, Range(0, MAX_ITERATIONS)]


class Options(TypedDict, total=False):
    clip_norm: Positive | None
    """As `clip_grad_norm_`: the norm of all gradients together."""
    clip_value: Positive | None
    maximize: Annotated[bool, Default(False)]


class Moments(Options, total=False):
    b1: Beta | None
    """One of the betas alone, which is what a sweep wants."""
    b2: Beta | None


def betas_of(betas: tuple[float, ...], options: Moments) -> tuple[float, float]:
    b1, b2 = options.get("b1"), options.get("b2")
    return betas[0] if b1 is None else b1, betas[1] if b2 is None else b2


def transforms(value: float | None, norm: float | None, maximize: bool | None) -> tuple[Transform, ...]:
    by_value = () if value is None else (ClipValue(-value, value),)
    by_norm = () if norm is None else (ClipNorm(norm, "all", eps=1e-6),)
    return (*by_value, *by_norm, *((Scale(-1.0),) if maximize else ()))


def own(rule: Rule, lr: Schedule | float, options: Options, slots: Mapping[str, str], **more: Any) -> Optimizer:
    before = transforms(options.get("clip_value"), options.get("clip_norm"), options.get("maximize"))
    precision = Precision(rounds_settings=False)
    return Optimizer(rule, lr, slots, before, precision=precision, counts_skips=False, count_slot="step", **more)
