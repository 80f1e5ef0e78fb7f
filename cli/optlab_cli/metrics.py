"""The `--metric` option: the series that a plateau schedule watches."""

import os
import re
from pathlib import Path

import click

from optlab.specs.sources import read_file
from optlab_schedules.errors import SpecError, brief

_HEADING = re.compile(r"(?!(nan|inf|n/?a|null|none)$)[^\W\d][^,;\t]*", re.IGNORECASE)


def read_metric(given: str) -> list[float]:
    """Numbers on one line or in a JSON list; or one to a line, under an optional heading. Typed, or in a file."""
    is_file = os.path.isfile(given) or bool(re.search(r"/|\.[a-zA-Z]{2,}$", given))  # noqa: PTH113 - for any text
    text = read_file(Path(given)).decode("utf-8-sig", "replace").strip() if is_file else given.strip()
    place = given if is_file else "--metric"
    lines = [(i, line.strip(' \t",;')) for i, line in enumerate(text.splitlines(), 1) if line.strip(' \t",;')]
    if text.startswith("[") or len(lines) == 1:
        lines = [(1, word) for word in re.split(r"[,;\s]+", text.strip("[]")) if word]
    elif lines and _HEADING.fullmatch(lines[0][1]):
        del lines[0]
    series = []
    for number, word in lines:
        try:
            series.append(float(word))
        except ValueError:
            raise SpecError(
                f"{brief(word, 40)!r} is not one number. "
                "Write 1.0,0.9,0.9, or a UTF-8 file of one column, with at most one line of heading.",
                place=f"{place}:{number}" if is_file else place,
            ) from None
    if not series:
        raise SpecError("there are no numbers in it. Give the values that the scheduler would see.", place=place)
    return series


metric_option = click.option(
    "--metric",
    metavar="VALUES|FILE",
    callback=lambda _context, _option, given: None if given is None else read_metric(given),
    help="For a plateau schedule: what it sees each time it is stepped.",
)
