"""Geometry on a grid laid over the unit square: what a line covers, and where there is room for words."""

from collections.abc import Iterator

import numpy as np

from optlab.plots.charts import Chart, Line, Mark, Points
from optlab.plots.scales import Scale
from optlab_schedules.curves import Array


def distinct(values: Array) -> Array:
    """As `np.unique`, which imports numpy.ma and so would add a tenth to the time of a plot."""
    ordered = np.sort(values, kind="stable")
    return ordered[np.diff(ordered, prepend=-1) > 0]


def extremes(x: Array, y: Array, columns: int) -> Array:
    """The indices that draw the same as all: each column's ends, its lowest and highest point, and a gap's edges."""
    if len(x) <= 4 * columns or not x[-1] > x[0] or not (x[1:] >= x[:-1]).all():
        return np.arange(len(x))
    starts = distinct(np.searchsorted(x, np.linspace(x[0], x[-1], columns, endpoint=False)))
    lengths, finite = np.diff(starts, append=len(x)), np.isfinite(y)
    y = y if finite.all() else np.where(finite, y, np.nan)
    wanted = [y == np.repeat(pick.reduceat(y, starts), lengths) for pick in (np.fmin, np.fmax)]
    keep = [starts, starts + lengths - 1]
    kinds = [found for found in map(np.flatnonzero, (*wanted, ~finite)) if found.size]
    keep += [found[np.minimum(np.searchsorted(found, starts), found.size - 1)] for found in kinds]
    return distinct(np.concat(keep))


def shares(line: Line, across: Scale, up: Scale, columns: int) -> tuple[Array, Array, Array]:
    """The line in the unit square, thinned; and the indices of the points that were kept."""
    u, y = across.share(line.x), np.asarray(line.y, float)
    keep = extremes(u, y, columns)
    return u[keep], up.share(y[keep]), keep


def spots(u: Array, v: Array, columns: int, rows: int) -> Array:
    """The cells that hold a point, as (row, column) with row 0 at the bottom."""
    u, v = np.atleast_1d(u, v)
    inside = (np.abs(u - 0.5) <= 0.5 + 1e-9) & (np.abs(v - 0.5) <= 0.5 + 1e-9)
    covered = np.zeros((rows, columns), bool)
    covered[cell(v[inside], rows), cell(u[inside], columns)] = True
    return covered


def cell(share: Array, count: int) -> Array:
    return np.clip(np.asarray(share) * count, 0, count - 1).astype(int)


def trace(u: Array, v: Array, columns: int, rows: int) -> Array:
    """The cells that a line passes through."""
    points = np.stack([u, v])
    start, move = points[:, :-1], np.diff(points)
    with np.errstate(all="ignore"):  # only the part of each segment that is in view is walked
        crossings = np.stack([-start / move, (1 - start) / move])
        enter = np.fmax.reduce(np.fmin(*crossings), initial=0)
        leave = np.fmin.reduce(np.fmax(*crossings), initial=1)
        lengths = np.abs(move * [[columns], [rows]]).max(axis=0) * (leave - enter)
    counts = np.where(lengths > 0, np.ceil(lengths) + 2, 0).astype(int)
    segment = np.repeat(np.arange(len(counts)), counts)
    progress = (np.arange(counts.sum()) - (np.cumsum(counts) - counts)[segment]) / (counts[segment] - 1)
    along = enter[segment] + progress * (leave - enter)[segment]
    u, v = np.hstack([points, start[:, segment] + along * move[:, segment]])
    return spots(u, v, columns, rows)


def captions(chart: Chart, across: Scale, up: Scale, columns: int, rows: int) -> Iterator[tuple[Mark, int, int]]:
    """Each mark that has room, with the column and row where its text starts: near it, clear of lines and text."""
    if not chart.each(Mark):
        return
    taken = np.zeros((rows, columns), bool)
    for line in chart.each(Line):
        taken |= trace(*shares(line, across, up, columns)[:2], columns, rows)
    for points in chart.each(Points):
        taken |= spots(across.share(points.x), up.share(points.y), columns, rows)
    for mark in chart.each(Mark):
        if mark.y is None:
            taken |= trace(across.share([mark.x] * 2), np.array([0, 1]), columns, rows)
    for mark in chart.each(Mark):
        u, v = across.share(mark.x), 1 if mark.y is None else up.share(mark.y)
        if not (mark.text and 0 <= u <= 1 and 0 <= v <= 1):
            continue
        column, row, length = int(cell(u, columns)), int(cell(v, rows)), len(mark.text)
        places = [
            (gap + 2.5 * abs(rise) - 0.1 * rise + 0.2 * (start < column), start, row + rise)
            for rise in (range(-rows, 1) if mark.y is None else range(-4, 5))
            for start in range(max(column - length - 8, 0), min(column + 9, columns - length + 1))
            if 0 <= row + rise < rows
            for gap in [max(start - column - 2, column - start - length - 1, 0) + 0.01 * abs(start - column)]
        ]
        for _, start, line_number in sorted(places):
            if not (room := taken[line_number, max(start - 1, 0) : start + length + 1]).any():
                room[:] = True
                yield mark, start, line_number
                break
