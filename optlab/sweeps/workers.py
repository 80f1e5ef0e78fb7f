"""Runs the queue's batches and passes on their results."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Protocol

from optlab.engine.devices import array_module
from optlab.engine.training import Scores
from optlab.sweeps.batches import Batch
from optlab.sweeps.pacing import Queue
from optlab.sweeps.plans import Plan
from optlab.sweeps.study import Answer, Finished, Task

_TICK_SECONDS = 0.1


class Workers(Protocol):
    def room(self) -> int:
        """How many tasks may be under way at once."""

    def submit(self, task: Task) -> Future[Answer]: ...

    def under_way(self) -> int:
        """The trial-steps that unfinished tasks are known to have done."""


class Here:
    """One job at a time, which the engine spreads over the cores. The caller's thread stays free to save parts."""

    def __init__(self, pool: ThreadPoolExecutor, threads: int | None) -> None:
        self._pool, self._threads, self._done = pool, threads, 0
        self.stopped = threading.Event()

    def room(self) -> int:
        return 1

    def submit(self, task: Task) -> Future[Answer]:
        def heard(steps: int) -> None:
            if self.stopped.is_set():
                raise CancelledError
            self._done += steps * len(task.job.seeds)

        self._done = 0
        return self._pool.submit(task.run, self._threads, heard)

    def under_way(self) -> int:
        return self._done


@contextmanager
def working_here(device: str, threads: int | None) -> Iterator[Workers]:
    array_module(device)
    with ThreadPoolExecutor(1) as pool:
        here = Here(pool, threads)
        try:
            yield here
        finally:
            here.stopped.set()


def work_through(
    plan: Plan, queue: Queue, workers: Workers, keep: Callable[[Batch, Scores], None], tick: Callable[[int], None]
) -> None:
    """`tick` is called several times a second, with the trial-steps of the work under way."""
    running: dict[Future[Answer], Batch] = {}
    while True:
        while len(running) < workers.room() and (batch := queue.take()):
            running[workers.submit(plan.task(batch.block, batch.trials, batch.bound))] = batch
        tick(workers.under_way() if running else 0)
        if not running:
            return
        done = wait(running, _TICK_SECONDS, FIRST_COMPLETED).done
        for future in sorted(done, key=lambda future: future.exception() is not None):  # keep what can be kept
            batch, answer = running.pop(future), future.result()
            if isinstance(answer, Finished):
                queue.timed(batch, answer.seconds)
                keep(batch, answer.scores)
            else:
                queue.put_back(batch.split(answer))
