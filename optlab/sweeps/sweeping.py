from typing import Any

import numpy as np

from optlab.optimizers import Optimizer
from optlab.problems.problem import Problem
from optlab.specs.overrides import Overrides
from optlab.specs.sources import Source
from optlab.specs.swept import Split
from optlab.sweeps.axes import read_axis
from optlab.sweeps.batches import batches
from optlab.sweeps.effects import make_plan
from optlab.sweeps.plans import Grid
from optlab.sweeps.study import Study
from optlab.sweeps.tables import Columns, in_order
from optlab_schedules import Schedule


def sweep(optimizers: Any, problem: Any = "rosenbrock", *, grid: Any, steps: int = 1000, schedule: Any = None, overrides: Any = None, seed: int = 0, seeds: int = 1, dtype: Any = None, state_dtype: Any = None, compute_dtype: Any = None, device: str = "cpu", target: Any = None, progress: Any = None, **options: Any) -> Any:
    specs = [s if isinstance(s, Optimizer) else Source.of(s) for s in (optimizers if isinstance(optimizers, list | tuple) else [optimizers])]
    precision = {k: v for k, v in {"state": state_dtype, "compute": compute_dtype}.items() if v}
    study = Study({s.name: s for s in specs}, problem if isinstance(problem, Problem) else Source.of(problem), schedule if isinstance(schedule, Schedule | None) else Source.of(schedule), steps, Overrides.of(overrides).values, options, precision, dtype or "float64", device, target)
    plan = make_plan(study, Grid({n: read_axis(n, v) for n, v in grid.items()}, 1, seed, seeds))
    pending, tables, columns = list(batches(plan, np.arange(plan.trials))), [], Columns(plan.grid)
    while pending:
        batch = pending.pop()
        try:
            tables.append(columns.rows(batch, plan.task(batch.block, batch.trials).run(None)))
        except Split as split:
            pending += batch.split(split.labels)
    return in_order(tables)
