from dataclasses import replace
from typing import Annotated, Literal, Unpack

from optlab.dialects.legacy.base import LegacyRate, Options, excluding, legacy, nonzero
from optlab.optimizers import Optimizer
from optlab.rules.adam import Adam
from optlab.rules.conditional_gradient import ConditionalGradient
from optlab.rules.decay import DecoupledDecay
from optlab.rules.exclusion import by_name
from optlab.rules.sgd import velocity_descent
from optlab.rules.trust import Lamb
from optlab.specs.notes import NoEffect, note
from optlab.specs.parameters import Alias, Beta, Fraction, Ignored, NonNegative
from optlab.specs.registry import dialect


@dialect("tfa.optimizers.ConditionalGradient")
def conditional_gradient(
    learning_rate: LegacyRate,
    lambda_: NonNegative = 0.01,
    epsilon: NonNegative = 1e-7,
    ord: Literal["fro", "nuclear"] = "fro",
    name: Ignored = None,
    **options: Unpack[Options],
) -> Optimizer:
    """The rate is the share of the parameter that is kept. The slot `conditional_gradient` stays at zero."""
    if options["decay"]:
        note(NoEffect("ConditionalGradient ignores decay"))
    built = legacy(ConditionalGradient(lambda_, nonzero(epsilon), ord), learning_rate, options, {}, "skip")
    return replace(built, rate_factor=None, idle_slots=("conditional_gradient",))


class DecayOptions(Options):
    exclude_from_weight_decay: list[str] | None


def _shrinking(plain: Optimizer, weight_decay: float, excluded: list[str] | None) -> Optimizer:
    rule = DecoupledDecay(plain.rule, weight_decay, by_rate=False)
    return replace(plain, rule=by_name(excluded, plain.rule, rule, "exclude_from_weight_decay"))


@dialect("tfa.optimizers.AdamW")
def adamw(
    weight_decay: NonNegative,
    learning_rate: LegacyRate = 0.001,
    beta_1: Beta = 0.9,
    beta_2: Beta = 0.999,
    epsilon: NonNegative = 1e-7,
    amsgrad: bool = False,
    name: Ignored = None,
    **options: Unpack[DecayOptions],
) -> Optimizer:
    """The decay comes first in the call, and is not scaled by the rate. Sparse gradients are not computed."""
    rule = Adam(beta_1, beta_2, nonzero(epsilon), "uncorrected", amsgrad=amsgrad)
    plain = legacy(rule, learning_rate, options, {"v_max": "vhat"}, "refuse")
    return _shrinking(plain, weight_decay, options["exclude_from_weight_decay"])


@dialect("tfa.optimizers.SGDW")
def sgdw(
    weight_decay: NonNegative,
    learning_rate: LegacyRate = 0.001,
    momentum: Fraction = 0.0,
    nesterov: bool = False,
    name: Ignored = None,
    **options: Unpack[DecayOptions],
) -> Optimizer:
    """The decay comes first in the call, and is not scaled by the rate. Sparse gradients are not computed."""
    plain = legacy(velocity_descent(momentum, nesterov), learning_rate, options, {"buffer": "-momentum"}, "refuse")
    return _shrinking(plain, weight_decay, options["exclude_from_weight_decay"])


@dialect("tfa.optimizers.LAMB")
def lamb(
    learning_rate: LegacyRate = 0.001,
    beta_1: Beta = 0.9,
    beta_2: Beta = 0.999,
    epsilon: NonNegative = 1e-6,
    weight_decay: Annotated[NonNegative, Alias("weight_decay_rate")] = 0.0,
    exclude_from_weight_decay: list[str] | None = None,
    exclude_from_layer_adaptation: list[str] | None = None,
    name: Ignored = None,
    **options: Unpack[Options],
) -> Optimizer:
    """Weight decay is inside the trust ratio. Tensors excluded from decay are by default not adapted either."""
    rule = Lamb(Adam(beta_1, beta_2, nonzero(epsilon)), weight_decay)
    return legacy(
        excluding(rule, exclude_from_weight_decay, exclude_from_layer_adaptation), learning_rate, options, {}, "zero"
    )
