"""One run's rates by step."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from optlab_schedules.curves import Array
from optlab_schedules.errors import SpecError
from optlab_schedules.schedule import MAX_STEP, Unit

FEW_VALUES = 5
"""With fewer distinct rates, short numbers are no sign of rounding: 0.1 and 0.01 are what was written."""


class Rounding(NamedTuple):
    error: Array
    """How far each logged rate may be from the one that was applied."""
    words: str = ""


@dataclass(frozen=True, eq=False)
class Log:
    steps: Array
    """Whole numbers, as floats, rising."""
    rates: Array
    name: str = "log"
    column: str = ""
    unit: Unit = "step"
    length: int | None = None
    """The run's length, where the log states it."""
    epoch_lengths: range = range(0)
    """The numbers of updates per epoch that agree with the log's epoch column."""
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, steps: ArrayLike, rates: ArrayLike) -> Self:
        """From rows in the order of their writing. Of steps that were run again after a resume, the later count."""
        try:
            n, lr = np.asarray(steps, float), np.asarray(rates, float)
        except TypeError, ValueError:
            raise SpecError("a log's steps and rates must be numbers.") from None
        if n.ndim != 1 or n.shape != lr.shape or not n.size:
            raise SpecError(f"a log needs one rate for each step, not shapes {n.shape} and {lr.shape}.")
        order = in_order(n)
        n, lr, notes = n[order], lr[order], []
        if (back := np.flatnonzero(np.diff(n) < 0)).size:
            notes.append(
                f"the steps go back from {n[back[0]]:,.0f} to {n[back[0] + 1]:,.0f}, as after a resume; "
                "where rows overlap, the later ones count"
            )
        if (twice := np.flatnonzero((np.diff(n) == 0) & (lr[1:] != lr[:-1]))).size:
            notes.append(f"step {n[twice[0]]:,.0f} has rows with different rates; the last of a step counts")
        kept = n < np.append(np.minimum.accumulate(n[::-1])[-2::-1], np.inf)
        return cls(n[kept], lr[kept], notes=tuple(notes))

    def __getitem__(self, rows: Array) -> Self:
        """Some rows, which keep the precision and the peak of the whole."""
        part = replace(self, steps=self.steps[rows], rates=self.rates[rows])
        vars(part).update(peak=self.peak, rounding=self.rounding._replace(error=self.rounding.error[rows]))
        return part

    def outline(self, size: int) -> Self:
        """About so many rows: a spread over the run and over its start, and those round the sharpest turns."""
        if len(self) <= size:
            return self
        with np.errstate(all="ignore"):
            bends = np.nan_to_num(np.abs(np.diff(np.diff(self.rates) / np.diff(self.steps))))
        turns = np.append(np.argpartition(-bends, size // 8)[: size // 8], np.argmax(self.rates) - 1)
        spreads = np.linspace(0, len(self) - 1, size // 2), np.geomspace(1, len(self), size // 4) - 1
        rows = np.concat([*spreads, turns, turns + 1, turns + 2])
        return self[np.unique(np.clip(np.rint(rows), 0, len(self) - 1).astype(int))]

    def __len__(self) -> int:
        return len(self.steps)

    @cached_property
    def peak(self) -> float:
        return float(np.max(np.abs(self.rates), initial=0, where=np.isfinite(self.rates)))

    @cached_property
    def rounding(self) -> Rounding:
        """The coarsest format that could have written these numbers."""
        sizes = np.abs(np.where(np.isfinite(self.rates), self.rates, 0))
        distinct = np.unique(sizes[(sizes > 0)][:: len(sizes) // 1000 + 1])
        written = [np.format_float_scientific(size).partition("e") for size in distinct]
        digits = max((len(mantissa) - 1 for mantissa, _, _ in written), default=17)
        in_float32 = 1e-6 * self.peak + 5e-6 * sizes  # it may have been computed in it, too
        if digits > 9:
            single = (np.minimum(distinct, 1e38).astype(np.float32) == distinct).all()
            return Rounding(single * in_float32, "float32" if single and distinct.size else "")
        places = max(len(mantissa) - 2 - int(exponent) for mantissa, _, exponent in written)
        with np.errstate(divide="ignore"):
            by_digits = 10.0 ** (np.floor(np.log10(sizes) + 1e-12) + 1 - digits)
        error = 0.5000001 * np.maximum(by_digits, 10.0**-places) + (digits > 6) * in_float32
        is_fixed = np.rint(np.log10(by_digits[sizes > 0]) + places).sum() < 0
        words = f"{places} decimal places" if is_fixed else f"{digits} significant digit{'s' * (digits > 1)}"
        return Rounding(np.minimum(error, 5e-4 * self.peak) if len(distinct) < FEW_VALUES else error, words)


def in_order(steps: Array) -> Array:
    """The rows as they were written, where a spreadsheet has turned them round or sorted them by something else."""
    for step in steps[~((steps >= 0) & (steps <= MAX_STEP) & (steps == np.floor(steps)))][:1]:
        raise SpecError(f"a step is a whole number from 0, not {step:g}. Fix it, or name another with --step-column.")
    back = np.count_nonzero(np.diff(steps) < 0)
    is_shuffled = back > 0.25 * np.count_nonzero(np.diff(steps)) and len(np.unique(steps)) > 0.6 * len(steps)
    return np.argsort(steps, kind="stable") if is_shuffled or (np.diff(steps) <= 0).all() else np.arange(len(steps))
