"""From data to the unit square: limits, ticks and numbers, the same in the terminal and in files."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from optlab.plots.charts import Axis, Band, Chart, Contours, HeatMap, Line, Mark, Points
from optlab_schedules.curves import Array

_HUGE = 1e300  # leaves room to subtract and pad
_FAR = 1e4  # in widths of the view; a line to anywhere farther looks the same


def number(value: float, digits: int = 3) -> str:
    """Short, and as people write rates: 0.05, 3e-4, 12000, 1e6."""
    if 1 <= abs(value) < 1e6 and value == round(value):
        return str(round(value))
    if not value or not math.isfinite(value) or 1e-2 <= abs(value) < 1e5:
        return f"{float(f'{value:.{digits}g}') + 0:.15g}"
    mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
    return f"{float(mantissa):.15g}e{int(exponent)}"


class Scale(NamedTuple):
    """`low` and `high` are the ends of the view: their logarithms, if `log`."""

    low: float
    high: float
    log: bool = False
    names: tuple[str, ...] = ()
    whole: bool = False
    """It counts something, so ticks are whole numbers."""

    def share(self, values: Array) -> Array:
        """How far along the view each value lies."""
        with np.errstate(all="ignore"):
            values = np.asarray(values, float)
            along = np.log10(np.maximum(values, 0)) if self.log else values
            return np.where(
                np.isfinite(values), np.clip((along - self.low) / (self.high - self.low), -_FAR, _FAR), np.nan
            )

    def value(self, shares: Array) -> Array:
        with np.errstate(all="ignore"):
            along = self.low + np.asarray(shares, float) * (self.high - self.low)
            return 10 ** np.clip(along, -307, 307) if self.log else np.clip(along, -1e307, 1e307)

    def ticks(self, most: int) -> list[tuple[float, str]]:
        if self.names:
            return [(float(i), name) for i, name in enumerate(self.names)][:: -(-len(self.names) // most)]
        low, high = self.value([0, 1]).tolist()
        if self.log and self.high - self.low > 0.8:
            rough = (self.high - self.low) / most
            stride = math.ceil(rough) if rough < 5 else _round_step(rough, least=1)
            powers = _multiples(stride, self.low - 1, self.high)
            options = ([m * 10.0**p for p in powers for m in ms] for ms in ((1, 2, 5), (1, 3), (1,)))
            inside = [
                [value for value in option if low <= value * (1 + 1e-9) and value <= high * (1 + 1e-9)]
                for option in options
            ]
            values = next((option for option in inside if stride == 1 and len(option) <= most), inside[-1])
            return [(value, number(value)) for value in values]
        step = _round_step((high - low) / most, least=1 if self.whole else 0)
        digits = max(math.ceil(math.log10(max(abs(low), abs(high)) / step)) + 1, 1)
        values = _multiples(step, low, high)
        plain = step >= 1e-3 and 1e-2 <= max(abs(low), abs(high)) < 1e6 + step
        return [
            (value, f"{float(f'{value:.{digits}g}') + 0:.15g}" if plain else number(value, digits)) for value in values
        ]


def _round_step(rough: float, least: float) -> float:
    power = 10.0 ** math.floor(math.log10(rough))
    return max(next(m * power for m in (1, 2, 5, 10, 20) if m * power >= rough), least)


def _multiples(step: float, low: float, high: float) -> list[float]:
    return [i * step for i in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)]


def scale_of(values: Array, axis: Axis, margin: float = 0.0) -> Scale:
    """A view of the values, within the axis's limits."""
    values = np.asarray(values, float).ravel()
    values = np.clip(values[np.isfinite(values)], -_HUGE, _HUGE)
    whole = bool(values.size and (values == np.floor(values)).all() and np.ptp(values) >= 3)
    if log := bool(axis.log and (values > 0).any()):
        values = np.log10(np.maximum(values[values > 0], 1 / _HUGE))
    low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 1.0)
    first, last = (_position(end, log) for end in axis.limits)
    low, high = low if first is None else first, high if last is None else last
    if high - low <= max(1e-12 * abs(high), 1 / _HUGE):
        room = 0.5 if log or abs(high) < 1 / _HUGE else abs(high) / 10
        return Scale(low - room, low + room, log, tuple(axis.names))
    pad = margin * (high - low)
    return Scale(low - pad * (first is None), high + pad * (last is None), log, tuple(axis.names), whole)


def _position(limit: float | None, log: bool) -> float | None:
    if limit is None or math.isnan(limit) or (log and limit <= 0):
        return None
    limit = min(max(limit, -_HUGE), _HUGE)
    return math.log10(limit) if log else limit


def scales(chart: Chart) -> tuple[Scale, Scale]:
    """The chart's view. Curves get a margin, and a map reaches the frame."""
    filled = chart.is_map
    x, y = (np.concat([np.empty(0), *map(np.ravel, _extents(chart, name))]) for name in ("x", "y"))
    return scale_of(x, chart.x, 0 if filled else 0.02), scale_of(y, chart.y, 0 if filled else 0.06)


def _extents(chart: Chart, name: Literal["x", "y"]) -> Iterator[Array]:
    axis: Axis = getattr(chart, name)
    if maps := chart.each(HeatMap):
        yield from (cell_edges(getattr(layer, name), axis.log) for layer in maps)
        return
    if axis.names:
        yield [-0.5, len(axis.names) - 0.5]
    for layer in chart.each(Contours) or chart.layers:
        match layer, name:
            case Band(), "y":
                yield from (layer.low, layer.high)
            case Mark(y=None), "y":
                pass
            case Line() | Band() | Points() | Mark() | Contours(), _:
                yield getattr(layer, name)


def cell_edges(centres: Array, log: bool) -> Array:
    centres = np.asarray(centres, float)
    if log and (centres > 0).all():
        return 10 ** cell_edges(np.log10(centres), log=False)
    if len(centres) == 1:
        return centres[0] + np.array([-0.5, 0.5])
    middles = (centres[1:] + centres[:-1]) / 2
    return np.concat([2 * centres[:1] - middles[:1], middles, 2 * centres[-1:] - middles[-1:]])


def shading(heat: HeatMap) -> tuple[Scale, Array]:
    """The colours' scale, and which cells are crossed out. Those do not stretch it."""
    values = np.asarray(heat.values, float)
    crossed = np.zeros(values.shape, bool) if heat.crossed is None else np.asarray(heat.crossed, bool)
    return scale_of(values[~crossed], Axis(log=heat.log)), crossed
