"""The parts of an optax chain."""

from typing import Annotated, Any

from optlab.dialects.optax.chains import NOTHING, Link, Mask, masked
from optlab.rules.adadelta import Adadelta
from optlab.rules.adagrad import Adagrad
from optlab.rules.adam import Adam
from optlab.rules.adamax import Adamax
from optlab.rules.adan import Adan
from optlab.rules.arithmetic import Dtype
from optlab.rules.chain import AddDecay, Times, Transformed, Trust
from optlab.rules.clipping import ClipNorm, ClipRms, ClipValue
from optlab.rules.lion import Lion
from optlab.rules.radam import RAdam
from optlab.rules.rmsprop import RMSprop
from optlab.rules.sgd import SGD
from optlab.specs.parameters import Beta, Fraction, NonNegative, Positive, Rate, Role, Unsupported
from optlab.specs.registry import dialect
from optlab_schedules import Schedule
from optlab_schedules.curves import Curve

ADAM_SLOTS = {"m": "mu", "v": "nu", "v_max": "nu_max"}

type OptionalRate = Annotated[Rate | Schedule | None, Role.OPTIMIZER_RATE]
type Decay = NonNegative | Schedule


def scheduled(setting: float | Schedule) -> float | Curve:
    return setting.curve if isinstance(setting, Schedule) else setting


def adam_rule(b1: float, b2: float, eps: float, eps_root: float, nesterov: bool = False, **more: Any) -> Adam:
    if eps_root and not eps and "second_moment" not in more:
        eps, eps_root, more = eps_root, 0.0, {**more, "eps_at": "inside"}
    return Adam(
        b1, b2, eps, eps_root=eps_root, nesterov=nesterov, nesterov_correction="ahead" if nesterov else "now", **more
    )


@dialect("optax.identity")
def identity() -> Link:
    """Changes nothing."""
    return NOTHING


@dialect("optax.clip")
def clip(max_delta: NonNegative) -> Link:
    """Each element, to within max_delta of 0."""
    return Link(Transformed(ClipValue(-max_delta, max_delta)))


@dialect("optax.clip_by_global_norm")
def clip_by_global_norm(max_norm: Positive) -> Link:
    """All tensors together. torch's clip_grad_norm_ adds 1e-6 to the norm; this does not."""
    return Link(Transformed(ClipNorm(max_norm, "all")))


@dialect("optax.clip_by_block_rms")
def clip_by_block_rms(threshold: Positive) -> Link:
    """Each tensor, to this root mean square."""
    return Link(Transformed(ClipRms(threshold)))


@dialect("optax.add_decayed_weights")
def add_decayed_weights(weight_decay: Decay = 0.0, mask: Mask = None) -> Link:
    """Before scale_by_adam this is an L2 penalty, and after it AdamW's decay."""
    return Link(masked(mask, AddDecay(scheduled(weight_decay)), NOTHING.stage)) if weight_decay else NOTHING


@dialect("optax.scale")
def scale(step_size: float) -> Link:
    """A negative factor descends."""
    return Link(Times(step_size))


@dialect("optax.scale_by_schedule")
def scale_by_schedule(step_size_fn: Schedule) -> Link:
    """Does not negate: follow it with scale(-1)."""
    return Link(Times(1.0), rate=step_size_fn)


@dialect("optax.scale_by_learning_rate")
def scale_by_learning_rate(learning_rate: OptionalRate = None, *, flip_sign: bool = True) -> Link:
    """Multiplies by minus the rate. With no rate it does not negate either."""
    return NOTHING if learning_rate is None else Link(Times(-1.0 if flip_sign else 1.0), rate=learning_rate)


@dialect("optax.scale_by_trust_ratio")
def scale_by_trust_ratio(
    min_norm: Unsupported = 0.0, trust_coefficient: NonNegative = 1.0, eps: NonNegative = 0.0
) -> Link:
    """Rescales each tensor's update to the size of the tensor."""
    return Link(Trust(trust_coefficient, eps))


@dialect("optax.trace")
def trace(decay: NonNegative, nesterov: bool = False, accumulator_dtype: Dtype | None = None) -> Link:
    """Momentum: torch's before the rate, and Keras's after it."""
    return Link(SGD(decay, nesterov, buffer_dtype=accumulator_dtype), {"buffer": "trace"})


@dialect("optax.scale_by_adam")
def scale_by_adam(
    b1: Beta = 0.9,
    b2: Beta = 0.999,
    eps: NonNegative = 1e-8,
    eps_root: NonNegative = 0.0,
    mu_dtype: Dtype | None = None,
    *,
    nesterov: bool = False,
) -> Link:
    """Adam's direction."""
    return Link(adam_rule(b1, b2, eps, eps_root, nesterov, m_dtype=mu_dtype), ADAM_SLOTS)


@dialect("optax.scale_by_amsgrad")
def scale_by_amsgrad(
    b1: Beta = 0.9,
    b2: Beta = 0.999,
    eps: NonNegative = 1e-8,
    eps_root: NonNegative = 0.0,
    mu_dtype: Dtype | None = None,
    bias_correction_mu: bool = True,
    bias_correction_nu: bool = True,
) -> Link:
    """AMSGrad's direction."""
    corrected = (("none", "second"), ("first", "both"))[bias_correction_mu][bias_correction_nu]
    maximum = "corrected" if bias_correction_nu else "raw"
    rule = adam_rule(
        b1, b2, eps, eps_root, amsgrad=True, maximum_of=maximum, bias_correction=corrected, m_dtype=mu_dtype
    )
    return Link(rule, ADAM_SLOTS)


@dialect("optax.scale_by_radam")
def scale_by_radam(
    b1: Beta = 0.9,
    b2: Beta = 0.999,
    eps: NonNegative = 1e-8,
    eps_root: NonNegative = 0.0,
    threshold: float = 5.0,
    *,
    nesterov: bool = False,
) -> Link:
    """RAdam's direction."""
    return Link(RAdam(adam_rule(b1, b2, eps, eps_root, nesterov), threshold, inclusive=True), ADAM_SLOTS)


@dialect("optax.scale_by_belief")
def scale_by_belief(
    b1: Beta = 0.9, b2: Beta = 0.999, eps: NonNegative = 1e-16, eps_root: NonNegative = 1e-16, *, nesterov: bool = False
) -> Link:
    """AdaBelief's direction."""
    return Link(adam_rule(b1, b2, eps, eps_root, nesterov, second_moment="belief"), ADAM_SLOTS)


@dialect("optax.scale_by_yogi")
def scale_by_yogi(
    b1: Beta = 0.9,
    b2: Beta = 0.999,
    eps: NonNegative = 1e-3,
    eps_root: NonNegative = 0.0,
    initial_accumulator_value: NonNegative = 1e-6,
) -> Link:
    """Yogi's direction."""
    return Link(adam_rule(b1, b2, eps, eps_root, second_moment="yogi", v_start=initial_accumulator_value), ADAM_SLOTS)


@dialect("optax.scale_by_adamax")
def scale_by_adamax(b1: Beta = 0.9, b2: Beta = 0.999, eps: NonNegative = 1e-8) -> Link:
    """Adamax's direction."""
    return Link(Adamax(b1, b2, eps, "gradient"), {"m": "mu", "u": "nu"})


@dialect("optax.scale_by_adan")
def scale_by_adan(
    b1: Beta = 0.98, b2: Beta = 0.92, b3: Beta = 0.99, eps: NonNegative = 1e-8, eps_root: NonNegative = 0.0
) -> Link:
    """The difference of gradients is weighted by 1 - b2; the paper's weight is b2."""
    return Link(Adan(b1, b2, b3, eps, eps_root, "complement"), {"m": "m", "v": "v", "n": "n", "last": "g"})


@dialect("optax.scale_by_lion")
def scale_by_lion(
    b1: Beta = 0.9,
    b2: Beta = 0.99,
    mu_dtype: Dtype | None = None,
    *,
    mode: Unsupported = "hard",
    smooth_beta: Unsupported = 1.0,
) -> Link:
    """Lion's direction."""
    return Link(Lion(b1, b2, mu_dtype), {"m": "mu"})


@dialect("optax.scale_by_rms")
def scale_by_rms(
    decay: Fraction = 0.9,
    eps: NonNegative = 1e-8,
    initial_scale: NonNegative = 0.0,
    eps_in_sqrt: bool = True,
    bias_correction: bool = False,
) -> Link:
    """RMSprop's direction."""
    rule = RMSprop(
        decay, eps, "inside" if eps_in_sqrt else "outside", start=initial_scale, bias_correction=bias_correction
    )
    return Link(rule, {"square": "nu"})


@dialect("optax.scale_by_stddev")
def scale_by_stddev(
    decay: Fraction = 0.9,
    eps: NonNegative = 1e-8,
    initial_scale: NonNegative = 0.0,
    eps_in_sqrt: bool = True,
    bias_correction: bool = False,
) -> Link:
    """Centered RMSprop's direction."""
    rule = RMSprop(
        decay, eps, "inside" if eps_in_sqrt else "outside", True, start=initial_scale, bias_correction=bias_correction
    )
    return Link(rule, {"square": "nu", "mean": "mu"})


@dialect("optax.scale_by_rss")
def scale_by_rss(initial_accumulator_value: NonNegative = 0.1, eps: NonNegative = 1e-7) -> Link:
    """Adagrad's direction."""
    rule = Adagrad(eps, "inside", initial_accumulator_value, skips_zero=not eps and not initial_accumulator_value)
    return Link(rule, {"sum": "sum_of_squares"})


@dialect("optax.scale_by_adadelta")
def scale_by_adadelta(rho: Fraction = 0.9, eps: NonNegative = 1e-6) -> Link:
    """Adadelta's direction."""
    return Link(Adadelta(rho, eps), {"square": "e_g", "delta": "e_x"})
