"""Training and test rows for the experiments, fixed by the seed alone.

A run records its settings, so a draw gives as many training rows as it is asked for, or fails.
"""

import warnings
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from dfresearch import datasets

NAMED = ["adult", "fashion_mnist", "german_credit", "letter", "mnist", "yeast"]


class Split(NamedTuple):
    """Training rows and test rows, each with their targets."""

    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray

    def score(self, model: Any) -> float:
        """Fit a model to the training rows, and score it on the test rows."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Stochastic Optimizer")  # We bound an MLP's epochs.
            model.fit(self.X, self.y)
        return float(model.score(self.X_test, self.y_test))


def load(name: str) -> Any:
    """A data set that has a loader of its own, or else a UCI table."""
    stem = name.replace("-", "_")
    return getattr(datasets, f"load_{stem}")() if stem in NAMED else datasets.load_uci(name)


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
    return Split(X[train], y[train], X[test[:n_test]], y[test[:n_test]])


def draw_standard(name: str, n_train: int, seed: int) -> Split:
    """Exactly ``n_train`` rows from the training part of a standard split, and its test part."""
    data = load(name)
    rows = choose(n_train, len(data.y), name, seed)
    return Split(data.X.take(rows, axis=0), data.y[rows], data.X_test, data.y_test)


def draw_validation(name: str, n_train: int, n_validation: int, seed: int) -> Split:
    """The training rows of `draw_standard`, and others from the training part to score on."""
    X, y, _, _ = draw_standard(name, n_train + n_validation, seed)
    return Split(X[:n_train], y[:n_train], X[n_train:], y[n_train:])


def draw_stratified(X: Any, y: np.ndarray, n_train: int, seed: int, strata: Any = None) -> Split:
    """``n_train`` rows in the shares of the classes, or of ``strata``, and all the others."""
    strata = y if strata is None else strata
    parts = train_test_split(X, y, train_size=n_train, stratify=strata, random_state=seed)
    return Split(*parts[::2], *parts[1::2])


def simulate(name: str, n_train: int, n_test: int, seed: int, *sizes: int) -> Split:
    """Independent samples from ``datasets.make_<name>``, which is also given ``sizes``."""
    make = getattr(datasets, f"make_{name.replace('-', '_')}")
    train, test = np.random.default_rng(seed).spawn(2)
    X, y = make(n_train, *sizes, random_state=train)
    return Split(X, y, *make(n_test, *sizes, random_state=test))


def mislabel(y: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Give a share of the rows another class, chosen uniformly."""
    rng, n_classes = np.random.default_rng([seed, 1]), y.max() + 1
    wrong = rng.permutation(len(y)) < round(share * len(y))
    return (y + wrong * rng.integers(1, n_classes, len(y))) % n_classes


def sample(name: str, n_rows: int, rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    """Draw up to ``n_rows`` complete rows of a data set, with classes numbered from zero."""
    data = load(name)
    X = pd.DataFrame(data.X)
    rows = rng.permutation(np.flatnonzero(X.notna().all(axis=1)))[:n_rows]
    return X.iloc[rows].reset_index(drop=True), np.unique(data.y[rows], return_inverse=True)[1]
