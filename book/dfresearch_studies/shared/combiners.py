"""What the experiments on DisDF and the NeuroForest share: data, baselines and scores."""

from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from dfresearch import ForestClassifier, draw_pairs
from dfresearch.splits import Axis

from .baselines import baseline
from .draws import draw_rows

DATASETS = ["mnist", "satellite", "needles"]
PROTOCOL = (
    "The seed draws 500 training rows and 2,000 other rows for testing. In the needles data, 3 of "
    "50 Gaussian features carry the three classes, and the cascades' trees are made unequal: each "
    "asks three questions about features drawn blindly. Elsewhere a level has the usual 2 + 2 "
    "forests. Each has n_trees trees in three folds; forest and extra-trees have 12 × n_trees "
    "ordinary, fully grown trees. "
)


def draw(dataset: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    if dataset == "needles":
        y = rng.integers(3, size=2500)
        return rng.normal(size=(2500, 50)) + 3 * np.eye(3, 50)[y], y
    return draw_rows(dataset, 2500, rng)


def score(cascades: dict[str, Any], setting: dict[str, Any], seed: int) -> dict[str, float]:
    """Run a baseline, or one of ``cascades``, which maps a method to a class and its arguments."""
    method, n_trees = setting["method"], setting["n_trees"]
    X, y = draw(setting["dataset"], seed)
    shared: dict[str, Any] = {"max_features": "sqrt", "min_samples_leaf": 1, "random_state": seed}
    if method in cascades:
        make, own = cascades[method]
        blind = ForestClassifier(n_trees, Axis(), max_features=1, max_depth=3, bootstrap=True)
        usual = {"n_estimators": n_trees, "splits": Axis()}
        shared |= {"forests": [blind] * 4} if setting["dataset"] == "needles" else usual
        model = make(max_levels=20, patience=1, **{"cv": 3} | own, **shared)
        vectors = model.fit(X[:500], y[:500]).transform(X[500:])
    else:
        model = baseline(method, 12 * n_trees, seed)
        vectors = model.fit(X[:500], y[:500]).predict_proba(X[500:])
    truth = y[500:, None] == model.classes_
    proba = vectors.reshape(len(truth), -1, truth.shape[1]).mean(axis=1)
    pairs, dissimilar = draw_pairs(vectors, y[500:], 10_000, random_state=seed)
    return {
        "accuracy": np.mean(model.classes_[proba.argmax(axis=1)] == y[500:]),
        "log_loss": -np.log(np.maximum((proba * truth).sum(axis=1), 1e-3)).mean(),
        "pair_auc": roc_auc_score(dissimilar, np.abs(pairs[:, 0] - pairs[:, 1]).sum(axis=1)),
    }
