"""A problem's noise and minibatches. They depend on the seed and the step alone, on any engine or device."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from optlab.engine.cores import in_shares
from optlab.problems.problem import Problem

_NUMBERS_PER_PAGE = 2**14


def _one_step(problem: Problem) -> dict[str, NDArray[Any]]:
    return problem.draw(np.random.default_rng(0), np.arange(1))


def numbers_per_step(problem: Problem) -> int:
    return sum(value.size for value in _one_step(problem).values())


def page_length(problem: Problem) -> int:
    """Steps are drawn a page at a time, each from its own stream. A power of two, so blocks hold whole pages."""
    return 1 << min(max(_NUMBERS_PER_PAGE // max(numbers_per_step(problem), 1), 1).bit_length() - 1, 8)


def whole_pages(problem: Problem, steps: int) -> int:
    """The longest block within `steps` that draws no page twice, and at least one page."""
    block = 1 << max(steps, 1).bit_length() - 1
    return max(block, page_length(problem)) if numbers_per_step(problem) else block


def draws_for(
    problem: Problem, seeds: NDArray[np.int64], first: int, count: int, threads: int | None = 1
) -> dict[str, NDArray[Any]]:
    """Arrays of (step, ..., trial), with a trial axis of 1 if all the trials have one seed.

    In memory each trial's numbers lie together, as they are drawn and as a kernel reads them.
    """
    if not (samples := _one_step(problem)):
        return {}
    length = page_length(problem)
    pages, skip = range(first // length, -(-(first + count) // length)), first % length
    distinct, position = np.unique(seeds, return_inverse=True)
    tables = {
        name: np.empty((len(pages) * length, len(distinct), *sample.shape[1:]), sample.dtype)
        for name, sample in samples.items()
    }

    def fill(begin: int, end: int) -> None:
        for item in range(begin, end):
            row, column = divmod(item, len(distinct))
            steps = pages[row] * length + np.arange(length)
            for name, value in problem.draw(np.random.default_rng([distinct[column], pages[row]]), steps).items():
                tables[name][row * length : (row + 1) * length, column] = value

    full_pages = 2 * length * numbers_per_step(problem) >= _NUMBERS_PER_PAGE  # a short one is mostly Python's work
    in_shares(fill, len(pages) * len(distinct), threads if full_pages else 1)
    trials = slice(None) if len(distinct) == 1 or np.array_equal(distinct, seeds) else position
    return {name: np.moveaxis(table[skip : skip + count, trials], 1, -1) for name, table in tables.items()}
