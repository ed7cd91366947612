"""A random forest against other forests and other families of classifier on 34 UCI tables."""

import time
import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline

from dfresearch import ForestClassifier, datasets
from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch.splits import Axis, CompletelyRandom, SparseOblique
from dfresearch_studies.shared import baselines, contest, draws, rotated_forests, tuned_rivals

FOLDS, N_TREES = 3, 200
MLP_STEPS, MLP_EPOCHS, MLP_BATCH = 400, 50, 200
TREE_SETTINGS: list[tuple[str | float, int]] = [("sqrt", 1), (0.5, 1), ("sqrt", 3), (0.5, 3)]
SPARSE = SparseOblique(2.0, scale=True)
SPLITS = {"forest": Axis("best"), "extra-trees": Axis("random"), "sparse-oblique": SPARSE}
FOUR_SETTINGS = [*SPLITS, "cascade", "boosting", "knn", "mlp"]
DEFAULTS = {"lightgbm": "LightGBM", "xgboost": "XGBoost", "catboost": "CatBoost"}
LIBRARIES = DEFAULTS | {f"{name}-tuned": f"tuned {words}" for name, words in DEFAULTS.items()}


def _forest(n_trees: int, splits: Any, choice: int, seed: int) -> ForestClassifier:
    features, leaf = TREE_SETTINGS[choice]
    return baselines.forest(n_trees, seed, splits, max_features=features, min_samples_leaf=leaf)


def _model(method: str, choice: int, n_rows: int, seed: int) -> Any:
    """One of a method's four settings. The first is the most usual, and wins ties."""
    if method in SPLITS:
        return _forest(N_TREES, SPLITS[method], choice, seed)
    if method == "cascade":
        pair = [_forest(25, splits, choice, seed) for splits in (CompletelyRandom(), Axis())]
        return baselines.cascade(2 * pair, seed)
    if method == "boosting":
        leaves, rows = [(31, 20), (31, 5), (6, 20), (6, 5)][choice]
        return HistGradientBoostingClassifier(
            max_iter=50, learning_rate=0.2, max_leaf_nodes=leaves, min_samples_leaf=rows
        ).set_params(early_stopping=False, categorical_features="from_dtype", random_state=seed)
    if method == "mlp":
        layers, alpha = [([100], 1e-4), ([100], 0.3), ([50, 50], 1e-4), ([50, 50], 0.3)][choice]
        batch = min(MLP_BATCH, n_rows)
        epochs = max(MLP_EPOCHS, MLP_STEPS // -(-n_rows // batch))
        model = MLPClassifier(layers, alpha=alpha, batch_size=batch, random_state=seed)
        model.set_params(learning_rate_init=0.01, max_iter=epochs)
    else:
        model = KNeighborsClassifier([5, 1, 11, 21][choice], weights="distance")
    return make_pipeline(tuned_rivals.to_standard_numbers(), model)


def _rows(y: np.ndarray, max_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Give the training rows, of which the last quarter also validate, and the test rows."""
    train, test = contest.deal(y, max_rows, seed, FOLDS)
    validated = np.arange(len(train)) % 4 == 3
    fitted = np.random.default_rng(seed).permutation(train[~validated])
    return np.concatenate([fitted, train[validated]]), test


def fold(setting: Setting, seed: int) -> tuple:
    """Give a run's rows to a method from elsewhere, as `contest.take` does."""
    X, y = contest.table(setting["dataset"])
    return contest.take(X, y, *_rows(y, setting["max_rows"], seed))


def _choose(method: str, X: pd.DataFrame, y: np.ndarray, seed: int) -> int:
    """Give the setting that does best on the validation rows, when fitted on the others."""
    n = len(y) - len(y) // 4
    split = draws.Split(X[:n], y[:n], X[n:], y[n:])
    return int(np.argmax([split.score(_model(method, choice, n, seed)) for choice in range(4)]))


def _predict_canonical(X: pd.DataFrame, y: Any, X_test: pd.DataFrame, seed: int) -> np.ndarray:
    prepare = tuned_rivals.to_standard_numbers()
    numbers, test_numbers = prepare.fit_transform(X), prepare.transform(X_test)
    words = X.select_dtypes(exclude="number")
    widths = (X.shape[1] - words.shape[1]) * [1] + list(words.nunique(dropna=False))
    features = np.repeat(np.arange(len(widths)), widths)
    shares = rotated_forests.canonical_forest(numbers, y, test_numbers, features, N_TREES, seed)
    return shares.argmax(axis=1)


def measure(setting: Setting, seed: int) -> dict[str, float]:
    method, found = setting["method"], {}
    contest.warm_up(method)
    table, classes = contest.table(setting["dataset"])
    train, test = _rows(classes, setting["max_rows"], seed)
    X, X_test = table.iloc[train], table.iloc[test]
    seen, y = np.unique(classes[train], return_inverse=True)
    start = time.process_time()
    with warnings.catch_warnings(action="ignore"):  # Of rare classes, and of our bounds on steps.
        if method in FOUR_SETTINGS:
            found["choice"] = _choose(method, X, y, seed)
            predicted = _model(method, found["choice"], len(X), seed).fit(X, y).predict(X_test)
        elif method == "rotation":
            forest = rotated_forests.rotation_forest(N_TREES, seed)
            model = make_pipeline(tuned_rivals.to_standard_numbers(), forest)
            predicted = model.fit(X, y).predict(X_test)
        elif method == "canonical":
            predicted = _predict_canonical(X, y, X_test, seed)
        else:
            predicted = contest.fit(method, X, y, seed).predict(X_test)
    accuracy = np.mean(seen[np.ravel(predicted)] == classes[test])
    return {"accuracy": accuracy, **found, "seconds": time.process_time() - start}


METHODS = [*FOUR_SETTINGS, "rotation", "canonical", "svm", "logistic", *LIBRARIES]
QUICK = [*FOUR_SETTINGS, "svm", "logistic"]
ON_EVERY_TABLE = [method for method in METHODS if method != "catboost"]
WITHOUT_SOYBEAN = [name for name in datasets.list_uci() if name != "soybean"]
SIZES = {"max_rows": 20000, "seeds": FOLDS}
RIVALS = {
    "boosting": "quick gradient boosting",
    "svm": "an SVM",
    "knn": "k-NN",
    "mlp": "an MLP",
    "logistic": "logistic regression",
    "rotation": "a rotation forest",
    "canonical": "a canonical correlation forest",
    **LIBRARIES,
}
PERRY = "Perry's talk, after Fernández-Delgado et al. (2014)"
claim = partial(Claim, across="dataset", source=PERRY)
EXPERIMENT = Experiment(
    name="classifiers-uci",
    protocol=(
        "Every table is used whole. The three seeds are the folds of one stratified "
        "cross-validation, shared by all methods, so intervals over them are only rough. Seven "
        "methods try four settings on a quarter of the training rows, then refit the best on all. "
        "The random forest, extra trees and sparse oblique splits (200 trees) and the cascade (4 × "
        "25 trees a level, in three folds) try √p or p/2 candidates, with leaves of at least 1 or "
        "3 rows. Quick boosting (scikit-learn's, 50 rounds at rate 0.2) tries 31 or 6 leaves of at "
        "least 20 or 5 rows; k-NN 1, 5, 11 or 21 neighbours, weighted by distance; and the MLP (up "
        "to 50 epochs or 400 Adam steps, whichever is more, at rate 0.01) one layer of 100 or two "
        "of 50, with a weak or a strong penalty. The three libraries, the SVM and logistic "
        "regression are tuned as in “The blend on tables of classes”. Default CatBoost skips "
        "Soybean, where we stopped a fit after 20 minutes. The rotation and canonical correlation "
        "forests (200 trees) are our own code, untuned, and not checked against their authors' "
        "programs; rotation trees use Gini and are not pruned. These two, the SVM, k-NN, the MLP "
        "and logistic regression get filled, standardised and one-hot encoded inputs."
    ),
    function=measure,
    grid=[
        {"dataset": datasets.list_uci(), "method": ON_EVERY_TABLE} | SIZES,
        {"dataset": WITHOUT_SOYBEAN, "method": "catboost"} | SIZES,
    ],
    quick=[{"dataset": ["glass", "haberman", "sonar"], "method": QUICK} | SIZES],
    show=["accuracy"],
    timings=["seconds"],
    claims=[
        *(
            claim(f"A random forest has a better average accuracy than {words}", "forest", rival)
            for rival, words in RIVALS.items()
        ),
        claim(
            "Sparse oblique splits improve accuracy in practice",
            high="sparse-oblique",
            low="forest",
            source="Perry's talk",
        ),
        Claim("A cascade beats a random forest on tables", "cascade", "forest", across="dataset"),
    ],
)
