"""Prose and definitions under headings, wrapped to the terminal."""

import re
import shutil
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import click

from optlab.text import printable

_WIDEST_PAGE, _WIDEST_TERM = 120, 30


@dataclass(frozen=True)
class Section:
    title: str
    rows: Sequence[tuple[str, str]]
    """A term and its text. With no term, the text runs across the page."""
    stacked: bool = False
    """Each text goes under its term."""


def show_sections(sections: Iterable[Section]) -> None:
    width = max(40, min(shutil.get_terminal_size().columns, _WIDEST_PAGE))
    pages = ["\n".join(_lines(section, width)) for section in sections if section.rows]
    if pages:
        click.echo("\n\n".join(pages))


def _lines(section: Section, width: int) -> Iterator[str]:
    yield from (click.style(line, bold=True) for line in _wrapped(section.title, width, 0, 2))
    column = 4 + max((len(term) for term, _ in section.rows if len(term) <= _WIDEST_TERM), default=2)
    for term, text in section.rows:
        if not term:
            yield from _paragraphs(text, width, 2)
        elif section.stacked or len(term) > _WIDEST_TERM or not text:
            yield from _wrapped(term, width, 2, 6)
            yield from _paragraphs(text, width, 4 if section.stacked else column)
        else:
            first, *rest = _paragraphs(text, width, column)
            yield from (f"  {printable(term):{column - 2}}{first[column:]}", *rest)


def _paragraphs(text: str, width: int, indent: int) -> Iterator[str]:
    """A line that is indented is a formula, and keeps its spacing while it fits."""
    for line in text.splitlines():
        inset = min(len(line) - len(line.lstrip()), 2)
        is_too_long = inset and indent + inset + len(line.strip()) > width
        for piece in re.split(" {3,}", line.strip()) if is_too_long else [line.strip()]:
            yield from _wrapped(piece, width, indent + inset, indent + 2 * inset)


def _wrapped(text: str, width: int, first: int, rest: int) -> list[str]:
    return textwrap.wrap(
        printable(text), width, initial_indent=" " * first, subsequent_indent=" " * rest, break_on_hyphens=False
    )
