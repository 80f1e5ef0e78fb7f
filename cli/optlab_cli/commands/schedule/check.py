from functools import partial
from typing import Any

import click

import optlab
from optlab.analysis.check import Checked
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
    results: list[Checked] = []
    failures: list[optlab.SpecError] = []

    def check(spec: str) -> None:
        """A file that cannot be checked must not hide the faults of the others."""
        try:
            results.append(optlab.check(spec, overrides=overrides, **options))
        except optlab.SpecError as error:
            failures.append(error)

    try:
        overrides.gather(partial(check, spec) for spec in specs)
    except optlab.SpecError as error:  # a --set reached none of them
        results, failures = [], [*failures, error]
    if results:
        _show(results, output, named=len(specs) > 1)
    if failures:
        raise optlab.SpecError("\n".join(map(str, failures)))
    if any(result.findings for result in results):
        raise click.exceptions.Exit(1)


def _show(results: list[Checked], output: Format, named: bool) -> None:
    label = {result.schedule.name: f"{result.schedule.name}: " * named for result in results}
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
