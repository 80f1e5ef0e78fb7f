from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from optlab.arrays import Array, matmul, total, transpose
from optlab.problems.problem import Draws, Problem


@dataclass(frozen=True, eq=False, kw_only=True)
class Logistic(Problem):
    signed: Array
    """Each sample's features times its label, which is 1 or -1."""

    def loss(self, params: Sequence[Array]) -> Array:
        return self.evaluate(params, {})[0]

    def gradient(self, params: Sequence[Array], draws: Draws) -> Sequence[Array]:
        return self.evaluate(params, draws)[1]

    def evaluate(self, params: Sequence[Array], draws: Draws) -> tuple[Array, Sequence[Array]]:
        margin, share = matmul(self.signed, params[0]), 1 / self.signed.shape[0]
        small = np.exp(-np.abs(margin))  # never overflows
        wrong = np.where(margin < 0, 1.0, small) / (1 + small)
        return total(np.log1p(small) - np.minimum(margin, 0.0)) * share, [
            matmul(transpose(self.signed), wrong) * -share
        ]
