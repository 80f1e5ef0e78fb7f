"""Pictures in matplotlib. Only `plot` touches pyplot, so files need no display and leave the user's figures alone."""

import io
import os
import textwrap
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.colors import BoundaryNorm, LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import NullLocator
lazy import matplotlib.pyplot as plt

from optlab.files import output_path, replacing
from optlab.plots.charts import Band, Chart, Contours, HeatMap, Line, Mark, Picture, Points
from optlab.plots.raster import captions, extremes, shares
from optlab.plots.scales import Scale, cell_edges, scales, shading
from optlab.text import printable
from optlab_schedules.curves import Array
from optlab_schedules.errors import SpecError, brief
lazy from optlab.plots import animation

_COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#6B5B00"  # after Okabe and Ito
_DASHES = "-", "-.", ":"  # once the colours run out
_INK = "#222222"
_MARKERS: dict[str, dict[str, Any]] = {
    "dot": {"marker": "o", "markersize": 3.5, "markeredgewidth": 0},
    "star": {"marker": "*", "markersize": 13, "markeredgecolor": "white", "markeredgewidth": 0.7},
    "ring": {"marker": "o", "markersize": 7, "markerfacecolor": "white", "markeredgewidth": 1.4},
    "end": {"marker": "o", "markersize": 7, "markeredgecolor": "white", "markeredgewidth": 0.8},
    "cross": {"marker": "x", "markersize": 7, "markeredgewidth": 1.8},
}
_CROSSED: dict[str, Any] = {"facecolor": "#EEEEEE", "hatch": "xxx", "edgecolor": "#BBBBBB", "linewidth": 0}
_STYLE = {
    "font.size": 9.5,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#555555",
    "axes.axisbelow": True,
    "grid.color": "#E8E8E8",
    "hatch.linewidth": 0.5,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "optlab",
}
_CAPTION_POINTS = 8.5
_COLUMNS = 2000  # of a long line that are told apart

type Legend = dict[str, Any]
type Drawn = list[tuple[Any, Array]]
"""Each line's artist, and the step of each of its points."""


def save(picture: Picture, path: str | os.PathLike[str]) -> None:
    file = output_path(path, (".png", ".svg", ".pdf", ".gif"))
    with _styled(), replacing(file) as draft:
        if draft.suffix == ".gif":
            animation.write(*_figure(animation.unfinished(picture), dpi=100), draft)
        else:
            _figure(picture, dpi=150)[0].savefig(draft, metadata=_undated(draft))


def png(picture: Picture) -> bytes:
    with _styled():
        _figure(picture, dpi=110)[0].savefig(content := io.BytesIO(), format="png")
    return content.getvalue()


def plot(picture: Picture, ax: Any) -> Any:
    if ax is None:
        with mpl.style.context(_STYLE):
            axes, _ = _fill(plt.figure(figsize=_size(picture), layout="constrained"), picture)
        return axes[0] if len(axes) == 1 else axes
    if not all(isinstance(one, Axes) for one in np.ravel(ax)):
        raise SpecError(f"ax must be matplotlib axes, or a list of them, not {brief(repr(ax))}.")
    for one, chart in zip(np.ravel(ax), picture.charts, strict=False):
        _draw_on_axes_of_user(one, chart, picture.series)
    return ax


def _draw_on_axes_of_user(ax: Axes, chart: Chart, series: Mapping[str, int]) -> None:
    """What is there stays in view and in the legend, colours go on from it, and ticks follow later changes.

    Captions are left out, since there is no knowing where there will be room.
    """
    before, used = ax.has_data(), sum(line.get_linestyle() != "None" for line in ax.lines)
    old = ax.get_xlim(), ax.get_ylim()
    legend = {label.replace(r"\$", "$"): handle for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)}
    view = scales(chart)
    series = {label: i + used for label, i in series.items()}
    _draw(ax, chart, view, series, legend)
    for name, axis, scale, limits in zip(("xlim", "ylim"), (ax.xaxis, ax.yaxis), view, old, strict=True):
        ends = [*scale.value([0, 1]), *(end for end in limits if before and (end > 0 or not scale.log))]
        ax.set(**{name: (min(ends), max(ends))})
        if scale.names:
            _set_ticks(axis, scale, 12)
    if legend:
        _add_legend(ax, legend)


@contextmanager
def _styled() -> Iterator[None]:
    with mpl.style.context(["default", _STYLE]), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def _undated(file: Path) -> dict[str, None]:
    """So that the same picture gives the same file."""
    return {".svg": {"Date": None}, ".pdf": {"CreationDate": None}}.get(file.suffix, {})


def _size(picture: Picture) -> tuple[float, float]:
    columns = min(picture.columns, len(picture.charts))
    rows = -(-len(picture.charts) // columns)
    maps = any(chart.is_map for chart in picture.charts)
    height = (4.4 if maps else 3.4) if rows == columns == 1 else (3.4 if maps or rows == 1 else 2.3) * rows
    return max(7.0, 4.6 * columns), height + 0.3 * bool(picture.title)


def _figure(picture: Picture, dpi: int) -> tuple[Figure, Drawn]:
    figure = Figure(_size(picture), dpi, layout="constrained")
    FigureCanvasAgg(figure)
    return figure, _fill(figure, picture)[1]


def _fill(figure: Figure, picture: Picture) -> tuple[list[Axes], Drawn]:
    count, series = len(picture.charts), picture.series
    columns, characters = min(picture.columns, count), int(figure.get_figwidth() * 12.5)
    axes = [figure.add_subplot(-(-count // columns), columns, i + 1) for i in range(count)]
    views = [scales(chart) for chart in picture.charts]
    legend: Legend = {}
    drawn: Drawn = []
    for ax, chart, (across, up) in zip(axes, picture.charts, views, strict=True):
        chart = chart._replace(title=brief(chart.title, characters // columns - 8))
        drawn += _draw(ax, chart, (across, up), series, legend)
        ax.set(xlim=across.value([0, 1]), ylim=up.value([0, 1]))
        longest = max(len(text) for _, text in [(0, "0.001"), *across.ticks(8)])
        _set_ticks(ax.xaxis, across, max((characters // columns - 10) // (min(longest, 20) + 3), 2))
        _set_ticks(ax.yaxis, up, 16 if up.names else 7 if len(picture.charts) == 1 else 6)
        ax.grid(not chart.is_map)
    figure.align_ylabels(axes)
    if picture.title:
        figure.suptitle(brief(printable(picture.title), characters), fontsize=10.5, parse_math=False)
    if legend:
        legend = {textwrap.fill(label, characters - 8): handle for label, handle in legend.items()}
        fit = max(characters // (max(map(len, legend)) + 6), 1)
        rows = -(-len(legend) // fit)
        _add_legend(figure, legend, loc="outside lower center", ncols=-(-len(legend) // rows), frameon=False)
        figure.set_figheight(figure.get_figheight() + figure.legends[0].get_window_extent().height / figure.dpi)
    if any(chart.each(Mark) for chart in picture.charts):
        figure.draw_without_rendering()  # the room for captions depends on the layout
        for ax, chart, view in zip(axes, picture.charts, views, strict=True):
            _add_captions(ax, chart, view, series)
    return axes, drawn


def _draw(ax: Axes, chart: Chart, view: tuple[Scale, Scale], series: Mapping[str, int], legend: Legend) -> Drawn:
    across, up = view
    for axis, scale, set_scale in ((chart.x, across, ax.set_xscale), (chart.y, up, ax.set_yscale)):
        if scale.log:
            set_scale("log")
        if axis.label:
            (ax.set_xlabel if scale is across else ax.set_ylabel)(brief(printable(axis.label)), parse_math=False)
    if chart.title:
        ax.set_title(printable(chart.title), parse_math=False)
    drawn: Drawn = []
    lines = len(chart.each(Line))
    widths = iter(np.linspace(min(1 + 0.5 * lines, 2.8), 1.1, lines))  # paths often coincide, and each should show
    for layer in chart.layers:
        handle = None
        label = getattr(layer, "label", "")
        colour = _colour(label, series)
        match layer:
            case Line():
                u, v, kept = shares(layer, across, up, _COLUMNS)
                dashes = "--" if layer.dashed or layer.guide else _DASHES[series[label] // len(_COLOURS) % len(_DASHES)]
                width = 1.1 if layer.guide else 1.5 if layer.when is None else next(widths)
                lone = "o" if np.isfinite(v).sum() == 1 else ""
                (handle,) = ax.plot(across.value(u), up.value(v), c=colour, ls=dashes, lw=width, marker=lone, ms=3)
                if not layer.guide:
                    drawn.append((handle, np.asarray(layer.x if layer.when is None else layer.when)[kept]))
            case Band():
                u = across.share(layer.x)
                low, high = up.share(layer.low), up.share(layer.high)
                kept = np.union1d(extremes(u, low, _COLUMNS // 2), extremes(u, high, _COLUMNS // 2))
                edges = across.value(u[kept]), up.value(low[kept]), up.value(high[kept])
                ax.fill_between(*edges, color=colour, alpha=0.18, linewidth=0)
            case Points():
                x, y = across.value(across.share(layer.x)), up.value(up.share(layer.y))
                layer_on_top = 1.9 if layer.marker == "dot" else 4
                (handle,) = ax.plot(x, y, c=colour, ls="", zorder=layer_on_top, **_MARKERS[layer.marker])
                handle.set_rasterized(np.size(x) > 5000)
            case Mark(y=None):
                ax.axvline(layer.x, color=colour if label else "#777777", linewidth=0.8, linestyle=":")
            case Mark():
                ax.plot(layer.x, up.value(up.share(layer.y)), "o", color=colour, markersize=3.5)
            case HeatMap():
                legend |= _heat_map(ax, layer, across, up)
            case Contours():
                _contours(ax, layer)
        if handle and label and (printable(label) not in legend or isinstance(layer, Line)):
            handle.set_label(printable(label).replace("$", r"\$"))
            legend[printable(label)] = handle
    return drawn


def _heat_map(ax: Axes, heat: HeatMap, across: Scale, up: Scale) -> Legend:
    scale, crossed = shading(heat)
    x, y = cell_edges(heat.x, across.log), cell_edges(heat.y, up.log)
    colours = ScalarMappable(Normalize(0, 1), "viridis_r")
    share = np.where(crossed, np.nan, scale.share(heat.values))
    if crossed.any():  # the hatching shows through the cells that are left out
        ax.fill_between(x[[0, -1]], y[0], y[-1], zorder=0.5, **_CROSSED)
        ax.pcolormesh(x, y, np.where(crossed, np.nan, 0), cmap="binary", vmin=0, vmax=1, rasterized=True)
    ax.pcolormesh(x, y, share, cmap=colours.cmap, vmin=0, vmax=1, rasterized=True)
    bar = ax.figure.colorbar(colours, ax=ax, pad=0.02, aspect=25)
    ticks = scale.ticks(7)
    bar.set_ticks(scale.share([value for value, _ in ticks]), labels=[text for _, text in ticks])
    bar.set_label(brief(printable(heat.quantity)), parse_math=False)
    return {heat.crossed_label: Patch(**_CROSSED)} if crossed.any() else {}


def _contours(ax: Axes, contours: Contours) -> None:
    if len(contours.levels) > 1:
        grid = contours.x, contours.y, np.ma.masked_invalid(contours.values), contours.levels
        greys = LinearSegmentedColormap.from_list("", ["white", "#D5D9DE"])
        ax.contourf(*grid, cmap=greys, norm=BoundaryNorm(contours.levels, greys.N, extend="both"), extend="both")
        ax.contour(*grid, colors="#AEB4BB", linewidths=0.45, linestyles="-", zorder=1.5)


def _add_captions(ax: Axes, chart: Chart, view: tuple[Scale, Scale], series: Mapping[str, int]) -> None:
    width, height = np.array(ax.bbox.size) / ax.figure.dpi * 72 / _CAPTION_POINTS
    columns, rows = max(int(width / 0.58), 1), max(int(height / 1.25), 1)
    for mark, column, row in captions(chart, *view, columns, rows):
        x, y = view[0].value((column + len(mark.text) / 2) / columns), view[1].value((row + 0.45) / rows)
        style: dict[str, Any] = {"color": _colour(mark.label, series), "fontsize": _CAPTION_POINTS, "in_layout": False}
        ax.text(x, y, printable(mark.text), ha="center", va="center", parse_math=False, **style)


def _add_legend(owner: Axes | Figure, legend: Legend, **options: Any) -> None:
    for text in owner.legend(list(legend.values()), list(legend), **options).get_texts():
        text.set_parse_math(False)


def _set_ticks(axis: Any, scale: Scale, most: int) -> None:
    ticks = scale.ticks(most)
    axis.set_ticks([value for value, _ in ticks], [brief(printable(text), 20) for _, text in ticks], parse_math=False)
    axis.set_minor_locator(NullLocator())


def _colour(label: str, series: Mapping[str, int]) -> str:
    return _COLOURS[series[label] % len(_COLOURS)] if label in series else _INK
