"""Sends a sweep's tasks to a dask.distributed cluster, which gives a dead worker's tasks to another."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pickle import PicklingError
from typing import Any

lazy import cloudpickle  # type: ignore[import-untyped]
lazy import distributed

import optlab
from optlab.engine.devices import array_module
from optlab.sweeps.study import Answer, Task
from optlab.sweeps.workers import Workers
from optlab_schedules.errors import SpecError, brief

_SECONDS_TO_CONNECT = 3
_SECONDS_FOR_A_FIRST_WORKER = 10
_SECONDS_WITH_NO_WORKER = 60


def _guarded(function: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
    """A call that is unpacked only where optlab has this version. Elsewhere it answers with what is there instead.

    The inner function travels by value, so the scheduler needs no optlab, and a worker that joins late is checked too.
    """
    version, call = optlab.__version__, cloudpickle.dumps((function, arguments))

    def attempt() -> Any:
        import pickle

        try:
            import optlab
        except ImportError:
            return "no optlab"
        if (found := getattr(optlab, "__version__", "of an unknown version")) != version:
            return f"optlab {found}"
        function, arguments = pickle.loads(call)
        return function(*arguments)

    return attempt


def _check_device(device: str) -> None:
    array_module(device)


class Cluster:
    def __init__(self, client: Any, address: str, threads: int) -> None:
        self._client, self._address, self._threads = client, address, threads
        self._room, self._counted, self._staffed = 1, -1e9, time.monotonic()

    def check(self, device: str) -> None:
        try:
            self._client.wait_for_workers(1, timeout=_SECONDS_FOR_A_FIRST_WORKER)
        except TimeoutError:
            raise self._unstaffed() from None
        for worker, answer in self._client.run(_guarded(_check_device, device), on_error="return").items():
            if isinstance(answer, str):
                raise self._other_version(f"the worker at {worker}", answer)
            if isinstance(answer, SpecError):
                raise SpecError(answer.message, place=f"the worker at {worker}")

    def room(self) -> int:
        """Workers come and go, so they are counted every second."""
        if (now := time.monotonic()) - self._counted > 1:
            if self._client.status != "running":
                raise self._lost()
            threads = self._client.scheduler_info(n_workers=0).get("total_threads", 0)
            if not threads and now - self._staffed > _SECONDS_WITH_NO_WORKER:
                raise self._unstaffed()
            self._room, self._counted, self._staffed = (
                threads + threads // 2 + 1,
                now,
                now if threads else self._staffed,
            )
        return self._room

    def submit(self, task: Task) -> Future[Answer]:
        try:
            attempt = _guarded(task.run, self._threads)
        except (TypeError, PicklingError) as error:
            raise SpecError(f"this sweep cannot be sent to a cluster: {error}. Run it here.") from None
        if self._client.status != "running":
            raise self._lost()
        remote, local = self._client.submit(attempt, pure=False), Future[Answer]()

        def settle(_: Any) -> None:
            try:
                local.set_result(self._outcome(remote))
            except Exception as error:
                local.set_exception(error)

        remote.add_done_callback(settle)
        return local

    def under_way(self) -> int:
        return 0

    def _outcome(self, remote: Any) -> Answer:
        if remote.cancelled():
            raise self._lost()
        try:
            answer: Answer | str = remote.result()
        except distributed.KilledWorker:
            raise SpecError(
                "one batch of trials has killed worker after worker. Give the workers more memory.", place=self._address
            ) from None
        except OSError, distributed.CancelledError:
            raise self._lost() from None
        if isinstance(answer, str):
            raise self._other_version("a worker", answer)
        return answer

    def _other_version(self, worker: str, found: str) -> SpecError:
        return SpecError(
            f"{worker} has {found}, and this is version {optlab.__version__}. Install the same on every worker.",
            place=self._address,
        )

    def _unstaffed(self) -> SpecError:
        return SpecError(f"the scheduler has no workers. Start one with `dask worker {self._address}`.")

    def _lost(self) -> SpecError:
        return SpecError("the connection to the scheduler is lost. Start it again.", place=self._address)


@contextmanager
def working_on(address: str, device: str, threads: int | None) -> Iterator[Workers]:
    try:
        connect = distributed.Client
    except ImportError:
        raise SpecError(
            "--cluster needs dask.distributed, which is not installed. "
            "In optlab's folder, run `pip install '.[cluster]'`."
        ) from None
    if not address.rpartition(":")[2].isdecimal():
        raise SpecError(f"{brief(address)!r} is no scheduler's address. Write tcp://HOST:PORT.")
    try:
        client = connect(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise SpecError(
            f"cannot reach a scheduler there ({brief(str(error.__cause__ or error).rpartition('>: ')[2], 100)}). "
            "Check the address, or start one with `dask scheduler`.",
            place=brief(address),
        ) from None
    try:
        cluster = Cluster(client, address, threads or 1)
        cluster.check(device)
        yield cluster
    finally:
        client.close()
