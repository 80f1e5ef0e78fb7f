"""A place in a config, with `--set` laid over it."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from optlab.configs.documents import MAX_NESTING, Document, Places, load, within_limits
from optlab.specs.binding import gap, located
from optlab.specs.calls import Argument, Call, Unknown, leaves
from optlab.specs.checks import checked
from optlab.specs.notes import NoEffect, note
from optlab.specs.overrides import Gaps
from optlab.specs.request import Request
from optlab.specs.sources import Source
from optlab_schedules.errors import SpecError, brief, suggest
lazy from optlab.configs.interpolation import resolved

MAX_LOOKUPS = 50_000
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)


@dataclass(frozen=True)
class Config:
    """`config["a.b"]` is the place of that key, whether or not anything is there. An empty key is unset."""

    document: Document
    request: Request
    source: Source
    data: Any
    place: str
    path: str = ""
    parent: Config | None = None
    syntax: Literal["plain", "omegaconf", "call"] = "plain"
    hops: int = 0
    """How many interpolations are being followed to get here."""
    lookups: Iterator[int] = field(default_factory=itertools.count)

    @staticmethod
    def of(source: Source, request: Request, document: Document | None = None) -> Config:
        content, file = source.content, source.file or "config"
        if isinstance(content, Mapping):
            document = Document(within_limits(content, file))
        elif document is None:
            document = load(content.encode(errors="replace") if isinstance(content, str) else content, file)
        if not isinstance(document.data, Mapping):
            raise SpecError("this is no config, call or formula: it has no keys. Is it the right file?", place=file)
        return Config(document, request, source, document.data, file)

    @staticmethod
    def of_call(call: Call, request: Request) -> Config:
        """The keywords of a call."""
        data = {key: argument.value for key, argument in call.keywords.items()}
        places: Places = {(id(data), key): argument.place for key, argument in call.keywords.items()}
        document = Document(data, places, {key: argument.uses for key, argument in call.keywords.items()})
        file = call.place.rpartition(":")[0]
        source = Source(call.name, "", Path(file) if file else None)
        return Config(document, request, source, data, call.place, syntax="call")

    # Getting around.

    def __getitem__(self, path: str) -> Config:
        found = self
        for key in path.split("."):
            found = found.child(key)
        return found

    def child(self, key: str) -> Config:
        if next(self.lookups) > MAX_LOOKUPS:
            raise self.error(f"takes more than {MAX_LOOKUPS:,} look-ups to read. Simplify it.")
        path, overrides = f"{self.path}.{key}".lstrip("."), self.request.overrides
        if (override := overrides.key(path, self.request.kind)) and path not in self.document.uses.get(path, ()):
            return replace(self, data=overrides.take(override), path=path, place="--set", parent=self)
        place = self.document.places.get((id(self.data), key), self.place)
        found = replace(self, data=_item(self.data, key), path=path, place=place, parent=self)
        interpolated = isinstance(found.data, str) and ("${" in found.data or found.data == "???")
        return resolved(found) if interpolated and self.syntax == "omegaconf" else found

    def first(self, *paths: str) -> Config:
        """The first of these that is set, or else the first."""
        return next((found for path in paths if (found := self[path]).data is not None), self[paths[0]])

    @property
    def root(self) -> Config:
        return self.parent.root if self.parent else self

    @property
    def keys(self) -> list[str]:
        """In the file, and then those that only `--set` gives."""
        prefixes = [f"{scope}{self.path}." for scope in ("", f"{self.request.kind}.") if self.path]
        names = self.request.overrides.values
        added = [name.removeprefix(p).partition(".")[0] for name in names for p in prefixes if name.startswith(p)]
        return list(dict.fromkeys([*self.written, *added]))

    @property
    def written(self) -> list[str]:
        return list(map(str, self.data)) if isinstance(self.data, Mapping) else []

    def items(self) -> Iterator[tuple[str, Config]]:
        """The keys that are set."""
        return ((key, child) for key in self.keys if (child := self.child(key)).exists)

    def elements(self) -> list[Config]:
        """The items of a list, or else the one thing that is there."""
        if isinstance(self.data, list | tuple):
            return [self.child(str(i)) for i in range(len(self.data))]
        return [] if self.data is None else [self]

    def has(self, *paths: str) -> bool:
        """Whether the file itself sets any of these, whatever `--set` says."""
        return any(list(itertools.accumulate(p.split("."), _item, initial=self.data))[-1] is not None for p in paths)

    def search(self, wanted: Callable[[Mapping[str, Any]], object]) -> list[Config]:
        """The blocks at any depth that pass a test, outer ones first. No interpolation is followed."""
        routes: list[tuple[str, ...]] = []

        def visit(data: Any, route: tuple[str, ...]) -> None:
            if isinstance(data, Mapping) and wanted(data):
                routes.append(route)
            for key, item in data.items() if isinstance(data, Mapping) else enumerate(data):
                if isinstance(item, Mapping | list | tuple):
                    visit(item, (*route, str(key)))

        if isinstance(self.data, Mapping | list | tuple):
            visit(self.data, ())
        return [list(itertools.accumulate(route, Config.child, initial=self))[-1] for route in routes]

    # What is there.

    @property
    def exists(self) -> bool:
        return self.data is not None or bool(self.keys)

    @property
    def value(self) -> Any:
        """As plain data. Text that spells a number is one: PyYAML leaves `2e-5` as text, and the stacks do not."""
        return self._value(MAX_NESTING)

    def _value(self, depth: int) -> Any:
        if depth < 0:
            raise self.error(f"is nested more than {MAX_NESTING} deep, or holds itself. Simplify it.")
        if isinstance(self.data, list | tuple):
            return [item._value(depth - 1) for item in self.elements()]
        if isinstance(self.data, Mapping) or (self.data is None and self.keys):
            return {key: self.child(key)._value(depth - 1) for key in self.keys}
        if isinstance(self.data, str) and self.syntax != "call" and _NUMBER.fullmatch(text := self.data.strip()):
            return int(text) if text.lstrip("+-").isdigit() and len(text) < 20 else float(text)
        return self.data

    def get(self, annotation: Any, default: Any = None) -> Any:
        """The value, held to an annotation; or the default if it is unset."""
        if self.data is None:
            return default
        value = self.value
        unknowns = [leaf for leaf in leaves(value) if isinstance(leaf, Unknown)]
        if gaps := [text for unknown in unknowns for text in gap(unknown, self.path, self.place)]:
            raise Gaps(gaps)
        with located(self.place):
            return checked(self.path, value, annotation)

    @property
    def on(self) -> bool:
        """Whether it may be anything but unset, false, 0 or empty."""
        return bool(self.value)

    @property
    def argument(self) -> Argument:
        return Argument(self.value, self.place, self.path)

    def call(self, name: str, *without: str) -> Call:
        """A call with this block's keys as its keywords."""
        self.expect_block()
        children = {key: self.child(key) for key in self.keys if key not in without}
        keywords = {key: child.argument for key, child in children.items() if child.exists}
        return Call(name, keywords=keywords, place=self.place, label=self.path)

    # What to say about it.

    def expect_block(self, allowed: list[str] | None = None) -> None:
        if isinstance(self.data, Unknown):
            self.get(Any)
        if self.data is not None and not isinstance(self.data, Mapping):
            raise self.error(f"is {brief(repr(self.data))}, but must be a block of keys.")
        for key in self.written:
            if allowed and key not in allowed:
                raise self.child(key).error(f"is not a known key. {suggest(key, allowed)}")

    def error(self, complaint: str) -> SpecError:
        return SpecError(f"{brief(self.path, 200)} {complaint}".lstrip(), place=self.place)

    def gap[G: Gaps](self, complaint: str, kind: type[G] = Gaps) -> G:  # type: ignore[assignment]
        return kind(str(self.error(complaint)))

    def refuse(self, reason: str) -> None:
        """If it is on."""
        if isinstance(self.data, Unknown):
            self.get(Any)
        if self.on:
            raise self.error(f"{reason}. To go on without it, give --set {brief(self.path, 200)}=None.")

    def no_effect(self, reason: str) -> None:
        """If it is on."""
        if self.on:
            note(NoEffect(f"{brief(self.path, 200)} has no effect: {reason}"))


def _item(data: Any, key: str) -> Any:
    index = int(key) if key.isdecimal() and len(key) < 19 else None
    if isinstance(data, Mapping):
        return data.get(key, data.get(index) if index is not None else None)
    if isinstance(data, list | tuple):
        return data[index] if index is not None and index < len(data) else None
    return data if isinstance(data, Unknown) else None  # what is inside an unknown is unknown too
