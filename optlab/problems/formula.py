"""The user's own formula. One pass back over its operations gives every slope, at a few times the cost of its value."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from optlab.arrays import Array
from optlab.problems.problem import Draws, Problem
from optlab_schedules.formulas import Formula, Operation, Term, Variable, evaluate


def _share(a: Array, b: Array) -> Array:
    """How much of max(a, b) is a's. A tie is split, as in PyTorch and JAX."""
    return np.where(a > b, 1.0, np.where(a == b, 0.5, 0.0))


def _along_base(_: Array, base: Array, exponent: Array) -> Array:
    if isinstance(exponent, float) and exponent in (0, 1, 2):
        return 2 * base if exponent == 2 else exponent
    return exponent * base ** np.where(exponent == 0, 1.0, exponent - 1)[()]


# The slope along each operand, from the result r and the operands. What is not here is flat wherever it is smooth.
_SLOPES: dict[Any, tuple[Callable[..., Array], ...]] = {
    np.add: (lambda r, a, b: 1.0, lambda r, a, b: 1.0),
    np.subtract: (lambda r, a, b: 1.0, lambda r, a, b: -1.0),
    np.multiply: (lambda r, a, b: b, lambda r, a, b: a),
    np.divide: (lambda r, a, b: np.divide(1.0, b), lambda r, a, b: -r / b),
    np.remainder: (lambda r, a, b: 1.0, lambda r, a, b: -np.floor_divide(a, b)),
    np.power: (_along_base, lambda r, a, b: np.where(r == 0, 0.0, r * np.log(a))),
    np.hypot: (lambda r, a, b: a / np.where(r == 0, 1.0, r), lambda r, a, b: b / np.where(r == 0, 1.0, r)),
    np.arctan2: (lambda r, a, b: b / (a * a + b * b), lambda r, a, b: -a / (a * a + b * b)),
    np.maximum: (lambda r, a, b: _share(a, b), lambda r, a, b: _share(b, a)),
    np.minimum: (lambda r, a, b: _share(b, a), lambda r, a, b: _share(a, b)),
    np.where: (
        lambda r, test, a, b: 0.0,
        lambda r, test, a, b: np.where(test != 0, 1.0, 0.0),
        lambda r, test, a, b: np.where(test != 0, 0.0, 1.0),
    ),
    np.negative: (lambda r, a: -1.0,),
    np.positive: (lambda r, a: 1.0,),
    np.absolute: (lambda r, a: np.sign(a),),
    np.square: (lambda r, a: 2 * a,),
    np.sqrt: (lambda r, a: 0.5 / r,),
    np.cbrt: (lambda r, a: 1 / (3 * r * r),),
    np.exp: (lambda r, a: r,),
    np.exp2: (lambda r, a: r * math.log(2),),
    np.expm1: (lambda r, a: np.exp(a),),
    np.log: (lambda r, a: 1 / a,),
    np.log2: (lambda r, a: 1 / (a * math.log(2)),),
    np.log10: (lambda r, a: 1 / (a * math.log(10)),),
    np.log1p: (lambda r, a: 1 / (1 + a),),
    np.sin: (lambda r, a: np.cos(a),),
    np.cos: (lambda r, a: -np.sin(a),),
    np.tan: (lambda r, a: 1 + r * r,),
    np.sinh: (lambda r, a: np.cosh(a),),
    np.cosh: (lambda r, a: np.sinh(a),),
    np.tanh: (lambda r, a: 1 - r * r,),
    np.arcsin: (lambda r, a: 1 / np.sqrt(1 - a * a),),
    np.arccos: (lambda r, a: -1 / np.sqrt(1 - a * a),),
    np.arctan: (lambda r, a: 1 / (1 + a * a),),
}
_CHOICES = (np.where, np.maximum, np.minimum)


@dataclass(frozen=True, eq=False, kw_only=True)
class Differentiated(Problem):
    formula: Formula

    @cached_property
    def steps(self) -> dict[str, Operation]:
        """Each operation once, in order, with names in place of the operations inside it. The last is the loss."""
        steps: dict[str, Operation] = {}

        def named(term: Term) -> Term:
            if not isinstance(term, Operation):
                return term
            if (name := f"#{id(term)}") not in steps:
                steps[name] = Operation(term.function, tuple(map(named, term.operands)))
            return Variable(name)

        named(self.formula.body)
        return steps

    def loss(self, params: Sequence[Array]) -> Array:
        return self._forward(params[0])[0]

    def gradient(self, params: Sequence[Array], draws: Draws) -> Sequence[Array]:
        return self.evaluate(params, draws)[1]

    def evaluate(self, params: Sequence[Array], draws: Draws) -> tuple[Array, Sequence[Array]]:
        loss, values = self._forward(params[0])
        body = self.formula.body
        last = body.name if isinstance(body, Variable) else next(reversed(self.steps), "")
        pulls: dict[str, Array] = {last: 1.0}
        optional = set()  # in a branch, whose slope may be NaN where it is not taken
        for name, step in reversed(self.steps.items()):
            if name not in pulls or step.function not in _SLOPES:
                continue
            operands = [evaluate(operand, values) for operand in step.operands]
            for operand, slope in zip(step.operands, _SLOPES[step.function], strict=True):
                if isinstance(operand, Variable):
                    pull = pulls[name] * slope(values[name], *operands)
                    pull = np.where(pulls[name] == 0, 0.0, pull) if name in optional else pull
                    pulls[operand.name] = pulls[operand.name] + pull if operand.name in pulls else pull
                    if name in optional or step.function in _CHOICES:
                        optional.add(operand.name)
        zero = _zero(params[0])
        return loss, [np.stack([pulls.get(name, 0.0) + zero for name in self.formula.parameters])]

    def _forward(self, x: Array) -> tuple[Array, dict[str, Array]]:
        values = {name: x[i] for i, name in enumerate(self.formula.parameters)}
        for name, step in self.steps.items():
            values[name] = evaluate(step, values)
        loss = values[next(reversed(self.steps))] if self.steps else evaluate(self.formula.body, values) + _zero(x)
        return loss, values


def _zero(x: Array) -> Array:
    """Gives a constant the trial axis."""
    return np.where(x[0] < 0, 0.0, 0.0)
