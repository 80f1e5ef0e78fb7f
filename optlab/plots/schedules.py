"""The picture of some schedules, with the peak, the end of the warmup and the last rate of each."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from optlab.plots.charts import Axis, Chart, Layer, Line, Mark, Picture
from optlab.plots.overlays import Column, Overlay, gap_note, overlay
from optlab.plots.sampling import MAX_EXACT, sampled
from optlab.plots.scales import number
from optlab.specs.checks import checked
from optlab.specs.parameters import Steps
from optlab_schedules import Schedule
from optlab_schedules.curves import Array
from optlab_schedules.schedule import values_at

_LOG_RANGE = 1e-6  # of the peak; a decay to zero would otherwise flatten all the rest


class Outline(NamedTuple):
    """A curve, thinned to the points that can be seen. Landmarks are (step, value)."""

    column: Column
    steps: Array
    values: Array
    peak: tuple[int, float] | None
    end_of_warmup: tuple[int, float] | None
    last: tuple[int, float]
    notes: list[str]


def outlines(shown: Overlay) -> list[Outline]:
    return [_outline(column, shown.length_of(column.schedule)) for column in shown.columns()]


def _outline(column: Column, length: int) -> Outline:
    n, y, is_sure = sampled(column.curve, length)
    notes = [gap_note(column, n, y)]
    if not is_sure:
        notes.append(
            f"{column.label} is drawn from a sample, so a brief spike may be missing; "
            f"in a run of at most {MAX_EXACT:,} none can be"
        )
    top, warm = int(np.argmax(np.where(np.isfinite(y), y, -np.inf))), int(np.ceil(column.schedule.warmup))
    end_of_warmup = (warm, float(values_at(column.curve, warm))) if 0 < warm < length else None
    peak = (int(n[top]), float(y[top])) if np.isfinite(y[top]) else None
    if peak and end_of_warmup and end_of_warmup[1] == peak[1]:  # a long decay starts flatter than rounding
        peak = end_of_warmup
    return Outline(column, n, y, peak, end_of_warmup, (length - 1, float(y[-1])), [*filter(None, notes)])


def picture(drawn: Sequence[Outline], log: bool = False) -> Picture:
    rates = [each for each in drawn if each.column.quantity == "lr"]
    alone = len(rates) == 1
    layers: list[Layer] = [*_lines(rates)]
    said = set()
    for mark in (mark for each in rates[:4] for mark in _marks(each, alone, log)):
        layers.append(mark._replace(text="") if mark.text in said else mark)
        said.add(mark.text)
    across = Axis(rates[0].column.schedule.unit)
    charts = [Chart(layers, across, Axis("learning rate", log, _limits(rates, log)))]
    if momenta := [*_lines([each for each in drawn if each.column.quantity == "momentum"])]:
        charts.append(Chart(momenta, across, Axis("momentum")))
    return Picture(charts)


def picture_of(schedules: Sequence[Schedule], steps: int | None = None, log: bool = False) -> Picture:
    """What `Schedule.plot` and a notebook draw."""
    shown = overlay(schedules)
    lengths = (checked("steps", steps, Steps | None) or shown.length_of(c.schedule) for c in shown.columns())
    return picture([_outline(*pair) for pair in zip(shown.columns(), lengths, strict=True)], log)


def _lines(drawn: Sequence[Outline]) -> Iterator[Line]:
    """A curve that would hide much of an earlier one is dashed."""
    probes = np.linspace(0, max((each.last[0] for each in drawn), default=0), 50)
    with np.errstate(all="ignore"):
        heights = np.array([np.interp(probes, each.steps, each.values) for each in drawn])
        close = [np.abs(heights[:i] - own) <= 0.005 * np.abs(own) for i, own in enumerate(heights)]
    for each, near in zip(drawn, close, strict=True):
        yield Line(each.steps, each.values, each.column.label, dashed=bool((near.mean(axis=1) > 0.5).any()))


def _limits(rates: Sequence[Outline], log: bool) -> tuple[float | None, float | None]:
    """A linear axis starts at zero, so that a small change looks small. The top leaves room for captions."""
    values = np.concat([each.values for each in rates])
    values = values[np.isfinite(values)]
    if not (positive := values[values > 0]).size or (not log and values.min() < 0):
        return None, None
    if not log:
        return -0.04 * positive.max(), 1.12 * min(positive.max(), 1e300)
    floor = _LOG_RANGE * min(each.peak[1] for each in rates if each.peak and each.peak[1] > 0)
    cut = positive.min() < floor < np.median(positive)
    low, high = np.log10([floor if cut else positive.min(), positive.max()])
    return (floor if cut else None), (10 ** min(high + 0.12 * (high - low), 300) if high > low else None)


def _marks(drawn: Outline, alone: bool, log: bool) -> Iterator[Mark]:
    """Several curves leave room for the numbers only."""
    label, peak, warm, last = drawn.column.label, drawn.peak, drawn.end_of_warmup, drawn.last
    if peak:
        yield Mark(*peak, f"peak {number(peak[1])}" + f" at {peak[0]}" * alone, label)
    if warm and warm != peak:
        yield Mark(*warm, f"warmup ends at {warm[0]}" * alone, label)
    if np.isfinite(last[1]) and last != peak and (last[1] > 0 or not log):
        told = alone or log or not peak or last[1] > peak[1] / 100  # the others all end in the same corner
        yield Mark(*last, f"last {number(last[1])}" * told, label)
