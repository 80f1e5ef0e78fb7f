"""`trainer_state.json`, JSON lines, and JSON that is a list of rows or an object of columns."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from optlab.logs.table import Choice, Labels, Table, is_label, length_in
from optlab_schedules.curves import Array
from optlab_schedules.errors import SpecError, brief

MAX_COLUMNS = 10_000
MAX_NESTING = 8
_LINE_OF_ITS_OWN = re.compile(r"\{[^\r\n]*\}[ \t]*(?![^\r\n])")


def read(text: str, name: str, choice: Choice) -> Table:
    table = Table([])
    try:
        rows = _rows(text, name, table)
    except (RecursionError, ValueError) as error:
        if isinstance(error, SpecError):
            raise
        raise SpecError("it is nested too deeply, or holds a number of absurd length. Is it the right file?") from None
    if not isinstance(rows, list) or not all(type(row) is dict for row in rows):
        raise SpecError("its rows are not all objects. A log has one, with a step and a rate, for each entry.")
    for column, values in _columns(rows, "", choice, table.names):
        if is_label(column):
            codes: dict[str, int] = {}
            coded = [codes.setdefault("" if value is None else str(value), len(codes)) for value in values]
            table.labels[column] = Labels(np.array(coded), list(codes))
        else:
            table.numbers[column] = _numbers(values, column)
    return table


def _rows(text: str, name: str, table: Table) -> Any:
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        if _LINE_OF_ITS_OWN.match(text, max(text.find("{"), 0)):
            return _json_lines(re.split(r"\r\n?|\n", text), name, table)
        raise _invalid(error, f"{name}:{error.lineno}") from None
    if not isinstance(document, dict):
        return document
    if "log_history" in document:
        table.length = length_in(_numbers([document.get("max_steps")], "max_steps"))
    if document and all(isinstance(column, list) for column in document.values()) and "log_history" not in document:
        return [dict(zip(document, row, strict=True)) for row in zip(*document.values(), strict=False)]
    return document.get("log_history", [document])


def _invalid(error: json.JSONDecodeError, place: str) -> SpecError:
    return SpecError(f"this is not valid JSON: {error.msg}. Fix or delete that line.", place=place)


def _json_lines(lines: list[str], name: str, table: Table) -> list[Any]:
    with suppress(json.JSONDecodeError):  # in one call, which is twice as quick
        return list(json.loads(f"[{','.join(filter(None, lines))}]"))
    rows: list[Any] = []
    decode = json.JSONDecoder().decode
    for number, line in enumerate(lines, 1):
        try:
            rows.append(decode(line))
        except json.JSONDecodeError as error:
            start = line.lstrip()[:1]
            if start in ("", "#") or (start != "{" and not rows):  # blank, a comment, or a title
                continue
            if not rows or any(map(str.strip, lines[number:])):
                raise _invalid(error, f"{name}:{number}") from None
            table.notes.append("the last line is cut short, and is left out")
    return rows


def _columns(rows: list[Any], prefix: str, choice: Choice, names: list[str]) -> Iterator[tuple[str, list[Any]]]:
    """The columns that may matter. Nested objects, and lists of one rate per group, give `outer/inner`."""
    keys = dict.fromkeys(chain.from_iterable(rows))
    if len(names) + len(keys) > MAX_COLUMNS:
        raise SpecError(f"a log may have {MAX_COLUMNS:,} keys at most. Export only the step and the rate.")
    for key in keys:
        column = f"{prefix}{key}"
        wanted = is_label(column) or choice.may_need(column)
        sample = next(row[key] for row in rows if key in row)
        if (type(sample) is dict or (wanted and type(sample) is list and len(sample) > 1)) and (
            prefix.count("/") < MAX_NESTING
        ):
            yield from _columns([_as_object(row.get(key)) for row in rows], f"{column}/", choice, names)
            continue
        names.append(column)
        if wanted:
            yield column, [row.get(key) for row in rows]


def _as_object(value: Any) -> dict[Any, Any]:
    return dict(enumerate(value)) if type(value) is list else value if type(value) is dict else {}


def _numbers(values: list[Any], column: str) -> Array:
    numbers = []
    for index, value in enumerate(values):
        try:
            numbers.append(0.0 if value in (None, "") else float(value[0] if type(value) is list else value))
        except TypeError, ValueError, OverflowError, IndexError:
            raise SpecError(
                f"{brief(column)} is {brief(repr(value))} in row {index + 1}, which is not a number. Fix or delete it."
            ) from None
    return np.ma.array(numbers, mask=[value in (None, "") for value in values])
