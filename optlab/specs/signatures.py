"""A dialect's signature, as the parameters that binding and help work from."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Annotated, Any, TypeAliasType, Unpack, get_args, get_origin, get_type_hints

from optlab.specs.parameters import Alias, Default, Role

REQUIRED: Any = inspect.Parameter.empty


@dataclass(frozen=True)
class Parameter:
    name: str
    type: Any
    marks: tuple[Any, ...]
    default: Any
    positional: bool

    def has(self, *roles: Role) -> bool:
        """Any of these."""
        return not self._roles.isdisjoint(roles)

    @cached_property
    def _roles(self) -> frozenset[Role]:
        return frozenset(mark for mark in self.marks if isinstance(mark, Role))

    def mark[T](self, kind: type[T]) -> T | None:
        return next((mark for mark in self.marks if isinstance(mark, kind)), None)

    @property
    def aliases(self) -> list[str]:
        return [mark.name for mark in self.marks if isinstance(mark, Alias)]


def unwrap(annotation: Any) -> tuple[Any, tuple[Any, ...]]:
    """The type under all aliases and `Annotated`, and the marks that were on it."""
    origin = get_origin(annotation)
    if isinstance(annotation, TypeAliasType):
        return unwrap(annotation.__value__)
    if isinstance(origin, TypeAliasType):
        return unwrap(origin.__value__[get_args(annotation)])
    if origin is Annotated:
        inner, marks = unwrap(annotation.__origin__)
        return inner, (*marks, *annotation.__metadata__)
    return annotation, ()


def hints(function: Callable[..., Any]) -> dict[str, Any]:
    return get_type_hints(function.__init__ if inspect.isclass(function) else function, include_extras=True)


@cache
def parameters(function: Callable[..., Any]) -> dict[str, Parameter]:
    """By name, in order. `*args` goes by `*` and its name; `**options: Unpack[...]` is spelt out."""
    annotations, found = hints(function), {}
    for name, parameter in inspect.signature(function).parameters.items():
        annotation = annotations.get(name, Any)
        if parameter.kind is not parameter.VAR_KEYWORD:
            key = "*" + name if parameter.kind is parameter.VAR_POSITIONAL else name
            found[key] = Parameter(
                key, *unwrap(annotation), parameter.default, parameter.kind != parameter.KEYWORD_ONLY
            )
        elif get_origin(annotation) is Unpack:
            for key, hint in get_type_hints(get_args(annotation)[0], include_extras=True).items():
                kind, marks = unwrap(hint)
                default = next((mark.value for mark in marks if isinstance(mark, Default)), None)
                found[key] = Parameter(key, kind, marks, default, positional=False)
        else:
            found["**"] = Parameter("**", Any, (), None, positional=False)
    return found
