from pathlib import Path
from typing import Any

import click

import optlab
from optlab.text import printable
from optlab_cli.options import format_option, spec_options, steps_option
from optlab_cli.output import Format, show, show_notes
from optlab_cli.pictures import draw, picture_option
from optlab_schedules.findings.survey import percent


@click.command("match", epilog="Example: optlab schedule match train.yaml checkpoint-500/trainer_state.json")
@click.argument("inputs", metavar="[SPEC] LOG", nargs=-1, required=True)
@click.option("--column", metavar="NAME", help="The rate's column or tag, where the log has several.")
@click.option("--step-column", metavar="NAME", help="The column that counts updates, if it is not recognised.")
@steps_option
@spec_options
@picture_option
@format_option
def command(inputs: tuple[str, ...], file: Path | None, output: Format, **options: Any) -> None:
    """Say whether a run followed its schedule, and if not, why. With no SPEC, say which schedule it followed.

    LOG is a trainer_state.json, a CSV file from Lightning, TensorBoard or W&B, JSON lines, a TensorBoard event file,
    or a run's folder. A mismatch exits 1.
    """
    if len(inputs) > 2:
        raise click.UsageError(f"Got {len(inputs)} arguments. Give one log, after one spec in quotes or none.")
    result = optlab.match(inputs[0] if len(inputs) == 2 else None, inputs[-1], **options)
    if file:
        draw(result.picture, file)
    cause, log = result.cause, result.log
    if output == "table":
        show_notes(result.notes)
        if not file:
            draw(result.picture, None)
        if cause:
            click.echo(printable(f"mismatch: {cause.kind}: {cause.message}"))
        else:
            error = result.max_error or 0
            gap = f"to within {percent(error)} of the peak" if error > 1e-6 else "exactly"
            click.echo(printable(f"match: {len(log):,} rows of {log.column} follow this {gap}:"))
            click.echo(printable(str(result.spec)))
    else:
        fields = {name: getattr(result, name) for name in ("verdict", "spec", "lr", "max_error", "offset")}
        reason = cause and {"kind": cause.kind, "message": cause.message}
        more = {"skipped": result.skipped, "column": log.column, "points": len(log), **(cause.details if cause else {})}
        row = [*fields.values(), cause and cause.kind, cause and cause.message]
        show(output, [*fields, "cause", "message"], [row], lambda: {**fields, "cause": reason, **more}, result.notes)
    if cause:
        raise click.exceptions.Exit(1)
