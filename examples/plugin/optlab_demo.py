"""A plug-in that adds a rule, a schedule and a problem. optlab imports it through the entry point in pyproject.toml.

Usage: pip install examples/plugin, and then: optlab run 'qhm(lr=0.05)' --problem booth --schedule 'gaussian()'
"""

from dataclasses import dataclass

import numpy as np

import optlab
from optlab.arrays import column, total
from optlab.rules.rule import Rule, Slot
from optlab.specs.parameters import Beta, Fraction, LearningRate, OwnRate, Positive, RunLength
from optlab_schedules.curves import Curve


@dataclass(frozen=True)
class QHM(Rule):
    """Quasi-hyperbolic momentum (Ma & Yarats 2019).

        m = beta * m + (1 - beta) * g
        w = w - lr * ((1 - nu) * g + nu * m)
    """  # fmt: skip

    beta: float
    nu: float

    def slots(self, shape):
        return (Slot("m"),)

    def direction(self, w, g, state, step):
        m = state["m"] = self.beta * state["m"] + (1 - self.beta) * g
        return (1 - self.nu) * g + self.nu * m


@optlab.register("qhm")
def qhm(lr: LearningRate = 1e-3, beta: Beta = 0.999, nu: Fraction = 0.7) -> optlab.Optimizer:
    """A mix of plain descent (nu=0) and momentum (nu=1)."""
    return optlab.Optimizer(QHM(beta, nu), lr, slots={"m": "momentum_buffer"})


@dataclass(frozen=True)
class Bell(Curve):
    peak: float
    width: float

    def __call__(self, n):
        return self.peak * np.exp(-np.square(n / self.width) / 2)


@optlab.register("gaussian")
def gaussian(lr: OwnRate, width: Positive = 0.4, *, steps: RunLength) -> optlab.Schedule:
    """lr * exp(-(n / (width * steps))^2 / 2)."""
    return optlab.Schedule(Bell(lr, width * steps), horizon=steps)


@dataclass(frozen=True, eq=False, kw_only=True)
class Booth(optlab.Problem):
    """Arrays have a last axis for the trials of a sweep, which `total` keeps."""

    target: np.ndarray

    def loss(self, params):
        return total(np.square(self._residual(params[0])))

    def gradient(self, params, draws):
        residual = self._residual(params[0])
        return [2 * (2 * total(residual) - residual)]

    def _residual(self, w):
        return 2 * total(w) - w - self.target


@optlab.register("booth")
def booth(start: tuple[float, float] = (-5, -5)) -> optlab.Problem:
    """(x + 2 y - 7)^2 + (2 x + y - 5)^2, which is 0 at (1, 3)."""
    return Booth(start={"x": column(start)}, target=column((7, 5)), minima=((1.0, 3.0),), least=0.0)
