from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from optlab.arrays import Array, matmul, total, transpose
from optlab.problems.problem import Sampled


@dataclass(frozen=True, eq=False, kw_only=True)
class Mlp(Sampled):
    """|network(x) - y|^2 / 2. A sample's row is x, then y. The tensors are two weights, then any biases."""

    @property
    def footprint(self) -> int:
        return self.size + len(self.samples) * sum(shape[0] for shape in self.shapes)

    def on(self, rows: Array, params: Sequence[Array]) -> tuple[Array, Sequence[Array]]:
        features, share = params[0].shape[1], 1 / rows.shape[0]
        x, y = rows[:, :features], rows[:, features:]
        hidden, output = layers(x, params)
        error = output - y
        at_output = error * share
        at_hidden = matmul(at_output, params[1]) * (1 - hidden * hidden)
        weights = [transpose(matmul(transpose(x), at_hidden)), matmul(transpose(at_output), hidden)]
        biases = [np.sum(at_hidden, axis=0), np.sum(at_output, axis=0)] if params[2:] else []
        return total(error * at_output) / 2, weights + biases


def layers(x: Array, params: Sequence[Array]) -> tuple[Array, Array]:
    """The hidden units and the outputs. A weight is (outputs, inputs), as in PyTorch."""
    first, second, *biases = params
    inputs = matmul(x, transpose(first))
    hidden = np.tanh(inputs + biases[0] if biases else inputs)
    output = matmul(hidden, transpose(second))
    return hidden, output + biases[1] if biases else output
