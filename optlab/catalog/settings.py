"""The settings of what a spec builds, call by call."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from optlab.specs import registry
from optlab.specs.signatures import REQUIRED


@dataclass(frozen=True)
class Block:
    """One call, with its defaults filled in."""

    role: str
    """ "optimizer", "schedule" or "problem", or the path of the argument that holds this call."""
    name: str
    settings: dict[str, Any]
    """Plain data. A call inside stands here by its name, and has a block of its own."""
    defaults: tuple[str, ...]
    """The settings that are at their default."""


def blocks(role: str, built: Any) -> Iterator[Block]:
    """The block of an optimizer, a schedule or a problem, and then those of the calls in it."""
    inner: list[tuple[str, Any]] = []

    def plain(value: Any, path: str) -> Any:
        if hasattr(value, "settings"):
            inner.extend([(path, value)] * bool(value.settings))
            return value.name
        if isinstance(value, Mapping):
            return {key: plain(item, f"{path}.{key}") for key, item in value.items()}
        if isinstance(value, list | tuple | np.ndarray):
            return [plain(item, f"{path}[{i}]") for i, item in enumerate(value)]
        return value if isinstance(value, str | int | float | None) else getattr(value, "text", None) or repr(value)

    settings = {name: plain(value, f"{role}.{name}") for name, value in built.settings.items()}
    known = _entry(role, built.name)
    parameters = known.parameters if known else {}
    defaults = tuple(
        name
        for name, value in settings.items()
        if name in parameters and (default := parameters[name].default) is not REQUIRED and plain(default, "") == value
    )
    groups = settings.pop("groups") if role == "optimizer" and "groups" in settings else []
    yield Block(role, built.name, settings, defaults)
    for i, group in enumerate(groups):
        own = {name: value for name, value in group.items() if value != settings.get(name)}
        yield Block(f"{role}.groups[{i}]", "", own | {"first rate": built.members[i].schedule(0)}, ())
    for path, value in inner:
        yield from blocks(path, value)


def _entry(role: str, name: str) -> registry.Entry | None:
    """A name that only frameworks share cannot occur here, as a built value has its name in full."""
    is_name = all(part.isidentifier() for part in name.split("."))
    return next(iter(registry.find(name, "problem" if role == "problem" else None)), None) if is_name else None
