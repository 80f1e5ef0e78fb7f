from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

import optlab
from optlab.plots.labels import parameter_names, title_of
from optlab.runs import Race, Run
from optlab_cli.options import COUNT, WholeNumber, device_option, dtype_options, format_option, spec_options
from optlab_cli.output import Format, cell, progress_bar, show
from optlab_cli.pictures import STILL, draw, file_option

PLOTS = "loss", "lr", "path", "params", "gradient", "update", "effective", "tune"
_TRACKED = "loss", "lr", "gradient_norm", "update_norm"
_PARAMETER_COLUMNS = {"table": 4, "csv": 1000}


def _plots(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> list[str]:
    return [click.Choice(PLOTS).convert(word.strip(), param, ctx) for text in texts for word in text.split(",")]


@click.command("run", epilog="Example: optlab run adam momentum rmsprop --problem beale --tune --plot path")
@click.argument("optimizers", nargs=-1, required=True, metavar="OPTIMIZER...")
@click.option("--problem", default="rosenbrock", show_default=True, metavar="SPEC", help="What to minimize.")
@click.option("--steps", type=COUNT, default=1000, show_default=True, help="The number of updates.")
@click.option("--schedule", multiple=True, metavar="SPEC", help="Drives the rate. Give several to race them.")
@click.option("--tune", is_flag=True, help="First find each one's best rate, and how wide its good range is.")
@click.option("--plot", "plots", multiple=True, metavar="KIND,...", callback=_plots, help=f"Of {', '.join(PLOTS)}.")
@file_option(*STILL, ".gif")
@click.option("--every", type=COUNT, help="Tabulate the trajectory, at every so many updates.")
@click.option("--seed", type=WholeNumber(least=0), default=0, help="Of the problem's noise.")
@click.option("--seeds", type=COUNT, default=1, help="Run this many seeds, and show their mean and range.")
@spec_options
@dtype_options
@device_option
@format_option
def command(plots: list[str], file: Path | None, every: int | None, output: Format, **options: Any) -> None:
    """Race optimizers, or schedules, on a problem; tabulate or plot what happens.

    A run that diverges is a result, not an error.
    """
    if "tune" in plots and not options["tune"]:
        raise optlab.SpecError("--plot tune shows what --tune finds. Add --tune.")
    if file and file.suffix.lower() == ".gif":
        plots = plots or ["path"]
        if "tune" in plots:
            raise optlab.SpecError("--plot tune does not move. Write it to a png, svg or pdf.")
    drawing = bool(file or (plots and output == "table"))
    with progress_bar() as progress:
        race = optlab.race(every=every, history=drawing, progress=progress, **options)
    if drawing:
        draw(race.picture(*plots), file, output)
    header, rows = _trajectories(race, output) if every else _results(race, output)
    show(output, header, rows, lambda: _document(race, bool(every)), [*_defaults_taken(options), *race.notes])


def _defaults_taken(options: dict[str, Any]) -> Iterator[str]:
    source = click.get_current_context().get_parameter_source
    if taken := [
        f"--{name} {options[name]}" for name in ("problem", "steps") if source(name) is ParameterSource.DEFAULT
    ]:
        yield f"by default, {' '.join(taken)}"


def _results(race: Race, output: Format) -> tuple[list[str], list[list[Any]]]:
    """CSV is for programs, so it has the specs in full and a column for each parameter."""
    job, records = race[0].job, []
    names = parameter_names(job.problem, _PARAMETER_COLUMNS["csv"])
    for run in race:
        record = {name: value for name, value in _summary(run).items() if name not in ("label", "best_loss")}
        if output == "csv":
            record |= zip(names, run.outcome.params[:, 0].tolist()[: len(names)], strict=True)
        else:
            record["optimizer"] = run.label
            for name in ("schedule", "lr", "good_from", "good_to"):  # the label has the first two
                record.pop(name, None)
            if run.tuning:
                record |= {"good rates": " to ".join(map(cell, run.tuning.good)), "decades": record.pop("decades")}
            elif job.problem.size <= _PARAMETER_COLUMNS["table"]:
                record |= {f"final {name}": value for name, value in zip(names, run.final_params, strict=True)}
        records.append(record)
    return list(records[0]), [list(record.values()) for record in records]


def _summary(run: Run) -> dict[str, Any]:
    summary: dict[str, Any] = {"optimizer": run.optimizer, "label": run.label}
    if run.schedule:
        summary["schedule"] = run.schedule
    summary |= {"final_loss": run.final_loss, "best_loss": run.best_loss}
    if run.job.trials > 1:
        summary["std"] = run.std
    summary["status"] = run.status
    if tuning := run.tuning:
        summary |= {"lr": tuning.lr, "good_from": tuning.good[0], "good_to": tuning.good[1], "decades": tuning.decades}
    return summary


def _trajectories(race: Race, output: Format) -> tuple[list[str], Iterator[list[Any]]]:
    problem, most = race[0].job.problem, _PARAMETER_COLUMNS.get(output, 0)
    names = parameter_names(problem, most) if problem.size <= most else []

    def rows() -> Iterator[list[Any]]:
        for run in race:
            columns = [run.history.step.tolist(), *(run.mean(quantity).tolist() for quantity in _TRACKED)]
            for column in columns[2:]:
                column[-1] = None  # no update follows the last
            columns += run.history.params[:, : len(names), 0].T.tolist()
            yield from ([run.label, *row] for row in zip(*columns, strict=True))

    return ["optimizer", "step", *_TRACKED, *names], rows()


def _document(race: Race, with_history: bool) -> dict[str, Any]:
    runs = [_summary(run) | {"final_params": run.outcome.params[:, 0]} for run in race]
    for entry, run in zip(runs, race, strict=True) if with_history else ():
        tracked = {quantity: run.mean(quantity) for quantity in _TRACKED}
        entry["history"] = {"step": run.history.step, **tracked, "params": run.history.params[:, :, 0]}
    return {"problem": title_of(race[0].job.problem), "steps": race[0].job.steps, "runs": runs}
