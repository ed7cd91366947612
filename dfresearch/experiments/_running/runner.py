"""Making runs: in this process, in several, or on a Dask cluster."""

import math
import numbers
import os
import sys
import threading
import time
import warnings
from collections import Counter
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

import joblib
import sklearn  # noqa: F401  (loads BLAS and OpenMP: threads can be limited only once they are)
from threadpoolctl import threadpool_limits

from ...base import ProgressBar
from . import grid, limits, registry, store
from .definition import Experiment, Unavailable
from .provenance import imported_hash, machine, source_hash
from .runs import RESERVED, ExperimentError, Run, Setting, as_list, describe, key

Plan = Sequence[tuple[Setting, int]]
# CPU time and thread limits belong to the process, so a threaded Dask worker takes turns.
_ONE_AT_A_TIME = threading.Lock()


def source(own: str) -> str:
    """Name the code of a run: the package's, and the fingerprint of a reader's own study."""
    return f"{imported_hash()}+{own}" if own else imported_hash()


def _cpu_seconds() -> float:
    times = os.times()  # Peers may run in child processes.
    return time.process_time() + times.children_user + times.children_system


def execute(
    experiment: Experiment, setting: Setting, seed: int, quick: bool = False, own: str = ""
) -> Run | str:
    """One run, or the reason why it cannot be made here."""
    with _ONE_AT_A_TIME, threadpool_limits(1):
        start = _cpu_seconds()
        try:
            values = experiment.function(
                dict.fromkeys(grid.setting_names(experiment)) | setting, seed
            )
        except Unavailable as reason:
            return str(reason)
        except Exception as error:
            error.add_note(f"In {experiment.name}: {describe(setting)} seed={seed}")
            raise
        record = {"cpu_seconds": round(_cpu_seconds() - start, 3), "quick": quick}
    return Run(
        setting, seed, _plain(experiment, values), record | {"source": source(own)} | machine()
    )


def _plain(experiment: Experiment, values: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(values, Mapping) or not values:
        raise ExperimentError(
            f"{experiment.name} must return a dict of measurements, "
            f"such as {{'accuracy': 0.9}}; got {values!r:.80}."
        )
    for name, value in values.items():
        if not isinstance(name, str) or name in RESERVED or name in grid.setting_names(experiment):
            raise ExperimentError(f"{experiment.name}: a measurement cannot be called {name!r}.")
        if not isinstance(value, numbers.Real) or not math.isfinite(value):
            raise ExperimentError(f"{experiment.name}: {name} is {value!r}, not a finite number.")
    return {name: as_list(value)[0] for name, value in values.items()}


def _spread(
    experiment: Experiment, plan: Plan, quick: bool, own: str, jobs: int, scheduler: str | None
) -> Generator[Run | str, None, None]:
    """Each run as soon as it is finished. Closing the generator cancels the rest."""
    if scheduler is None:
        # joblib keeps its workers while these arguments stay the same. After an edit they must
        # start again, or they would go on with the modules that they have imported.
        fresh = {"initializer": str, "initargs": (own,)}
        parallel = joblib.Parallel(jobs, return_as="generator_unordered", batch_size=1, **fresh)
        yield from parallel(joblib.delayed(execute)(experiment, *task, quick, own) for task in plan)
        return
    try:
        from distributed import Client, as_completed
    except ImportError as error:
        raise ExperimentError("A scheduler needs Dask: pip install 'dfresearch[dask]'.") from error
    try:
        client = Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ExperimentError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from error
    with client:
        futures = [
            client.submit(execute, experiment, *task, quick, own, pure=False, priority=-position)
            for position, task in enumerate(plan)
        ]
        for future in as_completed(futures, loop=client.loop):
            yield future.result()


def run(
    experiment: Experiment,
    plan: Plan,
    *,
    quick: bool = False,
    out: store.Location | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    verbose: bool = False,
) -> tuple[list[Run], Counter[str]]:
    """The plan's runs, in its order, and how many were skipped for each reason."""
    if jobs == 0:
        raise ExperimentError("jobs cannot be 0. Give a number of processes, or -1 for all cores.")
    if ours := registry.is_ours(experiment):
        limits.check(experiment, (setting for setting, _ in plan))
    with nullcontext("") if ours else experiment.fingerprint.running() as own:
        return _run(experiment, plan, quick, own, out, jobs, scheduler, verbose)


def _run(
    experiment: Experiment,
    plan: Plan,
    quick: bool,
    own: str,
    out: store.Location | None,
    jobs: int,
    scheduler: str | None,
    verbose: bool,
) -> tuple[list[Run], Counter[str]]:
    name, settings = experiment.name, grid.setting_values(experiment)
    path = None if out is None else Path(out) / f"{name}.csv"
    done = {}
    if path:
        if source_hash() != imported_hash():
            raise ExperimentError("The package was edited after it was imported: restart Python.")
        for old in store.resume(path, name, settings):
            if (old.record["source"], old.record["quick"]) == (source(own), quick):
                done[old.identity] = old
        store.warn_of_changes(path, list(done.values()))
    todo = [(setting, seed) for setting, seed in plan if (key(setting), seed) not in done]
    skipped: Counter[str] = Counter()
    bar = ProgressBar(
        desc=name,
        total=len(plan),
        initial=len(plan) - len(todo),
        unit="run",
        file=sys.stderr,
        disable=not verbose,
        # In a log the bar starts with the first result, so that a refusal stands alone.
        delay=0 if verbose and sys.stderr.isatty() else 1e-4,
        mininterval=0,
    )
    with bar, closing(_spread(experiment, todo, quick, own, jobs, scheduler)) as results:
        for result in results:
            if isinstance(result, str):
                skipped[result] += 1
            elif path and result.record["source"] != source(own):
                raise ExperimentError("A worker has other source code than this process.")
            else:
                done[result.identity] = result
                if path:
                    store.add(path, name, result, settings)
            bar.update()
    identities = [(key(setting), seed) for setting, seed in plan]
    return [done[identity] for identity in identities if identity in done], skipped


def saved(experiment: Experiment, path: store.Location, mixed: bool = False) -> list[Run]:
    """Read a reader's results. Those of today's code go before any newer."""
    ours = registry.is_ours(experiment)
    current = source("" if ours else experiment.fingerprint.current())
    runs = store.load(experiment.name, path, current, grid.setting_values(experiment), mixed)
    if not ours and runs[0].record["source"] != current:
        message = f"These runs of {experiment.name} are stale: the code has changed since."
        warnings.warn(message, stacklevel=3)
    return [registry.renamed_run(experiment, run) for run in runs]


def cost(experiment: Experiment) -> float:
    """The whole grid's CPU seconds: from stored runs, and the file's guess for other settings."""
    seconds: dict[Any, list[float]] = {}
    for stored in store.load(experiment.name):
        seconds.setdefault(key(stored.setting), []).append(stored.record["cpu_seconds"])
    plan = grid.plan(experiment)
    each = [seconds.get(key(setting), [experiment.cpu_seconds / len(plan)]) for setting, _ in plan]
    return sum(sum(times) / len(times) for times in each)
