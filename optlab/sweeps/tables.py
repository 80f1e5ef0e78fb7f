"""The columns of a sweep's results."""

import json
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from optlab.engine.training import Scores
from optlab.specs.swept import is_number
from optlab.sweeps.batches import Batch
from optlab.sweeps.plans import Grid

_METADATA_KEY = b"optlab"
_CHUNK = 2**14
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
        block, trials, count = batch.block, batch.trials, len(batch.trials)
        return pa.table(
            {
                "trial": trials,
                "optimizer": _repeated(block.label, count),
                **{name: self._setting(batch, name) for name in self.types},
                "seed": block.seeds(trials) if block.grid.seeds > 1 else _repeated(block.grid.seed, count),
                "final_loss": scores.final_loss,
                "best_loss": scores.best_loss,
                "steps_to_target": _whole_numbers(scores.steps_to_target, count),
                "status": _status(scores.diverged),
            }
        )

    def _setting(self, batch: Batch, name: str) -> pa.Array:
        if name not in batch.block.names:
            return pa.nulls(len(batch.trials), self.types[name])
        values = batch.block.values(name, batch.trials)
        return self.items[name].take(values) if name in self.items else pa.array(values)


def _repeated(value: str | int | pa.Scalar, count: int) -> pa.ChunkedArray:
    """Its chunks share their memory."""
    chunk = pa.repeat(value, min(count, _CHUNK))
    return pa.chunked_array([chunk[: count - first] for first in range(0, count, _CHUNK)])


def _whole_numbers(values: NDArray[np.float64] | None, count: int) -> pa.ChunkedArray | pa.Array:
    """NaN is null."""
    if values is None:
        return _repeated(pa.scalar(None, pa.int64()), count)
    return pa.array(np.nan_to_num(values).astype(np.int64), mask=np.isnan(values))


def _status(diverged: NDArray[np.bool_]) -> pa.ChunkedArray:
    """Writing text out is slow, and trials diverge in long stretches; so chunks that are alike share their memory."""
    words = pa.array(["ok", "diverged"])
    chunk = cache(lambda flags: words.take(np.frombuffer(flags, np.int8)))
    return pa.chunked_array([chunk(diverged[i : i + _CHUNK].tobytes()) for i in range(0, len(diverged), _CHUNK)])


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
