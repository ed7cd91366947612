"""How much a model's class probabilities change from one training set to another."""

from typing import Any

import numpy as np

from dfresearch import ForestClassifier
from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch_studies.shared import baselines, draws

N_SETS = 6


def ensemble(method: str, n_trees: int, seed: int) -> ForestClassifier:
    """One tree on all the rows, bagged trees, or a forest that also samples features."""
    if method == "tree":
        return baselines.forest(1, seed, max_features=None, bootstrap=False)
    return baselines.forest(n_trees, seed, max_features="sqrt" if method == "forest" else None)


def measure(setting: Setting, seed: int) -> dict[str, float]:
    n_rows = N_SETS * setting["n_train"]
    X, y, X_test, y_test = draws.draw_table(setting["dataset"], n_rows, 500, seed)
    labels = np.eye(max(y.max(), y_test.max()) + 1)[y_test]
    v = np.zeros((N_SETS, *labels.shape))
    for k in range(N_SETS):
        model = ensemble(setting["method"], setting["n_trees"], N_SETS * seed + k)
        model.fit(X[k::N_SETS], y[k::N_SETS])
        v[k][:, model.classes_] = model.predict_proba(X_test)
    variance = v.var(axis=0, ddof=1).sum(axis=1).mean()
    squared_error = ((v - labels) ** 2).sum(axis=2).mean()
    return {
        "variance": variance,
        "bias_and_noise": squared_error - variance,
        "accuracy": (v.argmax(axis=2) == y_test).mean(),
    }


def blocks(**data: Any) -> list[dict[str, Any]]:
    return [{"method": "tree", **data}, {"method": ["bagging", "forest"], **data, "n_trees": 100}]


# The complete UCI tables of numbers that we ship, down to 500 rows. A study takes all that suffice.
TABLES = ["spambase", "magic", "satellite", "pendigits", "optdigits"]
TABLES += ["contraceptive", "vowel", "mammographic", "balance_scale", "wdbc"]
EXPERIMENT = Experiment(
    name="bagging-variance",
    protocol=(
        "The seed draws six disjoint training sets, and up to 500 test rows. The variance is that "
        "of the class probabilities across the six models, summed over classes and averaged over "
        "test rows; squared bias and noise are the rest of their squared error. One tree grows on "
        "all the rows. Bagged trees try every feature at a node, and the random forest √p of them."
    ),
    function=measure,
    grid=blocks(dataset=TABLES[:5], n_train=200, seeds=10),
    quick=blocks(dataset="magic", n_train=200, seeds=3),
    tolerance=1e-9,  # Sums of floats may be ordered differently on another processor.
    show=["variance"],
    claims=[
        Claim("Bagging reduces variance", "tree", "bagging", "variance", "Perry's talk"),
        Claim("Sampling features reduces it further", "bagging", "forest", "variance"),
    ],
)
