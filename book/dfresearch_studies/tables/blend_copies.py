"""Rows that recur, and rows that were oversampled: one default for both kinds of table."""

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score

from dfresearch import BlendedForestClassifier, DeepForestClassifier, checks
from dfresearch.experiments import Experiment, Setting
from dfresearch_studies.shared import contest, measures

FOLDS = ["", "-together", "-parted"]
METHODS = [*(model + folds for model in ("blend", "cascade") for folds in FOLDS), "forest"]
TABLES = ["patterns", "maternal_health", "oversampled"]


def draw(name: str, seed: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray, np.ndarray]:
    """Give a table, its labels, and the positions of the training and the test rows."""
    checks.choice("dataset", name, TABLES)
    if name == "patterns":
        rng = np.random.default_rng(seed)
        patterns = np.unique(rng.integers(5, size=(120, 6)), axis=0)
        labels = rng.integers(3, size=len(patterns))
        drawn = rng.integers(len(patterns), size=2000)
        return pd.DataFrame(patterns[drawn]), labels[drawn], np.arange(1000), np.arange(1000, 2000)
    X, y = contest.table("german_credit" if name == "oversampled" else name)
    train, test = contest.split(y, contest.MAX_ROWS, seed)
    if name == "oversampled":
        train = np.repeat(train, np.where(y[train] == np.bincount(y).argmin(), 3, 1))
    return X, y, train, test


def measure(setting: Setting, seed: int) -> dict[str, float]:
    X, y, train, test = draw(setting["dataset"], seed)
    pattern = X.groupby(list(X), dropna=False, observed=True).ngroup().to_numpy()
    name, _, folds = setting["method"].partition("-")
    groups = {"": None, "together": pattern[train], "parted": np.arange(len(train))}[folds]
    if name == "forest":
        model = contest.fit(name, X.iloc[train], y[train], seed)
    else:
        cascade = DeepForestClassifier(100, cv=3, patience=2)
        model = BlendedForestClassifier(**contest.BLEND) if name == "blend" else cascade
        model.set_params(random_state=seed).fit(X.iloc[train], y[train], groups=groups)
    shares = model.predict_proba(X.iloc[test])
    answers = model.classes_[shares.argmax(axis=1)]
    return measures.score_shares(shares, model.classes_, y[test]) | {
        "balanced_accuracy": balanced_accuracy_score(y[test], answers),
        "share_new": np.mean(~np.isin(pattern[test], pattern[train])),
    }


EXPERIMENT = Experiment(
    name="blend-copies",
    protocol=(
        "The repeated patterns are 120 rows of six small integers, each with a random label of "
        "three, drawn 1,000 times for training and again for testing. Oversampled credit is German "
        "credit with each training row of the rarer class taken three times. It and Maternal "
        "health have the folds of “The blend on tables of classes”. Copies kept together are given "
        "as groups, so no row is recalled; parted, each row is a group of its own. The forest has "
        "500 trees. The default was designed after its loss on the patterns and Maternal health "
        "had been seen. Balanced accuracy, which is what oversampling aims at, was added after the "
        "first runs."
    ),
    function=measure,
    grid=[{"dataset": TABLES, "method": METHODS}],
    show=["balanced_accuracy", "accuracy"],
    tolerance=0.02,
)
