from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

import optlab
from optlab_cli.options import COUNT, combined, format_option
from optlab_cli.output import Format, show
from optlab_cli.pictures import draw, picture_option
lazy from optlab.sweeps.reports import Report

report_options = combined(
    click.option(
        "--by",
        type=click.Choice(["final_loss", "best_loss", "steps_to_target"]),
        default="final_loss",
        help="What to rank by.  [default: final_loss]",
    ),
    click.option("--top", type=COUNT, default=10, help="How many settings to list.  [default: 10]"),
    format_option,
)


@click.command("report", epilog="Example: optlab report results -o results.png")
@click.argument("folders", metavar="DIR...", nargs=-1, required=True)
@click.option("--against", metavar="NAME[,NAME]", help="The settings to draw.  [default: the first two]")
@picture_option
@report_options
def command(folders: tuple[str, ...], against: str | None, file: Path | None, output: Format, **options: Any) -> None:
    """Rank and draw a sweep, or several on the same problem together.

    Settings are ranked by their mean over the seeds. One swept name gives a curve, and two a heat map.
    """
    if file and not file.name.startswith("_") and file.resolve().parent in [Path(f).resolve() for f in folders]:
        raise optlab.SpecError(
            "Parquet readers would take this file for a part of the sweep. Start its name with _, or put it elsewhere.",
            place=str(file),
        )
    report = optlab.report(folders, against=against or (), **options)
    if file or (output == "table" and report.trials):
        draw(report.picture, file, output)
    show_report(report, output)


def show_report(report: Report, output: Format, notes: Iterable[str] = ()) -> None:
    """In a table, the best of each optimizer is listed even where it is not among the top."""
    entries = report.best + [entry for entry in report.leaders if output == "table" and entry not in report.best]
    others = [name for name in ("final_loss", "best_loss", "steps_to_target") if name != report.by]
    columns = ["mean", "std", "diverged", "seeds", *(others if report.target is not None else others[:1])]
    rows = [
        [entry["optimizer"], *(_shown(entry["settings"], name) for name in report.names), *map(entry.get, columns)]
        for entry in entries
    ]
    if output == "table":
        click.echo(f"{report.trials:,} trials, {report.diverged:,} diverged; ranked by the mean {report.by}", err=True)
    document = {name: getattr(report, name) for name in ("trials", "diverged", "by", "best", "leaders", "edges")}
    show(output, ["optimizer", *report.names, *columns], rows, lambda: document, [*notes, *report.notes])


def _shown(settings: dict[str, Any], name: str) -> Any:
    """An empty cell means that the optimizer has no such setting, so a None is spelt out."""
    value = settings.get(name)
    return str(value) if name in settings and type(value) not in (int, float) else value
