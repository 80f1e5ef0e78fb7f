"""Guesses at which of the usual forms a schedule has, however it was written. A wrong guess is found out later."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import Literal

import numpy as np

from optlab.analysis.porting.drafts import tidy
from optlab.analysis.porting.rates import telling_steps, whole_steps
from optlab_schedules import Schedule
from optlab_schedules.curves import Array, Curve, Exponential, Repeat
from optlab_schedules.schedule import values_at

MAX_DROPS = 1000

type Kind = Literal["flat", "cosine", "polynomial", "exponential", "steps", "restarts", "inverse_time", "inverse_sqrt"]


@dataclass(frozen=True)
class Form:
    """A line from `start` to `peak` in `warmup` steps, then `hold` steps there, and then a decay of some kind."""

    kind: Kind
    start: float
    peak: float
    warmup: int
    hold: int = 0
    span: int = 1
    """The length of the decay, of one stair, or of the first cycle."""
    end: float = 0.0
    power: float = 1.0
    factor: float = 1.0
    """What each stair or cycle multiplies the rate by; of an inverse time decay, its speed."""
    stairs: bool = False
    growth: float = 1.0
    cycles: int = 0
    """How many of the first cycle's length fill the run."""
    drops: tuple[int, ...] = ()
    """Counted from the end of the warmup."""
    levels: tuple[float, ...] = ()

    @property
    def begin(self) -> int:
        return self.warmup + self.hold

    @property
    def total(self) -> int:
        return self.begin + self.span

    @property
    def floor(self) -> float:
        """`end` as a share of the peak."""
        return self.end / self.peak

    @property
    def ratios(self) -> list[float]:
        return [tidy(low / high) if high else 0.0 for high, low in pairwise(self.levels)]


def forms_of(schedule: Schedule, length: int) -> list[Form]:
    """The plainer come first."""
    curve = schedule.curve
    n = telling_steps([curve], 0, length) if length > 2**17 else np.arange(float(length))
    y = np.nan_to_num(values_at(curve, n), nan=0.0, posinf=0.0, neginf=0.0)
    top = int(n[(y >= y.max() * (1 - 1e-14)).argmax()])
    found: list[Form] = []
    for warmup in dict.fromkeys([int(np.ceil(schedule.warmup)), top, 0]):
        if 0 < (peak := _at(curve, warmup)) < np.inf:
            flat = Form("flat", _at(curve, 0), peak, warmup)
            later = n >= warmup
            found += [flat, *_steps(flat, n[later], y[later]), *_open_ended(flat, curve, length)]
            found += _decays(flat, schedule, n[later], y[later], length)
    return list(dict.fromkeys(found)) or [Form("flat", 0.0, 0.0, 0)]


def _at(curve: Curve, step: float) -> float:
    return tidy(float(values_at(curve, step)))


def _rounded(value: float, peak: float) -> float:
    """A small difference of large numbers has fewer good digits."""
    return 0.0 if abs(value) < 1e-14 * peak else tidy(value, 12)


def _steps(flat: Form, n: Array, y: Array) -> Iterator[Form]:
    changes = np.flatnonzero(np.abs(np.diff(y)) > 1e-13 * np.abs(y[1:])) + 1
    is_smooth = np.count_nonzero(np.diff(changes) == 1) > 10
    if is_smooth or not 0 < len(changes) <= MAX_DROPS:
        return
    drops, levels = tuple(int(step) - flat.warmup for step in n[changes]), (flat.peak, *map(tidy, y[changes].tolist()))
    listed = replace(flat, kind="steps", drops=drops, levels=levels)
    stairs = replace(flat, kind="exponential", span=drops[0], factor=listed.ratios[0], stairs=True)
    yield from (listed, stairs, replace(stairs, end=levels[-1]))


def _open_ended(flat: Form, curve: Curve, length: int) -> Iterator[Form]:
    nodes, last = list(islice(curve.walk(), 100)), _at(curve, length - 1)
    ratio = float(values_at(curve, flat.warmup + 1)) / flat.peak
    rates = [(n.factor, n.period, n.stairs) for n in nodes if isinstance(n, Exponential) and not n.period % 1]
    for factor, period, stairs in [*rates[:2], (tidy(ratio, 15), 1, False)]:
        decay = replace(flat, kind="exponential", factor=float(factor), span=int(period), stairs=stairs)
        yield from (decay, replace(decay, end=last), replace(decay, end=_at(curve, 1000 * length)))
    for cycles in [node for node in nodes if isinstance(node, Repeat) and not node.period % 1][:2]:
        end = _rounded(2 * _at(curve, flat.warmup + cycles.period / 2) - flat.peak, flat.peak)
        first = replace(flat, kind="restarts", end=end, span=int(cycles.period), growth=float(cycles.growth))
        yield replace(first, factor=float(cycles.scale), cycles=-((flat.warmup - length) // first.span))
    if last > 0 and length - 1 > flat.warmup:
        yield replace(flat, kind="inverse_time", factor=tidy((flat.peak / last - 1) / (length - 1 - flat.warmup), 12))
        yield replace(flat, kind="inverse_sqrt")


def _decays(flat: Form, schedule: Schedule, n: Array, y: Array, length: int) -> Iterator[Form]:
    """The end may be declared, or be where the rate is lowest, or be any number in a formula."""
    curve, peak = schedule.curve, flat.peak
    knots = whole_steps(np.fromiter(islice(curve.knots(length), 50), float), flat.warmup + 1, 2**53)
    lowest = [int(n[y.argmin()])] if len(n) else []
    totals = [
        schedule.horizon or 0,
        *lowest,
        *map(int, knots[-2:]),
        *(flat.warmup + int(k) for k in knots[-2:]),
        length,
    ]
    leaves = np.abs(y - peak) > 1e-14 * peak
    held = int(n[max(leaves.argmax() - 1, 0)]) - flat.warmup if leaves.any() else 0
    for hold in dict.fromkeys([0, held]):
        for total in dict.fromkeys(total for total in totals if total > flat.warmup + hold):
            end, span = _rounded(_at(curve, total), peak), total - flat.warmup - hold
            if not 0 <= end < peak:
                continue
            decay = replace(flat, hold=hold, span=span, end=end)
            yield from (replace(decay, kind="polynomial"), replace(decay, kind="cosine"))
            left = (float(values_at(curve, decay.begin + span // 2)) - end) / (peak - end)
            if span > 1 and 0 < left < 1:
                yield replace(decay, kind="polynomial", power=tidy(np.log(left) / np.log(1 - span // 2 / span), 12))
