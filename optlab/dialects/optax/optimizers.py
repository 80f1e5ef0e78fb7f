"""optax's optimizers. Like the real ones, most are short chains."""

from dataclasses import replace

from optlab.dialects.optax import transformations as parts
from optlab.dialects.optax.chains import NOTHING, Link, Mask, chained, masked, whole
from optlab.dialects.optax.transformations import Decay, OptionalRate
from optlab.optimizers import Optimizer
from optlab.rules.accumulation import Accumulation
from optlab.rules.adafactor import Adafactor
from optlab.rules.arithmetic import Dtype
from optlab.rules.chain import Trust
from optlab.specs.parameters import Beta, Count, Fraction, LearningRate, NonNegative, Positive, Steps, Unsupported
from optlab.specs.registry import dialect
from optlab_schedules import Schedule
from optlab_schedules.curves import Clock, Constant


def descending(scaling: Link, rate: Schedule | float, decay: Decay | None = None, mask: Mask = None) -> Optimizer:
    return chained(scaling, parts.add_decayed_weights(decay or 0.0, mask), parts.scale_by_learning_rate(rate))


@dialect("optax.chain")
def chain(*args: Link | Optimizer) -> Optimizer:
    """Each transformation gets what the one before gave, so the order counts."""
    return chained(*args)


@dialect("optax.MultiSteps")
def multi_steps(
    opt: Optimizer,
    every_k_schedule: Steps,
    use_grad_mean: bool = True,
    should_skip_update_fn: Unsupported = None,
    accumulator_dtype: Dtype | None = "float32",
) -> Optimizer:
    """Each call counts as an update here, while the inner schedule counts real ones; in Keras it counts calls."""
    inner, calls = chained(opt), every_k_schedule
    rule = Accumulation(
        inner.rule, calls, inner.before, "mean" if use_grad_mean else "sum", use_grad_mean, accumulator_dtype
    )
    rate = inner.schedule
    if not isinstance(rate.curve, Constant):
        horizon = rate.horizon and rate.horizon * calls
        rate = replace(rate, curve=Clock(rate.curve, updates=calls), horizon=horizon, warmup=rate.warmup * calls)
    return replace(whole(rule, rate, {**inner.slots, "gathered": "acc_grads"}), count_slot="")


@dialect("optax.sgd")
def sgd(
    learning_rate: LearningRate,
    momentum: NonNegative | None = None,
    nesterov: bool = False,
    accumulator_dtype: Dtype | None = None,
) -> Optimizer:
    """The rate stays outside the momentum buffer, as in torch; in Keras it is inside."""
    return descending(
        NOTHING if momentum is None else parts.trace(momentum, nesterov, accumulator_dtype), learning_rate
    )


@dialect("optax.adam")
def adam(
    learning_rate: LearningRate,
    b1: Beta = 0.9,
    b2: Beta = 0.999,
    eps: NonNegative = 1e-8,
    eps_root: NonNegative = 0.0,
    mu_dtype: Dtype | None = None,
    *,
    nesterov: bool = False,
) -> Optimizer:
    """Epsilon is added after the bias correction, as in torch and unlike Keras. eps_root goes under the root."""
    return adamw(learning_rate, b1, b2, eps, eps_root, mu_dtype, weight_decay=0.0, nesterov=nesterov)


@dialect("optax.adamw")
def adamw(
    learning_rate: LearningRate,
    b1: Beta = 0.9,
    b2: Beta = 0.999,
    eps: NonNegative = 1e-8,
    eps_root: NonNegative = 0.0,
    mu_dtype: Dtype | None = None,
    weight_decay: Decay = 1e-4,
    mask: Mask = None,
    *,
    nesterov: bool = False,
) -> Optimizer:
    """As torch's, whose default decay is 100 times larger."""
    scaling = parts.scale_by_adam(b1, b2, eps, eps_root, mu_dtype, nesterov=nesterov)
    return descending(scaling, learning_rate, weight_decay, mask)


@dialect("optax.nadam")
def nadam(
    learning_rate: LearningRate,
    b1: Beta = 0.9,
    b2: Beta = 0.999,
    eps: NonNegative = 1e-8,
    eps_root: NonNegative = 0.0,
    mu_dtype: Dtype | None = None,
    *,
    nesterov: bool = True,
) -> Optimizer:
    """The momentum is constant; in torch and Keras it warms up."""
    return adam(learning_rate, b1, b2, eps, eps_root, mu_dtype, nesterov=nesterov)


@dialect("optax.nadamw")
def nadamw(
    learning_rate: LearningRate,
    b1: Beta = 0.9,
    b2: Beta = 0.999,
    eps: NonNegative = 1e-8,
    eps_root: NonNegative = 0.0,
    mu_dtype: Dtype | None = None,
    weight_decay: Decay = 1e-4,
    mask: Mask = None,
    *,
    nesterov: bool = True,
) -> Optimizer:
    """nadam with AdamW's decay."""
    return adamw(learning_rate, b1, b2, eps, eps_root, mu_dtype, weight_decay, mask, nesterov=nesterov)


@dialect("optax.amsgrad")
def amsgrad(
    learning_rate: LearningRate,
    b1: Beta = 0.9,
    b2: Beta = 0.999,
    eps: NonNegative = 1e-8,
    eps_root: NonNegative = 0.0,
    mu_dtype: Dtype | None = None,
    bias_correction_mu: bool = True,
    bias_correction_nu: bool = True,
) -> Optimizer:
    """Keeps the maximum of the corrected second moment; torch and Keras keep that of the raw one."""
    scaling = parts.scale_by_amsgrad(b1, b2, eps, eps_root, mu_dtype, bias_correction_mu, bias_correction_nu)
    return descending(scaling, learning_rate)


@dialect("optax.radam")
def radam(
    learning_rate: LearningRate,
    b1: Beta = 0.9,
    b2: Beta = 0.999,
    eps: NonNegative = 1e-8,
    eps_root: NonNegative = 0.0,
    threshold: float = 5.0,
    *,
    nesterov: bool = False,
) -> Optimizer:
    """Epsilon is added after the bias correction; torch's RAdam adds it before."""
    return descending(parts.scale_by_radam(b1, b2, eps, eps_root, threshold, nesterov=nesterov), learning_rate)


@dialect("optax.adamax")
def adamax(learning_rate: LearningRate, b1: Beta = 0.9, b2: Beta = 0.999, eps: NonNegative = 1e-8) -> Optimizer:
    """Epsilon goes inside the maximum, as in torch; Keras adds it to the divisor."""
    return descending(parts.scale_by_adamax(b1, b2, eps), learning_rate)


@dialect("optax.adamaxw")
def adamaxw(
    learning_rate: LearningRate,
    b1: Beta = 0.9,
    b2: Beta = 0.999,
    eps: NonNegative = 1e-8,
    weight_decay: Decay = 1e-4,
    mask: Mask = None,
) -> Optimizer:
    """adamax with AdamW's decay."""
    return descending(parts.scale_by_adamax(b1, b2, eps), learning_rate, weight_decay, mask)


@dialect("optax.adabelief")
def adabelief(
    learning_rate: LearningRate,
    b1: Beta = 0.9,
    b2: Beta = 0.999,
    eps: NonNegative = 1e-16,
    eps_root: NonNegative = 1e-16,
    weight_decay: Decay | None = None,
    weight_decay_mask: Mask = None,
    *,
    nesterov: bool = False,
) -> Optimizer:
    """eps_root is added into the second moment at every update. Weight decay is decoupled."""
    scaling = parts.scale_by_belief(b1, b2, eps, eps_root, nesterov=nesterov)
    return descending(scaling, learning_rate, weight_decay, weight_decay_mask)


@dialect("optax.yogi")
def yogi(learning_rate: LearningRate, b1: Beta = 0.9, b2: Beta = 0.999, eps: NonNegative = 1e-3) -> Optimizer:
    """The second moment starts at 1e-6, and has Adam's bias correction."""
    return descending(parts.scale_by_yogi(b1, b2, eps), learning_rate)


@dialect("optax.lion")
def lion(
    learning_rate: LearningRate,
    b1: Beta = 0.9,
    b2: Beta = 0.99,
    mu_dtype: Dtype | None = None,
    weight_decay: Decay = 1e-3,
    mask: Mask = None,
) -> Optimizer:
    """As Keras's, but with a decay of 1e-3 by default."""
    return descending(parts.scale_by_lion(b1, b2, mu_dtype), learning_rate, weight_decay, mask)


@dialect("optax.adan")
def adan(
    learning_rate: LearningRate,
    b1: Beta = 0.98,
    b2: Beta = 0.92,
    b3: Beta = 0.99,
    eps: NonNegative = 1e-8,
    eps_root: NonNegative = 1e-8,
    weight_decay: Decay = 0.0,
    mask: Mask = None,
) -> Optimizer:
    """Unlike the paper, it weights the difference of gradients by 1 - b2, and its decay is AdamW's."""
    scaling = parts.scale_by_adan(b1, b2, b3, eps, eps_root)
    return replace(descending(scaling, learning_rate, weight_decay, mask), count_slot="t")


@dialect("optax.lamb")
def lamb(
    learning_rate: LearningRate,
    b1: Beta = 0.9,
    b2: Beta = 0.999,
    eps: NonNegative = 1e-6,
    eps_root: NonNegative = 0.0,
    weight_decay: Decay = 0.0,
    mask: Mask = None,
) -> Optimizer:
    """Weight decay is inside the trust ratio; in Keras it is outside."""
    scaling, decay = parts.scale_by_adam(b1, b2, eps, eps_root), parts.add_decayed_weights(weight_decay, mask)
    return chained(scaling, decay, parts.scale_by_trust_ratio(), parts.scale_by_learning_rate(learning_rate))


@dialect("optax.lars")
def lars(
    learning_rate: LearningRate,
    weight_decay: Decay = 0.0,
    weight_decay_mask: Mask = True,
    trust_coefficient: NonNegative = 0.001,
    eps: NonNegative = 0.0,
    trust_ratio_mask: Mask = True,
    momentum: NonNegative = 0.9,
    nesterov: bool = False,
) -> Optimizer:
    """The rate and the trust ratio go inside the momentum buffer."""
    decay = parts.add_decayed_weights(weight_decay, weight_decay_mask)
    trust = Link(masked(trust_ratio_mask, Trust(trust_coefficient, eps), NOTHING.stage))
    return chained(decay, trust, parts.scale_by_learning_rate(learning_rate), parts.trace(momentum, nesterov))


@dialect("optax.rmsprop")
def rmsprop(
    learning_rate: LearningRate,
    decay: Fraction = 0.9,
    eps: NonNegative = 1e-8,
    initial_scale: NonNegative = 0.0,
    eps_in_sqrt: bool = True,
    centered: bool = False,
    momentum: NonNegative | None = None,
    nesterov: bool = False,
    bias_correction: bool = False,
) -> Optimizer:
    """Epsilon is inside the root and the rate inside the buffer, as in Keras; torch has both outside."""
    scaling = (parts.scale_by_stddev if centered else parts.scale_by_rms)(
        decay, eps, initial_scale, eps_in_sqrt, bias_correction
    )
    trace = NOTHING if momentum is None else parts.trace(momentum, nesterov)
    return chained(scaling, parts.scale_by_learning_rate(learning_rate), trace)


@dialect("optax.adagrad")
def adagrad(
    learning_rate: LearningRate, initial_accumulator_value: NonNegative = 0.1, eps: NonNegative = 1e-7
) -> Optimizer:
    """Epsilon is inside the root, as in Keras; torch has it outside, and starts the sum at 0."""
    return descending(parts.scale_by_rss(initial_accumulator_value, eps), learning_rate)


@dialect("optax.adadelta")
def adadelta(
    learning_rate: OptionalRate = None,
    rho: Fraction = 0.9,
    eps: NonNegative = 1e-6,
    weight_decay: Decay = 0.0,
    weight_decay_mask: Mask = None,
) -> Optimizer:
    """Weight decay is added to the gradient. With no rate, nothing negates the update."""
    decay = parts.add_decayed_weights(weight_decay, weight_decay_mask)
    return chained(decay, parts.scale_by_adadelta(rho, eps), parts.scale_by_learning_rate(learning_rate))


@dialect("optax.adafactor")
def adafactor(
    learning_rate: OptionalRate = None,
    min_dim_size_to_factor: Count = 128,
    decay_rate: NonNegative = 0.8,
    decay_offset: int = 0,
    multiply_by_parameter_scale: bool = True,
    clipping_threshold: Positive | None = 1.0,
    momentum: Beta | None = None,
    dtype_momentum: Dtype | None = "float32",
    weight_decay_rate: NonNegative | None = None,
    eps: NonNegative = 1e-30,
    factored: bool = True,
    weight_decay_mask: Mask = None,
) -> Optimizer:
    """Factors the two longest axes if both are long. The rate is not capped by t^-0.5, and does not scale the decay."""
    rule = Adafactor(
        -decay_rate,
        eps,
        1e-3 if multiply_by_parameter_scale else None,
        clipping_threshold,
        factors="longest" if factored else "none",
        min_length=min_dim_size_to_factor if factored else 0,
        caps_rate=False,
        t_offset=decay_offset,
        momentum=momentum,
        m_dtype=None if momentum is None else dtype_momentum,
    )
    decayed = replace(rule, decay=weight_decay_rate, decay_by_lr=False) if weight_decay_rate else rule
    slots = {"v": "v", "rows": "v_row", "columns": "v_col", "m": "ema"}
    return whole(masked(weight_decay_mask, decayed, rule), 1.0 if learning_rate is None else learning_rate, slots)
