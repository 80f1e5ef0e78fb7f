"""Least squares in one unknown. SciPy takes longer to import than a whole diagnosis does."""

from collections.abc import Callable, Sequence

import numpy as np

from optlab.arrays import Array

_ITERATIONS = 25


def fitted(residuals: Callable[[float], Array], starts: Sequence[float]) -> float:
    """Gauss-Newton from the best of the starts, shortening each step until it helps."""

    def tried(x: float) -> tuple[float, float, Array]:
        r = residuals(x)
        return float(r @ r), x, r

    cost, x, r = min(map(tried, map(float, starts)), key=lambda each: each[0])
    for _ in range(_ITERATIONS):
        h = 1e-6 * (min(abs(x), abs(1 - x)) or abs(x) or 1e-6)
        slope = (residuals(x + h) - r) / h
        if not np.isfinite(step := -(slope @ r) / (slope @ slope)):
            break
        attempts = (tried(float(x + step * share)) for share in (1, 0.5, 0.1))
        if (better := next((each for each in attempts if each[0] < cost), None)) is None:
            break
        settled = better[0] > 0.999 * cost
        cost, x, r = better
        if settled:
            break
    return x
