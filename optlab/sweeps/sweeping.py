"""Runs every combination of some settings, and resumes where an earlier run stopped."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from functools import lru_cache
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pyarrow as pa

from optlab.optimizers import Optimizer
from optlab.problems.problem import Problem, about_seeds
from optlab.specs.sources import Source, Spec, holding_files
from optlab.sweeps.batches import Batch, batches
from optlab.sweeps.definitions import definition_of
from optlab.sweeps.folders import FORMAT, claimed, folder_path
from optlab.sweeps.options import Optimizers, SweepOptions, checked_options, plan_for
from optlab.sweeps.pacing import Queue
from optlab.sweeps.plans import Plan
from optlab.sweeps.results import Results
from optlab.sweeps.tables import with_definition
from optlab.sweeps.workers import Workers, work_through, working_here
from optlab_schedules.errors import SpecError
lazy from optlab.sweeps.cluster import working_on
lazy from optlab.sweeps.files import describes_a_sweep, with_file

type Planned = Callable[[], Iterator[tuple[range, list[Batch]]]]

_NOTES_KEPT = 20
_WINDOWS_IN_MEMORY = 8  # with no parts to write, a job may span several


def sweep(
    optimizers: Optimizers,
    problem: Spec | Problem | None = None,
    grid: Mapping[str, Any] | None = None,
    *,
    load: bool = True,
    **options: Unpack[SweepOptions],
) -> pa.Table:
    """Train each optimizer on the problem with every combination of the grid's values. Returns a row per trial.

    `optimizers` is a spec, a list of them, or a sweep file. `grid` maps names, as `overrides` does, to a collection
    of values or to text such as "geomspace(1e-4, 1, 50)" or "loguniform(1e-4, 1)". With `out`, trials are saved in
    that folder as they finish, and the same call runs only those that it lacks. `load=False` then leaves the rows
    there, for sweeps that do not fit in memory. The table's metadata holds the sweep's definition and notes.
    """
    given = sweep_options(optimizers, problem=problem, grid=grid, **options)
    with holding_files() as files:
        return _sweep(given, files, load)


def _sweep(given: Mapping[str, Any], files: Mapping[Path, bytes], load: bool) -> pa.Table:
    """`files` fills with those that the specs draw on."""
    plan, path = plan_for(given), folder_path(given["out"]) if "out" in given else None
    planned = _planner(plan, 1 if path else _WINDOWS_IN_MEMORY)
    notes = _rehearse(plan, planned, thoroughly=path is not None)
    definition, place = definition_of(plan, FORMAT, notes, files, whole=False), (plan.study.device, given.get("jobs"))
    with (
        working_on(given["cluster"], *place) if "cluster" in given else working_here(*place) as workers,
        claimed(path, definition_of(plan, FORMAT, notes, files, whole=True)) if path else nullcontext() as folder,
    ):
        damaged = folder.set_aside_damaged() if folder else []
        notes += [f"{name} is damaged, so its trials are run again" for name in damaged]
        results = Results(plan, definition, folder)
        if results.saved:
            notes.append(f"{results.saved:,} of the {plan.trials:,} trials were in {path} already")
        queue = Queue(_missing(planned, results), plan.study.steps, paced=bool(path) or "cluster" in given)
        try:
            _finish(plan, queue, workers, results, given.get("progress"))
        except (SpecError, KeyboardInterrupt) as error:
            if path:
                error.add_note(f"{results.saved:,} of {plan.trials:,} trials are saved; the same command runs the rest")
            raise
        table = results.table() if load or not path else pa.table({})
    return with_definition(table, definition | {"notes": notes})


def sweep_options(optimizers: Optimizers, **options: Any) -> dict[str, Any]:
    """The keywords of `sweep` that are not None, checked; with those of a sweep file, if that is what is given."""
    specs: Sequence[Any] = optimizers if isinstance(optimizers, list | tuple) else [optimizers]
    sources = [spec if isinstance(spec, Optimizer) else Source.of(spec) for spec in specs]
    given = checked_options({name: value for name, value in options.items() if value is not None})
    for source in sources:
        if isinstance(source, Source) and not isinstance(source.content, str) and describes_a_sweep(source):
            if len(sources) > 1:
                raise SpecError(
                    "this file describes a whole sweep. List the other optimizers in it.", place=source.name
                )
            return with_file(source, given)
    return given | {"optimizers": sources}


def _planner(plan: Plan, together: int) -> Planned:
    """Goes through the windows and their batches. The last are kept, so a sweep of one window is planned once."""
    batches_in = lru_cache(maxsize=1)(lambda window: list(batches(plan, window)))
    return lambda: ((window, batches_in(window)) for window in plan.windows(together))


def _rehearse(plan: Plan, planned: Planned, *, thoroughly: bool) -> list[str]:
    """Bind every trial, so that a bad value is refused before any work. Returns the notes."""
    notes = dict.fromkeys(plan.notes)
    for _, planned_batches in planned():
        for batch in planned_batches:
            notes |= dict.fromkeys(batch.notes if len(notes) < _NOTES_KEPT else ())
    if thoroughly or len(plan.blocks) > 1:
        for block in plan.blocks:
            plan.task(block, np.array([block.first])).try_one_step()
    if problem := plan.study.built_problem:
        notes |= dict.fromkeys(about_seeds(problem, plan.grid.seeds))
    return list(notes)


def _missing(planned: Planned, results: Results) -> Iterator[Batch]:
    for window, left in planned():
        if not (missing := results.missing(window)).all():
            left = [batch.only(missing[batch.trials - window.start]) for batch in left]
        yield from (batch for batch in left if batch.trials.size)


def _finish(
    plan: Plan, queue: Queue, workers: Workers, results: Results, progress: Callable[[float, float], None] | None
) -> None:
    def tick(under_way: int) -> None:
        results.save_if_due()
        if progress:
            progress(results.finished * plan.study.steps + under_way, plan.trials * plan.study.steps)

    try:
        work_through(plan, queue, workers, results.keep, tick)
    finally:
        results.save()
