from typing import Annotated

import numpy as np

from optlab.arrays import column
from optlab.problems.logistic import Logistic
from optlab.problems.problem import Problem
from optlab.problems.quadratic import Quadratic
from optlab.problems.rosenbrock import Rosenbrock
from optlab.specs.parameters import Count, Positive, Range
from optlab.specs.registry import dialect

type Size = Annotated[int, Range(1, 10**6)]


@dialect("problems.rosenbrock")
def rosenbrock(start: tuple[float, ...] = (-1.5, 2.0)) -> Problem:
    """(1 - x)^2 + 100 (y - x^2)^2, summed over neighbouring pairs in more dimensions."""
    return Rosenbrock(start={"x": column(start)}, minima=((1.0,) * len(start),), least=0.0)


@dialect("problems.quadratic")
def quadratic(eigenvalues: tuple[float, ...] = (1.0, 100.0), start: tuple[float, ...] | None = None) -> Problem:
    """sum(h x^2) / 2, from all ones."""
    dim = len(eigenvalues)
    return Quadratic(
        start={"x": column(start or (1.0,) * dim)}, minima=((0.0,) * dim,), least=0.0, h=column(eigenvalues)
    )


@dialect("problems.noisy_quadratic")
def noisy_quadratic(dim: Size = 100, batch: Positive = 1) -> Problem:
    """sum(h x^2) / 2 with h = 1/i. The gradient has Gaussian noise of variance h / batch (Zhang et al. 2019)."""
    h = 1 / np.arange(1.0, int(dim) + 1)[:, None]
    return Quadratic(
        start={"x": np.ones_like(h)}, minima=((0.0,) * int(dim),), least=0.0, h=h, deviation=np.sqrt(h / batch)
    )


@dialect("problems.logistic")
def logistic(samples: Size = 256, features: Size = 32, seed: Count = 0) -> Problem:
    """Mean logistic loss on Gaussian data, from zero."""
    random = np.random.default_rng(int(seed))
    x = random.standard_normal((int(samples), int(features)))
    y = np.sign(
        x @ random.standard_normal(int(features)) / np.sqrt(features) + 0.5 * random.logistic(size=int(samples))
    )
    return Logistic(start={"w": np.zeros((int(features), 1))}, signed=(x * y[:, None])[..., None])
