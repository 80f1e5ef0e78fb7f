"""Tables, CSV and JSON on standard output; notes and progress on standard error."""

import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal
lazy import csv
lazy import json

import click
import numpy as np
lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

from optlab.text import printable

type Format = Literal["table", "csv", "json"]


def show_notes(notes: Iterable[str]) -> None:
    for note in dict.fromkeys(notes):
        click.echo(f"note: {printable(note)}", err=True)


def show(
    output: Format,
    header: Sequence[str],
    rows: Iterable[Sequence[Any]],
    document: Callable[[], Mapping[str, Any]],
    notes: Iterable[str] = (),
) -> None:
    """The rows as a table or CSV, or the document as JSON; and the notes."""
    notes = list(dict.fromkeys(notes))
    show_notes(notes)
    if output == "json":
        show_json({**document(), "notes": notes})
    else:
        (show_csv if output == "csv" else show_table)(header, rows)


def cell(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:.6g}"
    return "" if value is None else printable(str(value))


def show_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Aligned by hand: rich takes longer to import than most commands take to run, and crawls on long tables."""
    rows = list(rows)
    lines = [[printable(name) for name in header], *([cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    is_text = [any(isinstance(row[i], str) for row in rows[:100]) for i in range(len(header))]
    layout = "  ".join(f"{{:{'<' if text else '>'}{width}}}" for text, width in zip(is_text, widths, strict=True))
    first, *rest = (layout.format(*line).rstrip() for line in lines)
    click.secho(first, bold=True)
    if rest:
        click.echo("\n".join(rest))


def show_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(_inert, header))
    writer.writerows([_inert(value) if isinstance(value, str) else value for value in row] for row in rows)


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return "'" * text.startswith(("=", "+", "-", "@")) + printable(text)


def show_json(document: Mapping[str, Any]) -> None:
    click.echo(json.dumps(strict(document), allow_nan=False))


def strict(value: Any) -> Any:
    """As data that strict JSON can hold: what is not finite becomes "nan", "inf" or "-inf"."""
    if isinstance(value, np.ndarray | np.generic):
        numbers = value if value.dtype.kind in "biuUO" else value.astype(float)
        return (
            numbers.tolist() if numbers.dtype.kind == "f" and np.isfinite(numbers).all() else strict(numbers.tolist())
        )
    if isinstance(value, Mapping):
        return {str(key): strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    return value if isinstance(value, str | int | None) else str(value)


@contextmanager
def progress_bar() -> Iterator[Callable[[float, float], None]]:
    """A function to call with the work done and the total. On a terminal, a bar appears once the work proves long."""
    began = time.monotonic()
    bars: list[Progress] = []

    def report(done: float, total: float) -> None:
        if time.monotonic() - began < 0.5:
            return
        if not bars and sys.stderr.isatty():
            columns = BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), "left"
            bars.append(Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False))
            bars[0].add_task("", completed=int(done))
            bars[0].start()
        for bar in bars:
            bar.update(bar.task_ids[0], completed=done, total=total)

    try:
        yield report
    finally:
        for bar in bars:
            bar.stop()
