from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optlab.arrays import Array, SparseGrad
from optlab.problems.problem import Draws, Problem


@dataclass(frozen=True, eq=False, kw_only=True)
class Noisy(Problem):
    """Another problem, with Gaussian noise added to each element of its gradient."""

    exact: Problem
    deviation: float

    @property
    def footprint(self) -> int:
        return self.exact.footprint

    def loss(self, params: Sequence[Array]) -> Array:
        return self.exact.loss(params)

    def gradient(self, params: Sequence[Array], draws: Draws) -> Sequence[Array | SparseGrad]:
        return self.evaluate(params, draws)[1]

    def evaluate(self, params: Sequence[Array], draws: Draws) -> tuple[Array, Sequence[Array | SparseGrad]]:
        loss, gradients = self.exact.evaluate(params, draws)
        return loss, [_plus(g, self.deviation * draws[f"noise{i}"]) for i, g in enumerate(gradients)]

    def draw(self, random: np.random.Generator, n: NDArray[np.int64]) -> dict[str, NDArray[Any]]:
        shapes = enumerate(self.exact.gradient_shapes)
        return self.exact.draw(random, n) | {f"noise{i}": random.standard_normal((len(n), *s)) for i, s in shapes}

    def project(self, params: Sequence[Array]) -> Sequence[Array]:
        return self.exact.project(params)


def with_noise(problem: Problem, deviation: float) -> Problem:
    if not deviation:
        return problem
    return Noisy(**{f.name: getattr(problem, f.name) for f in fields(Problem)}, exact=problem, deviation=deviation)


def _plus(g: Array | SparseGrad, noise: Array) -> Array | SparseGrad:
    return replace(g, values=g.values + noise) if isinstance(g, SparseGrad) else g + noise
