"""Out-of-bag accuracy against the accuracy on new rows."""

import warnings

import numpy as np

from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch_studies.shared.draws import draw_table

from .bagging_variance import TABLES, ensemble


def measure(setting: Setting, seed: int) -> dict[str, float]:
    X, y, X_test, y_test = draw_table(setting["dataset"], setting["n_train"], 2000, seed)
    X, y = (np.repeat(a, setting["copies"], axis=0) for a in (X, y))
    forest = ensemble(setting["method"], setting["n_trees"], seed).set_params(oob_score=True)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*never out of bag")  # Expected with ten trees.
        forest.fit(X, y)
    return {"oob_accuracy": forest.oob_score_, "accuracy": forest.score(X_test, y_test)}


SHARED = {"method": "forest", "dataset": TABLES[:8], "n_train": 500}
EXPERIMENT = Experiment(
    name="out-of-bag",
    protocol=(
        "The seed draws the training rows, and up to 2,000 test rows. Rows that no tree left out "
        "are not scored out of bag."
    ),
    function=measure,
    grid=[
        SHARED | {"n_trees": [10, 200], "copies": 1, "seeds": 20},
        SHARED | {"n_trees": 200, "copies": 2, "seeds": 20},
    ],
    quick=[SHARED | {"n_trees": 200, "copies": 1, "seeds": 3}],
    columns="measurement",
    claims=[
        Claim(
            "Out-of-bag error can replace a test set",
            high={"measurement": "oob_accuracy"},
            low={"measurement": "accuracy"},
            by=["n_trees", "copies"],
            margin=0.01,
            equal=True,
            source="Perry's talk",
        )
    ],
)
