"""A setting with one value per trial, so that a spec is bound once for a whole sweep."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Split(Exception):
    """The trials need different treatment. Bind again for each set of trials with the same label."""

    def __init__(self, labels: NDArray[Any]) -> None:
        super().__init__("a swept setting differs between trials")
        self.labels = labels


class Swept(np.ndarray[Any, Any]):
    """Computes like an array. Where code needs one answer, as in `if momentum:` or `int(steps)`, it gives the one
    that all the trials share, or else raises Split. So dialects and rules need not know about sweeps."""

    @staticmethod
    def of(values: Any) -> Swept:
        return np.asarray(values).view(Swept)

    @cached_property
    def ends(self) -> tuple[Any, Any]:
        """The least and the greatest value. A setting never changes, and these two answer most questions about it."""
        values = np.asarray(self)
        return values.min().item(), values.max().item()

    def common(self) -> Any:
        values = np.asarray(self)
        first = values.flat[0]
        if not ((values == first) | (values != values)).all():
            raise Split(_labels(values))
        return first.item()

    def __bool__(self) -> bool:
        if self.dtype != bool and self.ends[0] > 0:
            return True
        truths = np.asarray(self, bool)
        if 0 < (count := np.count_nonzero(truths)) < truths.size:
            raise Split(truths.view(np.uint8) if truths.ndim == 1 else _labels(truths))
        return bool(count)

    def __float__(self) -> float:
        return float(self.common())

    def __int__(self) -> int:
        return int(self.common())

    def __index__(self) -> int:
        return int(self.common())

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(self.common())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.common(), digits)

    def __floor__(self) -> int:
        return int(math.floor(self.common()))  # noqa: RUF046 - for the type checker

    def __ceil__(self) -> int:
        return int(math.ceil(self.common()))  # noqa: RUF046

    def __mul__(self, other: Any) -> Any:
        return other * int(self) if isinstance(other, tuple | list | str) else super().__mul__(other)

    __rmul__ = __mul__

    def __format__(self, style: str) -> str:
        low, high = self.ends
        return format(low, style) if low == high else f"{low:{style}} to {high:{style}}"

    def __repr__(self) -> str:
        return format(self, "")

    __str__ = __repr__


def _labels(values: NDArray[Any]) -> NDArray[np.intp]:
    """The same number for the trials, along the last axis, that have the same values."""
    return np.unique(values, axis=-1 if values.ndim > 1 else None, return_inverse=True)[1].ravel()


def is_number(value: object) -> bool:
    return isinstance(value, int | float | np.integer | np.floating | Swept) and not isinstance(value, bool)
