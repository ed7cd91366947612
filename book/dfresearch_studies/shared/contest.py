"""The contest on tables: who takes part, how the rows are dealt, and what is measured."""

import functools
import warnings
from typing import Any

import numpy as np
import pandas as pd

import dfresearch
from dfresearch import datasets
from dfresearch.splits import Axis

from . import baselines, draws, peers
from .bench_worker import timed
from .tuned_rivals import boosting, linear, mean_of_boosters, svm

FOLDS = 5
MAX_ROWS = 1500
LIBRARIES = ["catboost", "lightgbm", "xgboost"]
UNTUNED = ["blend", *LIBRARIES, "extra-trees", "forest", "gcforest"]
TUNED = [*(f"{name}-tuned" for name in LIBRARIES), "svm"]
BLEND: dict[str, Any] = {"n_estimators": 100, "max_levels": 100, "lam": 10.0, "cv": 5}
FORESTS = ["forest", "extra-trees"]
LEVELS = ["shallow-levels", "deep-levels", "ridge-levels"]
# The blend with ideas left out, by what it keeps.
VARIANTS: dict[str, dict[str, Any]] = {
    "blend": {},
    "two-forests": {"members": FORESTS},
    "three-forests": {"members": [*FORESTS, "ridge-trees"]},
    "six-members": {"members": [*FORESTS, "ridge-trees", *LEVELS]},
    "equal-weights": {"lam": 1e12},
    "one-cascade": {"members": ["deep-levels"]},
}
SEARCHES = {"boosters-mean": mean_of_boosters, "svm": svm, "linear": linear, "logistic": linear}
CONTROLS = [*list(VARIANTS)[1:], "linear"]
PROTOCOL = (
    "A longer table is cut to the most rows allowed. Seeds 0 to 4 are the folds of one stratified "
    "cross-validation, and 5 to 9 of another; all methods share them. The blend and the three "
    "libraries run at their defaults, gcForest with patience=1, and the random forest and extra "
    "trees with 500 trees. A tuned library tries five settings in three folds of the training "
    "rows, each stopped at 1,000 rounds or after 50 without a gain, and refits the best. The mean "
    "of the three runs on two folds of a table of classes and five of the others. The SVM tries 16 "
    "settings, and the linear model, logistic or ridge regression, 10 penalties. The other methods "
    "are the blend with parts left out. Seconds are on one thread, to tune, fit and predict. The "
    "rule for rows that come again was designed after the blend had lost on Maternal health "
    "without it."
)
KEEPS_UP = "The blend keeps up with tuned CatBoost"
SET_ASIDE = datasets.list_set_aside("classification") + datasets.list_set_aside("regression")
NAMED = ["adult", "german_credit", "letter", "yeast"]
RIVALS = [*UNTUNED[1:], *TUNED, "boosters-mean"]


@functools.lru_cache(maxsize=1)
def table(name: str) -> tuple[pd.DataFrame, np.ndarray]:
    """Give a table whose classes, if it has any, are numbered. Quantities are floats."""
    if name in [*NAMED, *datasets.list_uci()]:
        data = draws.load(name)
    elif name in datasets.list_regression():
        data = datasets.load_regression(name)
    else:
        data = datasets.load_set_aside(name)
    is_quantity = data.y.dtype.kind == "f"
    return data.X, data.y if is_quantity else np.unique(data.y, return_inverse=True)[1]


def deal(y: np.ndarray, max_rows: int, seed: int, n_folds: int) -> tuple[np.ndarray, np.ndarray]:
    """Give training and test rows. ``n_folds`` successive seeds make one cross-validation.

    Dealing them out in the order of ``y`` stratifies, and copes with classes of one or two rows.
    """
    rows = np.random.default_rng(seed // n_folds).permutation(len(y))[:max_rows]
    rows = rows[np.argsort(y[rows], kind="stable")]
    tested = np.arange(len(rows)) % n_folds == seed % n_folds
    return rows[~tested], rows[tested]


def split(y: np.ndarray, max_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Give the contest's training rows, shuffled, and its test rows."""
    train, test = deal(y, max_rows, seed, FOLDS)
    return np.random.default_rng(seed).permutation(train), test


def take(X: pd.DataFrame, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> tuple:
    """Give the training rows, their targets, the test rows, and ``score(model, test rows)``."""
    if y.dtype.kind == "f":
        targets, score = y[train], functools.partial(score_numbers, y.std(), y[test])
    else:
        seen, targets = np.unique(y[train], return_inverse=True)
        score = functools.partial(score_classes, seen, y[test])
    return X.iloc[train], targets, X.iloc[test], score


def fold(setting: dict[str, Any], seed: int) -> tuple:
    X, y = table(setting["dataset"])
    return take(X, y, *split(y, setting["max_rows"], seed))


def fit(method: str, X: pd.DataFrame, y: np.ndarray, seed: int) -> Any:
    """Fit a method by name."""
    if method.partition("-")[0] in LIBRARIES:
        return boosting(method, X, y, seed)
    if method in SEARCHES:
        return SEARCHES[method](X, y, seed)
    kind = "Regressor" if y.dtype.kind == "f" else "Classifier"
    if method in FORESTS:
        splits = Axis(baselines.PLAIN[method])
        model = getattr(dfresearch, f"Forest{kind}")(500, splits, bootstrap=method == "forest")
    elif method == "gcforest":
        model = getattr(dfresearch, f"DeepForest{kind}")(100, cv=3, patience=1)
    else:
        model = getattr(dfresearch, f"BlendedForest{kind}")(**BLEND | VARIANTS[method])
    return model.set_params(random_state=seed).fit(X, y)


@functools.cache
def warm_up(method: str) -> None:
    """Import a method's libraries and compile our kernels, so that neither is timed."""
    for name in LIBRARIES:
        if method.startswith((name, "boosters")):
            peers.library(name)
    for dtype in ("float32", "float64"):
        X = np.eye(600, 2, dtype=dtype)
        dfresearch.ForestClassifier(2).fit(X, X[:, 0] > 0).predict(X)


def compete(setting: dict[str, Any], seed: int) -> dict[str, float]:
    """Fit one method to one fold of a table, and score it."""
    method, name = setting["method"], setting["dataset"]
    group = "set-aside" if name in SET_ASIDE else "development"
    if setting["tables"] != group:
        raise ValueError(f"{name} needs the setting tables={group}.")
    X, y, X_test, score = fold(setting, seed)
    warm_up(method)
    with warnings.catch_warnings(action="ignore"):  # Of rare classes, and of renamed arguments.
        scores, clock = timed(lambda: score(fit(method, X, y, seed), X_test))
    return scores | {"seconds": clock["seconds"]}


def score_numbers(spread: float, y: np.ndarray, model: Any, X: Any) -> dict[str, float]:
    error = np.sqrt(np.mean((np.ravel(model.predict(X)) - y) ** 2)) / spread
    return {"relative_error": error, "log_error": np.log(error)}


def score_classes(seen: np.ndarray, y: np.ndarray, model: Any, X: Any) -> dict[str, float]:
    scores = {"accuracy": np.mean(seen[np.ravel(model.predict(X)).astype(int)] == y)}
    if hasattr(model, "predict_proba"):
        is_true = y[:, None] == seen
        never_seen = ~is_true.any(axis=1)
        errors = ((model.predict_proba(X) - is_true) ** 2).sum(axis=1)
        scores["brier"] = np.mean(errors + never_seen)
    return scores
