"""Graph splits on tasks that no method solves, against rivals that also know the graph."""

from functools import partial
from math import isqrt
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dfresearch import checks, datasets
from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch.splits import Graph
from dfresearch_studies.shared import baselines, draws

N_REGIONS = 12


def draw(name: str, n_train: int, seed: int) -> draws.Split:
    if name == "subnetwork":
        return draws.simulate(name, n_train, 2000, seed)
    mice = datasets.load_mice()
    if name == "mice-sex":
        strata = [f"{strain} {sex}" for strain, sex in zip(mice.y, mice.sex, strict=True)]
        return draws.draw_stratified(mice.X, mice.sex, n_train, seed, strata)
    regions = np.random.default_rng(seed).choice(mice.shape[0], N_REGIONS, replace=False)
    networks = mice.X.reshape(-1, *mice.shape)[:, regions][:, :, regions]
    return draws.draw_stratified(networks.reshape(len(networks), -1), mice.y, n_train, seed)


def describe(X: np.ndarray, view: str) -> np.ndarray:
    """Give each network's edges, once each, or each node's total weight of edges."""
    n_nodes = isqrt(X.shape[1])
    networks = X.reshape(-1, n_nodes, n_nodes).astype(float)
    rows, columns = np.triu_indices(n_nodes, 1)
    return networks[:, rows, columns] if view == "edges" else networks.sum(axis=2)


def measure(setting: Setting, seed: int) -> dict[str, float]:
    checks.choice("dataset", setting["dataset"], ["subnetwork", "mice-sex", "mice-regions"])
    X, y, X_test, y_test = draw(setting["dataset"], setting["n_train"], seed)
    if setting["method"] == "graph":
        splits = Graph(isqrt(X.shape[1]), 2, None, "both")
        model = baselines.forest(setting["n_trees"], seed, splits)
    else:
        learner, view = setting["method"].split("-")
        X, X_test = describe(X, view), describe(X_test, view)
        if learner == "forest":
            model = baselines.forest(setting["n_trees"], seed)
        else:
            model = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=1000))
    return {"accuracy": model.fit(X, y).score(X_test, y_test)}


def blocks(dataset: str, n_train: Any, seeds: int) -> list[Any]:
    shared = {"dataset": dataset, "n_train": n_train, "seeds": seeds}
    return [
        {"method": ["graph", "forest-edges", "forest-degrees"], **shared, "n_trees": 500},
        {"method": ["linear-edges", "linear-degrees"], **shared},
    ]


claim = partial(Claim, high="graph", by=["dataset"])
EXPERIMENT = Experiment(
    name="graph-rivals",
    protocol=(
        "The planted subnetwork has the draws of “Structured splits in simulations”. For the "
        "strains of mice the seed draws 12 regions. Both tasks on the 32 mice train on a balanced "
        "part and score the others, so their intervals cover the split and not the choice of mice. "
        "Graph splits are at their defaults. The rivals read each edge once, or each node's "
        "degree. The linear model is logistic regression on standardised columns, with C = 0.1. "
        "Nothing is tuned, and a forest tries the square root of its columns."
    ),
    function=measure,
    grid=[
        *blocks("subnetwork", [100, 400], 10),
        *blocks("mice-regions", 8, 30),
        blocks("mice-regions", 8, 400)[0] | {"method": ["graph", "forest-edges"]},
        *blocks("mice-sex", 16, 30),
    ],
    quick=blocks("subnetwork", 100, 3),
    tolerance=0.001,  # The linear models depend on the BLAS library's sums.
    claims=[
        claim(
            "Graph splits beat axis-aligned ones on networks",
            low="forest-edges",
            source="Perry's talk",
        ),
        claim("Graph splits beat a forest on the nodes' degrees", low="forest-degrees"),
        claim("Graph splits beat a linear model on the nodes' degrees", low="linear-degrees"),
    ],
)
