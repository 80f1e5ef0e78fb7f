"""What every problem takes: a start, noise, and sizes within limits."""

from dataclasses import replace
from typing import Annotated

import numpy as np

from optlab.arrays import Array, column
from optlab.problems.noise import with_noise
from optlab.problems.problem import Problem
from optlab.specs.parameters import Range
from optlab_schedules.errors import SpecError

MAX_SIZE = 10**6
MAX_NUMBERS = 10**7

type Size = Annotated[int, Range(1, MAX_SIZE)]
type Start = tuple[float, ...] | float | None
"""Every parameter, with the tensors flattened in order; or one number for them all."""


def finished(problem: Problem, start: Start, noise: float) -> Problem:
    if isinstance(start, tuple) and len(start) != problem.size:
        raise SpecError(
            f"start has {len(start)} values, but this problem has {problem.size} parameters. "
            "Give a value for each, or one number for all.",
            argument="start",
        )
    if start is not None:
        flat = column(start) if isinstance(start, tuple) else column([start]) * np.ones((problem.size, 1))
        problem = replace(problem, start=dict(zip(problem.start, problem.tensors(flat), strict=True)))
    return with_noise(problem, noise)


def dimension(dim: int | None, *lists: object) -> int:
    """As given, or else as many as the first list has values, or else 2."""
    size = next((len(values) for values in lists if isinstance(values, tuple)), 2) if dim is None else int(dim)
    if not size:
        raise SpecError("a problem needs at least one parameter. Put a number in the list.")
    return size


def within_limit(what: str, numbers: int) -> None:
    if numbers > MAX_NUMBERS:
        raise SpecError(f"{what} is {numbers:,}, but may be {MAX_NUMBERS:,} at most. Choose a smaller problem.")


def flattened(*tensors: Array) -> tuple[float, ...]:
    return tuple(np.concatenate([w.ravel() for w in tensors]).tolist())
