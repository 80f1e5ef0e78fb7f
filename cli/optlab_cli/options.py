"""Options that several commands share. Each arrives under the name of the keyword that the API has for it."""

from collections.abc import Callable
from typing import Any

import click

import optlab
from optlab.specs.reader import read_value
from optlab_schedules.errors import brief

type Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def combined(*decorators: Decorator) -> Decorator:
    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


class WholeNumber(click.ParamType[int]):
    """As people write counts: 1000, 1_000, 1e6, 10**9."""

    name = "n"

    def __init__(self, least: int = 1) -> None:
        self.least = least

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        number = read_value(value) if isinstance(value, str) else value
        if type(number) not in (int, float) or not self.least <= number <= 2**53 or number % 1:
            self.fail(f"{brief(str(value))!r} is not a whole number from {self.least} to 2**53.", param, ctx)
        return int(number)


def assignments(texts: tuple[str, ...], option: str) -> dict[str, str]:
    """NAME=VALUE options, by name."""
    found: dict[str, str] = {}
    for text in texts:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not (name and equals and value):
            raise optlab.SpecError(f"{option} {brief(text)} is not NAME=VALUE. Write it as in {option} momentum=0.9.")
        if name in found:
            raise optlab.SpecError(f"{option} {name} is given twice. Keep one.")
        found[name] = value
    return found


def _overrides(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> optlab.Overrides:
    return optlab.Overrides({name: read_value(text) for name, text in assignments(texts, "--set").items()})


COUNT = WholeNumber()

format_option = click.option(
    "--format",
    "output",
    type=click.Choice(["table", "csv", "json"], case_sensitive=False),
    default="table",
    help="How to print the result.",
)
steps_option = click.option("--steps", type=COUNT, help="The run's length, in updates.")
schedule_option = click.option("--schedule", metavar="SPEC", help="The schedule that drives the rate.")
device_option = click.option("--device", default="cpu", metavar="cpu|cuda[:N]", help="NumPy, or CuPy on a GPU.")
spec_options = combined(
    click.option("--lr", type=float, help="The optimizer's rate; also binds the name lr."),
    click.option(
        "--set",
        "overrides",
        multiple=True,
        metavar="NAME=VALUE",
        callback=_overrides,
        help="Bind a free name, a config's dotted key, or a keyword of the call.",
    ),
    click.option("--steps-per-epoch", type=COUNT, help="Converts a schedule that counts epochs."),
    click.option("--stepped", type=click.Choice(["update", "epoch"]), help="When the loop advances the schedule."),
    click.option("--ticks-per-update", type=COUNT, help="How many times it does so at once."),
    click.option("--dataset-size", type=COUNT, help="Training examples, for a config that gives only epochs."),
    click.option("--processes", type=COUNT, help="Data-parallel processes, likewise."),
    click.option("--stack", metavar="NAME", help="The stack that a config belongs to, if it is not recognised."),
)
_DTYPE = click.Choice(["float64", "float32", "float16", "bfloat16"])
dtype_options = combined(
    click.option("--dtype", type=_DTYPE, help="The parameters' type.  [default: float64, or a file's own]"),
    click.option("--state-dtype", type=_DTYPE, help="The slots' type, if it differs."),
    click.option("--compute-dtype", type=_DTYPE, help="The type of the arithmetic, if it differs."),
)
