"""What all legacy Keras optimizers share, those of Addons and Model Garden included."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Literal, TypedDict

from optlab.optimizers import Optimizer, Sparse
from optlab.rules.clipping import ClipNorm, ClipValue
from optlab.rules.exclusion import by_name
from optlab.rules.rule import Rule, Transform
from optlab.rules.trust import Lamb, Lars
from optlab.specs.notes import note
from optlab.specs.parameters import Alias, Default, LearningRate, NonNegative, Positive, Unsupported
from optlab_schedules import Schedule, SpecError
from optlab_schedules.curves import InverseTime

type LegacyRate = Annotated[LearningRate, Alias("lr")]


class Clips(TypedDict):
    clipnorm: Positive | None
    clipvalue: Positive | None
    global_clipnorm: Positive | None


class Options(Clips):
    decay: Annotated[NonNegative, Default(0.0)]
    gradient_aggregator: Unsupported
    gradient_transformers: Unsupported


def clipping(clips: Clips) -> tuple[Transform, ...]:
    """By value, and then by one of the norms."""
    value, each, together = clips["clipvalue"], clips["clipnorm"], clips["global_clipnorm"]
    if each is not None and together is not None:
        raise SpecError("clipnorm and global_clipnorm are both set. Keep one.", argument="global_clipnorm")
    by_value = () if value is None else (ClipValue(-value, value),)
    by_norm = () if each is None else (ClipNorm(each, "tensor"),)
    return (*by_value, *by_norm, *(() if together is None else (ClipNorm(together, "all"),)))


def nonzero(epsilon: float | None) -> float:
    if not epsilon:
        note("legacy Keras replaces an epsilon of 0 with 1e-7")
    return epsilon or 1e-7


def legacy(
    rule: Rule,
    rate: Schedule | float,
    options: Options,
    slots: Mapping[str, str],
    absent: Literal["zero", "skip", "refuse"],
) -> Optimizer:
    time_decay = InverseTime(options["decay"]) if options["decay"] else None
    return Optimizer(
        rule, rate, slots, clipping(options), sparse=Sparse(absent, clips_listed=True), rate_factor=time_decay
    )


def excluding(rule: Lamb | Lars, from_decay: list[str] | None, from_adaptation: list[str] | None) -> Rule:
    """The rule with its exclusion lists. The second defaults to the first."""

    def adapted_or_not(rule: Lamb | Lars) -> Rule:
        return by_name(from_adaptation or from_decay, replace(rule, adapt=False), rule, "exclude_from_layer_adaptation")

    by_name(from_decay, rule, rule, "exclude_from_weight_decay")  # so that a bad pattern is blamed on its own list
    return by_name(
        from_decay, adapted_or_not(replace(rule, decay=0.0)), adapted_or_not(rule), "exclude_from_weight_decay"
    )
