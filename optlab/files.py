"""Users' paths, and output files, which are replaced whole or not at all."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from optlab_schedules.errors import SpecError


def user_path(given: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(given))  # noqa: PTH111 - Path's own raises on an unknown ~user


def output_path(path: str | os.PathLike[str], suffixes: Collection[str]) -> Path:
    """The path, checked before the work that fills it."""
    file = user_path(path)
    if file.suffix.lower() not in suffixes:
        raise SpecError(
            f"cannot write this kind of file. End its name with one of {', '.join(suffixes)}.", place=str(path)
        )
    if os.path.isdir(file):  # noqa: PTH112 - false for any name, however long
        raise SpecError("this is a folder. Name a file.", place=str(path))
    if not os.path.isdir(file.parent):  # noqa: PTH112
        raise SpecError(f"the folder {file.parent} does not exist. Create it, or choose another.", place=str(path))
    if not os.access(file.parent, os.W_OK):
        raise SpecError(f"the folder {file.parent} is read-only. Choose another.", place=str(path))
    return file


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A hidden name to write under. It becomes `path` only if all goes well."""
    target = path.resolve()
    draft = target.with_name(f".{os.getpid()}-{os.urandom(4).hex()}{path.suffix.lower()}")
    try:
        yield draft
        if target.exists():
            draft.chmod(target.stat().st_mode)  # a private file stays private
        draft.replace(target)
    except OSError as error:
        raise SpecError(
            f"cannot write it: {error.strerror or error}. Free some space, or choose another place.", place=str(path)
        ) from None
    finally:
        draft.unlink(missing_ok=True)
