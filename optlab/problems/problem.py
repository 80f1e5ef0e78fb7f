"""What every problem provides.

Like a rule, a problem is plain NumPy on arrays with the trial axis of `optlab.arrays`, changes nothing in place,
and branches only on its settings. The engine then compiles it. Its data are fields, with a trial axis of 1.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optlab.arrays import Array, Shape, SparseGrad

type Draws = Mapping[str, Array]


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem:
    start: Mapping[str, Array]
    """The tensors by name, each with a trial axis."""
    minima: tuple[tuple[float, ...], ...] = ()
    """Where the loss is least, as flat parameters, if that is known."""
    least: float | None = None
    axes: tuple[str, ...] = ()
    """What to call each flat parameter, where the user has named them."""
    name: str = ""
    settings: Mapping[str, Any] = field(default=frozendict(), repr=False)
    notes: tuple[str, ...] = ()

    @property
    def shapes(self) -> list[Shape]:
        return [w.shape[:-1] for w in self.start.values()]

    @property
    def gradient_shapes(self) -> list[Shape]:
        """Of each gradient, or of the rows in it if it is sparse."""
        return self.shapes

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes))

    @property
    def footprint(self) -> int:
        """About how many numbers one trial holds while it is evaluated."""
        return self.size

    def tensors(self, flat: Array) -> list[Array]:
        """Flat parameters, as (element, trial), cut into this problem's tensors."""
        ends = accumulate(map(math.prod, self.shapes))
        return [
            np.reshape(flat[end - math.prod(shape) : end], (*shape, flat.shape[-1]))
            for shape, end in zip(self.shapes, ends, strict=True)
        ]

    def loss(self, params: Sequence[Array]) -> Array:
        """One number per trial, with no noise in it."""
        raise NotImplementedError

    def gradient(self, params: Sequence[Array], draws: Draws) -> Sequence[Array | SparseGrad]:
        """`draws` holds one step's part of `draw`, with a trial axis."""
        raise NotImplementedError

    def evaluate(self, params: Sequence[Array], draws: Draws) -> tuple[Array, Sequence[Array | SparseGrad]]:
        """Both at once. Override it where they share work."""
        return self.loss(params), self.gradient(params, draws)

    def draw(self, random: np.random.Generator, n: NDArray[np.int64]) -> dict[str, NDArray[Any]]:
        """What changes from step to step, such as noise or a minibatch: arrays with one row for each of the steps `n`.

        It may not depend on a swept setting. Integer arrays are row indices, and stay on the host.
        """
        return {}

    def project(self, params: Sequence[Array]) -> Sequence[Array]:
        """The parameters after an update, brought back within their constraints."""
        return params


@dataclass(frozen=True, eq=False, kw_only=True)
class Sampled(Problem):
    """A mean over samples. The loss counts them all; with a `batch`, the gradient is of that many, drawn anew."""

    samples: Array
    """A row for each."""
    batch: int | None = None

    @property
    def footprint(self) -> int:
        return self.size + len(self.samples)

    def on(self, rows: Array, params: Sequence[Array]) -> tuple[Array, Sequence[Array]]:
        """The mean loss of these samples, and its gradient."""
        raise NotImplementedError

    def on_all(self, params: Sequence[Array]) -> tuple[Array, Sequence[Array]]:
        return self.on(self.samples, params)

    def loss(self, params: Sequence[Array]) -> Array:
        return self.on_all(params)[0]

    def gradient(self, params: Sequence[Array], draws: Draws) -> Sequence[Array]:
        return (self.on(draws["rows"], params) if self.batch else self.on_all(params))[1]

    def evaluate(self, params: Sequence[Array], draws: Draws) -> tuple[Array, Sequence[Array | SparseGrad]]:
        return super().evaluate(params, draws) if self.batch else self.on_all(params)

    def draw(self, random: np.random.Generator, n: NDArray[np.int64]) -> dict[str, NDArray[Any]]:
        if not self.batch:
            return {}
        return {"rows": self.samples[random.integers(len(self.samples), size=(len(n), self.batch)), :, 0]}


def about_seeds(problem: Problem, seeds: int) -> list[str]:
    """A note, if several seeds are of no use."""
    alike = seeds > 1 and not problem.draw(np.random.default_rng(0), np.arange(1))
    return [f"{problem.name} has no noise, so every seed gives the same result"] * alike
