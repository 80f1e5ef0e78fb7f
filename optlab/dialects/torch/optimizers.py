"""`torch.optim`. optlab's own names compute the same, so these only bring torch's signatures and refusals."""

from dataclasses import replace
from typing import Annotated, Never, TypedDict, Unpack

from optlab.dialects.optlab import optimizers as own
from optlab.dialects.optlab.base import AtLeastOne, Betas, Etas, Iterations, transforms
from optlab.optimizers import Optimizer, Sparse
from optlab.rules.decay import decoupled
from optlab.rules.muon import COEFFICIENTS, Coefficients
from optlab.specs.parameters import (
    Alias,
    Default,
    FixedRate,
    Fraction,
    Ignored,
    NonNegative,
    NonPositive,
    Params,
    Positive,
)
from optlab.specs.registry import dialect
from optlab_schedules import SpecError

PATH = "torch.optim."

type MaxNorm = Annotated[Positive | None, Alias("clip_grad_norm")]


class Clips(TypedDict, total=False):
    """The calls that a training loop makes just before `step`, with their `max_norm` and `clip_value`."""

    clip_grad_norm_: MaxNorm
    clip_grad_value_: Annotated[Positive | None, Alias("clip_grad_value")]


class Options(Clips, total=False):
    maximize: Annotated[bool, Default(False)]
    foreach: Ignored


class Differentiable(Options, total=False):
    differentiable: Annotated[Ignored, Default(False)]


class Capturable(Differentiable, total=False):
    capturable: Annotated[Ignored, Default(False)]


class Fusable(Differentiable, total=False):
    fused: bool | None


class AdamOptions(Capturable, Fusable, total=False):
    pass


def _torch(built: Optimizer, options: Clips, sparse: bool = False) -> Optimizer:
    """Even a class that takes `sparse` gradients can neither fuse them nor clip them by value."""
    maximize, fused = bool(options.get("maximize")), bool(options.get("fused"))
    value, norm = options.get("clip_grad_value_"), options.get("clip_grad_norm_")
    return replace(
        built,
        before=transforms(value, norm, maximize),
        sparse=built.sparse if sparse and not fused and value is None else Sparse("refuse"),
        precision=replace(built.precision, widens_half=fused),
    )


@dialect(PATH + "SGD")
def sgd(
    params: Params = None,
    lr: FixedRate = 1e-3,
    momentum: NonNegative = 0.0,
    dampening: Fraction = 0.0,
    weight_decay: NonNegative = 0.0,
    nesterov: bool = False,
    **options: Unpack[Fusable],
) -> Optimizer:
    """The rate stays outside the momentum buffer, so a change of rate takes effect at once; in Keras it is inside."""
    if nesterov and not momentum:
        raise SpecError("nesterov needs a momentum above 0. Write momentum=0.9, or leave it out.", argument="nesterov")
    return _torch(own.sgd(lr, momentum, dampening, weight_decay, nesterov), options, sparse=not weight_decay)


@dialect(PATH + "Adam")
def adam(
    params: Params = None,
    lr: FixedRate = 1e-3,
    betas: Betas = (0.9, 0.999),
    eps: NonNegative = 1e-8,
    weight_decay: NonNegative = 0.0,
    amsgrad: bool = False,
    *,
    decoupled_weight_decay: bool = False,
    **options: Unpack[AdamOptions],
) -> Optimizer:
    """Epsilon is added after the bias correction, as in optax and unlike Keras. Weight decay joins the gradient."""
    build = own.adamw if decoupled_weight_decay else own.adam
    return _torch(build(lr, betas, eps, weight_decay, amsgrad), options)


@dialect(PATH + "AdamW")
def adamw(
    params: Params = None,
    lr: FixedRate = 1e-3,
    betas: Betas = (0.9, 0.999),
    eps: NonNegative = 1e-8,
    weight_decay: NonNegative = 0.01,
    amsgrad: bool = False,
    **options: Unpack[AdamOptions],
) -> Optimizer:
    """As optax's, whose default decay is 100 times smaller. Keras adds epsilon before the bias correction."""
    return _torch(own.adamw(lr, betas, eps, weight_decay, amsgrad), options)


@dialect(PATH + "SparseAdam")
def sparse_adam(
    params: Params = None,
    lr: FixedRate = 1e-3,
    betas: Betas = (0.9, 0.999),
    eps: Positive = 1e-8,
    maximize: bool = False,
    *,
    clip_grad_norm_: MaxNorm = None,
) -> Optimizer:
    """Takes only sparse gradients, and leaves other rows alone. Epsilon is added before the bias correction."""
    built = _torch(own.sparse_adam(lr, betas, eps), Options(maximize=maximize, clip_grad_norm_=clip_grad_norm_))
    return replace(built, sparse=Sparse("skip", required=True))


@dialect(PATH + "Adamax")
def adamax(
    params: Params = None,
    lr: FixedRate = 2e-3,
    betas: Betas = (0.9, 0.999),
    eps: NonNegative = 1e-8,
    weight_decay: NonNegative = 0.0,
    **options: Unpack[Capturable],
) -> Optimizer:
    """Epsilon goes inside the maximum, as in optax; Keras adds it to the divisor."""
    return _torch(own.adamax(lr, betas, eps, weight_decay), options)


@dialect(PATH + "NAdam")
def nadam(
    params: Params = None,
    lr: FixedRate = 2e-3,
    betas: Betas = (0.9, 0.999),
    eps: NonNegative = 1e-8,
    weight_decay: NonNegative = 0.0,
    momentum_decay: NonNegative = 4e-3,
    decoupled_weight_decay: bool = False,
    **options: Unpack[Capturable],
) -> Optimizer:
    """The momentum warms up 250 times slower than in Keras; in optax it is constant."""
    return _torch(own.nadam(lr, betas, eps, weight_decay, momentum_decay, decoupled_weight_decay), options)


@dialect(PATH + "RAdam")
def radam(
    params: Params = None,
    lr: FixedRate = 1e-3,
    betas: Betas = (0.9, 0.999),
    eps: NonNegative = 1e-8,
    weight_decay: NonNegative = 0.0,
    decoupled_weight_decay: bool = False,
    **options: Unpack[Capturable],
) -> Optimizer:
    """Epsilon is added before the bias correction, unlike in torch's Adam and optax's radam."""
    return _torch(own.radam(lr, betas, eps, weight_decay, decoupled_weight_decay), options)


@dialect(PATH + "RMSprop")
def rmsprop(
    params: Params = None,
    lr: FixedRate = 0.01,
    alpha: Fraction = 0.99,
    eps: NonNegative = 1e-8,
    weight_decay: NonNegative = 0.0,
    momentum: NonNegative = 0.0,
    centered: bool = False,
    **options: Unpack[Capturable],
) -> Optimizer:
    """Epsilon is outside the root and the rate outside the buffer; optax and Keras have both inside."""
    return _torch(own.rmsprop(lr, alpha, eps, weight_decay, momentum, centered), options)


@dialect(PATH + "Adagrad")
def adagrad(
    params: Params = None,
    lr: FixedRate = 0.01,
    lr_decay: NonNegative = 0.0,
    weight_decay: NonNegative = 0.0,
    initial_accumulator_value: NonNegative = 0.0,
    eps: NonNegative = 1e-10,
    **options: Unpack[Fusable],
) -> Optimizer:
    """Epsilon is outside the root and the sum starts at 0; optax and Keras have it inside, and start at 0.1."""
    built = own.adagrad(lr, lr_decay, weight_decay, initial_accumulator_value, eps)
    return _torch(built, options, sparse=not weight_decay)


@dialect(PATH + "Adadelta")
def adadelta(
    params: Params = None,
    lr: FixedRate = 1.0,
    rho: Fraction = 0.9,
    eps: NonNegative = 1e-6,
    weight_decay: NonNegative = 0.0,
    **options: Unpack[Capturable],
) -> Optimizer:
    """The formula is the same everywhere, but the default rate is 1 here and 1e-3 in Keras."""
    return _torch(own.adadelta(lr, rho, eps, weight_decay), options)


@dialect(PATH + "Adafactor")
def adafactor(
    params: Params = None,
    lr: FixedRate = 0.01,
    beta2_decay: NonPositive = -0.8,
    eps: tuple[NonNegative | None, NonNegative] = (None, 1e-3),
    d: AtLeastOne = 1.0,
    weight_decay: NonNegative = 0.0,
    **options: Unpack[Options],
) -> Optimizer:
    """The first epsilon is a floor, by default the type's machine epsilon; optax and Keras add theirs to g^2."""
    return _torch(own.adafactor(lr, beta2_decay, eps, d, weight_decay), options)


@dialect(PATH + "ASGD")
def asgd(
    params: Params = None,
    lr: FixedRate = 0.01,
    lambd: NonNegative = 1e-4,
    alpha: NonNegative = 0.75,
    t0: float = 1e6,
    weight_decay: NonNegative = 0.0,
    **options: Unpack[Capturable],
) -> Optimizer:
    """The average is the slot `ax`. A change of rate takes effect one update late."""
    return _torch(own.asgd(lr, lambd, alpha, t0, weight_decay), options)


@dialect(PATH + "Rprop")
def rprop(
    params: Params = None,
    lr: FixedRate = 0.01,
    etas: Etas = (0.5, 1.2),
    step_sizes: tuple[NonNegative, NonNegative] = (1e-6, 50.0),
    **options: Unpack[Capturable],
) -> Optimizer:
    """The rate is only the first step size, so a scheduler has no further effect."""
    return _torch(own.rprop(lr, etas, step_sizes), options)


@dialect(PATH + "Muon")
def muon(
    params: Params = None,
    lr: FixedRate = 1e-3,
    weight_decay: NonNegative = 0.1,
    momentum: NonNegative = 0.95,
    nesterov: bool = True,
    ns_coefficients: Coefficients = COEFFICIENTS,
    eps: NonNegative = 1e-7,
    ns_steps: Iterations = 5,
    adjust_lr_fn: own.MuonScale = None,
    **clips: Unpack[Clips],
) -> Optimizer:
    """Takes only matrices, and iterates in bfloat16. Tall ones step further; in optax, wide ones do."""
    rule = own.muon_rule(momentum, nesterov, ns_coefficients, eps, ns_steps, adjust_lr_fn)
    return _torch(replace(own.muon(lr), rule=decoupled(rule, weight_decay)), clips)


@dialect(PATH + "LBFGS")
def lbfgs(params: Ignored = None, lr: Ignored = 1, **keywords: Ignored) -> Never:
    """Refused."""
    raise SpecError("LBFGS is not computed: it evaluates the loss again inside each update. Choose another optimizer.")
