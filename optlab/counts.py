"""The count of updates, where a framework's own state holds it as a slot."""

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


def _number(value: Any) -> Any:
    return value.item() if isinstance(value, np.ndarray) and value.size == 1 else value
