"""The data, cascades and scores that the small experiments on weightings share."""

from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from dfresearch import ForestRegressor, TreeWeights, draw_pairs
from dfresearch.experiments import Setting
from dfresearch.splits import Axis

from . import baselines, draws, measures

N_TEST = 2000
WEAK_DEPTH = {"planted": 2, "needles": 3}  # Of the trees on each simulation.
TWO_LEVELS = (
    "The seed draws the training rows and 2,000 others for scoring. A cascade has two levels of 2 "
    "+ 2 forests in three folds, and fits its weights on held-out rows. The random forest and "
    "extra trees have as many trees as a level, 12 times a forest's, fully grown. The planted "
    "signal has three Gaussian classes in shares 5:3:2 that differ in 2 of 20 features; there a "
    "level has four forests of depth 2 that try one feature at a node, so that most trees of the "
    "first level are noise."
)
# For DisDF and the NeuroForest, which `evaluate_vectors` scores.
DATASETS = ["mnist", "satellite", "needles"]
FREE_DEPTH = (
    "The seed draws 500 training rows and 2,000 others for testing. In Needles, 3 of 50 Gaussian "
    "features carry the three classes, and the cascades' trees are made unequal: each asks three "
    "questions about features drawn blindly. Elsewhere a level has the usual 2 + 2 forests, in "
    "three folds. The random forest and extra trees have as many trees as a level, 12 times a "
    "forest's, ordinary and fully grown."
)


def draw(dataset: str, n_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    if dataset == "planted":
        y, X = rng.choice(3, n_rows, p=[0.5, 0.3, 0.2]), rng.normal(size=(n_rows, 20))
        X[:, :2] += 4 * np.eye(3)[y, 1:]
        return X, y
    if dataset == "needles":
        y = rng.integers(3, size=n_rows)
        return rng.normal(size=(n_rows, 50)) + 3 * np.eye(3, 50)[y], y
    data = draws.load(dataset)
    rows = draws.choose(n_rows, len(data.y), dataset, rng)
    return np.asarray(data.X)[rows], data.y[rows]


def fit(setting: Setting, seed: int, n_train: int, leaf: int, **changes: Any) -> tuple:
    """Fit a plain forest, or a cascade with leaves of ``leaf`` rows. Give it and the test rows."""
    method, name, n_trees = setting["method"], setting["dataset"], setting["n_trees"]
    X, y = draw(name, n_train + N_TEST, seed)
    if method in baselines.PLAIN:
        model = baselines.baseline(method, 12 * n_trees, seed)
    elif name in WEAK_DEPTH:
        weak = baselines.forest(n_trees, seed, max_features=1, min_samples_leaf=leaf)
        weak.set_params(max_depth=WEAK_DEPTH[name])
        model = baselines.cascade(4 * [weak], seed, **changes)
    else:
        model = baselines.cascade(n_trees, seed, min_samples_leaf=leaf, **changes)
    return model.fit(X[:n_train], y[:n_train]), X[n_train:], y[n_train:]


def evaluate(setting: Setting, seed: int, weighting: Any, leaf: int) -> tuple[Any, dict]:
    """Fit a plain forest or two levels, and give the model and its scores."""
    two_levels = {"weighting": weighting, "max_levels": 2, "patience": None}
    model, X, y = fit(setting, seed, setting["n_train"], leaf, **two_levels)
    return model, measures.score_shares(model.predict_proba(X), model.classes_, y, "squared_error")


def evaluate_vectors(cascades: dict[str, Any], setting: Setting, seed: int) -> dict[str, float]:
    """Run a plain forest, or one of ``cascades``, which maps a method to its arguments."""
    method = setting["method"]
    model, X, y = fit(setting, seed, 500, leaf=1, **cascades.get(method, {}))
    vectors = model.transform(X) if method in cascades else model.predict_proba(X)
    truth = y[:, None] == model.classes_
    proba = vectors.reshape(len(truth), -1, truth.shape[1]).mean(axis=1)
    pairs, dissimilar = draw_pairs(vectors, y, 10_000, random_state=seed)
    return {
        "accuracy": np.mean(model.classes_[proba.argmax(axis=1)] == y),
        "log_loss": -np.log(np.maximum((proba * truth).sum(axis=1), 1e-3)).mean(),
        "pair_auc": roc_auc_score(dissimilar, np.abs(pairs[:, 0] - pairs[:, 1]).sum(axis=1)),
    }


def plain_forest(y: np.ndarray, seed: int) -> Any:
    """Give a random forest of 100 trees, for numbers if ``y`` holds floats."""
    if y.dtype.kind == "f":
        return ForestRegressor(100, Axis(), max_features=1.0, bootstrap=True, random_state=seed)
    return baselines.forest(100, seed)


def goals(forest: Any, y: np.ndarray) -> np.ndarray:
    """Give the perfect (rows, outputs) predictions."""
    return y[:, None] if y.dtype.kind == "f" else y[:, None] == forest.classes_


def mean_votes(votes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Average (rows, outputs, trees) votes by (rows, trees) weights."""
    return np.einsum("ict,it->ic", votes, weights) / weights.sum(axis=1, keepdims=True)


def weights_out_of_bag(forest: Any, X: Any, y: np.ndarray) -> np.ndarray:
    """Fit (trees,) weights, with the default penalty for the rows that a tree did not draw."""
    votes, unseen = forest.predict_votes(X), forest.bootstrap_counts() == 0
    votes = np.where(unseen[:, None], votes, mean_votes(votes, unseen)[:, :, None])
    y = y if y.dtype.kind == "f" else np.searchsorted(forest.classes_, y)
    return TreeWeights(lam=unseen.sum() / 20).learn(votes, y, np.ones(len(y)), None).weights
