"""The same trees under ever freer weights, beside three simpler ways to mend a forest."""

import time
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from dfresearch import LeafWeights, NodeWeights, datasets
from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch.forest import fitted
from dfresearch.importance.explanations import node_means
from dfresearch.weights.sets import project_to_simplex
from dfresearch_studies.shared import contest, weight_tasks
from dfresearch_studies.shared.weight_tasks import goals, mean_votes

PENALTIES = [0, 1, 3, 10, 30, 100]
LEAF_SIZES = [2, 5, 10, 20]


def attention(forest: Any, X: pd.DataFrame, drawn: np.ndarray) -> list[np.ndarray]:
    """Give (rows, trees) weights that fall with a row's distance from the centre of its leaf."""
    table = pd.get_dummies(X, dtype=float)
    Z = ((table - table[drawn.any(axis=1)].mean()) / table[drawn.any(axis=1)].std()).to_numpy(float)
    Z, distances = np.nan_to_num(Z, posinf=0, neginf=0), np.empty(drawn.shape)
    for t, leaves in enumerate(forest.apply(X).T):
        centres = pd.DataFrame(Z[drawn[:, t]]).groupby(leaves[drawn[:, t]]).mean().to_numpy()
        distances[:, t] = np.mean((Z - centres[leaves]) ** 2, axis=1)
    distances -= np.where(drawn, np.inf, distances).min(axis=1, keepdims=True)
    return [np.exp(-sharpness * distances.clip(0)) for sharpness in (0, 0.3, 1, 3, 10, 30)]


def shrunken_votes(forest: Any, X: pd.DataFrame, lam: float) -> np.ndarray:
    """Divide each step from a node's mean to its child's by 1 + lam / (the node's rows)."""
    inside = fitted(forest)
    means = node_means(inside.trees, np.asarray(inside.trees.leaf_weights))
    kept = 1 / (1 + lam / (inside.bags.n_rows * means.weight[means.parent, None]))
    steps, value = kept * (means.value - means.value[means.parent]), means.value.copy()
    level = means.roots
    while len(level := means.children[level[level < len(means.children)]].ravel()):
        value[level] = value[means.parent[level]] + steps[level]
    return value[len(means.children) + inside.reach(X)].transpose(0, 2, 1)


def candidates(method: str, forest: Any, X: pd.DataFrame, y: np.ndarray) -> list[np.ndarray]:
    """Give all rows' predictions under each setting. The first rows, of ``y``, are out of bag."""
    n = len(y)
    if method in ("forest", "leaf-weights", "node-weights"):
        weighting = (LeafWeights if method == "leaf-weights" else NodeWeights)("auto")
        model = forest if method == "forest" else weighting.refine(forest, X[:n], y)
        return [model.predict_votes(X).mean(axis=2)]
    drawn = np.pad(forest.bootstrap_counts() > 0, [(0, len(X) - n), (0, 0)])
    votes = forest.predict_votes(X)
    plain = mean_votes(votes, ~drawn)
    if method == "tree-weights":
        return [votes @ weight_tasks.weights_out_of_bag(forest, X[:n], y)]
    if method == "attention":
        return [mean_votes(votes, ~drawn * weights) for weights in attention(forest, X, drawn)]
    if method == "stretch":
        centre = goals(forest, y).mean(axis=0)
        return [centre + factor * (plain - centre) for factor in np.linspace(0.5, 2, 31)]
    if method == "shrinkage":
        return [mean_votes(shrunken_votes(forest, X, lam), ~drawn) for lam in PENALTIES]
    others = [clone(forest).set_params(min_samples_leaf=size).fit(X[:n], y) for size in LEAF_SIZES]
    return [plain, *(mean_votes(other.predict_votes(X), ~drawn) for other in others)]


def measure(setting: Setting, seed: int) -> dict[str, float]:
    X, y = contest.table(setting["dataset"])
    task = "regression" if y.dtype.kind == "f" else "classification"
    if setting["task"] != task:
        raise ValueError(f"{setting['dataset']} needs the setting task={task}.")
    train, test = contest.split(y, setting["max_rows"], seed)
    start, n = time.process_time(), len(train)
    forest = weight_tasks.plain_forest(y, seed).fit(X.iloc[train], y[train])
    answers = candidates(setting["method"], forest, X.iloc[np.append(train, test)], y[train])
    answers = answers if y.dtype.kind == "f" else list(project_to_simplex(np.array(answers)))
    best = min(answers, key=lambda own: np.sum((own[:n] - goals(forest, y[train])) ** 2))[n:]
    found, truth = {"seconds": time.process_time() - start}, goals(forest, y[test])
    errors = np.sum((best - truth) ** 2, axis=1)
    if y.dtype.kind == "f":
        return found | {"log_squared_error": np.log(errors.mean() / y.var())}
    found["accuracy"] = np.mean(forest.classes_[best.argmax(axis=1)] == y[test])
    return found | {"log_squared_error": np.log(np.mean(errors + ~truth.any(axis=1)))}


OURS = "node-weights"
RIVALS = {
    "forest": "the plain forest",
    "tree-weights": "tree weights",
    "attention": "tree weights for each row",
    "leaf-weights": "leaf weights",
    "leaf-size": "a tuned leaf size",
    "stretch": "a stretched prediction",
    "shrinkage": "hierarchical shrinkage",
}
BLOCK = {"method": [*RIVALS, OURS], "max_rows": contest.MAX_ROWS}
TASKS = ("classification", "regression")
errs_more = partial(Claim, low=OURS, measurement="log_squared_error", by=["task"], smallest=0.02)
beats = partial(Claim, high=OURS, where={"task": "classification"})
EXPERIMENT = Experiment(
    name="node-weights",
    protocol=(
        "The tables and folds are those set aside for the blend. A first trial of node weights saw "
        "these tables; the rule for the penalty was designed on others. Every method starts from "
        "the same random forest of 100 trees. Leaf and node weights choose their penalty in three "
        "folds. Tree weights are fitted out of bag, with the default penalty for the rows that a "
        "tree votes on. The others take the setting with the least out-of-bag squared error: "
        "weights for each row one of 6 sharpnesses, the leaf size one of 5 from 1 to 20 rows, the "
        "stretch about the mean one of 31 factors from 0.5 to 2, and hierarchical shrinkage one of "
        "6 penalties from 0 to 100. The squared error is the Brier score, or is relative to the "
        "target's variance. In its logarithm, 0.02 is 2%."
    ),
    departures=(
        "Tree weights for each row are a softmax of minus the squared distance to the leaf's "
        "centre, in standardised columns. The published attention forest also has trainable "
        "weights. Node weights met our aim of at most five times the forest's time. They missed "
        "the others: a point of accuracy, 8% of the error, a clear lead over the three repairs, "
        "and no table 3% worse."
    ),
    function=measure,
    grid=[BLOCK | {"task": task, "dataset": datasets.list_set_aside(task)} for task in TASKS],
    quick=[BLOCK | {"task": "regression", "dataset": "servo", "seeds": 2}],
    show=["log_squared_error"],
    timings=["seconds"],
    tolerance=0.02,
    claims=[
        *(errs_more(f"Node weights err less than {name}", high=r) for r, name in RIVALS.items()),
        *(
            beats(f"Node weights are more accurate than {name}", low=r)
            for r, name in RIVALS.items()
        ),
    ],
)
