from collections.abc import Sequence
from dataclasses import dataclass

from optlab.arrays import Array, matmul, total, transpose
from optlab.problems.problem import Draws, Problem


@dataclass(frozen=True, eq=False, kw_only=True)
class Factorization(Problem):
    """|left @ right - target|^2 / 2, summed over the entries."""

    target: Array

    @property
    def footprint(self) -> int:
        return self.size + int(self.target.size)

    def loss(self, params: Sequence[Array]) -> Array:
        return total((matmul(*params) - self.target) ** 2) / 2

    def gradient(self, params: Sequence[Array], draws: Draws) -> Sequence[Array]:
        return self.evaluate(params, draws)[1]

    def evaluate(self, params: Sequence[Array], draws: Draws) -> tuple[Array, Sequence[Array]]:
        left, right = params
        error = matmul(left, right) - self.target
        return total(error * error) / 2, [matmul(error, transpose(right)), matmul(transpose(left), error)]
