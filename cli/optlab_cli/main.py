"""The entry point, and the one handler that turns bad input into a message."""

import atexit
import gc
import sys
from typing import Any

import click

import optlab
from optlab.text import printable
from optlab_cli.groups import Folder


class Main(Folder):
    def __call__(self, *arguments: Any, **options: Any) -> Any:
        # Imports make many objects and no garbage; looking through them takes a tenth of a short command's time.
        # Long work leaves no cycles behind, so it does not need the collector sooner.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
        return super().__call__(*arguments, **options)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            try:
                return super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except optlab.SpecError as error:
            click.echo("error: " + "\n".join(map(printable, str(error).split("\n"))), err=True)
            ctx.exit(2)
        except OSError as error:
            sys.stdout = None  # or Python would try the rest again as it exits
            if isinstance(error, BrokenPipeError):
                ctx.exit(141)
            click.echo(
                printable(f"error: {error.filename or 'cannot write the output'}: {error.strerror or error}."), err=True
            )
            ctx.exit(2)
        except KeyboardInterrupt:
            click.echo("interrupted", err=True)
            ctx.exit(130)


@click.group(
    "optlab",
    cls=Main,
    package="optlab_cli.commands",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    epilog="Example: optlab schedule plot 'cosine(lr=3e-4, warmup=0.05)' --steps 10000",
)
@click.version_option(optlab.__version__, prog_name="optlab")
def main() -> None:
    """The numbers that your framework's schedules and optimizers compute, with no framework installed.

    A SPEC is a name, the call from a training script, a lambda, or a config or script file. It is read, never
    executed. Exit status: 0 fine, 1 a finding or a mismatch, 2 bad input.
    """
