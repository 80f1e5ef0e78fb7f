"""Problems of one vector: the classic surfaces, quadratics and the user's own formula."""

import math
from typing import Annotated, Any

import numpy as np

from optlab.arrays import column
from optlab.dialects.problems.options import Size, Start, dimension, finished, within_limit
from optlab.problems import surfaces
from optlab.problems.problem import Problem
from optlab.problems.quadratic import Quadratic, turned_axes
from optlab.problems.reddi import Reddi
from optlab.specs.checks import checked
from optlab.specs.parameters import NonNegative, Positive, Range
from optlab.specs.registry import dialect
from optlab_schedules.errors import SpecError, brief
from optlab_schedules.formulas import Formula
lazy from optlab.problems.formula import Differentiated


def _repeating(pattern: tuple[float, ...], dim: int = 2) -> dict[str, Any]:
    return {"x": np.resize(np.array(pattern, float), (dim, 1))}


@dialect("problems.rosenbrock")
def rosenbrock(start: Start = None, dim: Size | None = None, noise: NonNegative = 0.0) -> Problem:
    """(1 - x)^2 + 100 (y - x^2)^2, from (-1.5, 2); summed over neighbouring pairs in more dimensions."""
    if (dim := dimension(dim, start)) < 2:
        raise SpecError("rosenbrock needs at least two parameters. Give a longer start, or dim=2.")
    problem = surfaces.Rosenbrock(start=_repeating((-1.5, 2), dim), minima=((1.0,) * dim,), least=0.0)
    return finished(problem, start, noise)


@dialect("problems.rastrigin")
def rastrigin(start: Start = None, dim: Size | None = None, noise: NonNegative = 0.0) -> Problem:
    """sum(x^2 + 10 - 10 cos(2 pi x)), from (-2.3, 3.4): a bowl with a local minimum near every whole point."""
    dim = dimension(dim, start)
    problem = surfaces.Rastrigin(start=_repeating((-2.3, 3.4), dim), minima=((0.0,) * dim,), least=0.0)
    return finished(problem, start, noise)


@dialect("problems.ackley")
def ackley(start: Start = None, dim: Size | None = None, noise: NonNegative = 0.0) -> Problem:
    """20 + e - 20 exp(-0.2 sqrt(mean(x^2))) - exp(mean(cos(2 pi x))), from (-2.3, 3.4): a rippled funnel."""
    dim = dimension(dim, start)
    problem = surfaces.Ackley(start=_repeating((-2.3, 3.4), dim), minima=((0.0,) * dim,), least=0.0)
    return finished(problem, start, noise)


@dialect("problems.styblinski_tang")
def styblinski_tang(start: Start = None, dim: Size | None = None, noise: NonNegative = 0.0) -> Problem:
    """sum(x^4 - 16 x^2 + 5 x) / 2, from zero: two wells along each axis, one deeper."""
    dim, x = dimension(dim, start), -2.903534027771177
    least = dim * (x**4 - 16 * x**2 + 5 * x) / 2
    return finished(
        surfaces.StyblinskiTang(start=_repeating((0,), dim), minima=((x,) * dim,), least=least), start, noise
    )


@dialect("problems.beale")
def beale(start: Start = None, noise: NonNegative = 0.0) -> Problem:
    """(1.5 - x + x y)^2 + (2.25 - x + x y^2)^2 + (2.625 - x + x y^3)^2, from (1, 1): flat valleys, steep walls."""
    return finished(surfaces.Beale(start=_repeating((1, 1)), minima=((3.0, 0.5),), least=0.0), start, noise)


@dialect("problems.himmelblau")
def himmelblau(start: Start = None, noise: NonNegative = 0.0) -> Problem:
    """(x^2 + y - 11)^2 + (x + y^2 - 7)^2, from zero: four equal minima."""
    minima = (
        (3.0, 2.0),
        (-2.805118086952745, 3.131312518250573),
        (-3.779310253377747, -3.283185991286170),
        (3.584428340330492, -1.848126526964404),
    )
    return finished(surfaces.Himmelblau(start=_repeating((0, 0)), minima=minima, least=0.0), start, noise)


@dialect("problems.branin")
def branin(start: Start = None, noise: NonNegative = 0.0) -> Problem:
    """(y - 5.1 x^2 / (4 pi^2) + 5 x / pi - 6)^2 + 10 (1 - 1 / (8 pi)) cos(x) + 10, from (6, 12): a curved valley."""
    minima = ((-math.pi, 12.275), (math.pi, 2.275), (3 * math.pi, 2.475))
    return finished(surfaces.Branin(start=_repeating((6, 12)), minima=minima, least=5 / (4 * math.pi)), start, noise)


@dialect("problems.saddle")
def saddle(start: Start = None, noise: NonNegative = 0.0) -> Problem:
    """x^2 - y^2, from (1, 0.001), just off the ridge. It has no minimum: the race is to leave the saddle."""
    return finished(surfaces.Saddle(start=_repeating((1, 0.001))), start, noise)


@dialect("problems.quadratic")
def quadratic(
    eigenvalues: tuple[float, ...] | float | None = None,
    start: Start = None,
    condition: Annotated[float, Range(1)] | None = None,
    dim: Size | None = None,
    rotation: float = 0.0,
    noise: NonNegative = 0.0,
) -> Problem:
    """sum(h x^2) / 2, from all ones.

    The eigenvalues h are given, or spaced geometrically from 1 to `condition` (100). `rotation` turns each
    eigenvector towards the next by that many degrees, so that the axes no longer line up with them.
    """
    dim = dimension(dim, eigenvalues, start)
    if eigenvalues is None:
        h = column([100.0 if condition is None else condition]) ** np.linspace(0, 1, dim)[:, None]
    elif condition is not None:
        raise SpecError("eigenvalues and condition are both given. Keep one.", argument="condition")
    elif len(h := column(eigenvalues if isinstance(eigenvalues, tuple) else [eigenvalues] * dim)) != dim:
        raise SpecError(f"dim is {dim}, but there are {len(h)} eigenvalues. Leave dim out.", argument="dim")
    if rotation:
        within_limit("with a rotation, dim squared", dim * dim)
    bounded = bool((h >= 0).all(axis=0))
    problem = Quadratic(
        start=_repeating((1,), dim),
        minima=((0.0,) * dim,) if bounded else (),
        least=0.0 if bounded else None,
        h=h,
        eigenvectors=turned_axes(dim, math.radians(float(rotation))) if rotation else None,
    )
    return finished(problem, start, noise)


@dialect("problems.noisy_quadratic")
def noisy_quadratic(dim: Size = 100, batch: Positive = 1, start: Start = None, noise: NonNegative = 0.0) -> Problem:
    """sum(h x^2) / 2 with h = 1/i, from all ones. The gradient has noise of variance h / batch (Zhang et al. 2019)."""
    h = 1 / np.arange(1.0, int(dim) + 1)[:, None]
    problem = Quadratic(
        start=_repeating((1,), len(h)), minima=((0.0,) * len(h),), least=0.0, h=h, deviation=np.sqrt(h / batch)
    )
    return finished(problem, start, noise)


@dialect("problems.reddi")
def reddi(
    start: tuple[Annotated[float, Range(-1, 1)]] | Annotated[float, Range(-1, 1)] = 0.0, noise: NonNegative = 0.0
) -> Problem:
    """3x on every third update, the first included, else -x, with x kept in [-1, 1] (Reddi, Kale and Kumar 2018)."""
    return finished(Reddi(start=_repeating((0,), 1), minima=((-1.0,),), least=-1 / 3), start, noise)


@dialect("problems.formula")
def formula(function: Any, start: Start = None, noise: NonNegative = 0.0) -> Problem:
    """A lambda, differentiated exactly. Its defaults are its start, or else 0."""
    if not isinstance(function, Formula):
        raise SpecError(
            f"{brief(repr(function))} is no problem. Write a name, a call, or a formula such as lambda x=1: x**2."
        )
    defaults = [0.0 if value is None else value for value in function.defaults]
    values = [checked(name, value, float) for name, value in zip(function.parameters, defaults, strict=True)]
    problem = Differentiated(start={"x": column(values)}, axes=function.parameters, formula=function)
    return finished(problem, start, noise)
