"""The classic test functions. Their formulas are with their names, in `optlab.dialects.problems`."""

import math
from collections.abc import Sequence

import numpy as np

from optlab.arrays import Array, rms, total
from optlab.problems.problem import Draws, Problem


class Rosenbrock(Problem):
    def loss(self, params: Sequence[Array]) -> Array:
        x, y = params[0][:-1], params[0][1:]
        return total((1 - x) ** 2 + 100 * (y - x * x) ** 2)

    def gradient(self, params: Sequence[Array], draws: Draws) -> list[Array]:
        x, y = params[0][:-1], params[0][1:]
        bend = y - x * x
        as_x, as_y = -2 * (1 - x) - 400 * x * bend, 200 * bend
        return [np.concatenate([as_x[:1], as_x[1:] + as_y[:-1], as_y[-1:]])]


class Rastrigin(Problem):
    def loss(self, params: Sequence[Array]) -> Array:
        x = params[0]
        return total(x * x + 20 * np.sin(np.pi * x) ** 2)  # 10 - 10 cos(2 pi x) would cancel near the minimum

    def gradient(self, params: Sequence[Array], draws: Draws) -> list[Array]:
        x = params[0]
        return [2 * x + 20 * np.pi * np.sin(2 * np.pi * x)]


class Ackley(Problem):
    def loss(self, params: Sequence[Array]) -> Array:
        x = params[0]
        return -20 * np.expm1(-0.2 * rms(x)) - np.e * np.expm1(self._ripple(x))

    def gradient(self, params: Sequence[Array], draws: Draws) -> list[Array]:
        x, radius = params[0], rms(params[0])
        cone = 4 * np.exp(-0.2 * radius) / np.where(radius > 0, radius, 1.0)  # 0 at its tip, where x is
        return [(cone * x + 2 * np.pi * np.e * np.exp(self._ripple(x)) * np.sin(2 * np.pi * x)) / x.shape[0]]

    def _ripple(self, x: Array) -> Array:
        """mean(cos(2 pi x)) - 1."""
        return total(np.sin(np.pi * x) ** 2) * (-2 / x.shape[0])


class StyblinskiTang(Problem):
    def loss(self, params: Sequence[Array]) -> Array:
        x = params[0]
        return total(x * x * (x * x - 16) + 5 * x) / 2

    def gradient(self, params: Sequence[Array], draws: Draws) -> list[Array]:
        x = params[0]
        return [x * (2 * x * x - 16) + 2.5]


class Plane(Problem):
    """A function of two variables."""

    def at(self, x: Array, y: Array) -> tuple[Array, Array, Array]:
        """The height, and the slopes along x and y."""
        raise NotImplementedError

    def loss(self, params: Sequence[Array]) -> Array:
        return self.at(params[0][0], params[0][1])[0]

    def gradient(self, params: Sequence[Array], draws: Draws) -> Sequence[Array]:
        return self.evaluate(params, draws)[1]

    def evaluate(self, params: Sequence[Array], draws: Draws) -> tuple[Array, Sequence[Array]]:
        height, *slopes = self.at(params[0][0], params[0][1])
        return height, [np.stack(slopes)]


class Beale(Plane):
    def at(self, x: Array, y: Array) -> tuple[Array, Array, Array]:
        p, q, r = y - 1, y * y - 1, y * y * y - 1
        a, b, c = 1.5 + x * p, 2.25 + x * q, 2.625 + x * r
        return a * a + b * b + c * c, 2 * (a * p + b * q + c * r), 2 * x * (a + y * (2 * b + 3 * y * c))


class Himmelblau(Plane):
    def at(self, x: Array, y: Array) -> tuple[Array, Array, Array]:
        a, b = x * x + y - 11, x + y * y - 7
        return a * a + b * b, 4 * x * a + 2 * b, 2 * a + 4 * y * b


class Branin(Plane):
    def at(self, x: Array, y: Array) -> tuple[Array, Array, Array]:
        b, c, wave = 5.1 / (4 * math.pi**2), 5 / math.pi, 10 * (1 - 1 / (8 * math.pi))
        valley = y - b * x * x + c * x - 6
        return valley * valley + wave * np.cos(x) + 10, 2 * valley * (c - 2 * b * x) - wave * np.sin(x), 2 * valley


class Saddle(Plane):
    def at(self, x: Array, y: Array) -> tuple[Array, Array, Array]:
        return x * x - y * y, 2 * x, -2 * y
