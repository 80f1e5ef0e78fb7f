"""A problem's noise and minibatches. They depend on the seed and the step alone, on any engine or device."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from optlab.problems.problem import Problem

_NUMBERS_PER_PAGE = 2**14


def numbers_per_step(problem: Problem) -> int:
    return sum(value.size for value in problem.draw(np.random.default_rng(0), np.arange(1)).values())


def page_length(problem: Problem) -> int:
    """Steps are drawn a page at a time, each from its own stream. A power of two, so blocks hold whole pages."""
    return 1 << min(max(_NUMBERS_PER_PAGE // max(numbers_per_step(problem), 1), 1).bit_length() - 1, 8)


def whole_pages(problem: Problem, steps: int) -> int:
    """The longest block within `steps` that draws no page twice, and at least one page."""
    block = 1 << max(steps, 1).bit_length() - 1
    return max(block, page_length(problem)) if numbers_per_step(problem) else block


def draws_for(problem: Problem, seeds: NDArray[np.int64], first: int, count: int) -> dict[str, NDArray[Any]]:
    """Arrays of (step, ..., trial), with a trial axis of 1 if all the trials have one seed."""
    if not numbers_per_step(problem):
        return {}
    length = page_length(problem)
    pages, skip = range(first // length, -(-(first + count) // length)), first % length
    distinct, position = np.unique(seeds, return_inverse=True)
    tables: dict[str, NDArray[Any]] = {}
    for column, seed in enumerate(distinct):
        for row, page in enumerate(pages):
            drawn = problem.draw(np.random.default_rng([seed, page]), np.arange(page * length, (page + 1) * length))
            for name, value in drawn.items():
                if name not in tables:
                    tables[name] = np.empty((len(pages) * length, *value.shape[1:], len(distinct)), value.dtype)
                tables[name][row * length : (row + 1) * length, ..., column] = value
    wanted = {name: table[skip : skip + count] for name, table in tables.items()}
    return wanted if len(distinct) == 1 else {name: np.take(table, position, axis=-1) for name, table in wanted.items()}
