"""The benchmarks' data sets, and a race on them between fresh processes."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification, make_friedman1

from dfresearch import checks
from dfresearch.experiments import Setting

from .draws import Split, choose, load
from .peers import Figures, answers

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
FIGURES = ["seconds", "peak_mib", "added_mib", "accuracy", "leaves"]
PROTOCOL = (
    "The seed draws the training rows. Numbers come as float32 arrays: MNIST has 784 features, "
    "Letter 16 and Spambase 57. The continuous simulation (50) and the million rows (30) are "
    "scikit-learn's make_classification, and the regression (20) its make_friedman1, whose "
    "accuracy is R squared. Adult and Nursery come with text, as read from a CSV file, and "
    "encoding it is timed. Each contestant has a fresh, warmed-up process. They take turns for up "
    "to five rounds, fewer if these are slow, and each keeps its best time. A fit's memory is "
    "resident: the process's peak, and what the fit added to its imports and data."
)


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


def arrays(dataset: str, n_train: int, seed: int) -> Split:
    """Draw the training rows. Numbers are in the types that no library needs to convert."""
    checks.choice("dataset", dataset, list(ROWS))
    X, y, n_test = _whole(dataset)
    train = n_test + choose(n_train, len(y) - n_test, dataset, seed)
    if dataset != "regression":  # Columns of probabilities stand for the classes in training.
        y = pd.Index(np.unique(y[train])).get_indexer(y)
    X, X_test = X.take(train, axis=0), X[:n_test]
    if dataset not in WITH_TEXT:
        X, X_test = (np.ascontiguousarray(rows, np.float32) for rows in (X, X_test))
    return Split(X, y[train], X_test, y[:n_test])


def race(
    setting: Setting,
    seed: int,
    contestants: Sequence[dict[str, Any]],
    work: str = "fit",
    seconds: float = 2.5,
    between: Callable[[], None] = lambda: None,
) -> list[Figures]:
    """Each contestant's best figures. A contestant is its departures from ``setting``.

    Taking turns exposes all to the same spells of noise. No round starts after ``seconds`` of CPU
    time, and ``between`` is called after each.
    """
    with ExitStack() as stack:
        workers = []
        for own in contestants:
            job: Setting = setting | own | {"work": work, "seed": seed}
            split = arrays(job["dataset"], job["n_train"], seed)
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            workers.append(stack.enter_context(closing(answers(job, split, folder))))
        for worker in workers:
            next(worker)  # Its warm-up.
        rounds = []
        for _ in range(5):
            rounds.append([next(worker) for worker in workers])
            between()
            if sum(turn["seconds"] for turns in rounds for turn in turns) > seconds:
                break
    return [pd.DataFrame(turns).min().dropna().to_dict() for turns in zip(*rounds, strict=True)]


def block(dataset: str, peers: list[str], n_trees: int = 20) -> Setting:
    """Give the part of a grid in which each of these peers races us on a data set."""
    sizes = {"n_train": ROWS[dataset], "n_trees": n_trees, "seeds": 3}
    return {"dataset": dataset, "method": peers} | sizes


def side_by_side(ours: Figures, other: Figures, prefix: str, names: Sequence[str]) -> Figures:
    """Join two contestants' figures, leaving out those that could not be measured."""
    theirs = {f"{prefix}_{name}": other[name] for name in names if name in other}
    return {name: ours[name] for name in names if name in ours} | theirs


def machine_bound(prefix: str, names: Sequence[str]) -> list[str]:
    """All but our own accuracy and leaves depend on the machine, or on a peer's version."""
    ours = [name for name in names if name not in ("accuracy", "leaves")]
    return ours + [f"{prefix}_{name}" for name in names]
