"""Trajectories over the contours of the loss: in the plane of the parameters, or the one that they mostly move in."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from optlab.plots.charts import Axis, Chart, Contours, Layer, Line, Marker, Points
from optlab.plots.labels import parameter_names
from optlab.problems.problem import Problem
from optlab.runs.results import Run
from optlab_schedules.curves import Array

_LEVELS = 16
_GRID = 12, 240  # the fewest and the most points along a side
_WORK = 1e7  # numbers read while working out the contours


class Plane(NamedTuple):
    origin: Array
    directions: Array
    """Orthonormal, as (2, element); or (1, 1) for a single parameter."""
    names: Sequence[str]

    def onto(self, points: Array) -> Array:
        return (points - self.origin) @ self.directions.T


def path_chart(runs: Sequence[Run]) -> Chart:
    problem = runs[0].job.problem
    paths = [run.history.params[:, :, 0] for run in runs]
    start, minima = paths[0][:1], np.array(problem.minima).reshape(-1, problem.size)
    shown = _worth_seeing(runs, start, minima)
    plane = _plane(problem, runs, shown)
    seen = plane.onto(np.concat([start, minima, *shown]))
    spans = np.ptp(seen, axis=0)
    spans = np.where(spans > 1e-9 * spans.max(), spans, spans.max() or 1)
    low, high = seen.min(axis=0) - 0.15 * spans, seen.max(axis=0) + 0.15 * spans
    if problem.size == 1:
        return _along_a_line(runs, np.linspace(low[0], high[0], 400), minima, plane.names[0])
    layers: list[Layer] = [_contours(problem, plane, low, high)]
    ends: list[Layer] = []
    for run, path in zip(runs, map(plane.onto, paths), strict=True):
        layers.append(Line(path[:, 0], path[:, 1], run.label, when=run.history.step))
        ends.append(_points(path[-1:], run.label, "end"))
    layers += [*ends, _points(plane.onto(start), "start", "ring")]
    if len(minima):
        layers.append(_points(plane.onto(minima), "minimum", "star"))
    title = "first seed" * (runs[0].job.trials > 1)
    return Chart(layers, Axis(plane.names[0]), Axis(plane.names[1]), title)


def _points(points: Array, label: str, marker: Marker) -> Points:
    return Points(points[:, 0], points[:, 1], label, marker)


def _worth_seeing(runs: Sequence[Run], start: Array, minima: Array) -> list[Array]:
    """The points of each path that the view should hold: not those of a run on its way to infinity."""
    paths = [run.history.params[:, :, 0] for run in runs if not run.outcome.diverged[0]]
    distances = [np.linalg.norm(path - start, axis=1) for path in paths]
    to_minimum = np.linalg.norm(minima - start, axis=1).min(initial=np.inf)
    radius = 3 * (to_minimum if 0 < to_minimum < np.inf else max(1, float(np.linalg.norm(start))))
    if not len(minima):  # nothing says where they should go, so follow those that do not run away
        reaches = [np.fmax.reduce(distance) for distance in distances]
        radius = max([radius, *reaches]) if max(reaches, default=0) < 1e3 * radius else radius
    return [path[distance <= radius] for path, distance in zip(paths, distances, strict=True)]


def _plane(problem: Problem, runs: Sequence[Run], shown: Sequence[Array]) -> Plane:
    """Above two dimensions: through the best run's end, along the principal directions of the paths."""
    if problem.size <= 2:
        return Plane(np.zeros(problem.size), np.eye(problem.size), parameter_names(problem, 2))
    start = runs[0].history.params[:1, :, 0]
    losses = [run.outcome.final_loss[0] for run in runs if not run.outcome.diverged[0]]
    origin = shown[int(np.argmin(losses))][-1] if losses else start[0]
    moves = np.concat([start, *(_evenly_along(path, 100) for path in shown)]) - origin
    # Two faint axes stand in where the paths span less than a plane.
    faint = np.eye(2, problem.size) * 1e-9 * (np.abs(moves).max() or 1)
    _, lengths, directions = np.linalg.svd(np.concat([moves, faint]), full_matrices=False)
    directions = directions[:2] * np.where(directions[:2] @ (start[0] - origin) > 0, -1, 1)[:, None]
    shares = (lengths / lengths[0]) ** 2
    return Plane(origin, directions, [f"principal direction {i + 1} ({shares[i] / shares.sum():.0%})" for i in (0, 1)])


def _evenly_along(path: Array, count: int) -> Array:
    """By distance travelled, since most steps are spent standing still at the end."""
    travelled = np.cumsum(np.linalg.norm(np.diff(path, axis=0, prepend=path[:1]), axis=1))
    return path[np.unique(np.searchsorted(travelled, np.linspace(0, travelled[-1], count)))]


def _contours(problem: Problem, plane: Plane, low: Array, high: Array) -> Contours:
    cost = problem.footprint + _numbers_in(problem)
    side = int(np.clip(np.sqrt(_WORK / cost), *_GRID))
    x, y = (np.linspace(low[i], high[i], side) for i in (0, 1))
    grid = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)
    chunks = np.array_split(grid, min(-(-len(grid) * problem.footprint // 2**18), len(grid)))
    values = np.concat([_losses(problem, plane.origin + chunk @ plane.directions) for chunk in chunks])
    return Contours(
        x, y, values.reshape(len(y), len(x)), _levels(values[np.isfinite(values)], problem.least is not None)
    )


def _losses(problem: Problem, points: Array) -> Array:
    return np.broadcast_to(problem.loss(problem.tensors(np.ascontiguousarray(points.T))), len(points))


def _numbers_in(problem: Problem) -> int:
    """Its data, all of which a loss reads."""
    parts = vars(problem).values()
    inner = sum(_numbers_in(part) for part in parts if isinstance(part, Problem))
    return inner + sum(part.size for part in parts if isinstance(part, np.ndarray))


def _levels(values: Array, has_floor: bool) -> Array:
    """Spaced geometrically above the lowest value; or, where the loss may fall without end, into equal areas."""
    if not (above := values[values > values.min(initial=np.inf)] - values.min(initial=np.inf)).size:
        return np.empty(0)
    if not has_floor and values.min() < 0:
        return np.unique(np.quantile(values, np.linspace(0.02, 0.98, _LEVELS)))
    first, last = np.quantile(above, [0.005, 0.98])
    return np.unique(values.min() + np.geomspace(first, last, _LEVELS))


def _along_a_line(runs: Sequence[Run], x: Array, minima: Array, name: str) -> Chart:
    """With one parameter, the paths run along the graph of the loss."""
    problem = runs[0].job.problem
    graph = _losses(problem, x[:, None])
    layers: list[Layer] = [
        Line(run.history.params[:, 0, 0], run.history.loss[:, 0], run.label, when=run.history.step) for run in runs
    ]
    layers += [Points(run.outcome.params[:1, 0], run.outcome.final_loss[:1], run.label, "end") for run in runs]
    layers += [Line(x, graph, "loss", guide=True)]
    layers += [Points(runs[0].history.params[:1, 0, 0], runs[0].history.loss[:1, 0], "start", "ring")]
    if len(minima):
        layers.append(Points(minima[:, 0], _losses(problem, minima), "minimum", "star"))
    finite = graph[np.isfinite(graph)]
    limits = (finite.min() - 0.06 * np.ptp(finite), finite.max()) if finite.size else (None, None)
    return Chart(layers, Axis(name, limits=(x[0], x[-1])), Axis("loss", limits=limits))
