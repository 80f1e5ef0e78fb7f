from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optlab.arrays import Array, total
from optlab.problems.problem import Draws, Problem


@dataclass(frozen=True, eq=False, kw_only=True)
class Quadratic(Problem):
    h: Array
    deviation: Array | None = None
    """Of the noise in each element of the gradient."""

    def loss(self, params: Sequence[Array]) -> Array:
        return total(self.h * params[0] * params[0]) / 2

    def gradient(self, params: Sequence[Array], draws: Draws) -> list[Array]:
        exact = self.h * params[0]
        return [exact if self.deviation is None else exact + self.deviation * draws["noise"]]

    def draw(self, random: np.random.Generator, n: NDArray[np.int64]) -> dict[str, NDArray[Any]]:
        return {} if self.deviation is None else {"noise": random.standard_normal((len(n), self.h.shape[0]))}
