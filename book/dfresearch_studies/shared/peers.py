"""Other people's programs, and the fresh processes in which they and our own may have to run."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import dfresearch
from dfresearch.experiments import Setting, Unavailable

OURS = "dfresearch"
MISSING = 3  # The exit status of a script that lacks its library.
PYTHON = f"""
import importlib, json, sys
import numpy as np
module, name, arguments = json.loads(sys.argv[1])
try:
    model = getattr(importlib.import_module(module), name)(**arguments)
except ImportError:
    sys.exit({MISSING})
data = np.load("data.npz")
np.save("predicted.npy", model.fit(data["X"], data["y"]).predict(data["X_new"]))
"""
RANGER = f"""
arguments <- commandArgs(trailingOnly = TRUE)
if (!requireNamespace("ranger", quietly = TRUE)) quit(status = {MISSING})
rows <- read.csv("rows.csv", stringsAsFactors = TRUE)
known <- rows$label >= 0
forest <- ranger::ranger(
    x = rows[known, names(rows) != "label"], y = factor(rows$label[known]), probability = TRUE,
    respect.unordered.factors = arguments[1], seed = as.integer(arguments[2]), num.threads = 1
)
write.csv(predict(forest, rows[!known, ])$predictions, "shares.csv", row.names = FALSE)
"""


def library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise Unavailable(f"{name} is not installed; it is in the extra 'rivals'") from error


def environment(library: str) -> dict[str, str]:
    variables = os.environ | {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")}
    variables["VECLIB_MAXIMUM_THREADS"] = "1"  # Apple's BLAS.
    variables["ORT_DISABLE_TELEMETRY"] = "1"  # Or onnxruntime would report its use to its makers.
    if library == OURS:  # This copy of the package and its studies, even if another is installed.
        roots = Path(dfresearch.__file__).parents[1], Path(__file__).parents[2]
        variables["PYTHONPATH"] = os.pathsep.join(map(str, roots))
    return variables


def interpreter(library: str) -> tuple[str, str]:
    """Give the R or Python that runs a library, and what to say if it lacks that library."""
    if library == "ranger":
        missing = "R's Rscript is not on the path, or lacks the package ranger"
        if not shutil.which("Rscript"):
            raise Unavailable(missing)
        return "Rscript", missing
    variable = f"DFRESEARCH_PYTHON_{library.upper().replace('-', '_')}"
    python = os.path.abspath(os.environ.get(variable) or sys.executable)
    if not os.path.isfile(python):
        raise Unavailable(f"{variable} names no interpreter: {python}")
    return python, f"{library} is not installed; {variable} can name its interpreter"


def run(library: str, arguments: list[str], folder: str | None = None, **variables: str) -> Any:
    """Run a library's interpreter on one thread, and give the finished process."""
    program, missing = interpreter(library)
    env = environment(library) | variables
    done = subprocess.run(
        [program, *arguments], cwd=folder, env=env, capture_output=True, text=True
    )
    if done.returncode == MISSING:
        raise Unavailable(missing)
    if done.returncode:
        raise RuntimeError(f"{library} failed:\n{done.stderr[-2000:]}")
    return done


def in_fresh_process(work: Callable, setting: Setting, seed: int) -> dict[str, float]:
    """Give ``work(setting, seed)`` from a process whose peak memory is that of the work alone."""
    call = f"study.{work.__name__}({dict(setting)!r}, {seed})"
    code = f"import json, {work.__module__} as study; print(json.dumps({call}))"
    return json.loads(run(OURS, ["-P", "-c", code]).stdout)


def predict(path: str, arguments: dict[str, Any], X: Any, y: Any, X_new: Any) -> np.ndarray:
    """Fit the class at a dotted path, in the interpreter that DFRESEARCH_PYTHON_<LIBRARY> names."""
    job = json.dumps([*path.rsplit(".", 1), arguments])
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "data.npz"), X=X, y=y, X_new=X_new)
        run(path.partition(".")[0], ["-c", PYTHON, job], folder)
        return np.load(Path(folder, "predicted.npy"))


def ranger(X: pd.DataFrame, y: Any, X_test: pd.DataFrame, seed: int, factors: str) -> np.ndarray:
    """Give (test rows, classes) probabilities. ``factors`` is ``respect.unordered.factors``."""
    with tempfile.TemporaryDirectory() as folder:
        rows = pd.concat([X.assign(label=y), X_test.assign(label=-1)])
        rows.to_csv(Path(folder, "rows.csv"), index=False)
        Path(folder, "fit.R").write_text(RANGER)
        run("ranger", ["fit.R", factors, str(seed + 1)], folder)  # A seed of zero would mean none.
        return pd.read_csv(Path(folder, "shares.csv")).to_numpy()
