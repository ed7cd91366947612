"""Finding the book's experiments and their stored runs, and the settings that they accept."""

import functools
import importlib
import math
import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Any

from dfresearch import __version__, checks
from dfresearch.experiments import definition, results
from dfresearch.experiments.compare import Benchmark
from dfresearch.experiments.definition import Experiment, Run

PACKAGE = "dfresearch_studies"
BENCHMARKS = ["classifiers-uci", "blend-classes", "blend-numbers"]
COUNTS = ("n_", "max_rows", "copies", "percent", "depth")  # How their names begin.
SHARES = ("noise", "share", "removed", "epsilon")
OPEN_ENDED = ("dataset", "direction", "candidates", "lam")  # These take words beyond the grid's.
ACCURACIES = ("accuracy", "balanced_accuracy", "accuracy_lost", "depth_gain")
SHARES_OF_ROWS = (*ACCURACIES, "error", "lost", "coverage")
# The smallest effect that matters, by kind of measurement. book/reproducing.md gives the reasons.
SMALLEST = {
    **dict.fromkeys(SHARES_OF_ROWS, 0.005),
    **dict.fromkeys(["purity", "auc", "pair_auc", "brier", "squared_error", "variance"], 0.005),
    **dict.fromkeys(["log_loss", "log_error", "rmse", "relative_cost", "snr"], 0.01),
    **dict.fromkeys(["speedup", "seconds", "fit_seconds"], 0.1),
}
_parse_toml = functools.cache(tomllib.loads)


def folder() -> Path:
    return Path(importlib.import_module(PACKAGE).__path__[0])


def results_folder() -> Path:
    return folder() / "results"


def _files(name: str | None = None) -> dict[str, Path]:
    """Map the names of the experiments, or just one, to their files, without importing those."""
    files = {path.stem.replace("_", "-"): path for path in folder().glob("*/[a-z]*.py")}
    files = {each: path for each, path in files.items() if name in (None, each)}
    return {each: path for each, path in files.items() if b"\nEXPERIMENT = " in path.read_bytes()}


def names() -> list[str]:
    return sorted(_files())


def read_toml(file: str) -> dict[str, Any]:
    return _parse_toml((folder() / file).read_text(encoding="utf-8"))


def labels(name: str) -> dict[str, str]:
    sections = read_toml("labels.toml")
    return sections["common"] | sections.get(name, {})


def find(name: str) -> Experiment:
    """An experiment with its labels, and with a smallest effect for each claim that names none."""
    if not (path := _files(name).get(name)):
        raise ValueError(
            f"There is no experiment {name!r}. There are: {', '.join(names())}. "
            "For one of your own, give the Experiment itself, or its .py file."
        )
    study = importlib.import_module(f"{PACKAGE}.{path.parent.name}.{path.stem}").EXPERIMENT
    claims = [
        c if c.smallest or c.margin else replace(c, smallest=SMALLEST.get(c.measurement, 0.0))
        for c in study.claims
    ]
    title = labels(name).get("title", study.reproduces)
    return replace(study, claims=claims, labels=labels(name), reproduces=title)


def owns(experiment: Experiment) -> bool:
    """Tell one of the book's experiments from a reader's, which may have the same name."""
    module = getattr(experiment.function, "__module__", None) or ""
    return module.startswith(f"{PACKAGE}.") and bool(_files(experiment.name))


def link(experiment: Experiment) -> str:
    """The way from a chapter to an experiment's file. The site turns it into one to its page."""
    path = _files(experiment.name).get(experiment.name)
    return f"../book/{PACKAGE}/{path.parent.name}/{path.name}" if path and owns(experiment) else ""


def stored(name: str) -> list[Run]:
    path = results_folder() / f"{name}.csv"
    return _read(path, path.read_bytes()) if path.exists() else []


@functools.lru_cache(maxsize=8)
def _read(path: Path, content: bytes) -> list[Run]:
    """Read a file of stored runs, again only if its content has changed."""
    return results.read(path, path.stem, definition.setting_values(find(path.stem)))


def stored_runs(experiment: Experiment) -> list[Run]:
    """The stored runs, or an error that says why there are none."""
    name = experiment.name
    if not owns(experiment):
        advice = f"Pass those of {name}, from run(study) or load(study, folder)"
        raise ValueError(f"Only the book's experiments have stored runs. {advice}.")
    if not (runs := stored(name)):
        raise ValueError(f"{name} has no stored runs: dfresearch reproduce {name}")
    return runs


def check_settings(experiment: Experiment, plan: list[Run]) -> None:
    """Refuse a value that is not in the grid, unless it is a number like those that are.

    A limit that depends on the data, such as a table's size, is checked where the rows are drawn,
    and so is a word for a setting in `OPEN_ENDED`.
    """
    for name, usual in definition.setting_values(experiment).items():
        for value in {run[name] for run in plan} - set(usual):
            if name.startswith(COUNTS):
                checks.count(name, value)
            elif any(isinstance(each, int | float) for each in usual) and value != "auto":
                checks.number(name, value, 1 if name in SHARES else math.inf)
            elif name not in OPEN_ENDED:
                checks.choice(name, value, usual)
            elif not isinstance(value, str):
                raise ValueError(f"{name} must be a word, such as {usual[0]!r}; got {value!r}.")


def benchmark(name: str, datasets: Any, methods: Any, scoring: Any, taken: list[str]) -> Benchmark:
    """Give `compare` a study's folds and stored runs, whose methods avoid the names `taken`."""
    checks.choice("benchmark", name, BENCHMARKS)
    experiment, runs = find(name), stored(name)
    measurement = scoring or experiment.show[0]
    measured = definition.ordered(map(results.measurements_of, runs))
    checks.choice("scoring", measurement, measured[: measured.index("seconds") + 1])
    citation = f"The dfresearch contributors, Random Forests and Deep Forests: experiment {name}."
    citation += f" dfresearch {__version__}, results version {results.version(runs)}."
    frame, usual = results.to_frame(runs), experiment.grid[0]["dataset"]
    datasets = _chosen(frame.dataset, usual if datasets is None else datasets)
    folds = frame.groupby(["dataset", "max_rows", "seed"]).size().loc[datasets].index.to_frame()
    methods = frame.method if methods is None else _chosen(frame.method, methods)
    frame = frame[frame.dataset.isin(datasets) & frame.method.isin(methods)]
    words = {key: word for key, word in labels(name).items() if key not in taken}
    for method in frame.method.unique():
        if {method, word := definition.word(experiment, method)} & set(taken):
            frame = frame.replace({"method": {method: f"{method} (stored)"}})
            words[f"{method} (stored)"] = f"{word} (stored)"
    draw = importlib.import_module(experiment.function.__module__).fold
    return Benchmark(folds.to_dict("records"), draw, measurement, frame, words, citation)


def _chosen(column: Any, given: Any) -> list[str]:
    chosen = list(dict.fromkeys(definition.as_list(given)))
    for name in chosen or [chosen]:
        checks.choice(f"Each {column.name}", name, list(column.unique()))
    return chosen
