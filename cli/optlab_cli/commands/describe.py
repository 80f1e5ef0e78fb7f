import re
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any

import click

import optlab
from optlab.catalog.arguments import Argument
from optlab.catalog.descriptions import Description
from optlab.catalog.examples import RATE
from optlab.catalog.namesakes import AT
from optlab.catalog.settings import Block
from optlab_cli.options import format_option, spec_options, steps_option
from optlab_cli.output import Format, cell, show, show_notes
from optlab_cli.sections import Section, show_sections
from optlab_schedules.errors import brief

_LONGEST_VALUE = 400
_EQUATION = re.compile(r"\w+ = ")
_BROKEN_SENTENCE = re.compile(r"(?<=[^.:\n])\n(?=\S)(?![A-Z]\w+ \()")  # but a variant with its citation starts a line


@click.command("describe", epilog="Example: optlab describe torch.AdamW")
@click.argument("spec", metavar="NAME|SPEC")
@steps_option
@spec_options
@format_option
def command(spec: str, output: Format, **options: Any) -> None:
    """Say what a NAME computes, or what a SPEC sets.

    For a name: its formula, arguments, slots and conventions, and how its namesakes in other frameworks differ. For
    a call, a config or a script: every setting, defaults included.
    """
    found = optlab.describe(spec, **options)
    if output == "table":
        show_notes(found.notes)
        show_sections(_sections(found))
    else:
        rows = ((s.title, term, " ".join(text.split())) for s in _sections(found) for term, text in s.rows)
        show(output, ["section", "name", "value"], rows, lambda: _document(found), found.notes)


def _document(found: Description) -> dict[str, Any]:
    return asdict(found) | ({"at": AT} if found.kind == "schedule" and found.example else {})


def _sections(found: Description) -> Iterator[Section]:
    whose = f" of {found.framework}" * bool(found.framework)
    article = "An" if found.kind[0] in "ou" else "A"
    what = {"refused": f"A name{whose}.", "unknown": f"A name{whose}."}.get(
        found.kind, f"{article} {found.kind}{whose}."
    )
    yield Section(brief(found.name, 200), [("", " ".join([what, _prose(found.doc)]))])
    yield from map(_settings, found.settings)
    yield Section(
        "Size" if found.kind == "problem" else "Run", [(name, cell(value)) for name, value in found.run.items()]
    )
    yield Section("Formula", _formulas(found), stacked=True)
    yield Section("Arguments", [_argument(each) for each in found.arguments if each.status == "computed"])
    ignored = ", ".join(each.name for each in found.arguments if each.status == "ignored")
    yield Section("Ignored, as they change no number", [("", ignored)] * bool(ignored))
    refused = [(str(each), each.takes) for each in found.arguments if each.status == "refused"]
    yield Section("Refused, but for these values", refused)
    yield Section("Slots", list(found.slots.items()))
    yield Section("Conventions", list(found.conventions.items()))
    if found.rates:
        title = f"Example: the rates at these updates, where an optimizer's is {RATE}"
        yield Section(title, [("update", _aligned(AT)), (found.example, _aligned(found.rates))], stacked=True)
    else:
        yield Section("Example", [("", found.example)] * bool(found.example))
    yield _namesakes(found)


def _prose(text: str) -> str:
    """A docstring without the line breaks that only its source needed."""
    first, *rest = text.split("\n\n")
    rest = [textwrap.indent(each, "  ") if _EQUATION.match(each) else each for each in rest]
    return "\n".join(each if each[:1] == " " else _BROKEN_SENTENCE.sub(" ", each) for each in [first, *rest])


def _formulas(found: Description) -> list[tuple[str, str]]:
    """A rule that comes twice has its formula once."""
    last = {part.name: part for part in found.parts}
    return [
        (f"{part}{', only with ' * bool(part.when)}{part.when}", _prose(part.formula) * (part is last[part.name]))
        for part in found.parts
    ]


def _argument(argument: Argument) -> tuple[str, str]:
    more = [*["required"] * argument.required, *(f"also spelt {alias}" for alias in argument.aliases)]
    return str(argument), "; ".join([argument.takes, *more])


def _settings(block: Block) -> Section:
    rows = [
        (name, brief(repr(value), _LONGEST_VALUE) + " (default)" * (name in block.defaults))
        for name, value in block.settings.items()
    ]
    return Section(f"{block.role}: {block.name}".removesuffix(": "), rows)


def _namesakes(found: Description) -> Section:
    if found.kind == "schedule":
        rows = [
            (each.example, "\n".join(filter(None, [_aligned(each.rates), "; ".join(each.differences)])))
            for each in found.namesakes
        ]
        return Section("Namesakes" + ", at the same updates" * bool(found.rates), rows, stacked=True)
    rows = [(each.name, "; ".join(each.differences) or "the same") for each in found.namesakes]
    return Section("Namesakes, and what they do otherwise by default", rows)


def _aligned(numbers: Iterable[float]) -> str:
    return "".join(f"{number:<10.4g}" for number in numbers).rstrip()
