from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from optlab.arrays import Array, matmul, total, transpose
from optlab.problems.problem import Sampled


@dataclass(frozen=True, eq=False, kw_only=True)
class Logistic(Sampled):
    """log(1 + exp(-y x.w)). A sample's row is its features x times its label y, which is 1 or -1."""

    def on(self, rows: Array, params: Sequence[Array]) -> tuple[Array, Sequence[Array]]:
        margin, share = matmul(rows, params[0]), 1 / rows.shape[0]
        small = np.exp(-np.abs(margin))  # never overflows
        wrong = np.where(margin < 0, 1.0, small) / (1 + small)
        return total(np.log1p(small) - np.minimum(margin, 0.0)) * share, [matmul(transpose(rows), wrong) * -share]
