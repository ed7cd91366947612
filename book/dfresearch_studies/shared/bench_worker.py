"""One contestant of a benchmark, run as a script with the argument JOB in its own environment.

JOB is JSON. Its "work" is "fit" or "predict". After a warm-up the worker answers with an
empty line of JSON, and then does and measures the work once for each line that it reads.
"""

from __future__ import annotations

import contextlib
import importlib.util
import json
import os
import re
import runpy
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

Job = dict[str, Any]
Answers = Iterator[dict[str, float]]


def resident() -> dict[str, float]:
    """Give VmRSS (now) and VmHWM (the peak) in MiB, on Linux only.

    getrusage will not do: its peak includes that of the process which started this one.
    """
    status = Path("/proc/self/status")
    found = re.findall(r"(VmRSS|VmHWM):\s*(\d+)", status.read_text()) if status.exists() else []
    return {name: int(kib) / 1024 for name, kib in found}


def watch_memory() -> Callable[[], dict[str, float]]:
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")  # Forget the peak of the imports.
    baseline = resident().get("VmRSS")

    def read() -> dict[str, float]:
        peak = resident().get("VmHWM")
        return {"peak_mib": peak, "added_mib": peak - baseline} if peak and baseline else {}

    return read


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, dict[str, float]]:
    """Give the result of a call, and the CPU "seconds" and the "wall" time that it took."""
    cpu, wall = time.process_time(), time.perf_counter()
    result = function(*arguments)
    return result, {"seconds": time.process_time() - cpu, "wall": time.perf_counter() - wall}


def _accuracy(contestant: Any, X: Any, y: np.ndarray) -> float:
    """Give the share of right classes or, in regression, R²."""
    answers = contestant.predict(X)
    if contestant.regression:
        return float(1 - np.mean((answers - y) ** 2) / np.var(y))
    return float(np.mean(answers.argmax(axis=1) == y))


def _fit(kind: Any, job: Job, X: Any, y: Any, X_test: Any, y_test: Any) -> Answers:
    kind(job | {"n_trees": 1}).fit(X[: job["n_warm"]], y[: job["n_warm"]])
    memory = watch_memory()
    yield {}
    contestant = kind(job)
    figures = timed(contestant.fit, X, y)[1] | memory()
    accuracy = _accuracy(contestant, X_test, y_test)
    yield figures | {"accuracy": accuracy, "leaves": contestant.count_leaves()}
    del contestant
    while True:
        yield timed(kind(job).fit, X, y)[1]


def _predict(kind: Any, job: Job, X: Any, y: Any, X_test: Any, y_test: Any) -> Answers:
    contestant = kind(job)
    contestant.fit(X, y)
    path = Path(job["name"])
    contestant.save(path)
    fixed = {"size_mb": path.stat().st_size / 1e6, "leaves": contestant.count_leaves()}
    contestant = kind(job)
    contestant.load(path)
    predict = contestant.predict
    batch = X_test.take(np.arange(10_000) % len(X_test), axis=0)
    rows = [batch[i : i + 1] for i in range(500)]  # Not one row again and again: caches learn it.
    predict(batch)
    fixed["accuracy"] = _accuracy(contestant, X_test, y_test)
    once = min(timed(predict, row)[1]["seconds"] for row in rows[:3])
    n_rows = int(np.clip(0.03 / max(once, 1e-6), 3, len(rows)))
    yield {}
    while True:
        singly = timed(lambda: [predict(row) for row in rows[:n_rows]])[1]["seconds"]
        yield fixed | timed(predict, batch)[1] | {"row_microseconds": 1e6 * singly / n_rows}


def _read(path: Path) -> Any:
    if path.with_suffix(".npy").exists():
        return np.load(path.with_suffix(".npy"))
    import pandas as pd

    return pd.read_csv(path.with_suffix(".csv"))


def main(job: Job) -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever a library prints stays out of the answers.
    kind = runpy.run_path(job["libraries"])["LIBRARIES"].get(job["library"])
    if not all(map(importlib.util.find_spec, kind.modules if kind else [job["library"]])):
        print("null", file=answers, flush=True)
        return
    if kind is None:
        raise KeyError(job["library"])
    arrays = [_read(Path(job["data"], name)) for name in ("X", "y", "X_test", "y_test")]
    work = {"fit": _fit, "predict": _predict}[job["work"]]
    for answer in work(kind, job, *arrays):
        print(json.dumps(answer), file=answers, flush=True)
        if not sys.stdin.readline():
            return


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
