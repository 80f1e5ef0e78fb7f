"""Shares work among the processor's cores. It pays where the work lets go of the interpreter's lock."""

import os
from collections.abc import Callable
from functools import cache
from itertools import pairwise
lazy from concurrent.futures import ThreadPoolExecutor


def in_shares(work: Callable[[int, int], object], items: int, threads: int | None) -> None:
    """Calls `work(begin, end)` on ranges that cover the items."""
    threads = min(threads or os.process_cpu_count() or 1, items)
    if threads <= 1:
        work(0, items)
        return
    shares = min(items, 8 * threads)  # more than threads, so that a busy core does not hold up the rest
    edges = pairwise(items * i // shares for i in range(shares + 1))
    list(_pool(threads, os.getpid()).map(lambda edge: work(*edge), edges))


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """One for each process, since a fork leaves the threads behind."""
    return ThreadPoolExecutor(threads)
