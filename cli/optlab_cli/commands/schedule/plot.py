from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

import optlab
from optlab.plots.overlays import Overlay
from optlab.plots.schedules import Outline, picture
from optlab.text import printable
from optlab_cli.metrics import metric_option
from optlab_cli.options import format_option, spec_options, steps_option
from optlab_cli.output import Format, show
from optlab_cli.pictures import draw, picture_option
lazy from optlab.analysis.check import findings


@click.command(
    "plot", epilog="Example: optlab schedule plot 'cosine(warmup=0.05)' 'wsd(warmup=0.05)' --lr 3e-4 --steps 10000"
)
@click.argument("specs", nargs=-1, required=True, metavar="SPEC...")
@steps_option
@click.option("--log", is_flag=True, help="Put the rate on a logarithmic axis.")
@picture_option
@metric_option
@spec_options
@format_option
def command(specs: tuple[str, ...], log: bool, file: Path | None, output: Format, **options: Any) -> None:
    """Draw the rate that each SPEC applies, with its peak, the end of its warmup and its last rate.

    Under the picture come the findings of `schedule check`; they do not change the exit status here.
    """
    shown = optlab.overlay(specs, assume_length=True, **options)
    drawn = shown.outlines()
    rates = [each for each in drawn if each.column.quantity == "lr"]
    found = list(_findings(shown))
    header = ["schedule", "peak", f"at {shown.unit}", "warmup", "last"]
    rows = [[each.column.label, *_landmarks(each).values()] for each in rates]
    told = [text for each in shown.schedules for text in each.notes if any(text in f["message"] for f in found)]
    notes = [*shown.notes(leave_out=told), *(note for each in drawn for note in each.notes)]
    draw(picture(drawn, log), file, output)
    show(output, header, rows, lambda: _document(shown, rates, found), notes)
    for finding in found if output != "json" else ():
        whose = f"{finding['schedule']}: " * (len(specs) > 1)
        click.echo(printable(f"{whose}{finding['kind']}: {finding['message']}"), err=output == "csv")


def _landmarks(drawn: Outline) -> dict[str, float | None]:
    step, peak = drawn.peak or (None, None)
    return {"peak": peak, "peak_step": step, "warmup": (drawn.end_of_warmup or [None])[0], "last": drawn.last[1]}


def _findings(shown: Overlay) -> Iterator[dict[str, Any]]:
    """As `check` has them: against a length that the user or a config gave."""
    for label, each in zip(shown.labels, shown.schedules, strict=True):
        if each.run_length and not shown.assumed:
            yield from ({"schedule": label, **vars(finding)} for finding in findings(each, each.run_length))


def _document(shown: Overlay, rates: Sequence[Outline], found: list[dict[str, Any]]) -> dict[str, Any]:
    curves = [
        {"name": each.column.schedule.name, "label": each.column.label, **_landmarks(each)}
        | {"steps": each.steps.astype(int), "lr": each.values}
        for each in rates
    ]
    return {"unit": shown.unit, "length": shown.length, "schedules": curves, "findings": found}
