"""OmegaConf's `${...}`, followed only in the keys that are read. No resolver runs: `${eval:...}` is an unknown."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from optlab.configs.config import Config
from optlab.configs.documents import load
from optlab.specs.calls import Unknown
from optlab.specs.notes import note
from optlab_schedules.errors import SpecError, brief

MAX_HOPS = 32
MAX_TEXT = 10_000


class Unresolved(Exception):
    """Says why."""


def resolved(config: Config) -> Config:
    """The place that a key points to, or the key with its text filled in."""
    try:
        if config.data == "???":
            raise Unresolved("it is left as ???")
        return replace(_expand(config.data, config), hops=config.hops)
    except Unresolved as why:
        reason = f"{why}. Give the value with --set {brief(config.path, 200)}=VALUE."
        return replace(config, data=Unknown(config.data, reason=reason))


def _expand(text: str, at: Config) -> Config:
    if at.hops >= MAX_HOPS:
        raise Unresolved(f"its interpolations go round in a circle, or more than {MAX_HOPS} deep")
    at = replace(at, hops=at.hops + 1)
    parts = [_follow(part[2:-1], at) if part.startswith("${") else replace(at, data=part) for part in _parts(text)]
    return parts[0] if len(parts) == 1 else replace(at, data=_bounded("".join(map(_text, parts))))


def _bounded(text: str) -> str:
    if len(text) > MAX_TEXT:
        raise Unresolved(f"an interpolation may be {MAX_TEXT:,} characters long at most")
    return text


def _parts(text: str) -> Iterator[str]:
    """Plain text and whole `${...}`, in turn."""
    start = depth = 0
    for brace in re.finditer(r"\$?\{|\}", _bounded(text)):
        if brace[0] == "${" and not depth:
            yield from filter(None, [text[start : brace.start()]])
            start, depth = brace.start(), 1
        elif depth and not (depth := depth + (-1 if brace[0] == "}" else 1)):
            yield text[start : brace.end()]
            start = brace.end()
    if depth:
        raise Unresolved(f"{brief(text)} lacks a closing brace")
    yield from filter(None, [text[start:]])


def _text(part: Config) -> str:
    if isinstance(part.data, Unknown):
        raise Unresolved(part.data.reason.rpartition(". Give")[0])
    if isinstance(part.data, Mapping | list | tuple):
        raise Unresolved(f"{brief(part.path)} is a block, and is used as text")
    return str(part.data)


def _follow(inside: str, at: Config) -> Config:
    if not (call := re.fullmatch(r"\s*([\w.-]+)\s*:(.*)", inside, re.DOTALL)):
        return _key(inside, at, default=None)
    name, comma, rest = (part.strip() for part in call[2].partition(","))
    default = rest if comma else None
    match call[1]:
        case "oc.env" | "env":
            return _variable(name, at, default)
        case "oc.select":
            return _key(name.strip("'\""), at, default or "null")
        case "oc.decode":
            return _literal(call[2].strip().strip("'\""), at)
    raise Unresolved(f"{brief('${' + inside + '}')} calls the resolver {brief(call[1])}, and optlab runs no code")


def _key(text: str, at: Config, default: str | None) -> Config:
    path = re.sub(r"\[([^][]*)\]", r".\1", _text(_expand(text, at))).strip()
    start: Config | None = at if path.startswith(".") else at.root
    for _ in range(len(path) - len(path.lstrip("."))):
        start = start and start.parent
    found = start and replace(start, hops=at.hops)[path.lstrip(".")]
    if found and found.parent and (found.exists or found.path.rpartition(".")[2] in found.parent.written):
        return found
    if default is None:
        raise Unresolved(f"${{{brief(path)}}} is not in this file; a run's composed .hydra/config.yaml has every key")
    return _literal(default, at)


def _variable(name: str, at: Config, default: str | None) -> Config:
    if name.isidentifier() and name in os.environ:
        note(f"{at.path} is taken from the environment variable {name}")
        return replace(at, data=_parsed(os.environ[name]))
    if default is None:
        raise Unresolved(f"the environment variable {brief(name)} is not set")
    return _literal(default, at)


def _literal(text: str, at: Config) -> Config:
    found = _expand(text, at)
    return replace(found, data=_parsed(found.data)) if isinstance(found.data, str) else found


def _parsed(text: str) -> Any:
    try:
        return load(text.encode(errors="replace"), "").data
    except SpecError:
        return text
