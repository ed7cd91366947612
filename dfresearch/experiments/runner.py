"""Making runs, in one process, several or on a Dask cluster; loading them; and checking them."""

import functools
import math
import os
import platform
import re
import threading
import warnings
from collections import Counter
from collections.abc import Generator, Mapping
from contextlib import closing
from importlib import metadata
from numbers import Real
from pathlib import Path
from typing import Any, TypeAlias

import joblib
import pandas as pd
from threadpoolctl import threadpool_limits

from .. import __version__, base
from . import definition, results, sources
from .definition import Experiment, Run, Setting, describe, describe_run, identity, where
from .results import Location, from_frame, measurements_of
from .sources import Study, book, find

Runs: TypeAlias = pd.DataFrame | None  # Rows from `run` or `load`, or None for the stored runs.
# CPU time and thread limits belong to the process, so a threaded Dask worker takes turns.
_ONE_AT_A_TIME = threading.Lock()


def run(
    name: Study,
    *,
    seeds: int | range | None = None,
    quick: bool = False,
    out: Location | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    verbose: bool = False,
    **settings: Any,
) -> pd.DataFrame:
    """Run an experiment, or a part or variation of it.

    Parameters
    ----------
    name : str, path or Experiment
        One of the book's experiments, as ``dfresearch list`` names it. Or your own: an
        :class:`Experiment`, or a ``.py`` file that calls one ``EXPERIMENT``.
    seeds : int or range, optional
        Run seeds 0 to ``seeds - 1``, or those of the range. By default, as many as the grid says.
        One call makes at most 1,000,000 runs.
    quick : bool
        Start from the experiment's small grid.
    out : path, optional
        A folder in which each run is saved as it finishes. A second call resumes, unless the
        package or your study has been edited.
    jobs : int
        The number of processes; -1 uses all cores.
    scheduler : str, optional
        The address of a Dask scheduler to hand the runs to.
    verbose : bool
        Show a progress bar.
    **settings
        A value or a list of values for any setting. A value in the grid keeps just that part of
        the grid; any other takes the place of the grid's values.

    Returns
    -------
    DataFrame
        Rows like those of :func:`load`. Runs that need a missing peer or data file are left
        out, with a warning.

    Examples
    --------
    >>> from dfresearch import experiments
    >>> mine = experiments.run("cascade-mnist", method="forest", n_train=200, seeds=2)
    >>> mine["seed"].tolist()
    [0, 1]
    """
    experiment = find(name)
    plan = definition.plan_runs(experiment, quick, seeds, **settings)
    if book().owns(experiment):
        book().check_settings(experiment, plan)
    runner = Runner(out, jobs, scheduler, verbose)
    source = sources.source_of(experiment)
    origin = {"experiment": experiment.name, "quick": quick, "source": source}
    try:
        runs = runner.make(experiment.function, plan, origin, experiment.name)
    finally:
        sources.before_runs[sources.source(experiment.function)] = source
    for reason, count in Counter(runner.skipped).items():
        warnings.warn(f"Skipped {count} runs: {reason}", stacklevel=2)
    return results.to_frame(runs)


class Runner:
    """Makes runs and saves them. `skipped` gathers the reason for each that it could not make."""

    def __init__(self, out: Location | None, jobs: int, scheduler: str | None, verbose: bool):
        self.out, self.jobs, self.scheduler, self.verbose = out, jobs, scheduler, verbose
        self.skipped: list[str] = []

    def make(self, function: Any, plan: list[Run], origin: Run, title: str) -> list[Run]:
        """Give the plan's runs. Those saved with the same `origin` are not made again.

        An origin holds the columns ``experiment``, ``quick`` and ``source``.
        """
        file = None if self.out is None else _resume(Path(self.out), plan, origin)
        done = dict(file.done) if file else {}
        todo = [run for run in plan if identity(run) not in done]
        # The bar starts with the first result, so that a refusal stands alone.
        style = {"unit": "run", "delay": 1e-4, "mininterval": 0, "disable": not self.verbose}
        bar = base.ProgressBar(desc=title, total=len(plan), initial=len(plan) - len(todo), **style)
        with bar, closing(self._spread(function, todo, origin)) as made:
            for run in made:
                if isinstance(run, str):
                    self.skipped.append(run)
                elif file and run["source"] != sources.IMPORTED_HASH:
                    raise ValueError("A worker has other source code than this process.")
                else:
                    done[identity(run)] = run | origin
                    if file:
                        file.add(run | origin)
                bar.update()
        return [done[identity(run)] for run in plan if identity(run) in done]

    def _spread(self, function: Any, plan: list[Run], origin: Run) -> Generator[Run | str]:
        """Each run as soon as it is finished. Closing the generator cancels the rest."""
        make = functools.partial(execute, origin["experiment"], function)
        if self.scheduler is None:
            # joblib keeps its workers while these arguments stay the same. After an edit they must
            # start again, or they would go on with the modules that they have imported.
            fresh = {"initializer": str, "initargs": (origin["source"],), "batch_size": 1}
            pool = joblib.Parallel(self.jobs, return_as="generator_unordered", **fresh)
            yield from pool(map(joblib.delayed(make), plan))
            return
        # joblib's Dask backend would make the runs in this process if the cluster has one thread.
        try:
            from distributed import Client, as_completed
        except ImportError as error:
            raise ValueError("A scheduler needs Dask: pip install 'dfresearch[dask]'.") from error
        with Client(self.scheduler, set_as_default=False) as client:
            futures = [client.submit(make, r, pure=False, priority=-n) for n, r in enumerate(plan)]
            yield from (future.result() for future in as_completed(futures, loop=client.loop))


def _resume(out: Path, plan: list[Run], origin: Run) -> results.ResultsFile:
    if sources.source_hash() != sources.IMPORTED_HASH:
        raise ValueError("The package was edited after it was imported: restart Python.")
    grid = {name: list({run[name] for run in plan}) for name in definition.setting_of(plan[0])}
    file = results.ResultsFile(out / f"{origin['experiment']}.csv", grid, origin)
    if results.version(file.runs) or out.resolve() == (sources.PACKAGES[1] / "results").resolve():
        raise ValueError(f"{out} holds the book's stored results: use another folder.")
    results.warn_of_changes(file.path, file.done.values())
    return file


def execute(name: str, function: Any, run: Run) -> Run | str:
    """Make a run with this one's setting and seed, or give the reason why it cannot be made."""
    setting, seed = definition.setting_of(run), run["seed"]
    with _ONE_AT_A_TIME, threadpool_limits(1):
        start = sum(os.times()[:4])  # With child processes, in which peers may run.
        try:
            values = function(dict(setting), seed)
        except definition.Unavailable as reason:
            return str(reason)
        except Exception as error:
            error.add_note(f"In {name}: {describe_run(run)}")
            raise
        cost = {"cpu_seconds": round(sum(os.times()[:4]) - start, 2)}
    return setting | {"seed": seed} | _measurements(name, setting, values) | cost | _record()


def _measurements(name: str, setting: Setting, values: Any) -> dict[str, Any]:
    if not isinstance(values, Mapping) or not values:
        raise ValueError(f"{name} must return a dict such as {{'error': 0.1}}; got {values!r:.80}.")
    for measured, value in values.items():
        if not isinstance(measured, str) or measured in {*definition.RESERVED, *setting}:
            raise ValueError(f"{name}: a measurement cannot be called {measured!r}.")
        if not isinstance(value, Real) or not math.isfinite(value):
            raise ValueError(f"{name}: {measured} is {value!r}, not a finite number.")
    return {measured: definition.as_list(value)[0] for measured, value in values.items()}


@functools.cache
def _record() -> dict[str, Any]:
    """What all the runs of this process record."""
    libraries = ("numpy", "scipy", "scikit-learn", "numba", "pandas")
    versions = {"python": platform.python_version(), "dfresearch": __version__}
    versions |= {name: metadata.version(name) for name in libraries}
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    processor = model[1] if model else platform.processor() or platform.machine()
    hardware = f"{processor}; {joblib.cpu_count()} cores; {platform.system()}"
    code = {"format": results.FORMAT, "source": sources.IMPORTED_HASH}
    return code | {"versions": describe(versions), "hardware": hardware}


# Loading runs


def load(name: Study, path: Location | None = None) -> pd.DataFrame:
    """Read an experiment's runs.

    Parameters
    ----------
    name : str, path or Experiment
        One of the book's experiments, as ``dfresearch list`` names it. Or your own: an
        :class:`Experiment`, or a ``.py`` file that calls one ``EXPERIMENT``.
    path : path, optional
        A results file or ``--out`` folder to read in place of the stored runs. If it holds
        runs of several versions of the code, only one's are read, with a warning: the present
        code, or else the one that wrote to the file last.

    Returns
    -------
    DataFrame
        One row per run: its settings, seed, measurements and provenance.

    Examples
    --------
    >>> from dfresearch import experiments
    >>> {"method", "n_train", "seed", "accuracy"} <= set(experiments.load("idf-mnist"))
    True
    """
    if path is None:
        runs = book().stored_runs(find(name))
    elif sources.is_name(name) and name not in book().names():  # A file needs no definition.
        runs = results.newest(path, str(name), None, sources.IMPORTED_HASH, mixed=True)
        results.warn_of_changes(path, runs)
    else:
        runs = saved(find(name), path, mixed=True)
    return results.to_frame(runs)


def saved(experiment: Experiment, path: Location, mixed: bool = False) -> list[Run]:
    """Read a reader's results. Those of today's code go before any newer."""
    name, source = experiment.name, sources.source_of(experiment)
    runs = results.newest(path, name, definition.setting_values(experiment), source, mixed)
    if book().owns(experiment):
        runs = book().with_checksums(name, runs)
    elif runs[0]["source"] != source:
        warnings.warn(f"These runs of {name} are stale: the code has changed since.", stacklevel=3)
    results.warn_of_changes(path, runs)
    return runs


def choose(experiment: Experiment, frame: Runs, settings: Setting) -> list[Run]:
    """Pick runs from a frame or the stored ones. Quick runs count only if there are no others."""
    definition.check_names(experiment, settings)
    runs = book().stored_runs(experiment) if frame is None else from_frame(frame, experiment)
    runs = book().renamed(experiment, where(runs, {"quick": False}) or runs)
    for called, count in Counter(map(describe_run, runs)).items():
        if count > 1:
            raise ValueError(f"Some runs appear twice, and would count twice: {called}.")
    for setting, values in settings.items():
        for value in definition.as_list(values):
            if not where(runs, {setting: value}):
                raise ValueError(f"No run of {experiment.name} has {setting}={value!r}.")
    if not (runs := where(runs, settings)):
        raise ValueError(f"There are no runs of {experiment.name} to use. {describe(settings)}")
    return runs


# Checking runs


def recompute(name: Study, *, seed: int = 0, runs: Runs = None, **settings: Any) -> pd.DataFrame:
    """Make one stored run again, and raise AssertionError unless the two agree.

    Parameters
    ----------
    name : str, path or Experiment
        As for :func:`run`.
    seed : int
        The run's seed.
    runs : DataFrame, optional
        Where to find the run. By default, among the stored ones.
    **settings
        Enough settings to pick out one stored run.

    Returns
    -------
    DataFrame
        Columns ``stored`` and ``live``, with a row for each measurement but the timings.

    Examples
    --------
    >>> from dfresearch import experiments
    >>> both = experiments.recompute("idf-mnist", method="forest", n_train=300, n_trees=100)
    >>> both["stored"].equals(both["live"])
    True
    """
    experiment = find(name)
    if len(found := where(choose(experiment, runs, settings), {"seed": seed})) != 1:
        choices = "".join(f"\n  {describe_run(run)}" for run in found[:10])
        raise ValueError(f"{len(found)} stored runs match, and one must.{choices}")
    stored, called = found[0], f"{experiment.name} {describe_run(found[0])}"
    if not (checked := verifiable(experiment, stored)):
        raise ValueError(f"{called} has only timings, which cannot be checked.")
    if isinstance(live := execute(experiment.name, experiment.function, stored), str):
        raise ValueError(f"{called} cannot be run here: {live}")
    if problems := mismatches(experiment, stored, live):
        raise AssertionError(f"{called}: {problems}")
    return pd.DataFrame({"stored": checked, "live": {each: live[each] for each in checked}})


def verifiable(experiment: Experiment, run: Run) -> dict[str, Any]:
    return {name: v for name, v in measurements_of(run).items() if name not in experiment.timings}


def mismatches(experiment: Experiment, stored: Run, live: Run) -> str:
    found, tolerance = [], experiment.tolerance
    for name, old in verifiable(experiment, stored).items():
        allowed = tolerance.get(name, 0.0) if isinstance(tolerance, Mapping) else tolerance
        new = live.get(name, math.nan)
        # Even with no tolerance, a sum's last bits depend on the processor.
        is_close = math.isclose(old, new, rel_tol=1e-9, abs_tol=allowed + 1e-12)
        # A spreadsheet keeps six digits or more, unless the cell's format shows fewer.
        if not is_close and all(float(f"{new:.{digits}g}") != old for digits in range(6, 16)):
            found.append(f"{name} is stored as {old} but came out as {new} (tolerance {allowed})")
    return "; ".join(found)
