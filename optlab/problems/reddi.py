from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optlab.arrays import Array
from optlab.problems.problem import Draws, Problem


class Reddi(Problem):
    """Reddi, Kale and Kumar 2018, Theorem 1 with C = 3. The loss is the mean over a cycle of three updates."""

    def loss(self, params: Sequence[Array]) -> Array:
        return params[0][0] / 3

    def gradient(self, params: Sequence[Array], draws: Draws) -> list[Array]:
        return [draws["slope"] + 0 * params[0]]

    def draw(self, random: np.random.Generator, n: NDArray[np.int64]) -> dict[str, NDArray[Any]]:
        return {"slope": np.where(n % 3 == 0, 3.0, -1.0)[:, None]}

    def project(self, params: Sequence[Array]) -> Sequence[Array]:
        return [np.minimum(np.maximum(params[0], -1.0), 1.0)]
