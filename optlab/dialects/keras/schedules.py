"""`keras.optimizers.schedules`, which tf_keras shares."""

from collections.abc import Sequence
from itertools import pairwise

from optlab.specs.parameters import Ignored, NonNegative, Rate, Steps
from optlab.specs.registry import dialect
from optlab_schedules import Schedule, SpecError
from optlab_schedules.curves import Decay, Exponential, Piecewise, Polynomial, Stretch

PATH = "keras.optimizers.schedules."


def check_sorted(boundaries: Sequence[float]) -> None:
    for earlier, later in pairwise(boundaries):
        if later < earlier:
            raise SpecError(
                f"boundaries must rise, but {later:g} follows {earlier:g}. Sort them, with their values.",
                argument="boundaries",
            )


@dialect(PATH + "ExponentialDecay")
def exponential_decay(
    initial_learning_rate: Rate,
    decay_steps: Steps,
    decay_rate: NonNegative,
    staircase: bool = False,
    name: Ignored = None,
) -> Schedule:
    """rate * decay_rate^(n / decay_steps)."""
    return Schedule(initial_learning_rate * Exponential(decay_rate, decay_steps, staircase))


@dialect(PATH + "PiecewiseConstantDecay")
def piecewise_constant_decay(boundaries: Sequence[float], values: list[Rate], name: Ignored = None) -> Schedule:
    """A boundary step still takes the earlier value; torch, optax and Paddle drop one update sooner."""
    if len(values) != len(boundaries) + 1:
        message = (
            f"{len(boundaries)} boundaries need {len(boundaries) + 1} values, not {len(values)}. Add or remove some."
        )
        raise SpecError(message, argument="boundaries")
    check_sorted(boundaries)
    return Schedule(Piecewise(tuple(boundary // 1 + 1 for boundary in boundaries), tuple(values)))


@dialect(PATH + "PolynomialDecay")
def polynomial_decay(
    initial_learning_rate: Rate,
    decay_steps: Steps,
    end_learning_rate: Rate = 1e-4,
    power: float = 1.0,
    cycle: bool = False,
    name: Ignored = None,
) -> Schedule:
    """With `cycle`, the decay is stretched to the next multiple of decay_steps whenever it runs out."""
    decay = Decay(initial_learning_rate, end_learning_rate, decay_steps, Polynomial(power))
    return Schedule(Stretch(decay, decay_steps)) if cycle else Schedule(decay, horizon=decay_steps)
