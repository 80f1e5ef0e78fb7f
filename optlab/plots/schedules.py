"""The picture of some schedules. However long the run, it costs about the same and keeps a one-step spike."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from optlab.plots.charts import Axis, Chart, Layer, Line, Mark, Picture
from optlab.plots.overlays import Column, Overlay, gap_note, overlay
from optlab.plots.raster import distinct, extremes
from optlab.plots.scales import number
from optlab.specs.checks import checked
from optlab.specs.parameters import Steps
from optlab_schedules import Schedule
from optlab_schedules.curves import Array, Curve
from optlab_schedules.schedule import values_at

MAX_EXACT = 2**20
"""Up to this length every step is looked at. Beyond it, a grid and the steps around each knot are."""
_GRID, _KNOTS = 2**16, 20_000
_LOG_RANGE = 1e-6  # of the peak; a decay to zero would otherwise flatten all the rest


class Outline(NamedTuple):
    """A curve, thinned to the points that can be seen. Landmarks are (step, value)."""

    column: Column
    steps: Array
    values: Array
    peak: tuple[int, float] | None
    end_of_warmup: tuple[int, float] | None
    last: tuple[int, float]
    note: str


def outlines(shown: Overlay) -> list[Outline]:
    return [_outline(column, shown.length_of(column.schedule)) for column in shown.columns()]


def _outline(column: Column, length: int) -> Outline:
    n = np.arange(float(length)) if length <= MAX_EXACT else _telling_steps(column.curve, length)
    y = values_at(column.curve, n)
    note, kept = gap_note(column, n, y), extremes(n, y, 2000)
    n, y = n[kept], y[kept]
    top, warm = int(np.argmax(np.where(np.isfinite(y), y, -np.inf))), int(np.ceil(column.schedule.warmup))
    end_of_warmup = (warm, float(values_at(column.curve, warm))) if 0 < warm < length else None
    peak = (int(n[top]), float(y[top])) if np.isfinite(y[top]) else None
    if peak and end_of_warmup and end_of_warmup[1] == peak[1]:  # a long decay starts flatter than rounding
        peak = end_of_warmup
    return Outline(column, n, y, peak, end_of_warmup, (length - 1, float(y[-1])), note)


def _telling_steps(curve: Curve, length: int) -> Array:
    knots = np.fromiter(islice(curve.knots(length), _KNOTS), float)
    knots = np.floor(knots[(knots >= 1) & (knots < length)])
    repeats = [np.arange(0, length, knot) for knot in knots[:20] if length / knot < _KNOTS]  # it may be a period
    cells = np.arange(_GRID)
    grid = (cells + cells * 0.6180339887 % 1) * (length / _GRID)  # uneven, so that it cannot fall in with a cycle
    near = np.concat([[0, length - 1], knots, *repeats])[:, None] + np.arange(-2, 3)
    steps = _within(length, grid, np.geomspace(1, length, 2000), near.ravel())
    while True:  # close in on the peak
        top = int(np.argmax(np.nan_to_num(values_at(curve, steps), nan=-np.inf)))
        low, high = steps[max(top - 1, 0)], steps[min(top + 1, len(steps) - 1)]
        if len(more := _within(length, steps, np.linspace(low, high, 4096))) == len(steps) or len(more) > MAX_EXACT / 2:
            return more
        steps = more


def _within(length: int, *steps: Array) -> Array:
    return distinct(np.clip(np.floor(np.concat(steps)), 0, length - 1))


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
