"""What a picture shows, whatever draws it.

Layers with the same label share a colour and one entry in the legend, in every panel. A value that is not finite
leaves a gap.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from optlab_schedules.curves import Array
lazy from optlab.plots import figures, terminal

type Marker = Literal["dot", "star", "ring", "cross", "end"]


class Line(NamedTuple):
    """Any number of points: a long line is thinned to what can be seen, spikes included."""

    x: Array
    y: Array
    label: str = ""
    dashed: bool = False
    when: Array = None
    """The step of each point, where that is not `x`. A gif draws the line in this order."""
    guide: bool = False
    """It is there to compare with, so it is dashed and takes no colour."""


class Band(NamedTuple):
    x: Array
    low: Array
    high: Array
    label: str = ""


class Points(NamedTuple):
    """Dots take a colour of their own. Other markers are black, unless a line has their label."""

    x: Array
    y: Array
    label: str = ""
    marker: Marker = "dot"


class Mark(NamedTuple):
    """A few words at a point, or at a vertical rule if `y` is None. They are left out where there is no room."""

    x: float
    y: float | None
    text: str
    label: str = ""


class HeatMap(NamedTuple):
    """Cells centred on ascending `x` and `y`. `values` and `crossed` are (y, x), and low values are bright."""

    x: Array
    y: Array
    values: Array
    quantity: str = ""
    log: bool = False
    crossed: Array = None
    crossed_label: str = "diverged"


class Contours(NamedTuple):
    """A background that fills the view. `values` is (y, x), on an even grid."""

    x: Array
    y: Array
    values: Array
    levels: Array


type Layer = Line | Band | Points | Mark | HeatMap | Contours


class Axis(NamedTuple):
    label: str = ""
    log: bool = False
    """Ignored if no value is positive."""
    limits: tuple[float | None, float | None] = (None, None)
    names: Sequence[str] = ()
    """For categories, which lie at 0, 1, 2 and so on."""


class Chart(NamedTuple):
    layers: Sequence[Layer]
    x: Axis = Axis()
    y: Axis = Axis()
    title: str = ""

    @property
    def is_map(self) -> bool:
        return any(isinstance(layer, HeatMap | Contours) for layer in self.layers)

    def each[T](self, kind: type[T]) -> list[T]:
        return [layer for layer in self.layers if isinstance(layer, kind)]


@dataclass(frozen=True, eq=False, repr=False)
class Picture:
    """Charts as panels, row by row. It draws itself in a notebook."""

    charts: Sequence[Chart]
    columns: int = 1
    title: str = ""

    @property
    def series(self) -> dict[str, int]:
        """The labels that have a colour, and which one."""
        labels = (
            layer.label
            for chart in self.charts
            for layer in chart.layers
            if isinstance(layer, Band)
            or (isinstance(layer, Line) and not layer.guide)
            or (isinstance(layer, Points) and layer.marker == "dot")
        )
        return {label: i for i, label in enumerate(dict.fromkeys(labels))}

    def text(self, width: int = 80, height: int = 24, colour: bool = False) -> str:
        """For a terminal of this size."""
        return terminal.render(self, width, height, colour)

    def show(self, path: str | os.PathLike[str] | None = None) -> None:
        """In the terminal, or into the file if one is named."""
        if path is None:
            terminal.show(self)
        else:
            self.save(path)

    def save(self, path: str | os.PathLike[str]) -> None:
        """As png, svg or pdf; or as a gif in which the lines grow."""
        figures.save(self, path)

    def plot(self, ax: Any = None) -> Any:
        """Draw on matplotlib axes, one for each panel that is wanted, or on a new figure. Returns the axes."""
        return figures.plot(self, ax)

    def _repr_png_(self) -> bytes:
        return figures.png(self)
