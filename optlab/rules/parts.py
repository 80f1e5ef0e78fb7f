"""An optimizer's rules and transforms form a tree of frozen values, which can be walked and rebuilt."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from operator import is_not
from typing import Any, Self


class Part:
    """A rule or a transform. Each of its fields is a setting, or holds a part or a tuple of them."""

    def inner_parts(self) -> list[Part]:
        """Those that it holds itself, in the order of its fields."""
        return [part for value in vars(self).values() for part in parts_in(value)]

    def walk(self) -> Iterator[Part]:
        """Itself and every part within it, outermost first."""
        yield self
        for part in self.inner_parts():
            yield from part.walk()

    def with_inner(self, change: Callable[[Any], Part]) -> Self:
        """With `change` made to each part that it holds itself; the same object, if they all come back as they are."""
        changed: dict[str, Any] = {}
        for name, value in vars(self).items():
            if (old := parts_in(value)) and any(map(is_not, new := tuple(map(change, old)), old, strict=True)):
                changed[name] = new if isinstance(value, tuple) else new[0]
        return replace(self, **changed) if changed else self  # type: ignore[type-var]

    def rebuilt(self, change: Callable[[Any], Any]) -> Any:
        """With `change` made to every part within it, innermost first, and then to itself."""
        return change(self.with_inner(lambda part: part.rebuilt(change)))


def parts_in(field: object) -> tuple[Part, ...]:
    """The parts that a field holds. A setting holds none."""
    if isinstance(field, Part):
        return (field,)
    return field if isinstance(field, tuple) and field and isinstance(field[0], Part) else ()
