"""YAML, JSON and TOML as plain data, with the place of each key. No tag runs anything."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any
lazy import tomllib

lazy import yaml

from optlab_schedules.errors import SpecError, brief

MAX_NESTING = 64
MAX_VALUES = 200_000
MAX_NUMBER_LENGTH = 400
_SLIPS = {
    rb"^ *\t": "is indented with a tab. Use spaces.",
    rb"\xc2\xa0": "has a no-break space. Retype it.",
    rb"^[ \t]*//": "is a // comment. Remove it.",
    rb"^```": "is a Markdown fence. Remove it.",
}

type Places = dict[tuple[int, Any], str]
"""`file:line`, by the id of a mapping and one of its keys."""


@dataclass(frozen=True)
class Document:
    data: Any
    places: Places = field(default_factory=dict)
    uses: Mapping[str, frozenset[str]] = frozendict()
    """By key, the overrides that went into its value, and therefore do not replace it."""


def within_limits[T](data: T, file: str) -> T:
    """Counts level by level, so that data which shares its parts, or holds itself, is refused before it is walked."""
    level: list[Any] = [data]
    count = 0
    for _ in range(MAX_NESTING + 1):
        groups = [x.values() if isinstance(x, Mapping) else x for x in level if isinstance(x, Mapping | list | tuple)]
        count += sum(map(len, groups))
        if not groups:
            return data
        if count > MAX_VALUES:
            break
        level = [item for group in groups for item in group]
    raise _too_large(file)


@lru_cache(maxsize=8)
def load(content: bytes, file: str) -> Document:
    """Chosen by the file's suffix. Anything else is YAML, which JSON is a part of."""
    try:
        if file.lower().endswith(".toml"):
            return Document(within_limits(tomllib.loads(content.decode("utf-8-sig")), file))
        if file.lower().endswith(".json"):
            return Document(within_limits(json.loads(content, object_pairs_hook=lambda p: _unique(p, file)), file))
        return _load_yaml(content, file)
    except SpecError:
        raise
    except RecursionError:
        raise _too_large(file) from None
    except json.JSONDecodeError as error:
        raise _invalid("JSON", error.msg, content, file, error.lineno) from None
    except UnicodeError:
        raise SpecError("this is not text in UTF-8. Save it as that.", place=file) from None
    except ValueError as error:
        raise _invalid(Path(file).suffix[1:].upper() or "YAML", str(error), content, file) from None


def _invalid(language: str, problem: str, content: bytes, file: str, line: int | None = None) -> SpecError:
    """A parser stumbles over what pasting and editors leave behind without saying what it is."""
    fix = "Fix that."
    for pattern, advice in _SLIPS.items():
        if (slip := re.search(pattern, content, re.MULTILINE)) and ("tab" not in advice or language == "YAML"):
            fix = f"Line {content.count(b'\n', 0, slip.start()) + 1} {advice}"
    return SpecError(f"this is not valid {language}: {problem}. {fix}", place=f"{file}:{line}" if line else file)


def _too_large(file: str) -> SpecError:
    return SpecError(
        f"a config may be nested {MAX_NESTING} deep and hold {MAX_VALUES:,} values, with its aliases expanded. "
        "Simplify it.",
        place=file,
    )


def _unique(pairs: list[tuple[Any, Any]], place: str) -> dict[Any, Any]:
    mapping = {}
    for key, value in pairs:
        if key in mapping:
            raise _repeated(key, place)
        mapping[key] = value
    return mapping


def _repeated(key: Any, place: str) -> SpecError:
    return SpecError(f"the key {brief(key)} is given twice. Keep one.", place=place)


def _load_yaml(content: bytes, file: str) -> Document:
    try:
        _check_size(content, file)
        loader = yaml.CSafeLoader(content)
        places: Places = {}
        node = loader.get_single_node()
        return Document(node and _construct(node, loader, places, file), places)
    except yaml.YAMLError as error:
        if not isinstance(error, yaml.MarkedYAMLError) or not error.problem_mark:
            raise UnicodeError from None
        problem = ", ".join(filter(None, (error.context, error.problem)))
        raise _invalid("YAML", problem, content, file, error.problem_mark.line + 1) from None


def _check_size(content: bytes, file: str) -> None:
    """Count from the events, before anything is built: aliases can multiply a few lines into billions of values."""
    count = 0
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(content, yaml.CSafeLoader):
        if isinstance(event, yaml.AliasEvent):
            inside_itself = any(anchor == event.anchor for anchor, _ in opened)
            count += MAX_VALUES + 1 if inside_itself else sizes.get(event.anchor, 1)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = count - before
        elif isinstance(event, yaml.NodeEvent):
            opened += [(event.anchor, count)] if isinstance(event, yaml.CollectionStartEvent) else []
            count += 1
        if count > MAX_VALUES or len(opened) > MAX_NESTING:
            raise _too_large(file)


def _construct(node: Any, loader: Any, places: Places, file: str) -> Any:
    """Plain data, whatever the tags say: `!!python/tuple [1, 2]` is a list."""
    if isinstance(node, yaml.SequenceNode):
        return [_construct(item, loader, places, file) for item in node.value]
    if isinstance(node, yaml.ScalarNode):
        plain = node.tag.removeprefix("tag:yaml.org,2002:") in ("int", "float", "bool", "null")
        try:
            return loader.construct_object(node) if plain and len(node.value) <= MAX_NUMBER_LENGTH else node.value
        except LookupError, ValueError, OverflowError:
            return node.value
    mapping: dict[Any, Any] = {}
    merged: dict[Any, Any] = {}
    for key_node, value_node in node.value:
        place = f"{file}:{key_node.start_mark.line + 1}"
        if not isinstance(key_node, yaml.ScalarNode):
            key_node = yaml.ScalarNode("", place)  # as in an unfilled `{{ template }}`; it matters only if it is read
        key, value = key_node.value, _construct(value_node, loader, places, file)
        if key_node.tag.endswith(":merge"):
            for base in reversed(value if isinstance(value, list) else [value]):
                if not isinstance(base, dict):
                    raise SpecError("<< must merge a mapping. Point it at one.", place=place)
                merged |= base
                places |= {(id(mapping), name): places[id(base), name] for name in base if name not in mapping}
        elif key in mapping:
            raise _repeated(key, place)
        else:
            mapping[key], places[id(mapping), key] = value, place
    mapping |= {key: value for key, value in merged.items() if key not in mapping}
    return mapping
