"""What a run and a race give back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from optlab.engine.loop import Job
from optlab.engine.training import History, Outcome
from optlab_schedules.errors import SpecError
lazy from optlab.plots.charts import Picture
lazy from optlab.plots.runs import picture_of
lazy from optlab.runs.tuning import Tuning


class Drawn:
    """Has the pictures of `optlab run`, and draws itself in a notebook."""

    def _runs(self) -> Sequence[Run]:
        raise NotImplementedError

    def picture(self, *kinds: str) -> Picture:
        """Panels of these kinds; by default the loss, beside the tuning or a two-dimensional path."""
        return picture_of(self._runs(), kinds)

    def plot(self, ax: Any = None, *, kind: str = "loss") -> Any:
        """Draw on matplotlib axes, or on a new figure. Returns the axes."""
        return self.picture(kind).plot(ax)

    def _repr_png_(self) -> bytes | None:
        return self.picture()._repr_png_() if self._runs()[0].outcome.history else None


@dataclass(frozen=True, eq=False, repr=False)
class Run(Drawn):
    """One optimizer on one problem, once for each seed."""

    optimizer: str
    schedule: str | None
    label: str
    job: Job
    outcome: Outcome
    tuning: Tuning | None = None
    notes: tuple[str, ...] = ()

    @property
    def final_loss(self) -> float:
        """After the last update; the mean over seeds."""
        with np.errstate(all="ignore"):
            return float(self.outcome.final_loss.mean())

    @property
    def std(self) -> float:
        """Of the final loss over seeds. As in a sweep, it divides by their number."""
        losses = self.outcome.final_loss
        with np.errstate(all="ignore"):  # about one of them, so that equal losses give exactly 0
            return float((losses - losses[0]).std())

    @property
    def best_loss(self) -> float:
        """The lowest along the way; the mean over seeds."""
        with np.errstate(all="ignore"):
            return float(self.outcome.best_loss.mean())

    @property
    def final_params(self) -> list[float]:
        """Flat, for the first seed."""
        params: list[float] = self.outcome.params[:, 0].tolist()
        return params

    @property
    def status(self) -> Literal["ok", "diverged"]:
        return "diverged" if self.outcome.diverged.any() else "ok"

    @property
    def history(self) -> History:
        """`step`, `loss`, `lr`, `gradient_norm`, `update_norm` and `params`, with the seeds along the last axis."""
        if self.outcome.history is None:
            raise SpecError("this run kept no history. Run it without history=False.")
        return self.outcome.history

    def mean(self, quantity: str) -> NDArray[np.float64]:
        """One of the history's quantities, as the mean over seeds."""
        with np.errstate(all="ignore"):
            return np.asarray(getattr(self.history, quantity).mean(axis=-1))

    def _runs(self) -> Sequence[Run]:
        return [self]

    def __repr__(self) -> str:
        return f"<Run {self.label}: {self.status}, loss {self.final_loss:.6g} after {self.job.steps} steps>"


@dataclass(frozen=True, eq=False)
class Race(Drawn):
    """Runs on the same problem, with the same noise, in the order given."""

    runs: Sequence[Run]

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(text for run in self for text in run.notes))

    def __iter__(self) -> Iterator[Run]:
        return iter(self.runs)

    def __len__(self) -> int:
        return len(self.runs)

    def __getitem__(self, i: int) -> Run:
        return self.runs[i]

    def _runs(self) -> Sequence[Run]:
        return self.runs
