"""Tells what kind of thing a source is, and has the right reader turn it into a recipe."""

import ast
import re
from dataclasses import replace
from typing import Any

from optlab.specs.binding import gap
from optlab.specs.calls import Call, Recipe, Unknown
from optlab.specs.overrides import Gaps
from optlab.specs.reader import Reader, dotted, parse
from optlab.specs.request import Request
from optlab.specs.sources import Source
from optlab_schedules.errors import SpecError
lazy from optlab.configs import inheritance, stacks
lazy from optlab.configs.config import Config
lazy from optlab.specs.scripts import read_script

_STATEMENT = re.compile(r"^(import \w|from [\w.]+ import |def \w+\(|class \w+[(:]|[\w.]+ *= *[^=\s])", re.MULTILINE)
_KEY = re.compile(r"^(?!lambda)[\w.-]+:(\s|$)", re.MULTILINE)
_MMENGINE = re.compile(rb"param_scheduler|optim_wrapper|train_cfg|lr_config|_base_|read_base")


def read_recipe(source: Source, request: Request) -> Recipe:
    if request.stack:
        request = replace(request, stack=stacks.named(request.stack))
    text = _expression(source)
    if text is None:
        return _read_python(source, request) if _is_python(source) else stacks.read_config(source, request)
    value, uses_lr = read_expression(text, request, source.file)
    typed = Recipe(schedule=value, uses_lr=uses_lr, typed=True)
    is_arguments = isinstance(value, Call) and value.name.endswith(("Arguments", "Config"))  # else no reader is loaded
    return (is_arguments and stacks.read_call(value, request)) or typed


def _read_python(source: Source, request: Request) -> Recipe:
    content = source.content.encode(errors="replace") if isinstance(source.content, str) else source.content
    assert isinstance(content, bytes)
    if request.stack:
        is_config = request.stack == "mmengine"
    else:
        is_config = bool(_MMENGINE.search(content)) and inheritance.is_config(content, source.file)
    if not is_config:
        return read_script(replace(source, content=content), request)
    return stacks.read_keys(Config.of(source, request, inheritance.composed(source, request, python=True)), "mmengine")


def _is_python(source: Source) -> bool:
    if source.path and source.path.suffix.lower() not in ("", ".txt"):
        return source.path.suffix.lower() == ".py"
    return bool(_STATEMENT.search(_text(source)))


def _text(source: Source) -> str:
    if isinstance(source.content, bytes):
        return source.content.decode("utf-8-sig", "replace")
    return source.content if isinstance(source.content, str) else ""


def read_expression(text: str, request: Request, file: str = "") -> tuple[Any, bool]:
    """A typed spec as a call, a formula or data; and whether it mentions `lr`."""
    node, reader = parse(text), Reader(request, file)
    value = Call(name) if (name := dotted(node)) else reader.read(node)
    if isinstance(value, Unknown):
        raise Gaps(gap(value, f"the {request.kind}", file))
    return value, "lr" in reader.uses


def _expression(source: Source) -> str | None:
    """The source's text, if it is a call or a formula, and not a config or a script."""
    if not isinstance(source.content, str | bytes) or (source.path and source.path.suffix.lower() not in ("", ".txt")):
        return None
    text = _text(source)
    try:
        return None if isinstance(parse(text), ast.Dict) else text
    except SpecError:
        # Text of one line was meant as a call, unless it is JSON or `key: value`.
        is_file = "\n" in text and (_STATEMENT.search(text) or _KEY.search(text))
        if is_file or text.lstrip().startswith("{") or _KEY.match(text):
            return None
        if isinstance(source.content, str) or re.match(r"\s*([\w.]+\(|lambda )", text):
            raise
        return None
