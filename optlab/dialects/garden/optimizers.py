"""The `optimizer` blocks. The factory builds legacy Keras optimizers, or with `use_legacy_optimizer=False` new ones."""

from dataclasses import replace
from typing import Annotated, Unpack

from optlab.dialects.legacy import optimizers as legacy_keras
from optlab.dialects.legacy.base import Clips, Options, clipping, excluding, legacy
from optlab.dialects.tfa import optimizers as addons
from optlab.optimizers import Optimizer, Sparse
from optlab.rules.adafactor import Adafactor
from optlab.rules.adagrad import Adagrad
from optlab.rules.adam import Adam
from optlab.rules.averaging import MovingAverage
from optlab.rules.clipping import ClipNorm
from optlab.rules.decay import decoupled
from optlab.rules.exclusion import by_name
from optlab.rules.rmsprop import RMSprop
from optlab.rules.rule import Rule
from optlab.rules.sgd import SGD, velocity_descent
from optlab.rules.trust import Lars
from optlab.specs.notes import NoEffect, note
from optlab.specs.parameters import (
    Beta,
    Count,
    Default,
    Fraction,
    Ignored,
    LearningRate,
    NonNegative,
    NonPositive,
    Positive,
)
from optlab.specs.registry import dialect
from optlab_schedules import Schedule, SpecError

ADAM_SLOTS = {"m": "momentum", "v": "velocity", "v_max": "velocity_hat"}


class Build(Clips):
    name: Ignored
    ema: MovingAverage | None
    use_legacy_optimizer: Annotated[bool, Default(True)]


class NewBuild(Build):
    jit_compile: Ignored


class ClippedBuild(NewBuild):
    global_clipnorm: Annotated[Positive | None, Default(1.0)]


@dialect("garden.ema")
def ema(
    average_decay: Fraction = 0.99,
    start_step: Count = 0,
    dynamic_decay: bool = True,
    trainable_weights_only: Ignored = True,
    name: Ignored = None,
) -> MovingAverage:
    """Keeps the slot `average`, and leaves the trained values alone."""
    return MovingAverage(average_decay, start_step, dynamic_decay)


def _options(build: Build, decay: float = 0.0) -> Options:
    clips = Clips(clipnorm=build["clipnorm"], clipvalue=build["clipvalue"], global_clipnorm=build["global_clipnorm"])
    return Options(**clips, decay=decay, gradient_aggregator=None, gradient_transformers=None)


def _averaged(optimizer: Optimizer, build: Build) -> Optimizer:
    if build["ema"] and not build["use_legacy_optimizer"]:
        raise SpecError(
            "ema works only with the legacy optimizers. Remove it, or set use_legacy_optimizer=True.", argument="ema"
        )
    return replace(optimizer, after=build["ema"])


def _new(rule: Rule, rate: Schedule | float, build: Build, slots: dict[str, str]) -> Optimizer:
    """Keras 2's new optimizers clip in one way only: by a norm if there is one."""
    clips = clipping(build)
    if len(clips) > 1:
        note(NoEffect("with a norm to clip by, this optimizer ignores clipvalue"))
    return _averaged(Optimizer(rule, rate, slots, clips[-1:], sparse=Sparse(clips_listed=True)), build)


@dialect("garden.sgd")
def sgd(
    learning_rate: LearningRate,
    decay: NonNegative = 0.0,
    nesterov: bool = False,
    momentum: Fraction = 0.0,
    **build: Unpack[Build],
) -> Optimizer:
    """Legacy Keras's SGD, whose `decay` divides the rate by 1 + decay * n."""
    if build["use_legacy_optimizer"]:
        return _averaged(legacy_keras.sgd(learning_rate, momentum, nesterov, **_options(build, decay)), build)
    if decay:
        raise SpecError(
            "the new sgd has no decay. Put it in the schedule, or set use_legacy_optimizer=True.", argument="decay"
        )
    note("Model Garden itself refuses sgd with use_legacy_optimizer=False; this is its sgd_experimental")
    return sgd_experimental(learning_rate, nesterov, momentum, jit_compile=False, **build)


@dialect("garden.sgd_experimental")
def sgd_experimental(
    learning_rate: LearningRate, nesterov: bool = False, momentum: Fraction = 0.0, **build: Unpack[NewBuild]
) -> Optimizer:
    """The rate goes inside the momentum buffer."""
    return _new(velocity_descent(momentum, nesterov), learning_rate, build, {"buffer": "-momentum"})


@dialect("garden.rmsprop")
def rmsprop(
    learning_rate: LearningRate,
    rho: Fraction = 0.9,
    momentum: Fraction = 0.0,
    epsilon: NonNegative = 1e-7,
    centered: bool = False,
    **build: Unpack[Build],
) -> Optimizer:
    """Legacy Keras's RMSprop. The new form always has epsilon inside the root."""
    if build["use_legacy_optimizer"]:
        return _averaged(
            legacy_keras.rmsprop(learning_rate, rho, momentum, epsilon, centered, **_options(build)), build
        )
    rule = RMSprop(rho, epsilon, "inside", centered, velocity_descent(momentum))
    return _new(rule, learning_rate, build, {"square": "velocity", "mean": "average_gradient", "buffer": "momentum"})


@dialect("garden.adagrad")
def adagrad(
    learning_rate: LearningRate,
    initial_accumulator_value: NonNegative = 0.1,
    epsilon: NonNegative = 1e-7,
    **build: Unpack[Build],
) -> Optimizer:
    """Legacy Keras's Adagrad. The new form has epsilon inside the root."""
    if build["use_legacy_optimizer"]:
        return _averaged(
            legacy_keras.adagrad(learning_rate, initial_accumulator_value, epsilon, **_options(build)), build
        )
    built = _new(Adagrad(epsilon, "inside", initial_accumulator_value), learning_rate, build, {"sum": "accumulator"})
    return replace(built, sparse=replace(built.sparse, absent="skip"))


@dialect("garden.adam")
def adam(
    learning_rate: LearningRate,
    beta_1: Beta = 0.9,
    beta_2: Beta = 0.999,
    epsilon: NonNegative = 1e-7,
    amsgrad: bool = False,
    **build: Unpack[Build],
) -> Optimizer:
    """Legacy Keras's Adam."""
    if build["use_legacy_optimizer"]:
        return _averaged(legacy_keras.adam(learning_rate, beta_1, beta_2, epsilon, amsgrad, **_options(build)), build)
    return adam_experimental(learning_rate, beta_1, beta_2, epsilon, amsgrad, jit_compile=False, **build)


@dialect("garden.adam_experimental")
def adam_experimental(
    learning_rate: LearningRate,
    beta_1: Beta = 0.9,
    beta_2: Beta = 0.999,
    epsilon: NonNegative = 1e-7,
    amsgrad: bool = False,
    **build: Unpack[NewBuild],
) -> Optimizer:
    """Epsilon is added before the bias correction."""
    return _new(Adam(beta_1, beta_2, epsilon, "uncorrected", amsgrad=amsgrad), learning_rate, build, ADAM_SLOTS)


@dialect("garden.adamw")
def adamw(
    learning_rate: LearningRate,
    beta_1: Beta = 0.9,
    beta_2: Beta = 0.999,
    epsilon: NonNegative = 1e-7,
    amsgrad: bool = False,
    weight_decay_rate: NonNegative = 0.0,
    include_in_weight_decay: list[str] | None = None,
    exclude_from_weight_decay: list[str] | None = None,
    gradient_clip_norm: NonNegative = 1.0,
    **build: Unpack[Build],
) -> Optimizer:
    """Clips the global norm to 1 by default, before any other clip, and has no decay by default."""
    plain = legacy_keras.adam(learning_rate, beta_1, beta_2, epsilon, amsgrad, **_options(build))
    decayed = decoupled(plain.rule, weight_decay_rate)
    unless_excluded = by_name(exclude_from_weight_decay, plain.rule, decayed, "exclude_from_weight_decay")
    rule = by_name(include_in_weight_decay, decayed, unless_excluded, "include_in_weight_decay")
    first = (ClipNorm(gradient_clip_norm, "all"),) if gradient_clip_norm else ()
    return _averaged(replace(plain, rule=rule, before=(*first, *plain.before)), build)


@dialect("garden.adamw_experimental")
def adamw_experimental(
    learning_rate: LearningRate,
    beta_1: Beta = 0.9,
    beta_2: Beta = 0.999,
    epsilon: NonNegative = 1e-7,
    amsgrad: bool = False,
    weight_decay: NonNegative = 0.0,
    **build: Unpack[ClippedBuild],
) -> Optimizer:
    """Clips the global norm to 1 by default, so `clipnorm` is refused and `clipvalue` ignored."""
    rule = decoupled(Adam(beta_1, beta_2, epsilon, "uncorrected", amsgrad=amsgrad), weight_decay)
    return _new(rule, learning_rate, build, ADAM_SLOTS)


@dialect("garden.lamb")
def lamb(
    learning_rate: LearningRate,
    beta_1: Beta = 0.9,
    beta_2: Beta = 0.999,
    epsilon: NonNegative = 1e-6,
    weight_decay_rate: NonNegative = 0.0,
    exclude_from_weight_decay: list[str] | None = None,
    exclude_from_layer_adaptation: list[str] | None = None,
    **build: Unpack[Build],
) -> Optimizer:
    """Addons' LAMB."""
    lists = exclude_from_weight_decay, exclude_from_layer_adaptation
    return _averaged(
        addons.lamb(learning_rate, beta_1, beta_2, epsilon, weight_decay_rate, *lists, **_options(build)), build
    )


@dialect("garden.lars")
def lars(
    learning_rate: LearningRate,
    momentum: NonNegative = 0.9,
    eeta: NonNegative = 0.001,
    weight_decay_rate: NonNegative = 0.0,
    nesterov: bool = False,
    classic_momentum: bool = True,
    exclude_from_weight_decay: list[str] | None = None,
    exclude_from_layer_adaptation: list[str] | None = None,
    **build: Unpack[Build],
) -> Optimizer:
    """Without `classic_momentum`, the rate and the trust ratio are applied after the buffer."""
    descent = SGD(momentum, nesterov, lr_in_buffer=classic_momentum)
    rule = Lars(descent, eeta, weight_decay_rate, ratio_at="gradient" if classic_momentum else "step")
    by_tensor = excluding(rule, exclude_from_weight_decay, exclude_from_layer_adaptation)
    return _averaged(legacy(by_tensor, learning_rate, _options(build), {"buffer": "momentum"}, "refuse"), build)


@dialect("garden.adafactor_keras")
def adafactor_keras(
    learning_rate: LearningRate,
    beta_2_decay: NonPositive = -0.8,
    epsilon_1: NonNegative = 1e-30,
    epsilon_2: NonNegative = 1e-3,
    clip_threshold: Positive = 1.0,
    relative_step: bool = True,
    **build: Unpack[Build],
) -> Optimizer:
    """Factors the last two axes. `relative_step` changes nothing."""
    rule = Adafactor(beta_2_decay, epsilon_1, epsilon_2, clip_threshold)
    return _new(rule, learning_rate, build, {"rows": "r", "columns": "c"})


@dialect("garden.registered")
def registered(optimizer: Optimizer, learning_rate: LearningRate, **build: Unpack[Build]) -> Optimizer:
    """What the factory makes of a type that `optlab.register` added."""
    return _averaged(replace(optimizer, rate=learning_rate), build)
