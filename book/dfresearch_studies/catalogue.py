"""Finding the book's experiments and their stored runs, and the settings that they accept."""

import importlib
import re
from pathlib import Path
from typing import Any

from dfresearch import checks
from dfresearch.experiments.definition import Experiment, ExperimentError, Plan, plan_runs
from dfresearch.experiments.results import Run, read

PACKAGE = "dfresearch_studies"
COUNTS = ("n_", "max_rows", "copies", "percent", "depth")  # How their names begin.
SHARES = ("noise", "share", "removed", "epsilon")


def folder() -> Path:
    return Path(importlib.import_module(PACKAGE).__path__[0])


def results_folder() -> Path:
    return folder() / "results"


def _modules() -> dict[str, str]:
    """Map the names of the experiments to their modules, without importing those."""
    return {
        path.stem.replace("_", "-"): f"{PACKAGE}.{path.parent.name}.{path.stem}"
        for path in folder().glob("*/[a-z]*.py")
        if re.search(rb"^EXPERIMENT\b", path.read_bytes(), re.MULTILINE)
    }


def names() -> list[str]:
    return sorted(_modules())


def find(name: str) -> Experiment:
    modules = _modules()
    if name not in modules:
        raise ExperimentError(
            f"There is no experiment {name!r}. There are: {', '.join(names())}. "
            "For one of your own, give the Experiment itself, or its .py file."
        )
    return importlib.import_module(modules[name]).EXPERIMENT


def owns(experiment: Experiment) -> bool:
    """Tell one of the book's experiments from a reader's, which may have the same name."""
    module = getattr(experiment.function, "__module__", None) or ""
    return module.startswith(f"{PACKAGE}.") and experiment.name in _modules()


def stored(name: str) -> list[Run]:
    return read(results_folder() / f"{name}.csv", name)


def stored_runs(experiment: Experiment) -> list[Run]:
    """The stored runs, or an error that says why there are none."""
    name = experiment.name
    if not owns(experiment):
        raise ExperimentError(
            f"Only the book's experiments have stored runs. Pass those of {name}, from "
            "run(study) or load(study, folder)."
        )
    if not (runs := stored(name)):
        raise ExperimentError(f"{name} has no stored runs: dfresearch reproduce {name}")
    return runs


def check_settings(experiment: Experiment, plan: Plan) -> None:
    """Refuse a value that is not in the grid, unless it is of the same kind as those that are.

    A limit that depends on the data, such as a table's size, is checked where the rows are drawn.
    """
    cells = [cell for cell, _ in plan_runs(experiment, seeds=1)]
    for name, value in dict.fromkeys(item for setting, _ in plan for item in setting.items()):
        usual = [cell[name] for cell in cells]
        if value in usual:
            continue
        try:
            _check_value(name, value, usual)
        except (TypeError, ValueError) as error:
            raise ExperimentError(f"{experiment.name}: {error}") from None


def _check_value(name: str, value: Any, usual: list[Any]) -> None:
    if name.startswith(COUNTS):
        checks.count(name, value)
    elif name in SHARES:
        checks.number(name, value, 1)
    elif any(isinstance(each, bool) for each in usual):
        if not isinstance(value, bool):
            raise ValueError(f"{name} must be True or False; got {value!r}.")
    elif any(isinstance(each, int | float) for each in usual):
        if value != "auto":
            checks.number(name, value)
    elif not isinstance(value, str):
        raise ValueError(f"{name} must be a word, such as {usual[0]!r}; got {value!r}.")
