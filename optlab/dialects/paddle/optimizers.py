"""`paddle.optimizer`. A group's `learning_rate` multiplies the optimizer's, and each group is clipped by itself."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from optlab.optimizers import Optimizer, Precision, Sparse
from optlab.rules.adadelta import Adadelta
from optlab.rules.adagrad import Adagrad
from optlab.rules.adam import Adam
from optlab.rules.adamax import Adamax
from optlab.rules.clipping import ClipNorm, ClipValue, Scale
from optlab.rules.decay import CoupledDecay, decoupled
from optlab.rules.rmsprop import RMSprop
from optlab.rules.rule import Rule, Transform
from optlab.rules.sgd import SGD
from optlab.rules.trust import Lamb
from optlab.specs.parameters import (
    Beta,
    FloatOnly,
    Fraction,
    Ignored,
    LearningRate,
    NonNegative,
    Parameters,
    Positive,
    Unsupported,
)
from optlab.specs.registry import dialect
from optlab_schedules import Schedule, SpecError

PATH = "paddle.optimizer."
ADAM_SLOTS = {"m": "moment1", "v": "moment2", "v_max": "moment2_max"}


def _groups(*keys: str) -> Parameters:
    return Parameters(rate_multiplies=True, keys=("learning_rate", "grad_clip", *keys))


type PaddleRate = Annotated[LearningRate, FloatOnly("Paddle")]
type SGDGroups = Annotated[Any, _groups("weight_decay")]
type MomentumGroups = Annotated[Any, _groups("weight_decay", "momentum", "use_nesterov", "rescale_grad")]
type RMSPropGroups = Annotated[Any, _groups("weight_decay", "rho", "epsilon", "momentum", "centered")]
type AdamGroups = Annotated[Any, _groups("weight_decay", "beta1", "beta2", "epsilon", "lazy_mode")]
type AdamaxGroups = Annotated[Any, _groups("weight_decay", "beta1", "beta2", "epsilon")]
type AdagradGroups = Annotated[Any, _groups("weight_decay", "epsilon", "initial_accumulator_value")]
type AdadeltaGroups = Annotated[Any, _groups("weight_decay", "epsilon", "rho")]
type LambGroups = Annotated[Any, _groups("lamb_weight_decay", "beta1", "beta2", "epsilon")]


@dataclass(frozen=True)
class Regularizer:
    l2: float = 0.0
    l1: float = 0.0


type Decay = NonNegative | Regularizer | None


@dialect("paddle.regularizer.L1Decay")
def l1_decay(coeff: NonNegative = 0.0) -> Regularizer:
    """Adds coeff * sign(w) to the gradient."""
    return Regularizer(l1=coeff)


@dialect("paddle.regularizer.L2Decay")
def l2_decay(coeff: NonNegative = 0.0) -> Regularizer:
    """Adds coeff * w to the gradient."""
    return Regularizer(l2=coeff)


@dialect("paddle.nn.ClipGradByValue")
def clip_by_value(max: float, min: float | None = None) -> Transform:
    """`min` defaults to -max."""
    low = -max if min is None else min
    if low > max:
        raise SpecError(f"min is {low}, which is above max, {max}. Swap them.", argument="max")
    return ClipValue(low, max)


@dialect("paddle.nn.ClipGradByNorm")
def clip_by_norm(clip_norm: Positive) -> Transform:
    """Each tensor by itself."""
    return ClipNorm(clip_norm, "tensor")


@dialect("paddle.nn.ClipGradByGlobalNorm")
def clip_by_global_norm(
    clip_norm: Positive, group_name: Ignored = "default_group", auto_skip_clip: Ignored = False
) -> Transform:
    """All the tensors of a parameter group together."""
    return ClipNorm(clip_norm, "all")


def _paddle(
    rule: Rule,
    rate: Schedule | float,
    slots: Mapping[str, str],
    decay: Decay,
    clip: Transform | None,
    absent: Literal["zero", "skip", "refuse"] = "zero",
    multi_precision: bool = False,
) -> Optimizer:
    penalty = decay if isinstance(decay, Regularizer) else Regularizer(l2=decay or 0.0)
    if penalty.l2 or penalty.l1:
        rule, absent = CoupledDecay(rule, l2=penalty.l2, l1=penalty.l1), "zero"  # the penalty's gradient is dense
    return Optimizer(
        rule,
        rate,
        slots,
        before=(clip,) if clip else (),
        sparse=Sparse(absent),
        precision=Precision(master="master_weight" if multi_precision else None),
        counts_skips=False,
        clips_by_group=True,
    )


@dialect(PATH + "SGD")
def sgd(
    learning_rate: PaddleRate = 0.001,
    parameters: SGDGroups = None,
    weight_decay: Decay = None,
    grad_clip: Transform | None = None,
    multi_precision: bool = False,
    name: Ignored = None,
) -> Optimizer:
    """Has no momentum: that is `Momentum`."""
    return _paddle(SGD(), learning_rate, {}, weight_decay, grad_clip, "skip", multi_precision)


@dialect(PATH + "Momentum")
def momentum(
    learning_rate: PaddleRate = 0.001,
    momentum: NonNegative = 0.9,
    parameters: MomentumGroups = None,
    use_nesterov: bool = False,
    weight_decay: Decay = None,
    grad_clip: Transform | None = None,
    multi_precision: bool = False,
    rescale_grad: float = 1.0,
    use_multi_tensor: Ignored = False,
    name: Ignored = None,
) -> Optimizer:
    """The rate stays outside the buffer, as in torch. `rescale_grad` is as documented; the CPU kernel skips it."""
    rule = SGD(momentum, use_nesterov)
    built = _paddle(rule, learning_rate, {"buffer": "velocity"}, weight_decay, grad_clip, "zero", multi_precision)
    return built if rescale_grad == 1 else replace(built, before=(*built.before, Scale(rescale_grad)))


@dialect(PATH + "RMSProp")
def rmsprop(
    learning_rate: PaddleRate,
    rho: Fraction = 0.95,
    epsilon: NonNegative = 1e-6,
    momentum: NonNegative = 0.0,
    centered: bool = False,
    parameters: RMSPropGroups = None,
    weight_decay: Decay = None,
    grad_clip: Transform | None = None,
    name: Ignored = None,
) -> Optimizer:
    """Epsilon is inside the root, and the rate inside the buffer, which is kept even with no momentum."""
    rule = RMSprop(rho, epsilon, "inside", centered, SGD(momentum, lr_in_buffer=True))
    slots = {"square": "mean_square", "mean": "mean_grad", "buffer": "momentum"}
    return replace(
        _paddle(rule, learning_rate, slots, weight_decay, grad_clip), idle_slots=() if centered else ("mean_grad",)
    )


@dialect(PATH + "Adam")
def adam(
    learning_rate: PaddleRate = 0.001,
    beta1: Beta = 0.9,
    beta2: Beta = 0.999,
    epsilon: NonNegative = 1e-8,
    parameters: AdamGroups = None,
    weight_decay: Decay = None,
    grad_clip: Transform | None = None,
    lazy_mode: bool = False,
    multi_precision: bool = False,
    use_multi_tensor: Ignored = False,
    amsgrad: bool = False,
    name: Ignored = None,
) -> Optimizer:
    """As torch's. With `lazy_mode`, a sparse gradient leaves the other rows alone."""
    rule = Adam(beta1, beta2, epsilon, amsgrad=amsgrad)
    return _paddle(
        rule, learning_rate, ADAM_SLOTS, weight_decay, grad_clip, "skip" if lazy_mode else "zero", multi_precision
    )


@dialect(PATH + "AdamW")
def adamw(
    learning_rate: PaddleRate = 0.001,
    beta1: Beta = 0.9,
    beta2: Beta = 0.999,
    epsilon: NonNegative = 1e-8,
    parameters: AdamGroups = None,
    weight_decay: NonNegative = 0.01,
    use_lowprecision_moment: Unsupported = False,
    lr_ratio: Unsupported = None,
    apply_decay_param_fun: Unsupported = None,
    grad_clip: Transform | None = None,
    lazy_mode: bool = False,
    multi_precision: bool = False,
    amsgrad: bool = False,
    name: Ignored = None,
) -> Optimizer:
    """As torch's."""
    plain = adam(
        learning_rate, beta1, beta2, epsilon, None, None, grad_clip, lazy_mode, multi_precision, amsgrad=amsgrad
    )
    return replace(plain, rule=decoupled(plain.rule, weight_decay))


@dialect(PATH + "Adamax")
def adamax(
    learning_rate: PaddleRate = 0.001,
    beta1: Beta = 0.9,
    beta2: Beta = 0.999,
    epsilon: NonNegative = 1e-8,
    parameters: AdamaxGroups = None,
    weight_decay: Decay = None,
    grad_clip: Transform | None = None,
    name: Ignored = None,
) -> Optimizer:
    """Epsilon is added to the decayed history, inside the maximum."""
    rule = Adamax(beta1, beta2, epsilon, "history")
    return _paddle(rule, learning_rate, {"m": "moment", "u": "inf_norm"}, weight_decay, grad_clip)


@dialect(PATH + "Adagrad")
def adagrad(
    learning_rate: PaddleRate,
    epsilon: NonNegative = 1e-6,
    parameters: AdagradGroups = None,
    weight_decay: Decay = None,
    grad_clip: Transform | None = None,
    name: Ignored = None,
    initial_accumulator_value: NonNegative = 0.0,
) -> Optimizer:
    """Epsilon is outside the root."""
    rule = Adagrad(epsilon, "outside", initial_accumulator_value)
    return _paddle(rule, learning_rate, {"sum": "moment"}, weight_decay, grad_clip, "skip")


@dialect(PATH + "Adadelta")
def adadelta(
    learning_rate: PaddleRate = 0.001,
    epsilon: NonNegative = 1e-6,
    rho: Fraction = 0.95,
    parameters: AdadeltaGroups = None,
    weight_decay: Decay = None,
    grad_clip: Transform | None = None,
    name: Ignored = None,
) -> Optimizer:
    """Epsilon comes before rho in the call."""
    slots = {"square": "_avg_squared_grad", "delta": "_avg_squared_update"}
    return _paddle(Adadelta(rho, epsilon), learning_rate, slots, weight_decay, grad_clip)


@dialect(PATH + "Lamb")
def lamb(
    learning_rate: PaddleRate = 0.001,
    lamb_weight_decay: NonNegative = 0.01,
    beta1: Beta = 0.9,
    beta2: Beta = 0.999,
    epsilon: NonNegative = 1e-6,
    parameters: LambGroups = None,
    grad_clip: Transform | None = None,
    exclude_from_weight_decay_fn: Unsupported = None,
    multi_precision: bool = False,
    always_adapt: bool = False,
    name: Ignored = None,
) -> Optimizer:
    """With no decay it skips the trust ratio too, unless `always_adapt`."""
    rule = Lamb(Adam(beta1, beta2, epsilon), lamb_weight_decay, adapt=always_adapt or bool(lamb_weight_decay))
    return _paddle(rule, learning_rate, ADAM_SLOTS, None, grad_clip, "zero", multi_precision)
