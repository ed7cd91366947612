"""Spreading kernels, which release the GIL, over threads."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from typing import TypeVar

import numpy as np
from joblib import effective_n_jobs

Item = TypeVar("Item")
Result = TypeVar("Result")

_worker = threading.local()


def run_in_threads(
    function: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None
) -> Iterator[Result]:
    """Yield ``function(item)`` in order. An error or Ctrl-C leaves no thread running."""
    n_threads = 1 if n_jobs is None else min(effective_n_jobs(n_jobs), len(items))
    if n_threads <= 1:
        yield from map(function, items)
        return
    # A pool within a pool also stops when the outer one does.
    cancelled = [*getattr(_worker, "cancelled", []), threading.Event()]
    pool = ThreadPoolExecutor(
        n_threads, initializer=setattr, initargs=(_worker, "cancelled", cancelled)
    )
    try:
        futures = deque(pool.submit(function, item) for item in items)
        while futures:
            # On Windows, Ctrl-C cannot break into a wait that has no time limit.
            if wait([futures[0]], timeout=0.2).done:
                yield futures.popleft().result()
    finally:
        cancelled[-1].set()
        pool.shutdown(cancel_futures=True)


def stop_if_cancelled() -> None:
    """End long work in a thread whose result is no longer awaited. Ctrl-C does not reach it."""
    if any(event.is_set() for event in getattr(_worker, "cancelled", [])):
        raise CancelledError


def map_rows(
    function: Callable[[slice], np.ndarray], n_rows: int, n_jobs: int | None, step: int = 1024
) -> np.ndarray:
    """Stack ``function(rows)`` over slices of the rows, which keeps temporaries small."""
    if n_rows <= step:
        return function(slice(None))
    slices = [slice(i, i + step) for i in range(0, n_rows, step)]
    return np.concatenate(list(run_in_threads(function, slices, n_jobs)))
