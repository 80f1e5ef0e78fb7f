"""An optimizer's best rate, and how wide the range of good ones is."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optlab.engine.training import Floats

PER_DECADE = 8
FIRST_DECADES = -5, 1
MAX_DECADES = -14, 7
GOOD_SHARE = 0.99
"""A good rate lowers the loss by at least this share of what the best one does."""
_WIDEN_BY = 3


@dataclass(frozen=True, eq=False)
class Tuning:
    rates: Floats
    losses: Floats
    """The mean final loss at each rate; infinite where a seed diverged."""
    first_loss: float

    @property
    def _best(self) -> int:
        """The middle one, where several rates tie."""
        ties = np.flatnonzero(self.losses == self.losses.min())
        return int(ties[len(ties) // 2]) if np.isfinite(self.losses.min()) else 0

    @property
    def lr(self) -> float:
        return float(self.rates[self._best])

    @property
    def helps(self) -> bool:
        return bool(self.losses.min() < self.first_loss)

    @property
    def good(self) -> tuple[float, float]:
        """The lowest and the highest of the unbroken range of good rates around the best."""
        if not self.helps:
            return self.lr, self.lr
        with np.errstate(all="ignore"):
            gain = self.first_loss - self.losses
        bad = np.flatnonzero(gain < GOOD_SHARE * gain[self._best])
        low, high = bad[bad < self._best].max(initial=-1) + 1, bad[bad > self._best].min(initial=len(gain)) - 1
        return float(self.rates[low]), float(self.rates[high])

    @property
    def decades(self) -> float:
        return round(float(np.log10(self.good[1] / self.good[0])), 2)

    @property
    def open_ends(self) -> tuple[bool, bool]:
        """Whether lower, and whether higher, rates than were tried might do as well."""
        if not self.helps:
            return True, bool(np.isfinite(self.losses[-1]))
        return self.good[0] == self.rates[0], self.good[1] == self.rates[-1]

    def notes(self, label: str) -> Iterator[str]:
        yield f"a good rate lowers the loss by at least {GOOD_SHARE:.0%} of what the best one does"
        tried = f"{self.rates[0]:g} to {self.rates[-1]:g}"
        if not self.helps:
            yield f"{label}: no rate from {tried} lowers the loss"
        elif any(self.open_ends):
            yield f"{label}: the good rates reach an end of those tried, {tried}"


def tuned(sweep: Callable[[Floats], Any], first_loss: float) -> Tuning:
    """`sweep` gives the table of a sweep over these rates. The range widens while a good rate is on its edge."""
    losses: dict[float, float] = {}
    low, high = FIRST_DECADES
    while True:
        # Three digits, so that the rate which is printed is the rate which was run.
        rates = [float(f"{10 ** (i / PER_DECADE):.3g}") for i in range(low * PER_DECADE, high * PER_DECADE + 1)]
        losses |= _mean_losses(sweep(np.array([rate for rate in rates if rate not in losses])))
        tuning = Tuning(np.array(rates), np.array([losses[rate] for rate in rates]), first_loss)
        below, above = tuning.open_ends
        wider = max(low - _WIDEN_BY * below, MAX_DECADES[0]), min(high + _WIDEN_BY * above, MAX_DECADES[1])
        if wider == (low, high):
            return tuning
        low, high = wider


def _mean_losses(table: Any) -> dict[float, float]:
    rate, loss = (table[name].to_numpy() for name in ("lr", "final_loss"))
    failed: NDArray[np.bool_] = np.array(table["status"].to_pylist()) != "ok"
    with np.errstate(all="ignore"):
        return {float(lr): float(np.where(failed, np.inf, loss)[rate == lr].mean()) for lr in np.unique(rate)}
