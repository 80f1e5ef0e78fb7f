"""Walks the fields of frozen values, such as rules, curves and problems."""

import copy
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any

from optlab.specs.swept import Swept


def mapped[T](value: T, change: Callable[[Any], Any]) -> T:
    """A copy of a dataclass, with `change` applied to each field, or to each item of a field that is a tuple."""
    twin = copy.copy(value)
    vars(twin).update({name: _changed(field, change) for name, field in vars(value).items()})
    return twin


def _changed(field: Any, change: Callable[[Any], Any]) -> Any:
    return tuple(_changed(item, change) for item in field) if type(field) is tuple else change(field)


def swept_in(value: Any) -> list[Swept]:
    if isinstance(value, tuple) or is_dataclass(value):
        parts = value if isinstance(value, tuple) else vars(value).values()
        return [swept for part in parts for swept in swept_in(part)]
    return [value] if isinstance(value, Swept) else []
