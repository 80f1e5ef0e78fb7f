"""CSV, as Lightning, Keras, TensorBoard, W&B and MLflow write it, and as a spreadsheet saves it again."""

import csv
import re
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from optlab.logs.table import Choice, Labels, Table, is_label, is_rate, leaf
from optlab_schedules.curves import Array
from optlab_schedules.errors import SpecError, brief

MAX_TITLE_LINES = 50
BLANKS = pa.array(["", "-", "na", "n/a", "#n/a", "null", "none", "undefined"])
_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)$"


def read(text: str, name: str, choice: Choice) -> Table:
    line, separator, names = _header(text, choice)
    table = Table([column for column in names if column])
    wanted = {str(i): column for i, column in enumerate(names) if is_label(column) or choice.may_need(column)}
    for column in {column for column in wanted.values() if names.count(column) > 1}:
        raise SpecError(f"two columns are called {brief(column)}. Rename one.")
    body = text[line.end() :].strip("\r\n")
    if not (wanted and body.strip()):
        table.numbers = {column: np.ma.zeros(0) for column in wanted.values()}
        return table
    ragged: list[arrow_csv.InvalidRow] = []

    def judge(row: arrow_csv.InvalidRow) -> str:
        if row.text.strip(f'{separator}" \t') and not row.text.startswith("#"):
            ragged.append(row)
        return "skip" if len(ragged) < 2 else "error"

    try:
        cells = arrow_csv.read_csv(
            pa.py_buffer(body.encode() + b"\n"),
            arrow_csv.ReadOptions(column_names=[str(i) for i in range(len(names))], use_threads=False),
            arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=judge),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(wanted, pa.string()), include_columns=list(wanted)),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise SpecError(f"this is not valid CSV: {brief(str(error), 120)}. Look for a stray quote.") from None
    for row in ragged:
        if not (len(ragged) == 1 and row.actual_columns < len(names) and body.endswith(row.text)):
            raise SpecError(
                f"this row has {row.actual_columns} cells, and the header has {len(names)}. Fix or delete it.",
                place=_place(text, name, row.text),
            )
        table.notes.append("the last row is cut short, and is left out")
    for key, column in wanted.items():
        trimmed = pc.utf8_trim_whitespace(cells[key].combine_chunks())
        if is_label(column):
            encoded = trimmed.dictionary_encode()
            table.labels[column] = Labels(encoded.indices.to_numpy(), encoded.dictionary.to_pylist())
        else:
            table.numbers[column] = _numbers(trimmed, column, text, name)
    return table


def _header(text: str, choice: Choice) -> tuple[re.Match[str], str, list[str]]:
    """Of the first lines, split by any usual separator, the one with the most names that mean something."""
    splits = [
        (
            line,
            separator,
            [cell.strip() for cell in next(csv.reader([line[0]], delimiter=separator, skipinitialspace=True))],
        )
        for line in islice(re.finditer(r"[^\r\n]+", text), MAX_TITLE_LINES)
        if len(line[0]) < csv.field_size_limit()
        for separator in ",;\t|"
    ]
    if not splits:
        raise SpecError("found no line of column names. A log is CSV with a header, JSON, or an event file.")
    return max(splits, key=lambda split: (sum(map(choice.may_need, split[2])), len(split[2])))


def _numbers(cells: pa.Array, column: str, text: str, name: str) -> Array:
    lower = pc.utf8_lower(cells)
    blank = pc.or_(pc.is_in(lower, BLANKS), pc.equal(lower, column.lower()))  # a resumed run repeats the header
    given = pc.if_else(blank, None, cells)
    is_count = not is_rate(column) and leaf(column) not in ("value", "epoch")
    if is_count and not pc.all(pc.match_substring(given, "."), min_count=0).as_py():
        for cell in given.filter(pc.match_substring_regex(given, r"^[1-9]\d{0,2}(\.\d{3})+$"))[:1].to_pylist():
            raise SpecError(
                f"{column} is {cell}, which may have a thousands separator. Save the numbers without one.",
                place=_place(text, name, cell),
            )
    try:
        numbers = given.cast(pa.float64())
    except pa.ArrowInvalid:
        plain = pc.replace_substring_regex(given, "[,' \xa0\u202f](\\d{3})", r"\1") if is_count else given
        plain = pc.replace_substring(pc.replace_substring(pc.utf8_trim(plain, "[]"), ",", "."), "\u2212", "-")
        for cell in given.filter(pc.invert(pc.match_substring_regex(plain, _NUMBER)))[:1].to_pylist():
            raise SpecError(
                f"{brief(column)} is {brief(repr(cell))}, which is not a number. Fix or delete that row.",
                place=_place(text, name, cell),
            ) from None
        numbers = plain.cast(pa.float64())
    return np.ma.array(numbers.to_numpy(zero_copy_only=False), mask=blank.to_numpy(zero_copy_only=False))


def _place(text: str, name: str, part: str) -> str:
    found = re.search(rf'(?<![^\r\n,;\t|" ]){re.escape(part)}(?![^\r\n,;\t|" ])', text)
    return f"{name}:{text.count('\n', 0, found.start()) + 1}" if found else name
