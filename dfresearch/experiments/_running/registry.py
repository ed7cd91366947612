"""Finding experiments: the book's by name, and a reader's own as an object or a file."""

import importlib
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeGuard

from . import study_file
from .definition import Experiment
from .runs import ExperimentError, Run, as_list

Study = str | os.PathLike[str] | Experiment

PACKAGE = "dfresearch_studies"
# Values that a release knew by another name, which programs and results files may still use.
RENAMED = {
    ("disdf", "dataset", "planted"): "needles",
    ("neuroforest", "dataset", "planted"): "needles",
}


def _modules() -> dict[str, str]:
    """Map the names of the book's experiments to their modules, without importing those."""
    folder = Path(importlib.import_module(PACKAGE).__path__[0])
    return {
        path.stem.replace("_", "-"): ".".join(
            [PACKAGE, *path.relative_to(folder).parent.parts, path.stem]
        )
        for path in folder.rglob("[a-z]*.py")
        if re.search(rb"^EXPERIMENT\b", path.read_bytes(), re.MULTILINE)
    }


def names() -> list[str]:
    return sorted(_modules())


def is_name(study: Any) -> TypeGuard[str]:
    return isinstance(study, str) and not study.endswith(".py")


def find(study: Study) -> Experiment:
    if isinstance(study, Experiment):
        return study
    if isinstance(study, os.PathLike) or str(study).endswith(".py"):
        return study_file.load(os.fspath(study))
    modules = _modules()
    if not isinstance(study, str) or study not in modules:
        raise ExperimentError(
            f"There is no experiment {study!r}. There are: {', '.join(names())}. "
            "For one of your own, give the Experiment itself, or its .py file."
        )
    experiment = importlib.import_module(modules[study]).EXPERIMENT
    if experiment.name != study:
        raise ExperimentError(f"The file of {study} calls its experiment {experiment.name!r}.")
    return experiment


def is_ours(experiment: Experiment) -> bool:
    """Tell one of the book's experiments from a reader's, which may have the same name."""
    module = getattr(experiment.function, "__module__", None) or ""
    return module.startswith(f"{PACKAGE}.") and experiment.name in _modules()


def renamed(experiment: Experiment, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Put today's names in place of older ones, in settings that have one value or several."""

    def today(name: str, value: Any) -> Any:
        return (
            RENAMED.get((experiment.name, name, value), value) if isinstance(value, str) else value
        )

    current = dict(settings)
    for name, given in settings.items():
        values = [today(name, value) for value in as_list(given, name)]
        if values != as_list(given) and is_ours(experiment):
            current[name] = values[0] if isinstance(given, str) else values
    return current


def renamed_run(experiment: Experiment, run: Run) -> Run:
    return replace(run, setting=renamed(experiment, run.setting))
