"""A sweep's folder. A part appears whole or not at all and never changes, so it can be read at any moment."""

import json
import os
import re
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
lazy import fcntl
lazy import msvcrt

import pyarrow as pa
lazy import pyarrow.parquet as pq

from optlab.files import replacing, user_path
from optlab_schedules.errors import SpecError, brief

FORMAT = 1

_DEFINITION, _LOCK = "_sweep.json", "_lock"
_PART = re.compile(r"part-(\d{10})-([0-9a-f]{8})\.parquet")
"""Its first trial, and the CRC-32 of the sweep's identity followed by the file."""
_DRAFT = re.compile(r"\.\d+-[0-9a-f]{8}\.(parquet|json)")
_KEYS = {"trials", "window", "sweep", "problem", "notes"}


@dataclass(frozen=True)
class Folder:
    path: Path
    definition: dict[str, Any]

    @staticmethod
    def open(given: str | os.PathLike[str]) -> Folder:
        path = folder_path(given)
        try:
            definition = json.loads((path / _DEFINITION).read_bytes())
        except FileNotFoundError, NotADirectoryError:
            what = f"it has no {_DEFINITION}" if os.path.isdir(path) else "there is no such folder"  # noqa: PTH112
            raise SpecError(f"this is no sweep: {what}. Name the --out of a sweep.", place=str(path)) from None
        except OSError as error:
            raise SpecError(f"cannot read it: {error.strerror}. Check the path.", place=str(path)) from None
        except ValueError, RecursionError:
            definition = None
        version = definition.get("format") if isinstance(definition, dict) else None
        if isinstance(version, int) and version > FORMAT:
            raise SpecError(
                f"this sweep has format {version}, and this optlab reads format {FORMAT}. Upgrade optlab.",
                place=str(path),
            )
        if version != FORMAT or definition.get("checksum") != _checksum(definition):
            raise SpecError(
                "this file is damaged or has been edited. Restore it, or sweep into a new folder.",
                place=str(path / _DEFINITION),
            )
        return Folder(path, definition)

    @cached_property
    def identity(self) -> int:
        return zlib.crc32(json.dumps(self.definition["sweep"], sort_keys=True).encode())

    def parts(self) -> dict[int, list[Path]]:
        """By the number of the window that their trials lie in."""
        windows = defaultdict(list)
        for file in sorted(self.path.iterdir()):
            if name := _PART.fullmatch(file.name):
                windows[int(name[1]) // self.definition["window"]].append(file)
        return dict(windows)

    def strangers(self) -> list[str]:
        """Files that Parquet readers would take for parts."""
        return [name for name in _visible(self.path) if not _PART.fullmatch(name)]

    def content(self, part: Path) -> bytes | None:
        """None if it is damaged, or belongs to another sweep."""
        try:
            content = part.read_bytes()
        except OSError:
            return None
        return content if part.stem.endswith(f"{zlib.crc32(content, self.identity):08x}") else None

    def read(self, part: Path, columns: list[str] | None = None) -> pa.Table | None:
        content = self.content(part)
        return content and pq.ParquetFile(pa.BufferReader(content)).read(columns)

    def write(self, rows: pa.Table) -> None:
        """Trials of one window, in order."""
        repetitive = [field.name for field in rows.schema if field.name in ("seed", "optimizer", "status")]
        pq.write_table(rows, sink := pa.BufferOutputStream(), use_dictionary=repetitive)
        content = sink.getvalue()
        name = f"part-{rows['trial'][0].as_py():010}-{zlib.crc32(content, self.identity):08x}.parquet"
        with replacing(self.path / name) as draft:
            draft.write_bytes(content)

    def set_aside_damaged(self) -> list[str]:
        """Hide such parts from readers, so that their trials count as missing. Returns their names."""
        damaged = [part for parts in self.parts().values() for part in parts if self.content(part) is None]
        for part in damaged:
            part.replace(part.with_name(f"_{part.stem}.damaged"))
        return [part.name for part in damaged]


def folder_path(given: Any) -> Path:
    if not isinstance(given, str | os.PathLike) or not os.fspath(given) or "\0" in os.fspath(given):
        raise SpecError(f"a sweep's folder is a path, not {brief(repr(given))}.")
    return user_path(given)


@contextmanager
def claimed(path: Path, definition: dict[str, Any]) -> Iterator[Folder]:
    """The folder, for this process alone. It must be new, empty, or hold this same sweep."""
    with ExitStack() as stack:
        try:
            _existing(path, definition)
            path.mkdir(parents=True, exist_ok=True)
            _lock(stack.enter_context((path / _LOCK).open("ab")).fileno(), path)
            folder = _existing(path, definition) or _begin(path, definition)  # another may have begun meanwhile
            for file in path.iterdir():
                if _DRAFT.fullmatch(file.name):
                    file.unlink()
        except OSError as error:
            raise SpecError(f"cannot write there: {error.strerror}. Choose another --out.", place=str(path)) from None
        yield folder


def _lock(descriptor: int, path: Path) -> None:
    """The system lets go of it when the process ends, however that happens."""
    try:
        if sys.platform == "win32":
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError, PermissionError:
        raise SpecError(
            "another process is running a sweep in this folder. Wait for it, or choose another --out.", place=str(path)
        ) from None


def _existing(path: Path, definition: dict[str, Any]) -> Folder | None:
    if not (path / _DEFINITION).exists():
        if path.is_file():
            raise SpecError("this is a file. Give --out a new or empty folder.", place=str(path))
        if path.is_dir() and (others := _visible(path)):
            raise SpecError(
                f"this folder holds {brief(others[0])}, and no {_DEFINITION}. Give --out a new or empty folder.",
                place=str(path),
            )
        return None
    folder = Folder.open(path)
    for name, old, new in differences(folder.definition["sweep"], definition["sweep"]):
        file = name.partition("files.")[2] if name.startswith("files.") else ""
        how = f"{brief(file, 200)} has changed" if file else f"its {name} is {brief(old)}, not {brief(new)}"
        raise SpecError(
            f"this folder holds a different sweep: {how}. Choose another --out; `optlab report` takes several folders.",
            place=str(path),
        )
    return folder


def _begin(path: Path, definition: dict[str, Any]) -> Folder:
    with replacing(path / _DEFINITION) as draft, draft.open("w") as file:
        json.dump(definition | {"checksum": _checksum(definition)}, file, indent=1)
        file.flush()
        os.fsync(file.fileno())  # a part that a power cut damages can be redone, but this cannot
    return Folder(path, definition)


def _checksum(definition: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps([definition.get(key) for key in sorted(_KEYS)], sort_keys=True).encode())


def _visible(path: Path) -> list[str]:
    return sorted(file.name for file in path.iterdir() if not file.name.startswith(("_", ".")))


def differences(old: Any, new: Any, name: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Where two definitions part, each as a dotted name and the two values."""
    if isinstance(old, list) and isinstance(new, list) and all(isinstance(x, dict) and "name" in x for x in old + new):
        if (names := [item["name"] for item in old]) != (others := [item["name"] for item in new]):
            yield name, names, others
        else:
            for a, b in zip(old, new, strict=True):
                yield from differences(a, b, f"{name}.{a['name']}")
    elif isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from differences(old.get(key, "unset"), new.get(key, "unset"), f"{name}.{key}".lstrip("."))
    elif old != new and repr(old) != repr(new):  # a NaN is not equal to itself
        yield name, old, new
