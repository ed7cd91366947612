"""Training and test rows for the experiments, fixed by the seed alone.

A run records its settings, so a draw gives as many training rows as it is asked for, or fails.
"""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from dfresearch import datasets

Split = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def choose(n_rows: int, available: int, name: str, random_state: Any) -> np.ndarray:
    """The positions of exactly ``n_rows`` random rows of the data set ``name``."""
    if not 0 < n_rows <= available:
        raise ValueError(f"Cannot draw {n_rows:,} rows of {name}, which has {available:,}.")
    return np.random.default_rng(random_state).permutation(available)[:n_rows]


@cache
def numeric_table(name: str) -> tuple[np.ndarray, np.ndarray]:
    """A UCI table with classes numbered from zero. Callers share it, and must not change it."""
    data = datasets.load_uci(name)
    if len(words := data.X.select_dtypes(exclude="number").columns):
        raise ValueError(f"This needs a table of numbers, and {words[0]!r} in {name} is text.")
    return data.X.to_numpy(float), np.unique(data.y, return_inverse=True)[1]


def draw_table(name: str, n_train: int, n_test: int, seed: int) -> Split:
    """Exactly ``n_train`` random rows for training, and up to ``n_test`` others for testing."""
    X, y = numeric_table(name)
    if not 0 < n_train <= (most := 2 * len(y) // 3):
        raise ValueError(
            f"Cannot train on {n_train:,} rows of {name}. It has {len(y):,}, and a third are kept "
            f"for testing, so the limit is {most:,}."
        )
    order = np.random.default_rng(seed).permutation(len(y))
    train, test = np.split(order, [n_train])
    return X[train], y[train], X[test[:n_test]], y[test[:n_test]]


def draw_rows(name: str, n_rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Exactly ``n_rows`` random rows of MNIST or of a UCI table."""
    data = datasets.load_mnist() if name == "mnist" else datasets.load_uci(name)
    rows = choose(n_rows, len(data.y), name, rng)
    return np.asarray(data.X)[rows], data.y[rows]


def simulate(name: str, n_train: int, n_test: int, seed: int, *sizes: int) -> Split:
    """Independent samples from ``datasets.make_<name>``, which is also given ``sizes``."""
    make = getattr(datasets, f"make_{name.replace('-', '_')}")
    train, test = np.random.default_rng(seed).spawn(2)
    X, y = make(n_train, *sizes, random_state=train)
    X_test, y_test = make(n_test, *sizes, random_state=test)
    return X, y, X_test, y_test


def mislabel(y: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Give a share of the rows another class, chosen uniformly."""
    rng, n_classes = np.random.default_rng([seed, 1]), y.max() + 1
    wrong = rng.permutation(len(y)) < round(share * len(y))
    return (y + wrong * rng.integers(1, n_classes, len(y))) % n_classes


def sample(name: str, n_rows: int, rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    """Draw up to ``n_rows`` complete rows of a data set, in random order."""
    loaders = {
        "adult": datasets.load_adult,
        "german-credit": datasets.load_german_credit,
        "letter": datasets.load_letter,
        "mnist": datasets.load_mnist,
    }
    data = loaders[name]() if name in loaders else datasets.load_uci(name)
    X = pd.DataFrame(data.X)
    rows = rng.permutation(np.flatnonzero(X.notna().all(axis=1)))[:n_rows]
    return X.iloc[rows].reset_index(drop=True), data.y[rows]
