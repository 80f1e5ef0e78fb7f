from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from optlab.arrays import Array, total
from optlab.problems.problem import Draws, Problem


@dataclass(frozen=True, eq=False, kw_only=True)
class Rosenbrock(Problem):
    def loss(self, params: Sequence[Array]) -> Array:
        x, y = params[0][:-1], params[0][1:]
        return total((1 - x) ** 2 + 100 * (y - x * x) ** 2)

    def gradient(self, params: Sequence[Array], draws: Draws) -> list[Array]:
        x, y = params[0][:-1], params[0][1:]
        bend = y - x * x
        as_x, as_y = -2 * (1 - x) - 400 * x * bend, 200 * bend
        return [np.concatenate([as_x[:1], as_x[1:] + as_y[:-1], as_y[-1:]])]
