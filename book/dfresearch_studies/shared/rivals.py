"""Other libraries' models for tables with text columns, each at its authors' defaults."""

import shutil
import subprocess
import tempfile
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dfresearch.experiments import Unavailable

RANGER = """
arguments <- commandArgs(trailingOnly = TRUE)
if (!requireNamespace("ranger", quietly = TRUE)) quit(status = 3)
rows <- read.csv("rows.csv", stringsAsFactors = TRUE)
known <- rows$label >= 0
forest <- ranger::ranger(
    x = rows[known, names(rows) != "label"], y = factor(rows$label[known]), probability = TRUE,
    respect.unordered.factors = arguments[1], seed = as.integer(arguments[2]), num.threads = 1
)
write.csv(predict(forest, rows[!known, ])$predictions, "shares.csv", row.names = FALSE)
"""


def catboost(X: pd.DataFrame, y: np.ndarray, X_test: pd.DataFrame, seed: int) -> np.ndarray:
    """Give (test rows, classes) probabilities, as the others here do."""
    model = library("catboost").CatBoostClassifier(
        cat_features=list(X.select_dtypes(exclude="number")),
        random_seed=seed,
        thread_count=1,
        allow_writing_files=False,
        verbose=False,
    )
    return model.fit(X, y).predict_proba(X_test)


def lightgbm(X: pd.DataFrame, y: np.ndarray, X_test: pd.DataFrame, seed: int) -> np.ndarray:
    declared = dict.fromkeys(X.select_dtypes(exclude="number"), "category")
    model = library("lightgbm").LGBMClassifier(random_state=seed, n_jobs=1, verbose=-1)
    return model.fit(X.astype(declared), y).predict_proba(X_test.astype(declared))


def ranger(
    X: pd.DataFrame, y: np.ndarray, X_test: pd.DataFrame, seed: int, factors: str
) -> np.ndarray:
    """``factors`` is ranger's ``respect.unordered.factors``, whose default is "ignore"."""
    missing = Unavailable("R's Rscript is not on the path, or lacks the package ranger")
    if not shutil.which("Rscript"):
        raise missing
    with tempfile.TemporaryDirectory() as folder:
        rows = pd.concat([X.assign(label=y), X_test.assign(label=-1)])
        rows.to_csv(Path(folder, "rows.csv"), index=False)
        Path(folder, "fit.R").write_text(RANGER)
        # ranger takes a seed of zero to mean none.
        command = ["Rscript", "fit.R", factors, str(seed + 1)]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode == 3:
            raise missing
        if done.returncode:
            raise RuntimeError(f"ranger failed: {done.stderr}")
        return pd.read_csv(Path(folder, "shares.csv")).to_numpy()


def library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise Unavailable(f"{name} is not installed; it is in the extra 'rivals'") from error
