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
        loss = _total_log1p(small) - total(np.minimum(margin, 0.0))
        return loss * share, [matmul(transpose(rows), wrong) * -share]


def _total_log1p(x: Array, halvings: int = 4) -> Array:
    """log(1 + a) + log(1 + b) is log(1 + a + b + ab), which halves the logarithms and loses no digits."""
    half, odd = divmod(x.shape[0], 2)
    if odd or not halvings:
        return total(np.log1p(x))
    return _total_log1p(x[:half] + x[half:] + x[:half] * x[half:], halvings - 1)
