from dataclasses import asdict, astuple
from itertools import groupby

import click

import optlab
from optlab.catalog.listing import KINDS, Name
from optlab.specs.notes import collecting_notes
from optlab_cli.options import format_option
from optlab_cli.output import Format, show, show_notes
from optlab_cli.sections import Section, show_sections

_TITLES = {"part": "Parts of optimizers", "unknown": "Other names"}


@click.command("list", epilog="Example: optlab list schedules --framework torch")
@click.argument("kind", required=False, metavar=f"[{'|'.join(KINDS)}]")
@click.option("--framework", metavar="NAME", help="Only this framework's names, each with a line on what it does.")
@format_option
def command(kind: str | None, framework: str | None, output: Format) -> None:
    """List the names that a SPEC can use. `optlab describe` says more about each."""
    with collecting_notes() as notes:
        found = optlab.names(kind, framework)
    if not found:
        notes.append(f"{framework} has no {kind} here")
    if output != "table":
        header = ["name", "kind", "framework", "summary"]
        show(output, header, map(astuple, found), lambda: {"names": [asdict(name) for name in found]}, notes)
        return
    brief = len({name.framework for name in found}) > 1 and not all(name.kind == "problem" for name in found)
    rows = _by_framework if brief else _by_name
    show_notes(notes)
    show_sections(
        Section(_TITLES.get(each, f"{each.title()}s"), rows([*names]))
        for each, names in groupby(found, lambda name: name.kind)
    )
    if brief:
        show_notes(["write a name after its framework, as in torch.AdamW; optlab's own stand alone"])


def _by_name(names: list[Name]) -> list[tuple[str, str]]:
    return [(name.name, name.summary) for name in names]


def _by_framework(names: list[Name]) -> list[tuple[str, str]]:
    return [
        (framework, ", ".join(name.name.rpartition(".")[2] for name in each))
        for framework, each in groupby(names, lambda name: name.framework)
    ]
