from functools import partial
from typing import Any

import click

import optlab
from optlab.text import printable
from optlab_cli.options import format_option, spec_options, steps_option
from optlab_cli.output import Format, show, show_notes


@click.command("check", epilog="Example: optlab schedule check 'torch.CosineAnnealingLR(optimizer, 50)' --steps 100")
@click.argument("specs", metavar="SPEC...", nargs=-1, required=True)
@steps_option
@spec_options
@format_option
def command(specs: tuple[str, ...], overrides: optlab.Overrides, output: Format, **options: Any) -> None:
    """Find the faults of a schedule before the run, and exit 1 if there are any.

    The run's length comes from --steps or the config, never from the schedule itself. The kinds are ends-early,
    rebound, warmup-too-long, jump, unfinished, no-effect and invalid-rate.
    """
    results = overrides.gather([partial(optlab.check, spec, overrides=overrides, **options) for spec in specs])
    label = {result.schedule.name: f"{result.schedule.name}: " * (len(specs) > 1) for result in results}
    notes = [label[result.schedule.name] + note for result in results for note in result.notes]
    header = "kind", "step", "message", "spec"
    rows = [(f.kind, f.step, f.message, result.schedule.name) for result in results for f in result.findings]
    if output != "table":
        show(output, header, rows, lambda: {"findings": [dict(zip(header, row, strict=True)) for row in rows]}, notes)
    else:
        show_notes(notes)
        for result in results:
            length = f"{result.steps:,} {'epochs' if result.schedule.unit == 'epoch' else 'updates'}"
            for line in [f"{f.kind}: {f.message}" for f in result.findings] or [f"no findings in {length}"]:
                click.echo(printable(label[result.schedule.name] + line))
    if rows:
        raise click.exceptions.Exit(1)
