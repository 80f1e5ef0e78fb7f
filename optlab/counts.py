"""What a framework keeps beside the tensors' slots: the count of updates, and numbers that all tensors share."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from optlab.engine.inputs import Tensors, keyed, lined_up
from optlab.specs.checks import checked
from optlab.specs.parameters import Count
from optlab_schedules.errors import SpecError


def counted(given: Any, params: Tensors, count: int, slot: str) -> tuple[int, dict[str | int, int]]:
    """The count that one number, or one for each tensor, gives; and how many updates each tensor is behind."""
    keys = keyed(params, "the parameters")
    several = isinstance(given, list | tuple | Mapping)
    each = lined_up(given, keys, f"slot {slot}", partial=True) if several else dict.fromkeys(keys, given)
    done = {key: checked(f"slot {slot}", _number(value), Count) for key, value in each.items() if value is not None}
    most = max(done.values(), default=count)
    if count not in (0, most):
        raise SpecError(f"count is {count}, but slot {slot} says {most}. Keep one.")
    return most, {key: most - own for key, own in done.items() if own < most}


def share(slot: Tensors, skipped: set[str | int]) -> None:
    """Give the skipped tensors the value of one that was updated."""
    values = keyed(slot, "the slot")
    for updated in list(values.keys() - skipped)[:1]:
        for key in skipped:
            values[key][...] = values[updated]


def _number(value: Any) -> Any:
    return value.item() if isinstance(value, np.ndarray) and value.size == 1 else value
