from typing import Any

import click

import optlab
from optlab.analysis.porting.targets import TARGETS
from optlab.text import printable
from optlab_cli.metrics import metric_option
from optlab_cli.options import format_option, schedule_option, spec_options, steps_option
from optlab_cli.output import Format, show, show_notes


@click.command("convert", epilog="Example: optlab convert 'torch.AdamW(params, lr=3e-4)' --to optax")
@click.argument("spec")
@click.option("--to", required=True, type=click.Choice(list(TARGETS), case_sensitive=False), help="The framework.")
@steps_option
@schedule_option
@click.option("--only", type=click.Choice(["schedule"]), help="Convert the rates, and not the optimizer.")
@metric_option
@spec_options
@format_option
def command(spec: str, output: Format, **options: Any) -> None:
    """Write the call, or the Model Garden config, that computes the same in another framework.

    The answer is read back and compared with SPEC. Where no exact form exists it is the nearest, the notes give the
    reason and the size of the gap, and the exit status is 1.
    """
    done = optlab.convert(spec, **options)
    fields = {"spec": done.spec, "lr": done.lr, "exact": done.exact, "max_gap": done.check.max_gap}
    if output == "table":
        click.echo("\n".join(map(printable, done.spec.splitlines())))
        show_notes(done.notes)
    else:
        differences = [each._asdict() for each in done.check.differences]
        show(output, list(fields), [list(fields.values())], lambda: fields | {"differences": differences}, done.notes)
    if not done.exact:
        raise click.exceptions.Exit(1)
