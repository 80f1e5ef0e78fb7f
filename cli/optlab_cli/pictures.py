"""The `-o` option, and a picture in the terminal or in that file."""

from pathlib import Path

import click

from optlab.plots.charts import Picture
from optlab.text import printable
from optlab_cli.options import Decorator
from optlab_cli.output import Format
lazy from optlab.files import output_path


def file_option(*suffixes: str) -> Decorator:
    """Arrives as `file`: None, or a path that has been checked before any work."""
    return click.option(
        "-o",
        "--output",
        "file",
        metavar="FILE",
        callback=lambda _context, _option, path: None if path is None else output_path(path, suffixes),
        help=f"Draw into a file ({', '.join(suffixes)}) instead of the terminal.",
    )


STILL = ".png", ".svg", ".pdf"
picture_option = file_option(*STILL)


def draw(picture: Picture, file: Path | None, output: Format = "table") -> None:
    """Into the file; or else onto standard output, unless CSV or JSON is going there."""
    if file:
        picture.save(file)
        click.echo(f"wrote {printable(str(file))}", err=True)
    elif output == "table":
        picture.show()
