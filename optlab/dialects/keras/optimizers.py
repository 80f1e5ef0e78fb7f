"""`keras.optimizers`. Weight decay is decoupled in every one of them."""

from dataclasses import replace
from typing import Annotated, Never, Unpack

from optlab.dialects.keras.base import Decay, KerasRate, Options, keras
from optlab.optimizers import Optimizer
from optlab.rules.adadelta import Adadelta
from optlab.rules.adafactor import Adafactor
from optlab.rules.adagrad import Adagrad
from optlab.rules.adam import Adam
from optlab.rules.adamax import Adamax
from optlab.rules.decay import decoupled
from optlab.rules.exclusion import ByName, ByRank, by_name
from optlab.rules.ftrl import Ftrl
from optlab.rules.lion import Lion
from optlab.rules.muon import MAX_ITERATIONS, Muon
from optlab.rules.nadam import NAdam
from optlab.rules.rates import AtRate
from optlab.rules.rmsprop import RMSprop
from optlab.rules.rule import Rule
from optlab.rules.schedule_free import ScheduleFree
from optlab.rules.sgd import velocity_descent
from optlab.rules.trust import Lamb
from optlab.specs.parameters import Beta, Count, Fraction, Ignored, NonNegative, NonPositive, Positive, Range
from optlab.specs.registry import dialect
from optlab_schedules import SpecError

PATH = "keras.optimizers."
ADAM_SLOTS = {"m": "momentum", "v": "velocity", "v_max": "velocity_hat"}

type PositiveBeta = Annotated[Beta, Range(0, open_low=True)]


@dialect(PATH + "SGD")
def sgd(
    learning_rate: KerasRate = 0.01,
    momentum: Fraction = 0.0,
    nesterov: bool = False,
    weight_decay: Decay = None,
    **options: Unpack[Options],
) -> Optimizer:
    """The rate goes inside the momentum buffer, so a new rate takes effect gradually; not so in torch and optax."""
    return keras(velocity_descent(momentum, nesterov), learning_rate, weight_decay, options, {"buffer": "-momentum"})


@dialect(PATH + "Adam")
def adam(
    learning_rate: KerasRate = 0.001,
    beta_1: Beta = 0.9,
    beta_2: Beta = 0.999,
    epsilon: NonNegative = 1e-7,
    amsgrad: bool = False,
    weight_decay: Decay = None,
    **options: Unpack[Options],
) -> Optimizer:
    """Epsilon is added before the bias correction, and so at first acts 32 times larger than in torch and optax."""
    rule = Adam(beta_1, beta_2, epsilon, "uncorrected", amsgrad=amsgrad, incremental=True)
    return keras(rule, learning_rate, weight_decay, options, ADAM_SLOTS)


@dialect(PATH + "AdamW")
def adamw(
    learning_rate: KerasRate = 0.001,
    weight_decay: NonNegative = 0.004,
    beta_1: Beta = 0.9,
    beta_2: Beta = 0.999,
    epsilon: NonNegative = 1e-7,
    amsgrad: bool = False,
    **options: Unpack[Options],
) -> Optimizer:
    """Keras's Adam, with the decay as its second argument. Epsilon is added before the bias correction."""
    return adam(learning_rate, beta_1, beta_2, epsilon, amsgrad, weight_decay, **options)


@dialect(PATH + "Nadam")
def nadam(
    learning_rate: KerasRate = 0.001,
    beta_1: Beta = 0.9,
    beta_2: Beta = 0.999,
    epsilon: NonNegative = 1e-7,
    weight_decay: Decay = None,
    **options: Unpack[Options],
) -> Optimizer:
    """torch's NAdam with momentum_decay=1. Epsilon is added after the bias correction, unlike in Keras's Adam."""
    rule = NAdam(Adam(beta_1, beta_2, epsilon, incremental=True), momentum_decay=1.0)
    built = keras(rule, learning_rate, weight_decay, options, {**ADAM_SLOTS, "product": "u_product"})
    return replace(built, shared_slots=("u_product",))


@dialect(PATH + "Adamax")
def adamax(
    learning_rate: KerasRate = 0.001,
    beta_1: Beta = 0.9,
    beta_2: Beta = 0.999,
    epsilon: NonNegative = 1e-7,
    weight_decay: Decay = None,
    **options: Unpack[Options],
) -> Optimizer:
    """Epsilon is added to the divisor; torch and optax put it inside the maximum."""
    rule = Adamax(beta_1, beta_2, epsilon, "divisor")
    return keras(rule, learning_rate, weight_decay, options, {"m": "momentum", "u": "norm"})


@dialect(PATH + "Lamb")
def lamb(
    learning_rate: KerasRate = 0.001,
    beta_1: Beta = 0.9,
    beta_2: Beta = 0.999,
    epsilon: NonNegative = 1e-7,
    weight_decay: Decay = None,
    **options: Unpack[Options],
) -> Optimizer:
    """Weight decay stays outside the trust ratio, unlike in the paper and every other framework."""
    return keras(
        Lamb(Adam(beta_1, beta_2, epsilon, incremental=True)), learning_rate, weight_decay, options, ADAM_SLOTS
    )


@dialect(PATH + "RMSprop")
def rmsprop(
    learning_rate: KerasRate = 0.001,
    rho: Fraction = 0.9,
    momentum: Fraction = 0.0,
    epsilon: Positive = 1e-7,
    centered: bool = False,
    weight_decay: Decay = None,
    **options: Unpack[Options],
) -> Optimizer:
    """Epsilon is inside the root and the rate inside the buffer, as in optax; torch has both outside."""
    slots = {"square": "velocity", "mean": "average_gradient", "buffer": "momentum"}
    return keras(
        RMSprop(rho, epsilon, "inside", centered, velocity_descent(momentum)),
        learning_rate,
        weight_decay,
        options,
        slots,
    )


@dialect(PATH + "Adagrad")
def adagrad(
    learning_rate: KerasRate = 0.001,
    initial_accumulator_value: NonNegative = 0.1,
    epsilon: NonNegative = 1e-7,
    weight_decay: Decay = None,
    **options: Unpack[Options],
) -> Optimizer:
    """Epsilon is inside the root, as in optax; torch and legacy Keras have it outside."""
    rule = Adagrad(epsilon, "inside", initial_accumulator_value)
    return keras(rule, learning_rate, weight_decay, options, {"sum": "accumulator"})


@dialect(PATH + "Adadelta")
def adadelta(
    learning_rate: KerasRate = 0.001,
    rho: Fraction = 0.95,
    epsilon: NonNegative = 1e-7,
    weight_decay: Decay = None,
    **options: Unpack[Options],
) -> Optimizer:
    """The formula is the same everywhere, but the default rate is 1e-3 here and 1 in torch."""
    slots = {"square": "accumulated_grad", "delta": "accumulated_delta_var"}
    return keras(Adadelta(rho, epsilon), learning_rate, weight_decay, options, slots)


@dialect(PATH + "Adafactor")
def adafactor(
    learning_rate: KerasRate = 0.001,
    beta_2_decay: NonPositive = -0.8,
    epsilon_1: NonNegative = 1e-30,
    epsilon_2: NonNegative = 1e-3,
    clip_threshold: Positive = 1.0,
    relative_step: bool = True,
    weight_decay: Decay = None,
    **options: Unpack[Options],
) -> Optimizer:
    """Factors the last two axes, and takes the parameter's size after its decay. `relative_step` changes nothing."""
    rule = Adafactor(beta_2_decay, epsilon_1, epsilon_2, clip_threshold)
    return keras(rule, learning_rate, weight_decay, options, {"v": "velocity", "rows": "r", "columns": "c"})


@dialect(PATH + "Ftrl")
def ftrl(
    learning_rate: KerasRate = 0.001,
    learning_rate_power: NonPositive = -0.5,
    initial_accumulator_value: NonNegative = 0.1,
    l1_regularization_strength: NonNegative = 0.0,
    l2_regularization_strength: NonNegative = 0.0,
    l2_shrinkage_regularization_strength: NonNegative = 0.0,
    beta: NonNegative = 0.0,
    weight_decay: Decay = None,
    **options: Unpack[Options],
) -> Optimizer:
    """Rows that a sparse gradient leaves out are recomputed from their slots; legacy Keras leaves them alone."""
    l1, l2, shrinkage = l1_regularization_strength, l2_regularization_strength, l2_shrinkage_regularization_strength
    rule = Ftrl(learning_rate_power, l1, l2, shrinkage, beta, initial_accumulator_value)
    return keras(rule, learning_rate, weight_decay, options, {"sum": "accumulator"})


@dialect(PATH + "Lion")
def lion(
    learning_rate: KerasRate = 0.001,
    beta_1: Annotated[float, Range(0, 1, open_low=True)] = 0.9,
    beta_2: Beta = 0.99,
    weight_decay: Decay = None,
    **options: Unpack[Options],
) -> Optimizer:
    """As optax's, but with no decay by default."""
    return keras(Lion(beta_1, beta_2), learning_rate, weight_decay, options, ADAM_SLOTS)


@dialect(PATH + "Muon")
def muon(
    learning_rate: KerasRate = 0.001,
    adam_beta_1: Beta = 0.9,
    adam_beta_2: Beta = 0.999,
    adam_weight_decay: Decay = 0.004,
    epsilon: NonNegative = 1e-7,
    weight_decay: Decay = 0.004,
    *,
    exclude_layers: list[str] | None = None,
    exclude_embeddings: bool = True,
    muon_a: float = 3.4445,
    muon_b: float = -4.775,
    muon_c: float = 2.0315,
    adam_lr_ratio: NonNegative = 1.0,
    momentum: NonNegative = 0.95,
    ns_steps: Annotated[int, Range(0, MAX_ITERATIONS)] = 5,
    nesterov: bool = True,
    rms_rate: NonNegative | None = 0.2,
    **options: Unpack[Options],
) -> Optimizer:
    """The step is scaled to AdamW's size. Embeddings, and tensors that are no matrices, get AdamW."""
    orthogonal = Muon(momentum, nesterov, ((muon_a, muon_b, muon_c),) * int(ns_steps), 1e-7, "added", "sum", "none")
    if rms_rate is not None:
        orthogonal = replace(orthogonal, shape_factor="longest", gain=rms_rate)
    plain: Rule = Adam(adam_beta_1, adam_beta_2, epsilon, "uncorrected", incremental=True)
    rest = decoupled(plain if adam_lr_ratio == 1 else AtRate(plain, adam_lr_ratio), adam_weight_decay)
    rule = by_name(exclude_layers, rest, ByRank(decoupled(orthogonal, weight_decay), rest), "exclude_layers")
    rule = ByName(("(?i)embedding",), rest, rule) if exclude_embeddings else rule
    return keras(rule, learning_rate, None, options, {**ADAM_SLOTS, "buffer": "momentum"})


@dialect(PATH + "ScheduleFreeAdamW")
def schedule_free_adamw(
    learning_rate: KerasRate = 0.0025,
    beta_1: PositiveBeta = 0.9,
    beta_2: Beta = 0.999,
    epsilon: NonNegative = 1e-8,
    warmup_steps: Count = 0,
    weight_decay: Decay = None,
    **options: Unpack[Options],
) -> Optimizer:
    """All updates weigh the same in the average. As on the JAX backend: on TensorFlow a defect cancels beta_1."""
    scaling = RMSprop(beta_2, epsilon, "outside", bias_correction=True)
    rule = ScheduleFree(scaling, beta_1, weight_power=None, warmup=warmup_steps)
    return keras(rule, learning_rate, weight_decay, options, {"z": "momentum", "square": "velocity"})


@dialect(PATH + "LossScaleOptimizer")
def loss_scale_optimizer(inner_optimizer: Ignored = None, **keywords: Ignored) -> Never:
    """Refused."""
    raise SpecError(
        "LossScaleOptimizer's changing scale is not computed. Give the inner optimizer, with loss_scale_factor."
    )


@dialect(PATH + "MultiOptimizer")
def multi_optimizer(optimizer_map: Ignored = None, **keywords: Ignored) -> Never:
    """Refused."""
    raise SpecError("MultiOptimizer is not computed. Give each of its optimizers by itself.")
