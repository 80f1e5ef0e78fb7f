"""Pictures as text, in braille dots. Curves carry their numbers, so that they can be told apart without colour."""

import os
import shutil
from collections.abc import Iterator, Mapping
lazy import textwrap

import click
import numpy as np
from plotille import Canvas

from optlab.plots.charts import Band, Chart, Contours, HeatMap, Line, Mark, Picture, Points
from optlab.plots.raster import captions, cell, shares, spots, trace
from optlab.plots.scales import Scale, cell_edges, number, scales, shading
from optlab.text import printable
from optlab_schedules.curves import Array
from optlab_schedules.errors import brief

_COLOURS = (32, 166, 36, 175, 214, 74, 142)  # the terminal's nearest to the colours of the files
_FAINT = 244
_KEYS = "123456789abcdefghijklmnopqrstuvwyz"
_MARKERS = {"star": "*", "ring": "o", "cross": "x"}
_SHADES = ("█", 226), ("▓", 77), ("▒", 30), ("░", 61), ("·", 54)
_GUTTER = 8


def show(picture: Picture) -> None:
    """click leaves the colour out where the output is no terminal."""
    click.echo(render(picture, *shutil.get_terminal_size(), colour=not os.environ.get("NO_COLOR")) + "\n")


def render(picture: Picture, width: int, height: int, colour: bool) -> str:
    width, series = min(max(width, 40), 140), picture.series
    rows = min(max((height - 9) // len(picture.charts), 8), 16)
    views = [scales(chart) for chart in picture.charts]
    gutter = max(_GUTTER, *(len(_tick(text)) for _, up in views for _, text in up.ticks(rows)))
    lines = [click.style(brief(printable(picture.title), width), bold=True)] if picture.title else []
    for i, (chart, view) in enumerate(zip(picture.charts, views, strict=True)):
        panel = _Panel(*view, width - gutter - 2, max(rows, 18) if chart.each(Contours) else rows, series)
        lines += [""] * bool(i) + [*panel.framed(chart, gutter)]
    lines += _flowed(list(dict.fromkeys(_legend(picture))), width)
    text = "\n".join(line.rstrip() for line in lines)
    return text if colour else click.unstyle(text)


class _Panel:
    """Characters and their colours, row 0 at the bottom. Dots go on the canvas, and show where no character is."""

    def __init__(self, across: Scale, up: Scale, columns: int, rows: int, series: Mapping[str, int]) -> None:
        self.across, self.up, self.columns, self.rows, self.series = across, up, columns, rows, series
        self.canvas = Canvas(columns, rows, xmax=2 * columns, ymax=4 * rows)
        self.characters = np.full((rows, columns), " ")
        self.colours = np.zeros((rows, columns), int)

    def framed(self, chart: Chart, gutter: int) -> Iterator[str]:
        self.paint(chart)
        heading = ": ".join(filter(None, [chart.title, chart.y.label + " (log)" * self.up.log]))
        if heading:
            yield click.style(brief(printable(heading), gutter + self.columns), bold=True)
        most = self.rows if self.up.names else max(self.rows * 2 // 5, 4)
        ticks = {int(cell(self.up.share(value), self.rows)): _tick(text) for value, text in self.up.ticks(most)}
        for row, text in reversed(list(enumerate(self.lines()))):
            yield f"{ticks.get(row, ''):>{gutter}} {'┤' if row in ticks else '│'}{text}"
        yield from self.x_axis(printable(chart.x.label) + " (log)" * self.across.log, gutter + 2)
        for heat in chart.each(HeatMap):
            yield from _flowed(list(_key_to_shades(heat)), gutter + self.columns)

    def x_axis(self, label: str, indent: int) -> Iterator[str]:
        rule, numbers, width = ["─"] * self.columns, "", indent + self.columns
        for value, text in self.across.ticks(self.columns // 10):
            column, text = int(cell(self.across.share(value), self.columns)), _tick(text)
            if (start := min(indent + column - len(text) // 2, width - len(text))) > len(numbers):
                rule[column], numbers = "┬", numbers.ljust(start) + text
        yield "└".rjust(indent) + "".join(rule)
        label = brief(label, self.columns)
        if len(label) + 2 <= len(numbers) - len(numbers.lstrip()):
            yield label + numbers[len(label) :]
        else:
            yield from (numbers, " " * indent + label.center(self.columns))

    def lines(self) -> Iterator[str]:
        braille = click.unstyle(self.canvas.plot("\n")).replace("\u2800", " ").split("\n")[::-1]
        for dots, characters, colours in zip(braille, self.characters.tolist(), self.colours.tolist(), strict=True):
            text = "".join(dot if over == " " else over for dot, over in zip(dots, characters, strict=True)).rstrip()
            text = text.replace("\xa0", " ")
            starts = [i for i in range(len(text)) if not i or colours[i] != colours[i - 1]]
            yield "".join(_tinted(text[a:b], colours[a]) for a, b in zip(starts, [*starts[1:], None], strict=False))

    def paint(self, chart: Chart) -> None:
        for contours in chart.each(Contours):
            self.contours(contours)
        for heat in chart.each(HeatMap):
            self.heat_map(heat)
        for band in chart.each(Band):
            self.band(band)
        for mark in chart.each(Mark):
            if mark.y is None:
                self.put(trace(self.across.share([mark.x] * 2), np.array([0, 1]), self.columns, self.rows), "┊", _FAINT)
        drawn = [(line.label, self.line(line)) for line in chart.each(Line)]
        for points in chart.each(Points):
            u, v = self.across.share(points.x), self.up.share(points.y)
            if points.marker == "dot" and np.size(u) > self.columns // 2:
                drawn.append((points.label, self.dots(spots(u, v, 2 * self.columns, 4 * self.rows), points.label)))
            else:
                self.put(spots(u, v, self.columns, self.rows), _symbol(points, self.series), self.colour(points.label))
        if len(self.series) > 1:
            self.number(drawn)
        for mark, column, row in captions(chart, self.across, self.up, self.columns, self.rows):
            text = printable(mark.text)[: len(mark.text)].replace(" ", "\xa0")
            self.put(np.s_[row, column : column + len(text)], list(text), self.colour(mark.label))

    def colour(self, label: str) -> int:
        return _colour(label, self.series)

    def put(self, cells: Array, characters: Array, colour: int) -> None:
        self.characters[cells], self.colours[cells] = characters, colour

    def dots(self, covered: Array, label: str) -> Array:
        """Set these dots, and return the cells that they are in."""
        for y, x in np.argwhere(covered).tolist():
            self.canvas.point(x, y)
        cells = covered.reshape(self.rows, 4, self.columns, 2).any(axis=(1, 3))
        self.put(cells, " ", self.colour(label))
        return cells

    def line(self, line: Line) -> Array:
        covered = trace(*shares(line, self.across, self.up, 4 * self.columns)[:2], 2 * self.columns, 4 * self.rows)
        if line.dashed or line.guide:
            covered[:, (np.arange(2 * self.columns) % 4 > 1) & (covered.sum(axis=0) < 3)] = False  # a spike stays
        return self.dots(covered, line.label)

    def number(self, drawn: list[tuple[str, Array]]) -> None:
        """Write each curve's key on it, where it runs alone if it anywhere does."""
        crowd = sum(cells.astype(int) for _, cells in drawn)
        for label, cells in drawn:
            free = cells & (self.characters == " ")
            alone = free & (crowd == 1)
            if label and label in self.series and len(places := np.argwhere((alone if alone.any() else free).T)):
                i, count = self.series[label], min(len(places) // 25 + 1, 3)
                along = (np.arange(count) + (0.5 + 0.382 * i) % 1 * 0.8 + 0.1) / count
                columns, rows = places[(along * len(places)).astype(int)].T
                self.put((rows, columns), _KEYS[i % len(_KEYS)], self.colour(label))

    def band(self, band: Band) -> None:
        u, middles = self.across.share(band.x), (np.arange(self.columns) + 0.5) / self.columns
        low, high = (np.interp(middles, u, self.up.share(edge), np.nan, np.nan) for edge in (band.low, band.high))
        heights = (np.arange(self.rows)[:, None] + 0.5) / self.rows
        self.put((low <= heights) & (heights <= high), "░", self.colour(band.label))

    def contours(self, contours: Contours) -> None:
        rows, columns = (
            np.linspace(0, size - 1, count + 1).round().astype(int)
            for size, count in zip(np.shape(contours.values), (self.rows, self.columns), strict=True)
        )
        level = np.searchsorted(contours.levels[3::4], contours.values[np.ix_(rows, columns)])
        self.put((level[:-1, :-1] != level[1:, :-1]) | (level[:-1, :-1] != level[:-1, 1:]), ".", _FAINT)

    def heat_map(self, heat: HeatMap) -> None:
        scale, crossed = shading(heat)
        nearest = np.ix_(_cells_at(heat.y, self.up, self.rows), _cells_at(heat.x, self.across, self.columns))
        share = scale.share(heat.values)[nearest]
        for i, shade in enumerate(_SHADES):
            self.put(np.isfinite(share) & (cell(np.nan_to_num(share), len(_SHADES)) == i), *shade)
        self.put(crossed[nearest], "x", _FAINT)


def _cells_at(centres: Array, scale: Scale, count: int) -> Array:
    return np.searchsorted(scale.share(cell_edges(centres, scale.log)[1:-1]), (np.arange(count) + 0.5) / count)


def _key_to_shades(heat: HeatMap) -> Iterator[str]:
    scale, crossed = shading(heat)
    bounds = scale.value(np.linspace(0, 1, len(_SHADES) + 1))
    steps = "".join(f"{number(low, 2)} {_tinted(s * 2, c)} " for low, (s, c) in zip(bounds, _SHADES, strict=False))
    if heat.quantity:
        yield printable(heat.quantity) + ":"
    yield steps + number(bounds[-1], 2)
    if crossed.any():
        yield f"{_tinted('x', _FAINT)} {heat.crossed_label}"


def _legend(picture: Picture) -> Iterator[str]:
    series = picture.series
    for label, i in series.items():
        if label:
            key = _KEYS[i % len(_KEYS)] if len(series) > 1 else "─"
            yield f"{_tinted(f'─{key}─', _colour(label, series))} {printable(label)}"
    for chart in picture.charts:
        yield from (f"⠒ ⠒ {printable(line.label)}" for line in chart.each(Line) if line.guide and line.label)
        for points in chart.each(Points):
            if points.label and points.label not in series:
                yield f"{_symbol(points, series)} {printable(points.label)}"


def _flowed(entries: list[str], width: int) -> list[str]:
    lines: list[str] = []
    for entry in entries:
        if lines and len(click.unstyle(lines[-1] + entry)) + 3 <= width:
            lines[-1] += "   " + entry
        else:
            lines += [entry] if len(click.unstyle(entry)) <= width else textwrap.wrap(entry, width)
    return lines


def _symbol(points: Points, series: Mapping[str, int]) -> str:
    numbered = len(series) > 1 and points.label in series
    return _MARKERS.get(points.marker) or (_KEYS[series[points.label] % len(_KEYS)] if numbered else "•")


def _colour(label: str, series: Mapping[str, int]) -> int:
    return _COLOURS[series[label] % len(_COLOURS)] if label in series else 0


def _tinted(text: str, colour: int) -> str:
    return click.style(text, fg=colour) if colour else text


def _tick(text: str) -> str:
    return brief(printable(text), 18)
