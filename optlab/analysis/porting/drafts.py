"""Calls that are being written."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from optlab.specs.binding import Binder
from optlab.specs.calls import Argument, Call
from optlab.specs.request import Request


@dataclass(frozen=True)
class Code:
    """Text that is written as it stands: a name, or a lambda. A search binds `value` in its place."""

    text: str
    value: Any = None


RATE, OPTIMIZER, PARAMS = Code("lr", 1.0), Code("optimizer"), Code("params")


@dataclass(frozen=True)
class Draft:
    name: str
    arguments: tuple[Any, ...] = ()
    keywords: Mapping[str, Any] = frozendict()

    def given(self, **keywords: Any) -> Draft:
        return replace(self, keywords={**self.keywords, **keywords})

    def filled(self, blank: Code, value: Any) -> Draft:
        """With the value wherever that name stands."""

        def fill(item: Any) -> Any:
            return item.filled(blank, value) if isinstance(item, Draft) else value if item is blank else item

        return Draft(self.name, tuple(map(fill, self.arguments)), {k: fill(v) for k, v in self.keywords.items()})

    def built(self) -> Any:
        return Binder(Request("optimizer")).bind(_as_call(self))

    def __str__(self) -> str:
        named = (f"{name}={written(value)}" for name, value in self.keywords.items())
        return f"{self.name}({', '.join([*map(written, self.arguments), *named])})"


def call(name: str, /, *arguments: Any, **keywords: Any) -> Draft:
    """A keyword that is None is left out."""
    return Draft(name, arguments, {key: value for key, value in keywords.items() if value is not None})


def _as_call(value: Any) -> Any:
    if not isinstance(value, Draft):
        return value.value if isinstance(value, Code) else value
    keywords = {name: Argument(_as_call(item)) for name, item in value.keywords.items()}
    return Call(value.name, tuple(Argument(_as_call(item)) for item in value.arguments), keywords)


def tidy(number: float, digits: int = 14) -> float:
    """Without the last bits of arithmetic, if they are all that makes it long."""
    short = float(f"{number:.{digits - 3}g}")
    return short if short == float(f"{number:.{digits}g}") else float(number)


def written(value: Any) -> str:
    match value:
        case Code(text):
            return text
        case float():
            return repr(tidy(value))
        case list():
            return f"[{', '.join(map(written, value))}]"
        case tuple():
            return f"({', '.join(map(written, value))}{',' * (len(value) == 1)})"
        case Mapping():
            return "{" + ", ".join(f"{written(key)}: {written(item)}" for key, item in value.items()) + "}"
    return str(value) if isinstance(value, Draft) else repr(value)
