"""A figure as a gif in which the lines grow."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from optlab.plots.charts import Picture, Points
from optlab_schedules.curves import Array

MAX_FRAMES = 60


def unfinished(picture: Picture) -> Picture:
    """Without the marks that say where the lines end."""
    charts = [
        chart._replace(
            layers=[layer for layer in chart.layers if not (isinstance(layer, Points) and layer.marker == "end")]
        )
        for chart in picture.charts
    ]
    return replace(picture, charts=charts)


def write(figure: Figure, lines: Sequence[tuple[Any, Array]], file: Path) -> None:
    """`lines` pairs each line's artist with the step of each of its points."""
    last = max((steps[-1] for _, steps in lines), default=0)
    moments = np.unique(np.round(last * np.linspace(0, 1, MAX_FRAMES) ** 2.5))  # most happens early, so linger there
    whole = [line.get_xydata().copy() for line, _ in lines]
    counter = figure.text(0.99, 0.012, "", ha="right", va="bottom", in_layout=False, animated=True)
    for line, _ in lines:
        line.set(animated=True, marker="o", markersize=5, markevery=[-1])
    canvas: Any = figure.canvas
    canvas.draw()
    background = canvas.copy_from_bbox(figure.bbox)

    def frame(moment: float) -> Image.Image:
        canvas.restore_region(background)
        for (line, steps), points in zip(lines, whole, strict=True):
            line.set_data(points[: max(np.searchsorted(steps, moment, side="right"), 1)].T)
            figure.draw_artist(line)
        counter.set_text(f"step {moment:.0f}")
        figure.draw_artist(counter)
        return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")

    palette = frame(last).quantize(
        96, Image.Quantize.FASTOCTREE
    )  # one for all, so that a frame stores only its changes
    first, *rest = (frame(moment).quantize(palette=palette, dither=Image.Dither.NONE) for moment in moments)
    first.save(file, save_all=True, append_images=rest, duration=[80] * len(rest) + [2000], loop=0)
