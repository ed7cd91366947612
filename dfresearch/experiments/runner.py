"""From a study to its runs: finding its code, and making, loading and checking the runs.

A study is one of the book's, a reader's file, or an object. Its runs are made in one process, in
several or on a Dask cluster. A saved run is reused only while the hash of its code stays the same.
"""

import ast
import functools
import hashlib
import importlib.util
import inspect
import math
import os
import platform
import re
import sys
import sysconfig
import threading
import warnings
from collections import Counter
from collections.abc import Generator, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from importlib import metadata
from numbers import Real
from pathlib import Path
from types import CellType, CodeType, ModuleType
from typing import Any, TypeAlias

import joblib
import pandas as pd
from joblib.hashing import NumpyHasher
from threadpoolctl import threadpool_limits

from .. import __version__, base, checks
from . import definition, results
from .definition import Experiment, Run, Setting, describe, describe_run, identity, where
from .results import Location, from_frame, measurements_of

Study = str | os.PathLike[str] | Experiment
Runs: TypeAlias = pd.DataFrame | None  # Rows from `run` or `load`, or None for the stored runs.

BOOK = "dfresearch_studies"
_spec: Any = importlib.util.find_spec(BOOK)  # Importing it here would be circular.
PACKAGES = (Path(__file__).parents[1], Path(_spec.origin).parent)
# What runs change, such as the seed of a model that the function refers to, is no edit.
# So this leads from a function's source after its runs to that before them.
before_runs: dict[str, str] = {}
# CPU time and thread limits belong to the process, so a threaded Dask worker takes turns.
_ONE_AT_A_TIME = threading.Lock()


# Finding a study


def book() -> Any:
    """The package of the book's studies. Its ``__init__`` lists all that the library asks of it."""
    return importlib.import_module(BOOK)


def is_name(study: Any) -> bool:
    return isinstance(study, str) and not study.endswith(".py")


def find(study: Study) -> Experiment:
    if isinstance(study, Experiment):
        return study
    if is_name(study):
        return book().find(study)
    if not (path := Path(study).resolve()).is_file():
        raise ValueError(f"There is no file {study}.")
    file = StudyFile(str(path), path.read_bytes(), _hash_files(_with_neighbours(path)))
    return replace(_execute(file), function=file)


@dataclass(frozen=True)
class StudyFile:
    """The study's function, in a form that another process can load for itself."""

    path: str
    code: bytes
    digest: str

    def __call__(self, setting: Setting, seed: int) -> Any:
        return _execute(self).function(setting, seed)


@functools.cache
def _execute(study: StudyFile) -> Experiment:
    """Run the file as Python would, but not as ``__main__``."""
    if (file := Path(study.path)).is_file():  # A Dask worker may have only the code.
        sys.path.insert(0, str(file.parent))
        _forget_neighbours(file)
    module = sys.modules[f"study_{study.digest}"] = ModuleType(f"study_{study.digest}")
    module.__file__ = study.path
    exec(compile(study.code, file, "exec"), vars(module))
    if not isinstance(getattr(module, "EXPERIMENT", None), Experiment):
        raise ValueError(f"{file.name} must define EXPERIMENT = Experiment(...).")
    return module.EXPERIMENT


def _forget_neighbours(file: Path) -> None:
    """Have them imported anew. Those in memory may be older, or another study's namesakes."""
    paths = [each.relative_to(file.parent) for each in _with_neighbours(file)[1:]]
    names = {path.parts[0].removesuffix(".py") for path in paths}
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in names and not _is_library(module):
            del sys.modules[name]


def _with_neighbours(file: Path) -> list[Path]:
    """List a file, and the modules and packages in its folder that it imports, however deeply."""
    found = [file]
    for importer in found:
        for node in ast.walk(ast.parse(importer.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for alias in node.names:
                    top = file.parent / (getattr(node, "module", "") or alias.name).split(".")[0]
                    if not _is_installed(top):
                        own = [top.with_suffix(".py"), *sorted(top.rglob("*.py"))]
                        found += [each for each in own if each.is_file() and each not in found]
    return found


def _is_installed(file: Path) -> bool:
    """Tell whether code is Python's, a library's or ours, and so is known by a version."""
    roots = {Path(sysconfig.get_path("stdlib")), *PACKAGES} & {file, *file.parents}
    return bool(roots or {"site-packages", "dist-packages"} & set(file.parts))


def _is_library(module: ModuleType) -> bool:
    files = [getattr(module, "__file__", None), *getattr(module, "__path__", [])]
    return module.__name__ != "__main__" and all(_is_installed(Path(f)) for f in files if f)


# The hash that tells when its code has changed


def _hash_files(files: Iterable[Path]) -> str:
    contents = [file.read_bytes().replace(b"\r\n", b"\n") for file in files]
    return hashlib.sha256(b"\0".join(contents)).hexdigest()[:16]


def source_hash() -> str:
    """A hash of the Python files of the library and the book's studies, as they are on disk."""
    return "sha256:" + _hash_files(file for root in PACKAGES for file in sorted(root.rglob("*.py")))


# The code that this process runs is the code that it imported, whatever is edited later.
IMPORTED_HASH = source_hash()
# The attributes that decide how each of these behaves. Where its file lies is not among them.
ESSENTIAL: dict[type, list[str]] = {CodeType: ["co_code", "co_names", "co_consts"]}
ESSENTIAL |= {CellType: ["cell_contents"], property: ["fget"], StudyFile: ["digest"]}


class _CodeHasher(NumpyHasher):
    """joblib's hash, which pickles its argument, with a reader's code taken by value.

    Pickle would record only a function's name. cloudpickle records its file, its lines and a random
    number for each class, so a notebook's study could never resume in a new kernel.
    """

    def __init__(self) -> None:
        super().__init__()
        # A module may have hundreds of functions.
        self.file_hash = functools.cache(lambda file: _hash_files(_with_neighbours(file)))

    def reducer_override(self, value: Any) -> Any:
        parts = self.parts(value)
        return NotImplemented if parts is None else (tuple, (), parts)

    def save(self, value: Any) -> None:
        try:
            super().save(value)
        except (SyntaxError, RecursionError):  # To go on would hide code from the hash.
            raise
        except Exception:  # An open file or a lock: whatever cannot be pickled says nothing.
            super().save(type(value).__name__)

    def parts(self, value: Any) -> Any:
        """Give what decides how a piece of code behaves, or None if pickle's own way will do."""
        if inspect.isfunction(value):
            code, names = value.__code__, value.__globals__
            bound = [names.get("__name__"), code.co_qualname, value.__closure__]
            bound += [value.__defaults__, value.__kwdefaults__]
            if _is_installed(file := Path(names.get("__file__", ""))):
                return bound
            on_disk = self.file_hash(file) if file.is_file() and file.suffix == ".py" else ""
            return [bound, code, {name: names.get(name) for name in _names_in(code)}, on_disk]
        if inspect.isclass(value) or inspect.ismodule(value):
            if (module := inspect.getmodule(value)) and _is_library(module):
                return [module.__name__] if value is module else None
            own = {n: v for n, v in vars(value).items() if n[:2] != "__" or inspect.isfunction(v)}
            return [value.__name__, getattr(value, "__bases__", ()), own]
        if isinstance(value, frozenset):  # joblib sorts only a set.
            return [set(value)]
        if type(value) in ESSENTIAL:
            return [getattr(value, name) for name in ESSENTIAL[type(value)]]
        return [value.__wrapped__] if hasattr(value, "__wrapped__") else None


def _names_in(code: CodeType) -> list[str]:
    inner = [name for c in code.co_consts if isinstance(c, CodeType) for name in _names_in(c)]
    return [*code.co_names, *inner]


def code_hash(value: Any) -> str:
    """Name the code of a run: the packages' in this process, and all that `value` refers to."""
    return f"{IMPORTED_HASH}+{_CodeHasher().hash(value)[:16]}"


def source_of(experiment: Experiment) -> str:
    """Name the code of an experiment's runs. That of the book's is all in the packages."""
    name = IMPORTED_HASH if book().owns(experiment) else code_hash(experiment.function)
    return before_runs.get(name, name)


# Making runs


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
    source = source_of(experiment)
    origin = {"experiment": experiment.name, "quick": quick, "source": source}
    try:
        runs = runner.make(experiment.function, plan, origin, experiment.name)
    finally:
        before_runs[code_hash(experiment.function)] = source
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
                elif file and run["source"] != IMPORTED_HASH:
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
        dask = checks.import_extra("distributed", "dfresearch[dask]")
        with dask.Client(self.scheduler, set_as_default=False) as client:
            futures = [client.submit(make, r, pure=False, priority=-n) for n, r in enumerate(plan)]
            yield from (done.result() for done in dask.as_completed(futures, loop=client.loop))


def _resume(out: Path, plan: list[Run], origin: Run) -> results.ResultsFile:
    if source_hash() != IMPORTED_HASH:
        raise ValueError("The package was edited after it was imported: restart Python.")
    grid = {name: list({run[name] for run in plan}) for name in definition.setting_of(plan[0])}
    file = results.ResultsFile(out / f"{origin['experiment']}.csv", grid, origin)
    if results.version(file.runs) or out.resolve() == (PACKAGES[1] / "results").resolve():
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
    code = {"format": results.FORMAT, "source": IMPORTED_HASH}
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
    elif is_name(name) and name not in book().names():  # A file needs no definition.
        runs = results.newest(path, str(name), None, IMPORTED_HASH, mixed=True)
        results.warn_of_changes(path, runs)
    else:
        runs = saved(find(name), path, mixed=True)
    return results.to_frame(runs)


def saved(experiment: Experiment, path: Location, mixed: bool = False) -> list[Run]:
    """Read a reader's results. Those of today's code go before any newer."""
    name, source = experiment.name, source_of(experiment)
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
