"""Hands out batches that take about a second each, so that little is lost to a kill."""

from collections.abc import Iterator
from dataclasses import dataclass

from optlab.sweeps.batches import Batch

_SECONDS = 0.9
_GROWTH = 8


@dataclass
class Pace:
    """A job's time is a fixed cost plus so much a trial. Where the fixed cost is high, as in very long runs, small
    jobs would only repeat it; so a job may always take twice as long as the quickest one, or four times if even
    that one is too slow to keep the promise of a part every two seconds."""

    trials: int
    quickest: tuple[float, int] | None = None
    """Seconds, and trials."""

    def observe(self, trials: int, seconds: float) -> None:
        is_first = self.quickest is None
        least, fewest = self.quickest = min(self.quickest or (seconds, trials), (seconds, trials))
        if is_first and seconds > _SECONDS / 2:
            return  # it may have waited for the compiler, so time it again
        allowed = max(_SECONDS, least * (2 if least < 2 else 4))
        if trials > fewest:
            fitting = fewest + (trials - fewest) * (allowed - least) / max(seconds - least, 1e-9)
        else:
            fitting = trials * allowed / max(seconds, 1e-9)
        wanted = max(int(min(fitting, _GROWTH * trials)), 1)
        self.trials = wanted if seconds > allowed else max(wanted, self.trials)


class Queue:
    def __init__(self, batches: Iterator[Batch], steps: int, *, paced: bool) -> None:
        self._batches, self._steps, self._paced = batches, steps, paced
        self._ahead: list[Batch] = []
        self._paces: dict[tuple[str, int], Pace] = {}

    def take(self) -> Batch | None:
        batch = self._ahead.pop() if self._ahead else next(self._batches, None)
        if batch is None:
            return None
        batch, rest = batch.cut(min(batch.most, self._pace(batch).trials) if self._paced else batch.most)
        self.put_back([rest] if rest.trials.size else [])
        return batch

    def put_back(self, batches: list[Batch]) -> None:
        self._ahead += reversed(batches)

    def timed(self, batch: Batch, seconds: float) -> None:
        self._pace(batch).observe(len(batch.trials), seconds)

    def _pace(self, batch: Batch) -> Pace:
        # The first job is so small that its time is mostly the fixed cost.
        first = max(min(2**10, 2**24 // self._steps) // batch.size, 1)
        return self._paces.setdefault((batch.block.label, batch.size), Pace(first))
