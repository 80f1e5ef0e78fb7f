from typing import Unpack

from optlab.dialects.legacy.base import LegacyRate, Options, legacy, nonzero
from optlab.optimizers import Optimizer
from optlab.rules.adagrad import Adagrad
from optlab.rules.adam import Adam
from optlab.rules.ftrl import Ftrl
from optlab.rules.rmsprop import RMSprop
from optlab.rules.sgd import velocity_descent
from optlab.specs.parameters import Beta, Fraction, Ignored, NonNegative, NonPositive
from optlab.specs.registry import dialect

PATH = "tf_keras.optimizers.legacy."


@dialect(PATH + "SGD")
def sgd(
    learning_rate: LegacyRate = 0.01,
    momentum: Fraction = 0.0,
    nesterov: bool = False,
    name: Ignored = None,
    **options: Unpack[Options],
) -> Optimizer:
    """The rate goes inside the momentum buffer, so a change of rate takes effect gradually."""
    return legacy(velocity_descent(momentum, nesterov), learning_rate, options, {"buffer": "-momentum"}, "skip")


@dialect(PATH + "RMSprop")
def rmsprop(
    learning_rate: LegacyRate = 0.001,
    rho: Fraction = 0.9,
    momentum: Fraction = 0.0,
    epsilon: NonNegative | None = 1e-7,
    centered: bool = False,
    name: Ignored = None,
    **options: Unpack[Options],
) -> Optimizer:
    """Epsilon is outside the root without momentum, and inside it with."""
    rule = RMSprop(rho, nonzero(epsilon), "inside" if momentum else "outside", centered, velocity_descent(momentum))
    slots = {"square": "rms", "mean": "mg", "buffer": "momentum"}
    return legacy(rule, learning_rate, options, slots, "skip" if momentum else "zero")


@dialect(PATH + "Adam")
def adam(
    learning_rate: LegacyRate = 0.001,
    beta_1: Beta = 0.9,
    beta_2: Beta = 0.999,
    epsilon: NonNegative | None = 1e-7,
    amsgrad: bool = False,
    name: Ignored = None,
    **options: Unpack[Options],
) -> Optimizer:
    """Epsilon is added before the bias correction, and so acts larger at first than torch's."""
    rule = Adam(beta_1, beta_2, nonzero(epsilon), "uncorrected", amsgrad=amsgrad)
    return legacy(rule, learning_rate, options, {"v_max": "vhat"}, "zero")


@dialect(PATH + "Adagrad")
def adagrad(
    learning_rate: LegacyRate = 0.001,
    initial_accumulator_value: NonNegative = 0.1,
    epsilon: NonNegative | None = 1e-7,
    name: Ignored = None,
    **options: Unpack[Options],
) -> Optimizer:
    """Epsilon is outside the root; Keras 3 has it inside."""
    rule = Adagrad(nonzero(epsilon), "outside", initial_accumulator_value)
    return legacy(rule, learning_rate, options, {"sum": "accumulator"}, "skip")


@dialect(PATH + "Ftrl")
def ftrl(
    learning_rate: LegacyRate = 0.001,
    learning_rate_power: NonPositive = -0.5,
    initial_accumulator_value: NonNegative = 0.1,
    l1_regularization_strength: NonNegative = 0.0,
    l2_regularization_strength: NonNegative = 0.0,
    name: Ignored = None,
    l2_shrinkage_regularization_strength: NonNegative = 0.0,
    beta: NonNegative = 0.0,
    **options: Unpack[Options],
) -> Optimizer:
    """A sparse gradient leaves the other rows alone; a dense zero would recompute them from the slots."""
    l1, l2, shrinkage = l1_regularization_strength, l2_regularization_strength, l2_shrinkage_regularization_strength
    rule = Ftrl(learning_rate_power, l1, l2, shrinkage, beta, initial_accumulator_value)
    return legacy(rule, learning_rate, options, {"sum": "accumulator"}, "skip")
