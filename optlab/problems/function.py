"""Any Python function that gives a loss and a gradient. It sees one trial at a time, and is never compiled."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from optlab.arrays import Array
from optlab.engine.devices import module_of
from optlab.engine.inputs import as_numbers, as_shaped, keyed, lined_up
from optlab.problems.noise import with_noise
from optlab.problems.problem import Draws, Problem
from optlab.specs.checks import checked
from optlab.specs.parameters import NonNegative
from optlab_schedules.errors import SpecError, brief


@dataclass(frozen=True, eq=False, kw_only=True)
class Function(Problem):
    function: Callable[[Any], Any]
    container: type | None
    """`dict` or `list`, if the function takes several tensors."""

    def loss(self, params: Sequence[Array]) -> Array:
        return self.evaluate(params, {})[0]

    def gradient(self, params: Sequence[Array], draws: Draws) -> Sequence[Array]:
        return self.evaluate(params, draws)[1]

    def evaluate(self, params: Sequence[Array], draws: Draws) -> tuple[Array, Sequence[Array]]:
        answers: dict[bytes, Array] = {}

        def once(point: Array) -> Array:  # the engine runs a lone trial twice over
            if (key := point.tobytes()) not in answers:
                answers[key] = self._at(point)
            return answers[key]

        flat = np.concatenate([np.reshape(w, (-1, w.shape[-1])) for w in params])
        both = np.apply_along_axis(once, 0, flat)
        return both[0], self.tensors(both[1:])

    def _at(self, point: Array) -> Array:
        """The loss, followed by the flat gradient."""
        tensors: dict[Any, Array] = {
            k: w[..., 0] for k, w in zip(self.start, self.tensors(point[:, None]), strict=True)
        }
        copies = {name: w.copy() for name, w in tensors.items()}
        given = copies if self.container is dict else list(copies.values()) if self.container else copies["x"]
        answer = self.function(given)
        if not isinstance(answer, tuple | list) or len(answer) != 2:
            raise SpecError(f"{self.name} returned {brief(repr(answer))}, but must return (loss, gradient).")
        loss, what = as_numbers(answer[0], point, f"the loss from {self.name}"), f"the gradient from {self.name}"
        if loss.size != 1:
            raise SpecError(f"the loss from {self.name} has shape {loss.shape}, but must be one number.")
        gradients = lined_up(answer[1] if self.container else [answer[1]], tensors, what)
        parts = [loss, *(as_shaped(gradients[name], w, what) for name, w in tensors.items())]
        return module_of(point).concatenate([part.ravel() for part in parts], dtype=point.dtype)


def from_function(function: Callable[[Any], Any], start: Any, noise: float = 0.0) -> Problem:
    """`function(params)` returns (loss, gradient). Both `params` and the gradient have the form of `start`: one
    array (or the numbers for one), a list of arrays, or a dict of named ones."""
    if start is None:
        raise SpecError("a function needs a point to start from. Write optlab.problem(function, start=[1.0, 2.0]).")
    is_list = isinstance(start, list | tuple) and any(isinstance(w, np.ndarray) and w.ndim for w in start)
    container = dict if isinstance(start, Mapping) else list if is_list else None
    given = keyed(start, "start") if container else {"x": start}
    tensors = {str(name): as_numbers(w, np.empty(0), "start").astype(float)[..., None] for name, w in given.items()}
    if not tensors or not all(w.size and np.isfinite(w).all() for w in tensors.values()):
        raise SpecError(f"start is {brief(repr(start))}, but must hold finite numbers, at least one in each tensor.")
    name = getattr(function, "__name__", "function")
    problem = Function(start=tensors, name=name, function=function, container=container)
    return with_noise(problem, checked("noise", noise, NonNegative))
