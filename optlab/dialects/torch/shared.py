"""The schedulers that other libraries build on. They need none of the machinery for lists, and so load quickly."""

from dataclasses import replace
from typing import Literal, NamedTuple, TypedDict, Unpack

from optlab.dialects.scheduling import Losses, Shrink, following, resumed, whole
from optlab.specs.notes import note
from optlab.specs.parameters import BaseRate, Count, NonNegative, PerGroup, Rate
from optlab_schedules import Schedule
from optlab_schedules.curves import Curve
lazy from optlab_schedules.feedback import Plateau


class Multiplier(NamedTuple):
    """A LambdaLR, as the member of a list."""

    rate: float
    factor: Curve


class Retired(TypedDict, total=False):
    """Arguments that older scripts pass."""

    verbose: bool | str | None


class _PlateauOptions(Retired, Losses, total=False):
    pass


def note_retired(retired: Retired) -> None:
    if retired.get("verbose") is not None:
        note("verbose changes no rate, and current torch refuses it")


def finished(schedule: Schedule, horizon: float | None, last_epoch: int) -> Schedule:
    schedule = replace(schedule, horizon=None if horizon is None else whole(horizon) or None)
    if last_epoch < 0:
        return schedule
    note("torch takes last_epoch only with the optimizer's saved state, which is assumed")
    return replace(resumed(schedule, last_epoch), member=None)


def multiplier(
    rate: float, factor: Curve, last_epoch: int, horizon: float | None = None, warmup: float = 0
) -> Schedule:
    """A LambdaLR."""
    return finished(Schedule(rate * factor, warmup=warmup, member=Multiplier(rate, factor)), horizon, last_epoch)


def reduce_lr_on_plateau(
    optimizer: BaseRate,
    mode: Literal["min", "max"] = "min",
    factor: Shrink = 0.1,
    patience: Count = 10,
    threshold: NonNegative = 1e-4,
    threshold_mode: Literal["rel", "abs"] = "rel",
    cooldown: Count = 0,
    min_lr: PerGroup[Rate] = 0,
    eps: NonNegative = 1e-8,
    **options: Unpack[_PlateauOptions],
) -> Schedule:
    """Multiplied by factor once the loss has not improved for over `patience` steps. It has no curve of its own."""
    note_retired(options)
    plateau = Plateau(
        rate=optimizer,
        factor=factor,
        patience=patience,
        threshold=threshold,
        relative=threshold_mode == "rel",
        maximize=mode == "max",
        cooldown=cooldown,
        floor=min_lr,
        least_change=eps,
    )
    return following(plateau, options)
