"""A place in a config, with `--set` laid over it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from optlab.configs.documents import MAX_NESTING, Document, load
from optlab.specs.binding import located
from optlab.specs.calls import Argument, Call
from optlab.specs.checks import checked
from optlab.specs.request import Request
from optlab.specs.sources import Source
from optlab_schedules.errors import SpecError, brief, suggest

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)


@dataclass(frozen=True)
class Config:
    """`config["a.b"]` is the place of that key, whether or not anything is there. An empty key is unset."""

    document: Document
    request: Request
    file: str
    data: Any
    path: str = ""
    line: int | None = None

    @staticmethod
    def of(source: Source, request: Request) -> Config:
        content, file = source.content, source.file or "config"
        document = Document(content) if isinstance(content, Mapping) else load(_bytes(content), file)
        if not isinstance(document.data, Mapping):
            raise SpecError("this is no config, call or formula: it has no keys. Is it the right file?", place=file)
        return Config(document, request, file, document.data)

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    def __getitem__(self, path: str) -> Config:
        key, _, rest = path.partition(".")
        child = self._child(key)
        return child[rest] if rest else child

    def _child(self, key: str) -> Config:
        path, overrides = f"{self.path}.{key}".lstrip("."), self.request.overrides
        if override := overrides.key(path, self.request.kind):
            return replace(self, data=overrides.take(override), path=path, file="--set", line=None)
        data = self.data.get(key) if isinstance(self.data, Mapping) else None
        if isinstance(self.data, list | tuple) and key.isdecimal() and int(key) < len(self.data):
            data = self.data[int(key)]
        return replace(self, data=data, path=path, line=self.document.lines.get((id(self.data), key), self.line))

    def keys(self) -> list[str]:
        """In the file, and then those that only `--set` gives."""
        prefixes = [f"{scope}{self.path}." for scope in ("", f"{self.request.kind}.") if self.path]
        added = [
            k.removeprefix(p).partition(".")[0]
            for k in self.request.overrides.values
            for p in prefixes
            if k.startswith(p)
        ]
        return list(dict.fromkeys([*(map(str, self.data) if isinstance(self.data, Mapping) else ()), *added]))

    def items(self) -> Iterator[tuple[str, Config]]:
        """The keys that are set."""
        return ((key, child) for key in self.keys() if (child := self._child(key)).exists)

    @property
    def exists(self) -> bool:
        return self.data is not None or bool(self.keys())

    @property
    def value(self) -> Any:
        """As plain data. Text that spells a number is that number: PyYAML leaves `2e-5` as text, and the stacks do not."""
        if self.path.count(".") > MAX_NESTING:
            raise self.error(f"is nested more than {MAX_NESTING} deep. Simplify it.")
        if isinstance(self.data, list | tuple):
            return [self._child(str(i)).value for i in range(len(self.data))]
        if isinstance(self.data, Mapping) or (self.data is None and self.keys()):
            return {key: self._child(key).value for key in self.keys()}
        if isinstance(self.data, str) and _NUMBER.fullmatch(text := self.data.strip()):
            return int(text) if text.lstrip("+-").isdigit() and len(text) < 20 else float(text)
        return self.data

    def get(self, annotation: Any, default: Any = None) -> Any:
        """The value, held to an annotation; or the default if it is unset."""
        with located(self.place):
            return checked(self.path, self.value, annotation) if self.exists else default

    @property
    def argument(self) -> Argument:
        return Argument(self.value, self.place, self.path)

    def call(self, name: str) -> Call:
        """A call with this block's keys as its keywords."""
        self.expect_block()
        return Call(
            name, keywords={key: child.argument for key, child in self.items()}, place=self.place, label=self.path
        )

    def expect_block(self, allowed: list[str] | None = None) -> None:
        if self.data is not None and not isinstance(self.data, Mapping):
            raise self.error(f"is {brief(repr(self.data))}, but must be a block of keys.")
        for key in self.keys() if allowed else ():
            if allowed and key not in allowed:
                raise self._child(key).error(f"is not a known key. {suggest(key, allowed)}")

    def error(self, complaint: str) -> SpecError:
        return SpecError(f"{brief(self.path, 200)} {complaint}", place=self.place)


def _bytes(content: str | bytes) -> bytes:
    return content.encode(errors="replace") if isinstance(content, str) else content
