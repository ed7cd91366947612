"""A race between fresh processes."""

import json
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from dfresearch.experiments import Setting, Unavailable

from .bench_data import arrays, write
from .peers import OURS, environment, interpreter

Figures = dict[str, float]
HERE = Path(__file__).parent
FIGURES = ["seconds", "peak_mib", "added_mib", "accuracy", "leaves"]
PROTOCOL = (
    "The seed draws the training rows. Numbers come as float32 arrays: MNIST has 784 features, "
    "Letter 16 and Spambase 57. The continuous simulation (50) and the million rows (30) are "
    "scikit-learn's make_classification, and the regression (20) its make_friedman1, whose "
    "accuracy is R squared. Adult and Nursery come with text, as read from a CSV file, and "
    "encoding it is timed. Each contestant has a fresh, warmed-up process. They take turns for up "
    "to five rounds, fewer if these are slow, and each keeps its best time. A fit's memory is "
    "resident: the process's peak, and what the fit added to its imports and data."
)


def _arguments(job: dict[str, Any]) -> list[str]:
    """Give the arguments with which an interpreter starts a contestant."""
    if job["library"] == "ranger":
        values = [str(job[name]) for name in ("work", "data", "n_trees", "seed", "regression")]
        return [str(HERE / "bench_worker.R"), *values]
    # Run by its path, the worker could import its neighbours in place of standard modules.
    script = (HERE / "bench_worker.py").read_text(encoding="utf-8")
    return ["-c", script, json.dumps(job | {"libraries": str(HERE / "bench_libraries.py")})]


@contextmanager
def _worker(job: dict[str, Any], folder: str) -> Iterator[Callable[[bool], Figures]]:
    """Start a contestant. Give a function that awaits its next answer, asking for one if told."""
    program, missing = interpreter(job["library"])
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            [program, *_arguments(job)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            cwd=folder,
            env=environment(job["library"]),
            text=True,
        ) as process,
    ):

        def answer(ask: bool) -> Figures:
            assert process.stdout
            if ask:
                print(file=process.stdin, flush=True)
            if not (line := process.stdout.readline()):
                log.seek(0)
                raise RuntimeError(f"The worker for {job['library']} failed:\n{log.read()[-2000:]}")
            if (figures := json.loads(line)) is None:
                raise Unavailable(missing)
            return {name: value for name, value in figures.items() if not np.isnan(value)}

        try:
            yield answer
        except BaseException:
            process.kill()  # It may be far from the end of its warm-up.
            raise


def race(
    setting: Setting,
    seed: int,
    contestants: Sequence[dict[str, Any]],
    work: str = "fit",
    seconds: float = 2.5,
    between: Callable[[], None] = lambda: None,
) -> list[Figures]:
    """Each contestant's best figures. A contestant is its departures from ``setting``.

    Taking turns exposes all to the same spells of noise. No round starts after ``seconds`` of CPU
    time, and ``between`` is called after each.
    """
    common = {"library": OURS, "model": "axis", "n_jobs": 1, "packed": True, "seed": seed}
    jobs: list[dict[str, Any]] = [common | setting | own for own in contestants]
    best: list[Figures] = [{} for _ in jobs]
    with tempfile.TemporaryDirectory() as folder:
        for number, job in enumerate(jobs):
            job["name"] = f"model{number}"
            job["data"] = f"data{number}"
            job["regression"] = job["dataset"] == "regression"
            # We have kernels for long tables alone, which a shorter warm-up would not load.
            job["n_warm"] = 20_000 if job["library"] == OURS else 300
            tables = arrays(job["dataset"], job["n_train"], seed)
            write(Path(folder, job["data"]), tables, for_r=job["library"] == "ranger")
        with ExitStack() as stack:
            workers = [stack.enter_context(_worker(j | {"work": work}, folder)) for j in jobs]
            for worker in workers:
                worker(False)
            spent = 0.0
            for _ in range(5):
                for worker, kept in zip(workers, best, strict=True):
                    figures = worker(True)
                    kept |= {name: min(x, kept.get(name, x)) for name, x in figures.items()}
                    spent += figures.get("seconds", 0.0)
                between()
                if spent > seconds:
                    break
    return best


def side_by_side(ours: Figures, other: Figures, prefix: str, names: Sequence[str]) -> Figures:
    """Join two contestants' figures, leaving out those that could not be measured."""
    theirs = {f"{prefix}_{name}": other[name] for name in names if name in other}
    return {name: ours[name] for name in names if name in ours} | theirs


def machine_bound(prefix: str, names: Sequence[str]) -> list[str]:
    """All but our own accuracy and leaves depend on the machine, or on a peer's version."""
    ours = [name for name in names if name not in ("accuracy", "leaves")]
    return ours + [f"{prefix}_{name}" for name in names]
