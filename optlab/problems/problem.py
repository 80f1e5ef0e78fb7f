"""What every problem provides.

Like a rule, a problem is plain NumPy on arrays with the trial axis of `optlab.arrays`, changes nothing in place,
and branches only on its settings. The engine then compiles it. Its data are fields, with a trial axis of 1.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optlab.arrays import Array, SparseGrad

type Draws = Mapping[str, Array]


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem:
    start: Mapping[str, Array]
    """The tensors by name, each with a trial axis."""
    minima: tuple[tuple[float, ...], ...] = ()
    """Where the loss is least, as flat parameters, if that is known."""
    least: float | None = None
    name: str = ""
    settings: Mapping[str, Any] = field(default=frozendict(), repr=False)
    notes: tuple[str, ...] = ()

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
