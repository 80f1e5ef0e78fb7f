"""A setting with one value per trial, so that a spec is bound once for a whole sweep."""

import math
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

    def common(self) -> Any:
        values = np.asarray(self)
        first = values.flat[0]
        if not ((values == first) | (values != values)).all():
            raise Split(np.unique(values, axis=-1, return_inverse=True)[1].ravel())
        return first.item()

    def __bool__(self) -> bool:
        return bool(Swept.of(np.asarray(self) != 0).common())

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
        low, high = np.asarray(self).min(), np.asarray(self).max()
        return format(low, style) if low == high else f"{low:{style}} to {high:{style}}"

    def __repr__(self) -> str:
        return format(self, "")

    __str__ = __repr__


def is_number(value: object) -> bool:
    return isinstance(value, int | float | np.integer | np.floating | Swept) and not isinstance(value, bool)
