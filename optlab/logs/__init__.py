"""The learning rates that a run logged, from the files that trainers and dashboards write."""

import os
import re
import sys
from contextlib import nullcontext
from pathlib import Path

from optlab.files import user_path
from optlab.logs.log import Log
from optlab.logs.selection import Choice, select
from optlab.logs.table import Table
from optlab.specs.binding import located
from optlab_schedules.errors import SpecError, brief
lazy from optlab.logs import csv_files, event_files, json_files

__all__ = ["Log", "read_log"]

MAX_LOG_BYTES = 2**30
IN_A_RUN_FOLDER = ("trainer_state.json", "trainer_log.jsonl", "metrics.csv")
_JSON = re.compile(r"""^[\s\[]*\{\s*["'}]""", re.MULTILINE)


def read_log(file: str | os.PathLike[str], column: str | None = None, step_column: str | None = None) -> Log:
    """A file, a run's folder, or `-` for standard input. The columns need naming only where there is a choice."""
    if not isinstance(file, str | os.PathLike):
        raise SpecError(f"a log is a path, or a pair of steps and rates, not {brief(repr(file))}.")
    name, choice = "<stdin>" if file == "-" else os.fspath(file), Choice(column, step_column)
    with located(brief(name, 200)):
        try:
            return select(_read(None if file == "-" else user_path(file), name, choice), name, choice)
        except OSError as error:
            raise SpecError(
                f"cannot read it: {error.strerror}. Check the path; the log comes after the spec."
            ) from None


def _read(path: Path | None, name: str, choice: Choice) -> Table:
    if path and path.is_dir():
        path = next((path / usual for usual in IN_A_RUN_FOLDER if (path / usual).is_file()), path)
    if path and (path.is_dir() or "tfevents" in path.name):
        return event_files.read(path, choice)
    too_large = path and path.stat().st_size > MAX_LOG_BYTES
    with path.open("rb") if path else nullcontext(sys.stdin.buffer) as stream:
        if too_large or len(content := stream.read(MAX_LOG_BYTES + 1)) > MAX_LOG_BYTES:
            raise SpecError(f"a log may be {MAX_LOG_BYTES >> 30} GiB at most. Export only the step and the rate.")
    text = content.decode("utf-8-sig", "replace")
    if "\0" in text[:4096]:
        raise SpecError(
            "this is not UTF-8 text. Save it as UTF-8 CSV or JSON; an event file's name has tfevents in it."
        )
    if not text.strip():
        raise SpecError("it is empty. Has the run logged anything yet?")
    read = json_files.read if _JSON.search(text, 0, 4096) else csv_files.read
    return read(text, name, choice)
