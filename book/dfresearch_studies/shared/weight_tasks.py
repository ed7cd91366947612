"""The data, cascades and scores that the small experiments on weightings share."""

from typing import Any

import numpy as np

from dfresearch import DeepForestClassifier, ForestClassifier
from dfresearch.splits import Axis

from .baselines import baseline
from .draws import draw_rows

N_TEST = 2000
PROTOCOL = (
    "The seed draws n_train training rows and 2,000 other rows for scoring. A cascade has two "
    "levels of 2 + 2 forests with n_trees trees in each of three folds, and fits its weights on "
    "held-out rows. forest and extra-trees have 12 × n_trees fully grown trees, as many as a "
    "level. planted has three Gaussian classes in shares 5:3:2 that differ in 2 of 20 features; "
    "there a level has four forests of depth 2 that try one feature at a node, so that most "
    "trees of the first level are noise."
)


def draw(dataset: str, n_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    if dataset == "planted":
        y, X = rng.choice(3, n_rows, p=[0.5, 0.3, 0.2]), rng.normal(size=(n_rows, 20))
        X[:, :2] += 4 * np.eye(3)[y, 1:]
        return X, y
    return draw_rows(dataset, n_rows, rng)


def evaluate(
    setting: dict[str, Any], seed: int, weighting: Any, leaf: int
) -> tuple[Any, dict[str, float]]:
    """Fit a baseline forest, or a cascade with leaves of ``leaf`` rows; give it and its scores."""
    method, n, n_trees = setting["method"], setting["n_train"], setting["n_trees"]
    X, y = draw(setting["dataset"], n + N_TEST, seed)
    model: Any
    if method in ("forest", "extra-trees"):
        model = baseline(method, 12 * n_trees, seed)
    else:
        model = DeepForestClassifier(weighting=weighting, cv=3, max_levels=2, patience=None)
        if setting["dataset"] == "planted":
            weak = ForestClassifier(n_trees, Axis(), max_depth=2, max_features=1)
            model.set_params(forests=[weak.set_params(min_samples_leaf=leaf)] * 4)
        else:
            model.set_params(n_estimators=n_trees, splits=Axis(), min_samples_leaf=leaf)
    model.set_params(max_features="sqrt", random_state=seed).fit(X[:n], y[:n])
    vectors, goals = model.predict_proba(X[n:]), y[n:, None] == model.classes_
    return model, {
        "accuracy": np.mean(model.classes_[vectors.argmax(axis=1)] == y[n:]),
        "squared_error": np.mean(np.sum((vectors - goals) ** 2, axis=1)),
    }
