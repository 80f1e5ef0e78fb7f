import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optlab.arrays import Array, Shape, SparseGrad, total
from optlab.problems.problem import Draws, Problem


@dataclass(frozen=True, eq=False, kw_only=True)
class Embedding(Problem):
    """Two tables. A sample looks up one row in each, and its loss is |their sum - the sum of the true rows|^2 / 2."""

    truth: tuple[Array, Array]
    frequency: Array
    """How often each row is looked up, as (row, 1, 1)."""
    batch: int

    @property
    def gradient_shapes(self) -> list[Shape]:
        return [(self.batch, shape[1]) for shape in self.shapes]

    @property
    def footprint(self) -> int:
        return self.size + sum(map(math.prod, self.gradient_shapes))

    def loss(self, params: Sequence[Array]) -> Array:
        errors = [w - true for w, true in zip(params, self.truth, strict=True)]
        means = [np.sum(self.frequency * error, axis=0) for error in errors]
        first, second = (total(self.frequency * (e - mean) ** 2) for e, mean in zip(errors, means, strict=True))
        return (first + second + total((means[0] + means[1]) ** 2)) / 2  # the two look-ups are independent

    def gradient(self, params: Sequence[Array], draws: Draws) -> list[SparseGrad]:
        users, items = draws["rows"][..., 0]
        values = (params[0][users] + params[1][items] - draws["target"]) / self.batch
        return [SparseGrad(users, values), SparseGrad(items, values)]

    def draw(self, random: np.random.Generator, n: NDArray[np.int64]) -> dict[str, NDArray[Any]]:
        rows = random.choice(len(self.frequency), (len(n), 2, self.batch), p=self.frequency.ravel())
        return {"rows": rows, "target": (self.truth[0][rows[:, 0]] + self.truth[1][rows[:, 1]])[..., 0]}
