"""What tree weights gain, beside what the spread of the trees' quality predicts."""

from typing import Any

import numpy as np
import pandas as pd

from dfresearch import checks, datasets
from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch_studies.shared import contest, weight_tasks

MOST_ROWS = 5000  # For training and testing together.


def predicted_gain(forest: Any, X: Any, y: np.ndarray) -> float:
    """Give the share of the squared error that weights should remove, from out-of-bag votes."""
    votes, unseen = forest.predict_votes(X), forest.bootstrap_counts() == 0
    mean = weight_tasks.mean_votes(votes, unseen)
    error, departures = mean - weight_tasks.goals(forest, y), votes - mean[:, :, None]
    disagreement = np.sum(departures**2, axis=1)[unseen].mean()
    harm = np.where(unseen, np.einsum("ict,ic->it", departures, error), np.nan)
    noise = np.mean(np.nanvar(harm, axis=0, ddof=1) / unseen.sum(axis=0))
    spread = max(np.nanmean(harm, axis=0).var(ddof=1) - noise, 0)
    n_trees, unit = votes.shape[2], y.var() if y.dtype.kind == "f" else 1
    trust = disagreement / (disagreement + unit * n_trees / 20)
    gain = n_trees * trust / disagreement * ((2 - trust) * spread - trust * noise)
    return gain / np.mean(np.sum(error**2, axis=1))


def measure(setting: Setting, seed: int) -> dict[str, float]:
    checks.count("n_train", setting["n_train"], most=MOST_ROWS - 1)
    name = setting["dataset"]
    if name == "parity":
        X, y = datasets.make_sparse_parity(5000, random_state=seed)
    else:
        X, y = weight_tasks.draw(name, 2500, seed) if name == "needles" else contest.table(name)
    order = np.random.default_rng(seed).permutation(len(y))
    train, test = np.split(order[:MOST_ROWS], [min(setting["n_train"], len(y) // 2)])
    X, forest = pd.DataFrame(X), weight_tasks.plain_forest(y, seed)
    if name == "needles":
        forest.set_params(max_features=1, max_depth=3)
    forest.fit(X.iloc[train], y[train])
    if setting["method"] == "predicted":
        return {"gain": predicted_gain(forest, X.iloc[train], y[train])}
    errors = forest.predict_votes(X.iloc[test]) - weight_tasks.goals(forest, y[test])[:, :, None]
    weights = weight_tasks.weights_out_of_bag(forest, X.iloc[train], y[train])
    return {"gain": 1 - np.sum((errors @ weights) ** 2) / np.sum(errors.mean(axis=2) ** 2)}


TABLES = [*datasets.list_uci(), *contest.NAMED, *datasets.list_regression(), *contest.SET_ASIDE]
BLOCK = {"method": ["predicted", "measured"], "n_train": 500}
EXPERIMENT = Experiment(
    name="weights-law",
    protocol=(
        "A random forest of 100 trees grows on the training rows, or on half of a smaller table, "
        "and its weights are fitted out of bag. The gain is measured on other rows, up to 5,000 in "
        "all, and predicted from the out-of-bag votes alone. In Needles, 3 of 50 columns matter, "
        "and trees of depth 3 try one at a node. The formula was tried on both simulations and ten "
        "of the tables before these runs, and has no fitted constant. Only the mean gain was "
        "claimed beforehand, not the order of the tables."
    ),
    function=measure,
    grid=[
        BLOCK | {"dataset": [*TABLES, "needles"]},
        BLOCK | {"dataset": "parity", "n_train": 2000},
    ],
    quick=[BLOCK | {"dataset": "needles", "seeds": 2}],
    tolerance=0.002,
    claims=[
        Claim(
            "The law gives the mean gain from tree weights to within 1% of the error",
            high="predicted",
            low="measured",
            measurement="gain",
            across="dataset",
            margin=0.01,
            equal=True,
        )
    ],
)
