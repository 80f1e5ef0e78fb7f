"""`optax.contrib`."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from optlab.dialects.optax.chains import Link, Mask, masked, whole
from optlab.dialects.optax.optimizers import descending
from optlab.dialects.optax.transformations import ADAM_SLOTS, Decay, adam_rule, scheduled
from optlab.optimizers import Optimizer
from optlab.rules.ademamix import AdEMAMix
from optlab.rules.arithmetic import Dtype
from optlab.rules.decay import decoupled
from optlab.rules.exclusion import ByRank
from optlab.rules.muon import COEFFICIENTS, MAX_ITERATIONS, Coefficients, Muon
from optlab.rules.prodigy import Prodigy
from optlab.rules.rates import AtRate
from optlab.rules.rmsprop import RMSprop
from optlab.rules.schedule_free import ScheduleFree
from optlab.specs.parameters import Beta, LearningRate, NonNegative, Positive, Range, Unsupported
from optlab.specs.registry import dialect
from optlab_schedules import Schedule, SpecError
from optlab_schedules.curves import Ramp, as_curve

PATH = "optax.contrib."
PRESETS: dict[str, Coefficients | tuple[Coefficients, ...]] = {
    "standard": COEFFICIENTS,
    "dion": (
        (4.0848, -6.8946, 2.9270),
        (3.9505, -6.3029, 2.6377),
        (3.7418, -5.5913, 2.3037),
        (2.8769, -3.1427, 1.2046),
        (2.8366, -3.0525, 1.2012),
    ),
}


@dialect(PATH + "ademamix")
def ademamix(
    learning_rate: LearningRate,
    b1: Beta = 0.9,
    b2: Beta = 0.999,
    b3: Beta | Schedule = 0.9999,
    alpha: NonNegative | Schedule = 5.0,
    eps: NonNegative = 1e-8,
    eps_root: NonNegative = 0.0,
    mu_dtype: Unsupported = None,
    weight_decay: Decay = 0.0,
    mask: Mask = None,
) -> Optimizer:
    """b3 and alpha may follow schedules. Weight decay is decoupled."""
    rule = AdEMAMix(adam_rule(b1, b2, eps, eps_root), scheduled(b3), scheduled(alpha))
    return descending(Link(rule, {"m": "m1", "slow": "m2", "v": "nu"}), learning_rate, weight_decay, mask)


@dialect(PATH + "muon")
def muon(
    learning_rate: LearningRate,
    ns_coeffs: Coefficients | tuple[Coefficients, ...] | Literal["standard", "dion"] = COEFFICIENTS,
    ns_steps: Annotated[int, Range(1, MAX_ITERATIONS)] = 5,
    beta: Beta = 0.95,
    eps: NonNegative = 1e-8,
    weight_decay: NonNegative = 0.0,
    weight_decay_mask: Mask = None,
    mu_dtype: Dtype | None = None,
    *,
    nesterov: bool = True,
    adaptive: bool = False,
    preconditioning: Literal["frobenius", "spectral", "aol", "schatten"] = "frobenius",
    adam_b1: Beta = 0.9,
    adam_b2: Beta = 0.999,
    adam_eps_root: NonNegative = 0.0,
    adam_weight_decay: NonNegative = 0.0,
    adam_learning_rate: NonNegative | Schedule | None = None,
    muon_weight_dimension_numbers: Unsupported = None,
    consistent_rms: NonNegative | None = None,
) -> Optimizer:
    """Wide matrices step further; in torch, tall ones do. Other tensors get AdamW, which shares eps and nesterov."""
    rule = Muon(beta, nesterov, _iterations(ns_coeffs, ns_steps), eps, "added", "corrected", "wide")
    rule = replace(rule, normalize_by=preconditioning, adaptive=adaptive, m_dtype=mu_dtype)
    if consistent_rms is not None:
        rule = replace(rule, shape_factor="longest", gain=consistent_rms)
    rest = decoupled(adam_rule(adam_b1, adam_b2, eps, adam_eps_root, nesterov, m_dtype=mu_dtype), adam_weight_decay)
    if adam_learning_rate is not None:
        rest = AtRate(rest, own=as_curve(scheduled(adam_learning_rate)))
    matrices = masked(weight_decay_mask, decoupled(rule, weight_decay), rule)
    return whole(ByRank(matrices, rest), learning_rate, {**ADAM_SLOTS, "buffer": "mu"})


def _iterations(given: Any, steps: int) -> tuple[Coefficients, ...]:
    given = PRESETS[given] if isinstance(given, str) else given
    if given and not isinstance(given[0], tuple):
        return (given,) * int(steps)
    if not 0 < len(given) <= steps:
        raise SpecError(
            f"ns_coeffs has {len(given)} rows, but must have from 1 to ns_steps, {steps}. Change one.",
            argument="ns_coeffs",
        )
    return tuple(given)


@dialect(PATH + "prodigy")
def prodigy(
    learning_rate: LearningRate = 1.0,
    betas: tuple[Beta, Beta] = (0.9, 0.999),
    beta3: Beta | None = None,
    eps: NonNegative = 1e-8,
    estim_lr0: Positive = 1e-6,
    estim_lr_coef: NonNegative = 1.0,
    weight_decay: NonNegative = 0.0,
    safeguard_warmup: bool = False,
    weight_decay_mask: Mask = None,
) -> Optimizer:
    """It finds its own step size, the slot `estim_lr`, which the rate multiplies."""
    b3 = betas[1] ** 0.5 if beta3 is None else beta3
    rule = Prodigy(*betas, b3, eps, estim_lr0, estim_lr_coef, safeguard_warmup=safeguard_warmup)
    slots = {
        "m": "exp_avg",
        "v": "exp_avg_sq",
        "s": "grad_sum",
        "origin": "params0",
        "d": "estim_lr",
        "r": "numerator_weighted",
    }
    return whole(masked(weight_decay_mask, replace(rule, decay=weight_decay), rule), learning_rate, slots)


@dialect(PATH + "schedule_free_adamw")
def schedule_free_adamw(
    learning_rate: LearningRate = 0.0025,
    warmup_steps: Annotated[int, Range(1)] | None = None,
    b1: Annotated[Beta, Range(0, open_low=True)] = 0.9,
    b2: Beta = 0.999,
    eps: NonNegative = 1e-8,
    weight_decay: NonNegative = 0.0,
    weight_lr_power: NonNegative = 2.0,
    state_dtype: Unsupported = None,
) -> Optimizer:
    """The warmup starts at 0, and the average is weighted by the next update's rate; Keras weighs all updates alike."""
    if warmup_steps:
        if isinstance(learning_rate, Schedule):
            raise SpecError("warmup_steps needs a constant learning_rate. Keep one of them.", argument="warmup_steps")
        learning_rate = Schedule(Ramp(0.0, learning_rate, warmup_steps), warmup=warmup_steps)
    scaling = RMSprop(b2, eps, "outside", bias_correction=True)
    rule = ScheduleFree(scaling, b1, weight_lr_power, weight_decay, weighs_next_rate=True)
    return whole(rule, learning_rate, {"square": "nu", "z": "z", "peak": "max_lr", "weights": "weight_sum"})
