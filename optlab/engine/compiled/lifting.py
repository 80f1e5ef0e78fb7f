"""Brings a job's settings, schedules and noise onto the tape."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, is_dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optlab.engine.compiled.graph import SETTING, Node, Tape, Unrecordable, Value
from optlab.engine.draws import draws_for
from optlab.problems.problem import Problem
from optlab.specs.swept import Swept
from optlab_schedules.curves import Curve


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of a dataclass, with `change` applied to each of its fields and to each item of a field that is a tuple."""

    def visit(field: Any) -> Any:
        return tuple(map(visit, field)) if type(field) is tuple else change(field)

    twin = copy.copy(value)
    vars(twin).update({name: visit(field) for name, field in vars(value).items()})
    return twin


def swept_in(value: Any) -> list[Swept]:
    if isinstance(value, tuple) or is_dataclass(value):
        return [
            swept for part in (value if isinstance(value, tuple) else vars(value).values()) for swept in swept_in(part)
        ]
    return [value] if isinstance(value, Swept) else []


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

    def __init__(self, base: float) -> None:
        self.base, self.before = base, {0: 1.0}

    def __call__(self, first: int, count: int, trials: Any) -> NDArray[np.float64]:
        powers = np.cumprod(np.concat([[self.before[first]], np.full(count, self.base)]))
        self.before = {first: powers[0], first + count: powers[-1]}
        return powers[1:, None, None]


@dataclass(frozen=True, eq=False)
class Drawn:
    """One of a problem's random inputs. They are drawn together, so they share what was drawn last."""

    problem: Problem
    labels: NDArray[np.int64]
    name: str
    latest: dict[Any, Mapping[str, NDArray[Any]]]

    def __call__(self, first: int, count: int, trials: Any) -> NDArray[Any]:
        seeds = self.labels[trials]
        if (key := (first, count, seeds.tobytes())) not in self.latest:
            self.latest.clear()
            self.latest[key] = draws_for(self.problem, seeds, first, count)
        table = self.latest[key][self.name]
        return table.reshape(count, -1, table.shape[-1])
