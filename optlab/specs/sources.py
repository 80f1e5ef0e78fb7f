"""A spec as the user gave it: text, a file, standard input or a mapping."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO
lazy import zipfile
lazy import zlib

from optlab.files import user_path
from optlab_schedules.errors import SpecError, brief

MAX_FILE_BYTES = 2**21
_LOOKS_LIKE_A_FILE = re.compile(r"[^()\n]*\.(ya?ml|json|toml|keras|py|txt)|[\w.~-]*/[\w./ -]*", re.IGNORECASE)
_FILE_AND_PICK = re.compile(r"(.*\.(?:py|ya?ml|json|toml)):([\w.]+)", re.IGNORECASE)
_PASTED_LINE = re.compile(r"(?:return +|[\w.]+ *= *)?((?!dict\b)(?:[\w.]+\(|lambda ).*?)[,;]?")
_held: ContextVar[dict[Path, bytes] | None] = ContextVar("held", default=None)

type Spec = str | os.PathLike[str] | Mapping[str, Any] | Source


@dataclass(frozen=True)
class Source:
    """Read once, so that a sweep can bind it many times, on any machine."""

    name: str
    content: str | bytes | Mapping[str, Any]
    """Text that was typed, the bytes of a file or of standard input, or a config."""
    path: Path | None = None
    pick: str = ""
    """The NAME of `train.py:NAME` or `config.yaml:NAME`."""

    @staticmethod
    def of(spec: Spec) -> Source:
        if isinstance(spec, Source):
            return spec
        if isinstance(spec, Mapping):
            return Source("config", spec)
        if not isinstance(spec, str | os.PathLike):
            raise SpecError(f"a spec is text, a path or a mapping, not {brief(repr(spec))}.")
        if spec == "-":
            return Source("<stdin>", _within_limit(sys.stdin.buffer.read(MAX_FILE_BYTES + 1), "<stdin>"))
        name = os.fspath(spec)
        file, pick = picked.groups() if (picked := _FILE_AND_PICK.fullmatch(name[:4096])) else (name, "")
        # A file that happens to be called `adam` does not change what `adam` means.
        exists = not file.isidentifier() and os.path.exists(file)  # noqa: PTH110 - false for any text, however odd
        if isinstance(spec, str) and not exists and not _LOOKS_LIKE_A_FILE.fullmatch(file[:4096]):
            text = line[1] if (line := _PASTED_LINE.fullmatch(spec.strip())) else spec
            return Source(" ".join(text.split()), text)
        return Source(name, read_file(Path(file)), Path(file), pick)

    @property
    def file(self) -> str:
        """What a place in this source starts with."""
        return "" if isinstance(self.content, str) else str(self.path or self.name)


@contextmanager
def holding_files() -> Iterator[Mapping[Path, bytes]]:
    """Inside, each file is read once, so a spec binds alike every time. Gives the files read so far."""
    files: dict[Path, bytes] = {}
    with _held.set(files):
        yield files


def read_file(path: Path) -> bytes:
    if (held := _held.get()) is None:
        return _read(path)
    if path not in held:
        held[path] = _read(path)
    return held[path]


def _read(path: Path) -> bytes:
    try:
        with user_path(path).open("rb") as file:
            content = _saved_config(file) if path.suffix == ".keras" else file.read(MAX_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise SpecError(f"cannot read it: {cause}. Check the path.", place=brief(str(path), 300)) from None
    return _within_limit(content, str(path))


def _saved_config(file: BinaryIO) -> bytes:
    """Of a saved Keras model, whose weights stay unread."""
    try:
        with zipfile.ZipFile(file) as archive, archive.open("config.json") as member:
            return member.read(MAX_FILE_BYTES + 1)
    except zipfile.BadZipFile, zlib.error, KeyError, EOFError, RuntimeError:
        raise ValueError("it is no Keras archive with a config.json") from None


def _within_limit(content: bytes, place: str) -> bytes:
    if len(content) > MAX_FILE_BYTES:
        raise SpecError(
            f"a config or script may be {MAX_FILE_BYTES >> 20} MiB at most. Is it the right file?", place=place
        )
    return content
