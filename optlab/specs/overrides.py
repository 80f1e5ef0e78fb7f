"""`--set` values, and the gaps that are left when a spec has been read with them."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import numpy as np

from optlab.specs.calls import Kind
from optlab_schedules import Schedule
from optlab_schedules.curves import Curve
from optlab_schedules.errors import SpecError, suggest


class Gaps(SpecError):
    """Values that are missing, all in one message."""

    def __init__(self, gaps: Iterable[str] | str) -> None:
        self.gaps = [gaps] if isinstance(gaps, str) else list(dict.fromkeys(gaps))
        listing = "".join(f"\n  {gap}" for gap in self.gaps)
        super().__init__(self.gaps[0] if len(self.gaps) == 1 else f"{len(self.gaps)} things to fix:{listing}")


class NoLength(Gaps):
    """The schedule needs the run's length, and nothing gives it."""


def _changes(value: Any) -> bool:
    return callable(value) and not isinstance(value, Curve | Schedule)


class Overrides:
    """Values by name, shared by every spec of a command. Remembers which names have reached one."""

    def __init__(self, values: Mapping[str, Any] | None = None) -> None:
        if not isinstance(values, Mapping | None) or not all(isinstance(name, str) for name in values or ()):
            raise SpecError("overrides must map names to values, such as {'momentum': 0.9}.")
        self.values = dict(values or {})
        self.used: set[str] = set()
        self.offered: set[str] = set()
        self._gathering = False

    @classmethod
    def of(cls, overrides: Mapping[str, Any] | Self | None) -> Self:
        return overrides if isinstance(overrides, cls) else cls(overrides)  # type: ignore[arg-type]

    @property
    def changing(self) -> bool:
        return any(map(_changes, self.values.values()))

    def key(self, name: str, kind: Kind) -> str | None:
        """The override that gives `name` to a spec of this kind. The narrower spelling wins."""
        self.offered.add(name)
        return next((key for key in (f"{kind}.{name}", name) if key in self.values), None)

    def take(self, key: str) -> Any:
        self.used.add(key)
        value = self.values[key]
        value = value() if _changes(value) else value
        return value.item() if isinstance(value, np.generic | np.ndarray) and not value.ndim else value

    def gather[T](self, builders: Iterable[Callable[[], T]]) -> list[T]:
        """Build each spec, and raise one error for all the gaps in them and all the overrides that reached none."""
        outermost, self._gathering = not self._gathering, True
        built, errors = [], []
        try:
            for build in builders:
                try:
                    built.append(build())
                except Gaps as error:
                    errors.append(error)
        finally:
            self._gathering = not outermost
        strays = [self._stray(key) for key in self.values if outermost and key not in self.used]
        if len(errors) == 1 and not strays:
            raise errors[0]
        if errors or strays:
            raise Gaps([gap for error in errors for gap in error.gaps] + strays)
        return built

    def _stray(self, key: str) -> str:
        choices = suggest(key, sorted(self.offered - {key})) if self.offered - {key} else "Leave it out."
        return f"{key} is set, but no spec has such a name or key. {choices}"
