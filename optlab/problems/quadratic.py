from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optlab.arrays import Array, matmul, total, transpose
from optlab.problems.problem import Draws, Problem


@dataclass(frozen=True, eq=False, kw_only=True)
class Quadratic(Problem):
    h: Array
    eigenvectors: Array | None = None
    """As columns. Without them they are the axes."""
    deviation: Array | None = None
    """Of the noise in each element of the gradient."""

    def loss(self, params: Sequence[Array]) -> Array:
        x = self._along_eigenvectors(params[0])
        return total(self.h * x * x) / 2

    def gradient(self, params: Sequence[Array], draws: Draws) -> list[Array]:
        g = self.h * self._along_eigenvectors(params[0])
        g = g if self.eigenvectors is None else matmul(self.eigenvectors, g)
        return [g if self.deviation is None else g + self.deviation * draws["noise"]]

    def draw(self, random: np.random.Generator, n: NDArray[np.int64]) -> dict[str, NDArray[Any]]:
        return {} if self.deviation is None else {"noise": random.standard_normal((len(n), self.h.shape[0]))}

    def _along_eigenvectors(self, x: Array) -> Array:
        return x if self.eigenvectors is None else matmul(transpose(self.eigenvectors), x)


def turned_axes(dim: int, angle: float) -> Array:
    """The axes as columns, after each in order has turned towards the next by `angle`."""
    axes, turn = np.eye(dim), np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    for i in range(dim - 1):
        axes[:, i : i + 2] = axes[:, i : i + 2] @ turn
    return axes[..., None]
