"""Spreading kernels, which release the GIL, over threads."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from math import ceil
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from joblib import effective_n_jobs
from numpy import concatenate, ndarray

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
    # ThreadPoolExecutor deadlocks if Ctrl-C lands while it holds one of its locks. Nothing that
    # these threads share needs a lock written in Python.
    turns = deque([*range(len(items)), *[None] * n_threads])  # None ends a thread.
    done = SimpleQueue[Any]()
    # Threads started by a thread also stop when it is told to.
    cancelled = [*getattr(_worker, "cancelled", []), threading.Event()]

    def work() -> None:
        _worker.cancelled = cancelled
        for turn in iter(turns.popleft, None):
            try:
                stop_if_cancelled()
                done.put({turn: (function(items[turn]), None)})
            except BaseException as error:
                done.put({turn: (None, error)})
                return

    threads = [threading.Thread(target=work, daemon=True) for _ in range(n_threads)]
    ready: dict[int, tuple[Any, BaseException | None]] = {}
    try:
        for thread in threads:
            thread.start()
        for turn in range(len(items)):
            while turn not in ready:
                with suppress(Empty):  # On Windows, Ctrl-C cannot break into an endless wait.
                    ready |= done.get(timeout=0.2)
            result, error = ready.pop(turn)
            if error is not None:
                raise error
            yield result
    finally:
        cancelled[-1].set()
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join()


def stop_if_cancelled() -> None:
    """End long work in a thread whose result is no longer awaited. Ctrl-C does not reach it."""
    if any(event.is_set() for event in getattr(_worker, "cancelled", [])):
        raise CancelledError


def slices(n_rows: int, step: int) -> list[slice]:
    """As scikit-learn's ``gen_batches``, whose checks take as long as a small prediction."""
    return [slice(i, i + step) for i in range(0, n_rows, step)]


def map_rows(
    function: Callable[[slice], ndarray], n_rows: int, n_jobs: int | None, step: int = 1024
) -> ndarray:
    """Stack ``function(rows)`` over slices of the rows, which keeps temporaries small."""
    if n_rows <= step:
        return function(slice(None))
    return concatenate(list(run_in_threads(function, slices(n_rows, step), n_jobs)))


def map_table(function: Callable[[ndarray], ndarray], X: ndarray, n_jobs: int | None) -> ndarray:
    """Stack ``function`` of parts of ``X``. Trees take a narrow table faster in long parts."""
    if len(X) <= 1024:
        return function(X)
    longest = min(2**14, max(1024, 2**20 // X.shape[1]))
    n_threads = effective_n_jobs(n_jobs or 1)
    n_parts = n_threads * ceil(len(X) / (n_threads * longest))
    return map_rows(lambda rows: function(X[rows]), len(X), n_jobs, ceil(len(X) / n_parts))
