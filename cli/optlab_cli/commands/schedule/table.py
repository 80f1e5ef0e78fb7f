from typing import Any

import click

import optlab
from optlab.plots.overlays import Overlay, Table
from optlab_cli.metrics import metric_option
from optlab_cli.options import COUNT, WholeNumber, format_option, spec_options, steps_option
from optlab_cli.output import Format, show


def _steps(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> list[Any] | None:
    words = [word.strip() for text in texts for word in text.removesuffix(",").split(",")]
    return ["last" if w.lower() == "last" else WholeNumber(least=0).convert(w, param, ctx) for w in words] or None


@click.command(
    "table", epilog="Example: optlab schedule table 'cosine(lr=3e-4, warmup=500)' --steps 1e4 --at 0,500,last"
)
@click.argument("specs", nargs=-1, required=True, metavar="SPEC...")
@steps_option
@click.option("--at", multiple=True, metavar="N,N,last", callback=_steps, help="Updates to show, counted from 0.")
@click.option("--every", type=COUNT, help="Show every so many updates.")
@metric_option
@spec_options
@format_option
def command(specs: tuple[str, ...], at: list[Any] | None, every: int | None, output: Format, **options: Any) -> None:
    """Print the rate that each SPEC applies: by default at evenly spaced updates, and the last."""
    shown = optlab.overlay(specs, **options)
    table = shown.table(at, every)
    lone = len(specs) == 1 and not shown.schedules[0].groups
    names = [c.quantity if lone else c.label + ", momentum" * (c.quantity == "momentum") for c in table.columns]
    rows = zip(table.steps.tolist(), *(values.tolist() for values in table.values), strict=True)
    show(output, [shown.unit, *names], rows, lambda: _document(shown, table), table.notes)


def _document(shown: Overlay, table: Table) -> dict[str, Any]:
    """An entry for each spec. Where there are parameter groups it has the first one's values, and lists them all."""
    entries = []
    values = iter(table.values)
    for each in shown.schedules:
        groups = [
            {"lr": next(values)} | ({} if group.momentum is None else {"momentum": next(values)})
            for group in each.groups or [each]
        ]
        entries.append({"name": each.name, **groups[0]} | ({"groups": groups} if each.groups else {}))
    return {"steps": table.steps, "unit": shown.unit, "schedules": entries}
