"""Where finished trials go: into memory, or into a folder."""

import time
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from optlab.engine.training import Scores
from optlab.sweeps.batches import Batch
from optlab.sweeps.definitions import Definition
from optlab.sweeps.folders import Folder
from optlab.sweeps.plans import Plan
from optlab.sweeps.tables import Columns, in_order, with_definition
from optlab_schedules.errors import SpecError

_SECONDS_BETWEEN_PARTS = 1.0


class Results:
    def __init__(self, plan: Plan, definition: Definition, folder: Folder | None) -> None:
        self._plan, self._folder, self._columns = plan, folder, Columns(plan.grid)
        self._definition = definition
        self._unsaved: defaultdict[int, list[pa.Table]] = defaultdict(list)
        self._saved_at = time.monotonic()
        self._earlier = folder.parts() if folder else {}
        self.saved = sum(len(trials) for window in self._earlier for trials in self._earlier_trials(window))
        self.finished = self.saved

    def missing(self, window: range) -> NDArray[np.bool_]:
        """For each trial of the window, whether no earlier run has saved it."""
        missing = np.ones(len(window), bool)
        for trials in self._earlier_trials(window.start // self._plan.window):
            missing[trials - window.start] = False
        return missing

    def _earlier_trials(self, window: int) -> Iterator[NDArray[np.int64]]:
        for part in self._earlier.get(window, ()):
            if self._folder and (rows := self._folder.read(part, ["trial"])):
                yield rows["trial"].to_numpy()

    def keep(self, batch: Batch, scores: Scores) -> None:
        self._unsaved[int(batch.trials[0]) // self._plan.window].append(self._columns.rows(batch, scores))
        self.finished += len(batch.trials)

    def save_if_due(self) -> None:
        if (
            time.monotonic() - self._saved_at >= _SECONDS_BETWEEN_PARTS
            or self.finished - self.saved >= self._plan.window
        ):
            self.save()

    def save(self) -> None:
        while self._folder and self._unsaved:
            self._saved_at = time.monotonic()
            rows = in_order(self._unsaved.pop(min(self._unsaved)))  # taken out first, so never written twice
            self._folder.write(with_definition(rows, self._definition))
            self.saved += len(rows)

    def table(self) -> pa.Table:
        if folder := self._folder:
            tables = [rows for parts in folder.parts().values() for part in parts if (rows := folder.read(part))]
        else:
            tables = [rows for window in self._unsaved.values() for rows in window]
        if sum(map(len, tables)) != self._plan.trials:
            raise SpecError("parts were changed or removed while the sweep ran. Run it again to redo their trials.")
        return in_order(tables)
