from dataclasses import replace
from typing import Literal, Unpack

from optlab.dialects.optlab.base import ADAM_SLOTS, AtLeastOne, Betas, Etas, Iterations, Moments, Options, betas_of, own
from optlab.optimizers import Optimizer, Sparse
from optlab.rules.adadelta import Adadelta
from optlab.rules.adafactor import Adafactor
from optlab.rules.adagrad import Adagrad
from optlab.rules.adam import Adam
from optlab.rules.adamax import Adamax
from optlab.rules.adan import Adan
from optlab.rules.ademamix import AdEMAMix
from optlab.rules.asgd import ASGD
from optlab.rules.conditional_gradient import ConditionalGradient
from optlab.rules.decay import ProximalDecay, coupled, decoupled
from optlab.rules.exclusion import ByRank
from optlab.rules.ftrl import Ftrl
from optlab.rules.lion import Lion
from optlab.rules.muon import COEFFICIENTS, Coefficients, Muon
from optlab.rules.nadam import NAdam
from optlab.rules.prodigy import Prodigy
from optlab.rules.radam import RAdam
from optlab.rules.rmsprop import RMSprop
from optlab.rules.rprop import Rprop
from optlab.rules.schedule_free import ScheduleFree
from optlab.rules.sgd import SGD
from optlab.rules.trust import Lamb, Lars
from optlab.specs.parameters import Beta, Count, Fraction, LearningRate, NonNegative, NonPositive, Positive
from optlab.specs.registry import dialect
from optlab_schedules import SpecError
from optlab_schedules.curves import InverseTime, Ramp, Shift

type MuonScale = Literal["original", "match_rms_adamw", "spectral_unclamped"] | None


@dialect("sgd")
def sgd(
    lr: LearningRate = 1e-3,
    momentum: NonNegative = 0.0,
    dampening: Fraction = 0.0,
    weight_decay: NonNegative = 0.0,
    nesterov: bool = False,
    **options: Unpack[Options],
) -> Optimizer:
    """Gradient descent, with momentum if asked."""
    if nesterov and dampening:
        raise SpecError("nesterov does not go with dampening. Keep one.", argument="nesterov")
    rule = SGD(momentum or None, nesterov, dampening)  # a one-cycle schedule may yet bring a momentum
    sparse = Sparse("zero" if momentum or weight_decay else "skip")
    return own(coupled(rule, weight_decay), lr, options, {"buffer": "momentum_buffer"}, sparse=sparse)


@dialect("momentum")
def heavy_ball(
    lr: LearningRate = 1e-3,
    momentum: NonNegative = 0.9,
    weight_decay: NonNegative = 0.0,
    nesterov: bool = False,
    **options: Unpack[Options],
) -> Optimizer:
    """`sgd` with a momentum of 0.9."""
    return sgd(lr, momentum, 0.0, weight_decay, nesterov, **options)


@dialect("adam")
def adam(
    lr: LearningRate = 1e-3,
    betas: Betas = (0.9, 0.999),
    eps: NonNegative = 1e-8,
    weight_decay: NonNegative = 0.0,
    amsgrad: bool = False,
    **options: Unpack[Moments],
) -> Optimizer:
    """Weight decay is added to the gradient."""
    return own(coupled(Adam(*betas_of(betas, options), eps, amsgrad=amsgrad), weight_decay), lr, options, ADAM_SLOTS)


@dialect("adamw")
def adamw(
    lr: LearningRate = 1e-3,
    betas: Betas = (0.9, 0.999),
    eps: NonNegative = 1e-8,
    weight_decay: NonNegative = 0.01,
    amsgrad: bool = False,
    **options: Unpack[Moments],
) -> Optimizer:
    """Adam, with weight decay that bypasses the moments."""
    return own(decoupled(Adam(*betas_of(betas, options), eps, amsgrad=amsgrad), weight_decay), lr, options, ADAM_SLOTS)


@dialect("amsgrad")
def adam_with_maximum(
    lr: LearningRate = 1e-3,
    betas: Betas = (0.9, 0.999),
    eps: NonNegative = 1e-8,
    weight_decay: NonNegative = 0.0,
    **options: Unpack[Moments],
) -> Optimizer:
    """`adam` that divides by the largest second moment so far."""
    return adam(lr, betas, eps, weight_decay, amsgrad=True, **options)


@dialect("sparse_adam")
def sparse_adam(
    lr: LearningRate = 1e-3, betas: Betas = (0.9, 0.999), eps: NonNegative = 1e-8, **options: Unpack[Moments]
) -> Optimizer:
    """Rows that a sparse gradient leaves out stay as they are. Epsilon is added before the bias correction."""
    return own(Adam(*betas_of(betas, options), eps, "uncorrected"), lr, options, ADAM_SLOTS, sparse=Sparse("skip"))


@dialect("nadam")
def nadam(
    lr: LearningRate = 1e-3,
    betas: Betas = (0.9, 0.999),
    eps: NonNegative = 1e-8,
    weight_decay: NonNegative = 0.0,
    momentum_decay: NonNegative = 4e-3,
    decoupled_weight_decay: bool = False,
    **options: Unpack[Moments],
) -> Optimizer:
    """Adam with Nesterov's momentum, which warms up over thousands of updates."""
    rule = NAdam(Adam(*betas_of(betas, options), eps), momentum_decay)
    with_decay = decoupled if decoupled_weight_decay else coupled
    return own(with_decay(rule, weight_decay), lr, options, {**ADAM_SLOTS, "product": "mu_product"})


@dialect("nadamw")
def nadamw(
    lr: LearningRate = 1e-3,
    betas: Betas = (0.9, 0.999),
    eps: NonNegative = 1e-8,
    weight_decay: NonNegative = 0.01,
    momentum_decay: NonNegative = 4e-3,
    **options: Unpack[Moments],
) -> Optimizer:
    """`nadam` with AdamW's weight decay."""
    return nadam(lr, betas, eps, weight_decay, momentum_decay, decoupled_weight_decay=True, **options)


@dialect("radam")
def radam(
    lr: LearningRate = 1e-3,
    betas: Betas = (0.9, 0.999),
    eps: NonNegative = 1e-8,
    weight_decay: NonNegative = 0.0,
    decoupled_weight_decay: bool = False,
    **options: Unpack[Moments],
) -> Optimizer:
    """Epsilon is added before the bias correction, unlike in `adam`."""
    rule = RAdam(Adam(*betas_of(betas, options), eps, "uncorrected"))
    with_decay = decoupled if decoupled_weight_decay else coupled
    return own(with_decay(rule, weight_decay), lr, options, ADAM_SLOTS)


@dialect("adabelief")
def adabelief(
    lr: LearningRate = 1e-3,
    betas: Betas = (0.9, 0.999),
    eps: NonNegative = 1e-8,
    weight_decay: NonNegative = 0.0,
    **options: Unpack[Moments],
) -> Optimizer:
    """As in the paper, epsilon goes both into the second moment and under the fraction. Weight decay is decoupled."""
    rule = Adam(*betas_of(betas, options), eps, eps_root=eps, second_moment="belief")
    return own(decoupled(rule, weight_decay), lr, options, ADAM_SLOTS)


@dialect("yogi")
def yogi(
    lr: LearningRate = 1e-3,
    betas: Betas = (0.9, 0.999),
    eps: NonNegative = 1e-3,
    weight_decay: NonNegative = 0.0,
    initial_accumulator_value: NonNegative = 1e-6,
    **options: Unpack[Moments],
) -> Optimizer:
    """Has Adam's bias correction, as optax's does. Weight decay is added to the gradient."""
    rule = Adam(*betas_of(betas, options), eps, second_moment="yogi", v_start=initial_accumulator_value)
    return own(coupled(rule, weight_decay), lr, options, ADAM_SLOTS)


@dialect("ademamix")
def ademamix(
    lr: LearningRate = 1e-3,
    betas: Betas = (0.9, 0.999),
    eps: NonNegative = 1e-8,
    weight_decay: NonNegative = 0.0,
    b3: Beta = 0.9999,
    alpha: NonNegative = 5.0,
    **options: Unpack[Moments],
) -> Optimizer:
    """b3 and alpha are constant. Weight decay is decoupled."""
    rule = AdEMAMix(Adam(*betas_of(betas, options), eps), b3, alpha)
    return own(decoupled(rule, weight_decay), lr, options, {**ADAM_SLOTS, "slow": "exp_avg_slow"})


@dialect("adan")
def adan(
    lr: LearningRate = 1e-3,
    betas: tuple[Beta, Beta, Beta] = (0.98, 0.92, 0.99),
    eps: NonNegative = 1e-8,
    weight_decay: NonNegative = 0.0,
    **options: Unpack[Moments],
) -> Optimizer:
    """As the authors' code and timm: Nesterov momentum from differences of gradients. Weight decay is proximal."""
    rule = Adan(*betas_of(betas, options), betas[2], eps)
    slots = {"m": "exp_avg", "v": "exp_avg_diff", "n": "exp_avg_sq", "last": "-neg_pre_grad"}
    return own(ProximalDecay(rule, weight_decay) if weight_decay else rule, lr, options, slots)


@dialect("adamax")
def adamax(
    lr: LearningRate = 1e-3,
    betas: Betas = (0.9, 0.999),
    eps: NonNegative = 1e-8,
    weight_decay: NonNegative = 0.0,
    **options: Unpack[Moments],
) -> Optimizer:
    """Adam with the infinity norm."""
    rule = Adamax(*betas_of(betas, options), eps, "gradient")
    return own(coupled(rule, weight_decay), lr, options, {"m": "exp_avg", "u": "exp_inf"})


@dialect("rmsprop")
def rmsprop(
    lr: LearningRate = 1e-3,
    alpha: Fraction = 0.99,
    eps: NonNegative = 1e-8,
    weight_decay: NonNegative = 0.0,
    momentum: NonNegative = 0.0,
    centered: bool = False,
    **options: Unpack[Options],
) -> Optimizer:
    """Epsilon is outside the root."""
    rule = RMSprop(alpha, eps, "outside", centered, SGD(momentum or None))
    slots = {"square": "square_avg", "mean": "grad_avg", "buffer": "momentum_buffer"}
    return own(coupled(rule, weight_decay), lr, options, slots)


@dialect("adagrad")
def adagrad(
    lr: LearningRate = 1e-3,
    lr_decay: NonNegative = 0.0,
    weight_decay: NonNegative = 0.0,
    initial_accumulator_value: NonNegative = 0.0,
    eps: NonNegative = 1e-10,
    **options: Unpack[Options],
) -> Optimizer:
    """Epsilon is outside the root."""
    rule, sparse = Adagrad(eps, "outside", initial_accumulator_value), Sparse("zero" if weight_decay else "skip")
    time_decay = InverseTime(lr_decay) if lr_decay else None
    return own(coupled(rule, weight_decay), lr, options, {}, sparse=sparse, rate_factor=time_decay)


@dialect("adadelta")
def adadelta(
    lr: LearningRate = 1e-3,
    rho: Fraction = 0.9,
    eps: NonNegative = 1e-6,
    weight_decay: NonNegative = 0.0,
    **options: Unpack[Options],
) -> Optimizer:
    """The paper has no rate, which is lr=1."""
    return own(coupled(Adadelta(rho, eps), weight_decay), lr, options, {"square": "square_avg", "delta": "acc_delta"})


@dialect("adafactor")
def adafactor(
    lr: LearningRate = 1e-3,
    beta2_decay: NonPositive = -0.8,
    eps: tuple[NonNegative | None, NonNegative] = (None, 1e-3),
    d: AtLeastOne = 1.0,
    weight_decay: NonNegative = 0.0,
    **options: Unpack[Options],
) -> Optimizer:
    """Factors the last two axes. The first epsilon is a floor, by default the type's machine epsilon."""
    rule = Adafactor(beta2_decay, *eps, d, eps_at="floor", decay=weight_decay, keeps_axes=True)
    return own(rule, lr, options, {"v": "variance", "rows": "row_var", "columns": "col_var"})


@dialect("asgd")
def asgd(
    lr: LearningRate = 1e-3,
    lambd: NonNegative = 1e-4,
    alpha: NonNegative = 0.75,
    t0: float = 1e6,
    weight_decay: NonNegative = 0.0,
    **options: Unpack[Options],
) -> Optimizer:
    """The average is the slot `ax`. A change of rate takes effect one update late."""
    return own(coupled(ASGD(lambd, alpha, t0), weight_decay), lr, options, {"average": "ax"})


@dialect("rprop")
def rprop(
    lr: LearningRate = 1e-3,
    etas: Etas = (0.5, 1.2),
    step_sizes: tuple[NonNegative, NonNegative] = (1e-6, 50.0),
    **options: Unpack[Options],
) -> Optimizer:
    """The rate is only the first step size, so a schedule has no further effect."""
    if step_sizes[0] > step_sizes[1]:
        raise SpecError(
            f"step_sizes is {step_sizes}, but the smaller must come first. Swap them.", argument="step_sizes"
        )
    return own(Rprop(*etas, *step_sizes), lr, options, {"previous": "prev", "size": "step_size"})


@dialect("lion")
def lion(
    lr: LearningRate = 1e-3, betas: Betas = (0.9, 0.99), weight_decay: NonNegative = 0.0, **options: Unpack[Moments]
) -> Optimizer:
    """Every element moves by the whole rate. Weight decay is decoupled."""
    return own(decoupled(Lion(*betas_of(betas, options)), weight_decay), lr, options, ADAM_SLOTS)


def muon_rule(
    momentum: float, nesterov: bool, coefficients: Coefficients, eps: float, steps: int, scale: MuonScale
) -> Muon:
    rule = Muon(momentum, nesterov, (coefficients,) * int(steps), eps, iterates_in_bfloat16=True)
    if scale == "match_rms_adamw":
        return replace(rule, shape_factor="longest", gain=0.2)
    return replace(rule, shape_factor="aspect") if scale == "spectral_unclamped" else rule


@dialect("muon")
def muon(
    lr: LearningRate = 1e-3,
    weight_decay: NonNegative = 0.1,
    momentum: NonNegative = 0.95,
    nesterov: bool = True,
    ns_coefficients: Coefficients = COEFFICIENTS,
    eps: NonNegative = 1e-7,
    ns_steps: Iterations = 5,
    adjust_lr_fn: MuonScale = None,
    adam_betas: Betas = (0.9, 0.999),
    adam_eps: NonNegative = 1e-8,
    **options: Unpack[Options],
) -> Optimizer:
    """As torch's for matrices. Other tensors, which torch refuses, get AdamW with the same rate and decay."""
    rule = ByRank(
        muon_rule(momentum, nesterov, ns_coefficients, eps, ns_steps, adjust_lr_fn), Adam(*adam_betas, adam_eps)
    )
    return own(decoupled(rule, weight_decay), lr, options, {"buffer": "momentum_buffer", **ADAM_SLOTS})


@dialect("prodigy")
def prodigy(
    lr: LearningRate = 1e-3,
    betas: Betas = (0.9, 0.999),
    beta3: Beta | None = None,
    eps: NonNegative = 1e-8,
    weight_decay: NonNegative = 0.0,
    d0: Positive = 1e-6,
    d_coef: NonNegative = 1.0,
    safeguard_warmup: bool = False,
    **options: Unpack[Moments],
) -> Optimizer:
    """It finds its own step size, which the rate multiplies: the paper has lr=1."""
    b1, b2 = betas_of(betas, options)
    rule = Prodigy(b1, b2, b2**0.5 if beta3 is None else beta3, eps, d0, d_coef, weight_decay, safeguard_warmup)
    return own(rule, lr, options, {**ADAM_SLOTS, "origin": "p0", "r": "d_numerator"})


@dialect("schedule_free_adamw")
def schedule_free_adamw(
    lr: LearningRate = 1e-3,
    betas: Betas = (0.9, 0.999),
    eps: NonNegative = 1e-8,
    weight_decay: NonNegative = 0.0,
    warmup_steps: Count = 0,
    weight_lr_power: NonNegative = 2.0,
    **options: Unpack[Moments],
) -> Optimizer:
    """The warmup is t / warmup_steps. The parameters are the point where gradients are taken, not the average."""
    b1, b2 = betas_of(betas, options)
    rule = ScheduleFree(RMSprop(b2, eps, "outside", bias_correction=True), b1, weight_lr_power, weight_decay)
    slots = {"square": "exp_avg_sq", "peak": "max_lr", "weights": "weight_sum"}
    return own(rule, lr, options, slots, rate_factor=Shift(Ramp(0.0, 1.0, warmup_steps), -1) if warmup_steps else None)


@dialect("lamb")
def lamb(
    lr: LearningRate = 1e-3,
    betas: Betas = (0.9, 0.999),
    eps: NonNegative = 1e-6,
    weight_decay: NonNegative = 0.0,
    **options: Unpack[Moments],
) -> Optimizer:
    """Weight decay is inside the trust ratio."""
    return own(Lamb(Adam(*betas_of(betas, options), eps), weight_decay), lr, options, ADAM_SLOTS)


@dialect("lars")
def lars(
    lr: LearningRate = 1e-3,
    momentum: NonNegative = 0.9,
    weight_decay: NonNegative = 0.0,
    trust_coefficient: NonNegative = 0.001,
    nesterov: bool = False,
    **options: Unpack[Options],
) -> Optimizer:
    """The rate and the trust ratio go inside the momentum buffer."""
    rule = Lars(SGD(momentum, nesterov, lr_in_buffer=True), trust_coefficient, weight_decay)
    return own(rule, lr, options, {"buffer": "momentum_buffer"})


@dialect("ftrl")
def ftrl(
    lr: LearningRate = 1e-3,
    lr_power: NonPositive = -0.5,
    initial_accumulator_value: NonNegative = 0.1,
    l1: NonNegative = 0.0,
    l2: NonNegative = 0.0,
    l2_shrinkage: NonNegative = 0.0,
    beta: NonNegative = 0.0,
    **options: Unpack[Options],
) -> Optimizer:
    """Recomputes each parameter from its slots, so the first update forgets most of where it started."""
    rule = Ftrl(lr_power, l1, l2, l2_shrinkage, beta, initial_accumulator_value)
    return own(rule, lr, options, {}, sparse=Sparse("skip"))


@dialect("conditional_gradient")
def conditional_gradient(
    lr: LearningRate = 1e-3,
    lambda_: NonNegative = 0.01,
    eps: NonNegative = 1e-7,
    ord: Literal["fro", "nuclear"] = "fro",
    **options: Unpack[Options],
) -> Optimizer:
    """The rate is the share of the parameter that is kept, and lambda_ the radius of the norm ball."""
    return own(ConditionalGradient(lambda_, eps, ord), lr, options, {}, sparse=Sparse("skip"))
