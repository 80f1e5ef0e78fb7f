"""Brings a job's settings, schedules and noise onto the tape."""

from collections.abc import Mapping
from dataclasses import dataclass, is_dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optlab.engine.compiled.graph import SETTING, Node, Tape, Unrecordable, Value
from optlab.engine.draws import draws_for
from optlab.engine.fields import mapped, swept_in
from optlab.engine.loop import LEAST_POWER
from optlab.problems.problem import Problem
from optlab.specs.swept import Swept
from optlab_schedules.curves import Curve


def _for_trials(value: Any, trials: Any) -> Any:
    if isinstance(value, Swept):
        return value[trials]
    return mapped(value, lambda field: _for_trials(field, trials)) if is_dataclass(value) and swept_in(value) else value


@dataclass(frozen=True, eq=False)
class Opaque:
    """A curve that NumPy tabulates whole."""

    curve: Curve
    swept: list[Swept]

    def __call__(self, n: NDArray[Any], trials: Any) -> NDArray[Any]:
        return np.asarray(_for_trials(self.curve, trials)(n) + np.zeros_like(n))

    @property
    def labels(self) -> Any:
        return np.unique(np.stack(self.swept), axis=1, return_inverse=True)[1].ravel()


@dataclass(frozen=True)
class Traced(Curve):
    """Records a curve as far down as its swept settings, so that `rate * shape` stays a product of two small tables."""

    tape: Tape
    curve: Curve

    def __call__(self, n: Any) -> Any:
        swept, n = swept_in(self.curve), self.tape.lift(n)
        if swept:
            try:
                return self.tape.lift(mapped(self.curve, self._inside)(n))
            except Unrecordable, TypeError, AttributeError:
                pass  # it is always right to tabulate
        if n.node.live:
            raise Unrecordable("a curve of the parameters")
        call = Node(
            "call", (n.node,), 1, SETTING, Opaque(self.curve, swept), n.node.by_step, n.node.by_trial or bool(swept)
        )
        return Value(self.tape, call, ())

    def _inside(self, field: Any) -> Any:
        return Traced(self.tape, field) if isinstance(field, Curve) else field


def step_numbers(first: int, count: int, trials: Any) -> NDArray[np.float64]:
    return np.arange(first, first + count, dtype=float)[:, None, None]


class RunningPower:
    """base**t for one block of steps after another, multiplied up as the array engine does."""

    def __init__(self, bases: NDArray[np.float64]) -> None:
        self.distinct, self.labels = np.unique(bases, return_inverse=True)
        self.first, self.powers = -1, np.ones((1, len(self.distinct)))

    def __call__(self, first: int, count: int, trials: Any) -> NDArray[np.float64]:
        if first != self.first:
            factors = np.tile(self.distinct, (count, 1))
            factors[0] *= self.powers[-1]
            self.first, self.powers = first, np.maximum(np.cumprod(factors, axis=0), LEAST_POWER)
        return self.powers[:, None, self.labels[trials] if len(self.labels) > 1 else [0]]


@dataclass(frozen=True, eq=False)
class Drawn:
    """One of a problem's random inputs. They are drawn together, so they share what was drawn last."""

    problem: Problem
    labels: NDArray[np.int64]
    name: str
    threads: int | None
    latest: dict[Any, Mapping[str, NDArray[Any]]]

    def __call__(self, first: int, count: int, trials: Any) -> NDArray[Any]:
        seeds = self.labels[trials]
        if (key := (first, count, seeds.tobytes())) not in self.latest:
            self.latest.clear()
            self.latest[key] = draws_for(self.problem, seeds, first, count, self.threads)
        table = self.latest[key][self.name]
        return table.reshape(count, -1, table.shape[-1])
