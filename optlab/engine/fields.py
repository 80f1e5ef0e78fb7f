"""Walks the fields of frozen values, such as rules, curves and problems."""

import copy
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any

from optlab.specs.swept import Swept


def mapped[T](value: T, change: Callable[[Any], Any]) -> T:
    """A copy of a dataclass, with `change` applied to each field, or to each item of a field that is a tuple."""

    def visit(field: Any) -> Any:
        return tuple(map(visit, field)) if type(field) is tuple else change(field)

    twin = copy.copy(value)
    vars(twin).update({name: visit(field) for name, field in vars(value).items()})
    return twin


def swept_in(value: Any) -> list[Swept]:
    if isinstance(value, tuple) or is_dataclass(value):
        parts = value if isinstance(value, tuple) else vars(value).values()
        return [swept for part in parts for swept in swept_in(part)]
    return [value] if isinstance(value, Swept) else []
