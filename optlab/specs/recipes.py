"""Tells what kind of thing a source is, and has the right reader turn it into a recipe."""

import ast
from typing import Any

from optlab.specs.binding import gap
from optlab.specs.calls import Call, Recipe, Unknown
from optlab.specs.overrides import Gaps
from optlab.specs.reader import Reader, dotted, parse
from optlab.specs.request import Request
from optlab.specs.sources import Source
from optlab_schedules.errors import SpecError
lazy from optlab.configs.stacks import read_config


def read_recipe(source: Source, request: Request) -> Recipe:
    text = _expression(source)
    if text is None:
        return read_config(source, request)
    value, uses_lr = read_expression(text, request, source.file)
    return Recipe(schedule=value, uses_lr=uses_lr, typed=True)


def read_expression(text: str, request: Request, file: str = "") -> tuple[Any, bool]:
    """A typed spec as a call, a formula or data; and whether it mentions `lr`."""
    node, reader = parse(text), Reader(request, file)
    value = Call(name) if (name := dotted(node)) else reader.read(node)
    if isinstance(value, Unknown):
        raise Gaps(gap(value, f"the {request.kind}", file))
    return value, "lr" in reader.uses


def _expression(source: Source) -> str | None:
    """The source's text, if it is a call or a formula and not a config."""
    content = source.content
    if not isinstance(content, str | bytes) or (source.path and source.path.suffix not in ("", ".txt")):
        return None
    text = content.decode("utf-8-sig", "replace") if isinstance(content, bytes) else content
    try:
        return None if isinstance(parse(text), ast.Dict) else text
    except SpecError:
        if isinstance(content, str) and not text.lstrip().startswith("{") and ":\n" not in text:
            raise
        return None
