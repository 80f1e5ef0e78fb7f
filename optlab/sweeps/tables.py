"""The columns of a sweep's results."""

import json
from typing import Any

import numpy as np
import pyarrow as pa

from optlab.specs.swept import is_number
from optlab.sweeps.batches import Batch
from optlab.sweeps.plans import Grid
from optlab.sweeps.study import Scores

_METADATA_KEY = b"optlab"
FIXED_COLUMNS = ("trial", "optimizer", "seed", "final_loss", "best_loss", "steps_to_target", "status")


class Columns:
    """Types come from the whole grid, so that all parts agree. A name that an optimizer lacks is null there."""

    def __init__(self, grid: Grid) -> None:
        self.items = {name: _typed(axis.items) for name, axis in grid.axes.items() if axis.items}
        self.types = {
            name: self.items[name].type if name in self.items else pa.array(grid.values(name, np.arange(1))).type
            for name in grid.axes
        }

    def rows(self, batch: Batch, scores: Scores) -> pa.Table:
        block, trials, reached = batch.block, batch.trials, scores["steps_to_target"]
        return pa.table(
            {
                "trial": trials,
                "optimizer": pa.repeat(block.label, len(trials)),
                **{name: self._setting(batch, name) for name in self.types},
                "seed": block.seeds(trials),
                "final_loss": scores["final_loss"],
                "best_loss": scores["best_loss"],
                "steps_to_target": pa.array(np.nan_to_num(reached).astype(np.int64), mask=np.isnan(reached)),
                "status": pa.array(["ok", "diverged"]).take(scores["diverged"].astype(np.int8)),
            }
        )

    def _setting(self, batch: Batch, name: str) -> pa.Array:
        if name not in batch.block.names:
            return pa.nulls(len(batch.trials), self.types[name])
        values = batch.block.values(name, batch.trials)
        return self.items[name].take(values) if name in self.items else pa.array(values)


def _typed(items: tuple[Any, ...]) -> pa.Array:
    """Flags, text, and tuples of numbers keep their types. A mixture, such as None and 1.0, is kept as text."""
    if all(isinstance(item, tuple) and item and all(map(is_number, item)) for item in items):
        return pa.array([[float(number) for number in item] for item in items])
    return pa.array(items if all(isinstance(item, bool) for item in items) else [str(item) for item in items])


def with_definition(table: pa.Table, definition: dict[str, Any]) -> pa.Table:
    return table.replace_schema_metadata({_METADATA_KEY: json.dumps(definition)})


def definition_in(table: pa.Table) -> dict[str, Any]:
    return dict(json.loads((table.schema.metadata or {}).get(_METADATA_KEY, "{}")))


def in_order(tables: list[pa.Table]) -> pa.Table:
    table = pa.concat_tables(tables)
    trials = table["trial"].to_numpy()
    return table if (trials[1:] > trials[:-1]).all() else table.take(np.argsort(trials, kind="stable"))
