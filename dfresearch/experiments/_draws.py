"""Training and test rows for the experiments, fixed by the seed alone."""

from functools import cache

import numpy as np

from .. import datasets

Split = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@cache
def numeric_table(name: str) -> tuple[np.ndarray, np.ndarray]:
    """A UCI table with classes numbered from zero. Callers share it, and must not change it."""
    data = datasets.load_uci(name)
    return data.X.to_numpy(float), np.unique(data.y, return_inverse=True)[1]


def draw_table(name: str, n_train: int, n_test: int, seed: int) -> Split:
    """Disjoint random rows, of which at least a third are for testing if the table is small."""
    X, y = numeric_table(name)
    order = np.random.default_rng(seed).permutation(len(y))
    train, test = np.split(order, [min(n_train, 2 * len(y) // 3)])
    return X[train], y[train], X[test[:n_test]], y[test[:n_test]]


def draw_rows(name: str, n_rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Random rows of MNIST or of a UCI table."""
    data = datasets.load_mnist() if name == "mnist" else datasets.load_uci(name)
    rows = rng.permutation(len(data.y))[:n_rows]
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
