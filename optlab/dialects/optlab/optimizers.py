from typing import Any, Literal, TypedDict, Unpack

from optlab.optimizers import Optimizer, Sparse
from optlab.rules.adadelta import Adadelta
from optlab.rules.adafactor import Adafactor
from optlab.rules.adagrad import Adagrad
from optlab.rules.adam import Adam
from optlab.rules.adamax import Adamax
from optlab.rules.clipping import ClipNorm, ClipValue
from optlab.rules.conditional_gradient import ConditionalGradient
from optlab.rules.decay import coupled, decoupled
from optlab.rules.ftrl import Ftrl
from optlab.rules.rmsprop import RMSprop
from optlab.rules.rule import Rule
from optlab.rules.sgd import SGD
from optlab.rules.trust import Lamb, Lars
from optlab.specs.parameters import Beta, Fraction, LearningRate, NonNegative, NonPositive, Positive
from optlab.specs.registry import dialect
from optlab_schedules import Schedule, SpecError
from optlab_schedules.curves import InverseTime

ADAM_SLOTS = {"m": "exp_avg", "v": "exp_avg_sq", "v_max": "max_exp_avg_sq"}


class Clips(TypedDict):
    clip_norm: Positive | None
    """As `clip_grad_norm_`: the norm of all gradients together."""
    clip_value: Positive | None


class Moments(Clips):
    b1: Beta | None
    """One of the betas alone, which is what a sweep wants."""
    b2: Beta | None


def _betas(betas: tuple[float, float], options: Moments) -> tuple[float, float]:
    return betas[0] if options["b1"] is None else options["b1"], betas[1] if options["b2"] is None else options["b2"]


def _own(rule: Rule, lr: Schedule | float, options: Clips, slots: dict[str, str], **more: Any) -> Optimizer:
    value, norm = options["clip_value"], options["clip_norm"]
    by_value = () if value is None else (ClipValue(-value, value),)
    by_norm = () if norm is None else (ClipNorm(norm, "all", eps=1e-6),)
    return Optimizer(rule, lr, slots, (*by_value, *by_norm), counts_skips=False, **more)


@dialect("sgd")
def sgd(
    lr: LearningRate = 1e-3,
    momentum: NonNegative = 0.0,
    dampening: Fraction = 0.0,
    weight_decay: NonNegative = 0.0,
    nesterov: bool = False,
    **options: Unpack[Clips],
) -> Optimizer:
    """Gradient descent, with momentum if asked."""
    if nesterov and dampening:
        raise SpecError("nesterov does not go with dampening. Keep one.", argument="nesterov")
    rule = SGD(momentum, nesterov, dampening) if momentum else SGD()
    sparse = Sparse("zero" if momentum or weight_decay else "skip")
    return _own(coupled(rule, weight_decay), lr, options, {"buffer": "momentum_buffer"}, sparse=sparse)


@dialect("momentum")
def heavy_ball(
    lr: LearningRate = 1e-3,
    momentum: NonNegative = 0.9,
    weight_decay: NonNegative = 0.0,
    nesterov: bool = False,
    **options: Unpack[Clips],
) -> Optimizer:
    """`sgd` with a momentum of 0.9."""
    return sgd(lr, momentum, 0.0, weight_decay, nesterov, **options)


@dialect("adam")
def adam(
    lr: LearningRate = 1e-3,
    betas: tuple[Beta, Beta] = (0.9, 0.999),
    eps: NonNegative = 1e-8,
    weight_decay: NonNegative = 0.0,
    amsgrad: bool = False,
    **options: Unpack[Moments],
) -> Optimizer:
    """Weight decay is added to the gradient."""
    return _own(coupled(Adam(*_betas(betas, options), eps, amsgrad=amsgrad), weight_decay), lr, options, ADAM_SLOTS)


@dialect("adamw")
def adamw(
    lr: LearningRate = 1e-3,
    betas: tuple[Beta, Beta] = (0.9, 0.999),
    eps: NonNegative = 1e-8,
    weight_decay: NonNegative = 0.01,
    amsgrad: bool = False,
    **options: Unpack[Moments],
) -> Optimizer:
    """Adam, with weight decay that bypasses the moments."""
    return _own(decoupled(Adam(*_betas(betas, options), eps, amsgrad=amsgrad), weight_decay), lr, options, ADAM_SLOTS)


@dialect("adamax")
def adamax(
    lr: LearningRate = 1e-3,
    betas: tuple[Beta, Beta] = (0.9, 0.999),
    eps: NonNegative = 1e-8,
    weight_decay: NonNegative = 0.0,
    **options: Unpack[Moments],
) -> Optimizer:
    """Adam with the infinity norm."""
    rule = Adamax(*_betas(betas, options), eps, "gradient")
    return _own(coupled(rule, weight_decay), lr, options, {"m": "exp_avg", "u": "exp_inf"})


@dialect("rmsprop")
def rmsprop(
    lr: LearningRate = 1e-3,
    alpha: Fraction = 0.99,
    eps: NonNegative = 1e-8,
    weight_decay: NonNegative = 0.0,
    momentum: NonNegative = 0.0,
    centered: bool = False,
    **options: Unpack[Clips],
) -> Optimizer:
    """Epsilon is outside the root."""
    rule = RMSprop(alpha, eps, "outside", centered, SGD(momentum or None))
    slots = {"square": "square_avg", "mean": "grad_avg", "buffer": "momentum_buffer"}
    return _own(coupled(rule, weight_decay), lr, options, slots)


@dialect("adagrad")
def adagrad(
    lr: LearningRate = 1e-3,
    lr_decay: NonNegative = 0.0,
    weight_decay: NonNegative = 0.0,
    initial_accumulator_value: NonNegative = 0.0,
    eps: NonNegative = 1e-10,
    **options: Unpack[Clips],
) -> Optimizer:
    """Epsilon is outside the root."""
    rule, sparse = Adagrad(eps, "outside", initial_accumulator_value), Sparse("zero" if weight_decay else "skip")
    time_decay = InverseTime(lr_decay) if lr_decay else None
    return _own(coupled(rule, weight_decay), lr, options, {}, sparse=sparse, rate_factor=time_decay)


@dialect("adadelta")
def adadelta(
    lr: LearningRate = 1e-3,
    rho: Fraction = 0.9,
    eps: NonNegative = 1e-6,
    weight_decay: NonNegative = 0.0,
    **options: Unpack[Clips],
) -> Optimizer:
    """The paper has no rate, which is lr=1."""
    return _own(coupled(Adadelta(rho, eps), weight_decay), lr, options, {"square": "square_avg", "delta": "acc_delta"})


@dialect("adafactor")
def adafactor(
    lr: LearningRate = 1e-3, beta2_decay: NonPositive = -0.8, d: Positive = 1.0, **options: Unpack[Clips]
) -> Optimizer:
    """Factors the last two axes."""
    return _own(
        Adafactor(beta2_decay, 1e-30, 1e-3, d), lr, options, {"v": "variance", "rows": "row_var", "columns": "col_var"}
    )


@dialect("lamb")
def lamb(
    lr: LearningRate = 1e-3,
    betas: tuple[Beta, Beta] = (0.9, 0.999),
    eps: NonNegative = 1e-6,
    weight_decay: NonNegative = 0.0,
    **options: Unpack[Moments],
) -> Optimizer:
    """Weight decay is inside the trust ratio."""
    return _own(Lamb(Adam(*_betas(betas, options), eps), weight_decay), lr, options, ADAM_SLOTS)


@dialect("lars")
def lars(
    lr: LearningRate = 1e-3,
    momentum: NonNegative = 0.9,
    weight_decay: NonNegative = 0.0,
    trust_coefficient: NonNegative = 0.001,
    nesterov: bool = False,
    **options: Unpack[Clips],
) -> Optimizer:
    """The rate and the trust ratio go inside the momentum buffer."""
    rule = Lars(SGD(momentum, nesterov, lr_in_buffer=True), trust_coefficient, weight_decay)
    return _own(rule, lr, options, {"buffer": "momentum_buffer"})


@dialect("ftrl")
def ftrl(
    lr: LearningRate = 1e-3,
    lr_power: NonPositive = -0.5,
    initial_accumulator_value: NonNegative = 0.1,
    l1: NonNegative = 0.0,
    l2: NonNegative = 0.0,
    l2_shrinkage: NonNegative = 0.0,
    beta: NonNegative = 0.0,
    **options: Unpack[Clips],
) -> Optimizer:
    """Recomputes each parameter from its slots, so the first update forgets most of where it started."""
    rule = Ftrl(lr_power, l1, l2, l2_shrinkage, beta, initial_accumulator_value)
    return _own(rule, lr, options, {}, sparse=Sparse("skip"))


@dialect("conditional_gradient")
def conditional_gradient(
    lr: LearningRate = 1e-3,
    lambda_: NonNegative = 0.01,
    eps: NonNegative = 1e-7,
    ord: Literal["fro", "nuclear"] = "fro",
    **options: Unpack[Clips],
) -> Optimizer:
    """The rate is the share of the parameter that is kept, and lambda_ the radius of the norm ball."""
    return _own(ConditionalGradient(lambda_, eps, ord), lr, options, {}, sparse=Sparse("skip"))
