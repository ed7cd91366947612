"""The benchmarks' data sets, and the files in which the contestants get them."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification, make_friedman1

from dfresearch import checks

from .draws import choose, load

DATASETS = ["mnist", "letter", "continuous"]
WITH_TEXT = ["adult", "nursery"]
ROWS = {
    "mnist": 10_000,
    "letter": 16_000,
    "continuous": 20_000,
    "adult": 32_561,
    "nursery": 10_000,
    "regression": 20_000,
    "spambase": 3000,
    "million": 1_000_000,
}


@lru_cache(maxsize=1)
def _whole(dataset: str) -> tuple[Any, ...]:
    """Give all the rows, and how many at the front are for testing."""
    if dataset == "continuous":
        return *make_classification(110_000, 50, n_informative=20, random_state=0), 10_000
    if dataset == "million":
        return *make_classification(1_010_000, 30, n_informative=15, random_state=0), 10_000
    if dataset == "regression":
        return *make_friedman1(110_000, 20, noise=1.0, random_state=0), 10_000
    data = load(dataset)
    if dataset in ("nursery", "spambase"):
        order = np.random.default_rng(0).permutation(len(data.y))
        X, y, n_test = data.X.iloc[order], data.y[order], len(order) - ROWS[dataset]
    else:
        join: Any = pd.concat if dataset in WITH_TEXT else np.vstack
        X, y, n_test = join([data.X_test, data.X]), np.r_[data.y_test, data.y], len(data.y_test)
    return X, np.unique(y, return_inverse=True)[1], n_test


def arrays(dataset: str, n_train: int, seed: int) -> list[Any]:
    """X, y, X_test and y_test. Numbers are in the types that no library needs to convert."""
    checks.choice("dataset", dataset, list(ROWS))
    X, y, n_test = _whole(dataset)
    train = n_test + choose(n_train, len(y) - n_test, dataset, seed)
    if dataset != "regression":  # Columns of probabilities stand for the classes in training.
        y = pd.Index(np.unique(y[train])).get_indexer(y)
    if dataset in WITH_TEXT:
        return [X.iloc[train], y[train], X[:n_test], y[:n_test]]
    X = np.asarray(X)
    return [X[train].astype(np.float32, "C"), y[train], X[:n_test].astype("f4", "C"), y[:n_test]]


def write(folder: Path, tables: list[Any], for_r: bool) -> None:
    folder.mkdir(exist_ok=True)
    for name, table in zip(("X", "y", "X_test", "y_test"), tables, strict=True):
        if isinstance(table, pd.DataFrame):
            table.to_csv(folder / f"{name}.csv", index=False)
        elif for_r:
            table.astype(np.float64).tofile(folder / f"{name}.bin")
            np.savetxt(folder / f"{name}.shape", table.shape, "%d")
        else:
            np.save(folder / name, table)
