from contextlib import ExitStack
from typing import Any
lazy import tempfile

import click
from click.core import ParameterSource

import optlab
from optlab_cli.commands.report import report_options, show_report
from optlab_cli.options import (
    COUNT,
    WholeNumber,
    assignments,
    device_option,
    dtype_options,
    schedule_option,
    spec_options,
    steps_option,
)
from optlab_cli.output import Format, progress_bar, show_notes
lazy from optlab.sweeps.reports import checked_ranking
lazy from optlab.sweeps.sweeping import sweep_options
lazy from optlab.sweeps.tables import definition_in


@click.command(
    "sweep", epilog="Example: optlab sweep adam sgd --steps 1000 --grid 'lr=geomspace(1e-4, 1, 50)' --out results"
)
@click.argument("optimizers", metavar="OPTIMIZER...|FILE", nargs=-1, required=True)
@click.option("--problem", metavar="SPEC", help="What to minimise.  [default: rosenbrock]")
@steps_option
@click.option(
    "--grid",
    multiple=True,
    metavar="NAME=VALUES",
    callback=lambda _context, _option, texts: assignments(texts, "--grid"),
    help="A name, as for --set, and its values: 0.8,0.9, geomspace(1e-4, 1, 50), linspace(0, 1, 11), range(1, 9); "
    "or, with --samples, loguniform(1e-4, 1), uniform(0, 1), randint(1, 9), choice(0.8, 0.9).",
)
@click.option("--samples", type=COUNT, help="How many times to draw the random values.")
@click.option("--seed", type=WholeNumber(0), help="The first seed of the noise, and that of the samples.  [default: 0]")
@click.option("--seeds", type=COUNT, help="Run each setting with this many seeds.  [default: 1]")
@click.option("--target", type=float, help="Record the updates taken to bring the loss down to this.")
@click.option("--out", metavar="DIR", help="Save the trials here, as Parquet. The same command then resumes.")
@click.option("--jobs", type=COUNT, help="Threads to use.  [default: all cores; on a cluster, 1 for each task]")
@click.option("--cluster", metavar="ADDRESS", help="Run on the workers of this dask scheduler.")
@schedule_option
@device_option
@dtype_options
@spec_options
@report_options
@click.pass_context
def command(context: click.Context, /, by: Any, top: int, output: Format, **options: Any) -> None:
    """Run each OPTIMIZER with every combination of the grid's values, and list the best.

    A YAML or TOML FILE may describe the whole sweep; options given beside it win.
    """
    given = sweep_options(
        **{k: v for k, v in options.items() if context.get_parameter_source(k) is not ParameterSource.DEFAULT}
    )
    checked_ranking(by, top, {given.get("target")})
    with ExitStack() as stack:
        out = given.pop("out", None)
        folder = stack.enter_context(tempfile.TemporaryDirectory()) if out is None else out
        try:
            with progress_bar() as progress:
                notes = definition_in(optlab.sweep(**given, out=folder, load=False, progress=progress))["notes"]
        except (optlab.SpecError, KeyboardInterrupt) as error:
            show_notes(getattr(error, "__notes__", ()) if out else ())
            raise
        notes += [] if out else ["the trials are not saved; give --out DIR to keep, resume and draw them"]
        show_report(optlab.report(folder, by=by, top=top), output, notes)
