"""A sweep as a picture: the loss against one setting, or a heat map of two. Each point is the best over the rest."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from optlab.plots.charts import Axis, Band, Chart, HeatMap, Layer, Line, Picture, Points
from optlab.plots.labels import short_labels
from optlab.plots.scales import number, scale_of
from optlab.sweeps.ranking import Floats, Means, Ranking, Span
from optlab.sweeps.reading import numbers

_MOST_NAMED = 12
_MOST_DOTS = 60


@dataclass(frozen=True)
class Cells:
    """One setting's values, sorted into the cells along an axis."""

    name: str
    span: Span
    levels: list[Any] | None
    """With None, the values are too many, and are binned."""
    centres: Floats
    axis: Axis

    @staticmethod
    def of(name: str, span: Span, bins: int, *, on_a_map: bool, drawn: bool) -> Cells:
        if span.count and (span.levels is None or (drawn and on_a_map and len(span.levels) > bins)):
            edges = (np.geomspace if span.log else np.linspace)(span.low, span.high, 2 * bins + 1)
            return Cells(name, span, None, edges[1::2], Axis(name, span.log))
        levels = sorted(span.levels or ()) if span.count else list(span.levels or ())
        if span.count:
            gaps = np.diff(np.log(levels) if span.log else levels)
            uneven = 1 < len(levels) <= _MOST_NAMED and gaps.max() > 4 * gaps.min()
            if not (uneven or (on_a_map and len(levels) <= _MOST_NAMED // 2)):
                return Cells(name, span, levels, np.array(levels), Axis(name, span.log))
        names = [level if isinstance(level, str) else number(level, 4) for level in levels]
        return Cells(name, span, levels, np.arange(len(levels), dtype=float), Axis(name, names=names))

    def places(self, column: Any) -> NDArray[np.int64]:
        """The cell of each row, or -1 if it has no such setting."""
        if pa.types.is_string(column.type):
            return np.asarray(pc.index_in(column, pa.array(self.levels)).fill_null(-1).to_numpy(), np.int64)
        values = numbers(column)
        if self.levels is None:
            share = np.nan_to_num(self.span.share(values, log=self.span.log))
            cells = np.minimum(share * len(self.centres), len(self.centres) - 1).astype(np.int64)
        else:
            cells = np.searchsorted(np.convolve(self.levels, [0.5, 0.5])[1:-1], values)
        return np.where(np.isnan(values), -1, cells)


class Surface:
    """One optimizer's best mean in each cell."""

    def __init__(self, axes: Sequence[Cells]) -> None:
        self.axes, self.shape = axes, tuple(len(cells.centres) for cells in axes)
        self._best, self._std = np.full((2, math.prod(self.shape)), np.nan)
        self._tried, self._held = np.zeros((2, math.prod(self.shape)), bool)

    def add(self, means: Means, mine: NDArray[np.int64]) -> None:
        cell = np.zeros(len(mine), np.int64)
        for cells in self.axes:
            places = cells.places(means.rows[cells.name])[mine]
            mine, cell = mine[places >= 0], (cell * len(cells.centres) + places)[places >= 0]
        self._tried[cell] = True
        mine, cell = mine[held := means.diverged[mine] == 0], cell[held]
        self._held[cell] = True
        np.fmin.at(self._best, cell, means.mean[mine])
        winners = means.mean[mine] == self._best[cell]
        self._std[cell[winners]] = means.std[mine[winners]]

    @property
    def best(self) -> Floats:
        return np.asarray(self._best.reshape(self.shape))

    @property
    def std(self) -> Floats:
        return np.asarray(self._std.reshape(self.shape))

    @property
    def tried(self) -> NDArray[np.bool_]:
        return self._tried.reshape(self.shape)

    @property
    def diverged(self) -> NDArray[np.bool_]:
        return (self._tried & ~self._held).reshape(self.shape)

    def star(self) -> list[Points]:
        if np.isnan(self._best).all():
            return []
        at = np.unravel_index(np.nanargmin(self._best), self.shape)
        x, *y = ([cells.centres[i]] for cells, i in zip(self.axes, at, strict=True))
        return [Points(x, y[0] if y else [self.best[at]], "best", "star")]


def draw(
    chunks: Iterable[Means], ranking: Ranking, names: Sequence[str], drawn: set[str], quantity: str, title: str
) -> Picture:
    """A map for each optimizer that varies in two of the names, and a line for each that varies in one.

    `drawn` are the names whose values are random.
    """
    labels = dict(zip(ranking.own_spans, short_labels(list(ranking.own_spans)), strict=True))
    surfaces = {}
    for label, own in ranking.own_spans.items():
        varied = [name for name in names if own[name].varies][:2]
        spans = own if len(varied) == 2 else ranking.spans  # lines share their axis
        surfaces[labels[label]] = Surface([_cells(name, spans[name], varied, drawn) for name in varied])
    for means in chunks:
        for label, mine in means.by_optimizer():
            surfaces[labels[label]].add(means, mine)
    values = np.concat([surface.best.ravel() for surface in surfaces.values()])
    measure = Axis(quantity, log=_spans_decades(values[np.isfinite(values)]))
    charts = [_map(label, surface, measure) for label, surface in surfaces.items() if len(surface.axes) == 2]
    lines = ({label: s for label, s in surfaces.items() if [c.name for c in s.axes] == [name]} for name in names)
    charts += [_lines(together, measure) for together in lines if together]
    if single := {label: surface for label, surface in surfaces.items() if not surface.axes}:
        charts.append(_dots(single, measure))
    return Picture(charts, columns=min(len(charts), 2 if len(charts) <= 4 else 3), title=title)


def _cells(name: str, span: Span, shown: list[str], drawn: set[str]) -> Cells:
    """Random values get bins wide enough that few are empty."""
    along = span.count ** (1 / len(shown)) / 3 if name in drawn else span.count
    return Cells.of(name, span, int(np.clip(along, 4, 128)), on_a_map=len(shown) > 1, drawn=name in drawn)


def _spans_decades(values: Floats) -> bool:
    return bool(values.size and values.min() >= 0 and values.max() / 20 > values.min())


def _floored(values: Floats, measure: Axis, all_values: Floats) -> Floats:
    """A log scale has no 0, so a loss of exactly 0 is drawn with the smallest of the others."""
    positive = all_values[all_values > 0]
    return np.maximum(values, positive.min()) if measure.log and positive.size else values


def _map(label: str, surface: Surface, measure: Axis) -> Chart:
    x, y = surface.axes
    values = _floored(surface.best, measure, surface.best)
    heat = HeatMap(x.centres, y.centres, values.T, measure.label, measure.log, surface.diverged.T)
    return Chart([heat, *surface.star()], x.axis, y.axis, label)


def _lines(surfaces: dict[str, Surface], measure: Axis) -> Chart:
    """With a band of one standard deviation, and a row of crosses along the top where an optimizer diverged."""
    values = np.concat([surface.best for surface in surfaces.values()])
    shown = _floored(values[np.isfinite(values)], measure, values)
    view = scale_of(shown, measure)
    layers: list[Layer] = []
    crossed = 0
    for label, surface in surfaces.items():
        (cells,), tried = surface.axes, surface.tried
        x, best, std = cells.centres[tried], surface.best[tried], surface.std[tried]
        y = _floored(best, measure, values)
        if (std > 0).any():
            layers.append(Band(x, _floored(best - std, measure, values), y + std, label))
        layers += [Line(x, y, label), *([Points(x, y, label)] if len(x) <= _MOST_DOTS else [])]
        if (lost := cells.centres[surface.diverged]).size:
            crossed += 1
            top = view.value(1 + 0.06 * crossed)
            layers.append(Points(lost, np.full(len(lost), top), label if len(surfaces) > 1 else "diverged", "cross"))
    for surface in surfaces.values():
        layers += [star._replace(y=_floored(np.array(star.y), measure, values)) for star in surface.star()]
    return Chart(layers, cells.axis, measure, "x = diverged" if crossed and len(surfaces) > 1 else "")


def _dots(surfaces: dict[str, Surface], measure: Axis) -> Chart:
    layers: list[Layer] = [Points([i], [s.best], label) for i, (label, s) in enumerate(surfaces.items())]
    layers += [Line([i, i], [s.best - s.std, s.best + s.std], label) for i, (label, s) in enumerate(surfaces.items())]
    return Chart(layers, Axis("optimizer", names=list(surfaces)), measure)
