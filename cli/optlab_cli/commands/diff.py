from pathlib import Path
from typing import Any

import click

import optlab
from optlab.analysis.porting.verdicts import Diff, percent, told_apart
from optlab_cli.metrics import metric_option
from optlab_cli.options import format_option, schedule_option, spec_options, steps_option
from optlab_cli.output import Format, progress_bar, show, show_notes, show_table
from optlab_cli.pictures import draw, picture_option


@click.command("diff", epilog="Example: optlab diff 'torch.Adam(params, lr=0.1)' 'keras.Adam(0.1)'")
@click.argument("a")
@click.argument("b")
@steps_option
@schedule_option
@click.option("--only", type=click.Choice(["schedule"]), help="Compare the rates, and not the optimizers.")
@click.option("--sparse", is_flag=True, help="Count how they treat sparse gradients too.")
@click.option("--log", is_flag=True, help="Put the rate on a logarithmic axis.")
@picture_option
@metric_option
@spec_options
@format_option
def command(a: str, b: str, log: bool, file: Path | None, output: Format, **options: Any) -> None:
    """Say whether two optimizers or two schedules compute the same, and exit 1 if not.

    For optimizers it lists the settings that differ, defaults included, and shows on which gradients the updates
    part. For schedules it gives the first step and the largest gap over every step, and draws both.
    """
    with progress_bar() as progress:
        found = optlab.diff(a, b, progress=progress, **options)
    worth_drawing = not found.same if found.kind == "schedule" else bool(found.max_gap_step)
    if found.rates and (file or worth_drawing):
        draw(found.rates.picture(log), file, output)
    header = "setting", "a", "b"
    if output == "table":
        show_notes(found.notes)
        _show_tables(found)
    else:
        show(output, header, found.differences, lambda: _document(found), found.notes)
    if not found.same:
        raise click.exceptions.Exit(1)


def _show_tables(found: Diff) -> None:
    if found.differences:
        show_table(("setting", "A", "B"), [(name, *told_apart(a, b)) for name, a, b in found.differences])
        click.echo()
    if found.gradients:
        rows = [(each.gradient, percent(each.first), percent(each.later)) for each in found.gradients]
        show_table(("gradient", "gap in the first update", "in later ones"), rows)
        click.echo()
    click.echo(found.summary)


def _document(found: Diff) -> dict[str, Any]:
    return {
        "same": found.same,
        "differences": [each._asdict() for each in found.differences],
        "first_step": found.first_step,
        "max_gap": found.max_gap,
        "max_gap_step": found.max_gap_step,
        "kind": found.kind,
        "steps": found.steps,
        "gradients": [vars(each) for each in found.gradients],
    }
