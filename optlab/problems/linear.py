from collections.abc import Sequence
from dataclasses import dataclass

from optlab.arrays import Array, matmul, total, transpose
from optlab.problems.problem import Sampled


@dataclass(frozen=True, eq=False, kw_only=True)
class Linear(Sampled):
    """(x.w - y)^2 / 2. A sample's row is its features x, then its target y."""

    triangle: Array
    """R of the samples' QR decomposition. Its few rows have the same sum of squared errors as all of them."""

    def on(self, rows: Array, params: Sequence[Array]) -> tuple[Array, Sequence[Array]]:
        return _squared_error(rows, params[0], 1 / rows.shape[0])

    def on_all(self, params: Sequence[Array]) -> tuple[Array, Sequence[Array]]:
        return _squared_error(self.triangle, params[0], 1 / self.samples.shape[0])


def _squared_error(rows: Array, w: Array, share: float) -> tuple[Array, Sequence[Array]]:
    x, y = rows[:, :-1], rows[:, -1]
    error = matmul(x, w) - y
    return total(error * error) * (share / 2), [matmul(transpose(x), error) * share]
