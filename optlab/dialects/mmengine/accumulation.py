"""`accumulative_counts`: the schedulers count iterations, and only the last of each few is an update."""

from dataclasses import replace

import numpy as np

from optlab.dialects.mmengine.schedules import param_scheduler
from optlab.specs.parameters import Beta, Steps
from optlab.specs.registry import dialect
from optlab_schedules import Schedule
from optlab_schedules.curves import Clamp, Clock, Curve, Shift


@dialect("mmengine.accumulating")
def accumulating(
    schedulers: list[Schedule],
    accumulative_counts: Steps,
    max_epochs: Steps | None = None,
    max_iters: Steps | None = None,
    epoch_length: Steps | None = None,
    momentum: Beta | None = None,
) -> Schedule:
    """A runner's list of schedulers under gradient accumulation. Lengths count iterations; the last one updates too."""
    counts, last = accumulative_counts, max_iters - 1 if max_iters else np.inf
    each = param_scheduler(schedulers, True, max_epochs, max_iters, momentum, steps_per_epoch=epoch_length)
    if each.unit == "epoch":
        return each

    def at_updates(curve: Curve) -> Curve:
        return Clock(Shift(Clamp(curve, high=last), 1 - counts), counts)

    return replace(
        each,
        curve=at_updates(each.curve),
        momentum=each.momentum and at_updates(each.momentum),
        horizon=each.horizon and -(-each.horizon // counts),
        warmup=each.warmup // counts,
    )
