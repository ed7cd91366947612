"""Axis-aligned, dense oblique and sparse oblique forests on simulations."""

from functools import partial
from typing import Any

import numpy as np

from dfresearch import ForestClassifier, checks
from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch.splits import Axis, Oblique, SparseOblique
from dfresearch_studies.shared import baselines, bench_worker, draws


def make_forest(setting: Setting, n_features: int, seed: int) -> ForestClassifier:
    if setting["method"] == "sparse":
        checks.number("density", setting["density"], most=n_features, zero=False)
    checks.choice("candidates", setting["candidates"], ["p", "sqrt"])
    splits = {
        "axis": Axis(),
        "dense": Oblique(scale=True),
        "sparse": SparseOblique(setting["density"], scale=True),
    }[setting["method"]]
    candidates = None if setting["candidates"] == "p" else "sqrt"
    return baselines.forest(setting["n_trees"], seed, splits, max_features=candidates)


def fit_seconds(forest: ForestClassifier, X: np.ndarray, y: np.ndarray) -> float:
    ForestClassifier(1, forest.splits).fit(X[:9], y[:9])  # Loading the kernels is not timed.
    return bench_worker.timed(forest.fit, X, y)[1]["seconds"]


def root_snr(stumps: ForestClassifier, mu: np.ndarray) -> float:
    """Average (a . mu)^2 / |a|^2 over the trees' first projections a."""
    roots = (stumps.describe(t).iloc[0] for t in range(stumps.n_estimators))
    terms = [(np.array(root.weights), mu[list(root.features)]) for root in roots]
    return float(np.mean([(a * m).sum() ** 2 / (a * a).sum() for a, m in terms]))


def measure(setting: Setting, seed: int) -> dict[str, float]:
    name, p = setting["dataset"], setting["n_features"]
    checks.choice("dataset", name, ["sparse-parity", "orthant", "trunk", "rotated-trunk"])
    gaussian = name.endswith("trunk")
    source, n_test = ("trunk", 2000) if gaussian else (name, 10_000)
    X, y, X_test, y_test = draws.simulate(source, setting["n_train"], n_test, seed, p)
    mu = 1 / np.sqrt(np.arange(1, p + 1))
    if name == "rotated-trunk":
        # The noise is the same in every direction, so moving the means is a rotation.
        even = np.full(p, np.sqrt(np.mean(mu**2)))
        X, X_test = X + np.outer(2 * y - 1, even - mu), X_test + np.outer(2 * y_test - 1, even - mu)
        mu = even
    forest = make_forest(setting, p, seed)
    result = {"fit_seconds": fit_seconds(forest, X, y), "error": 1 - forest.score(X_test, y_test)}
    if gaussian:
        result["snr"] = root_snr(forest.set_params(n_estimators=30, max_depth=1).fit(X, y), mu)
    return result


def blocks(seeds: int, methods: tuple[str, ...] = ("axis", "dense"), **data: Any) -> list[Any]:
    shared = {**data, "n_trees": 100, "seeds": seeds}
    return [{"method": list(methods), **shared}, {"method": "sparse", **shared, "density": 2}]


PARITY: dict[str, Any] = {"dataset": "sparse-parity", "n_features": 20, "candidates": "p"}
ORTHANT: dict[str, Any] = {"dataset": "orthant", "n_features": 6, "candidates": "p"}
TRUNK: dict[str, Any] = {"n_features": [10, 100, 1000], "candidates": "sqrt", "n_train": 100}
SPARSE = {"method": "sparse", "density": 2}
TALK = "Perry's talk"
RIVALS = {"dense": "dense", "axis": "axis-aligned"}
claim = partial(Claim, by=["dataset"], source=TALK)
errs_more = partial(claim, low="sparse", measurement="error")
EXPERIMENT = Experiment(
    name="oblique-simulations",
    protocol=(
        "The seed draws the training rows and 10,000 test rows, or 2,000 for Trunk. Rotated Trunk "
        "has Trunk's distance between the classes, spread evenly over the features. The features "
        "in a sparse projection are a mean. The signal-to-noise ratio is the true one of the "
        "root's projection, averaged over 30 trees."
    ),
    function=measure,
    grid=[
        *blocks(10, **PARITY, n_train=[1000, 5000]),
        *blocks(10, ("axis",), **PARITY, n_train=10000),
        *blocks(10, **ORTHANT, n_train=[400, 2000]),
        *blocks(10, **TRUNK, dataset=["trunk", "rotated-trunk"]),
        *blocks(50, ("axis",), **TRUNK, dataset="trunk"),
    ],
    quick=blocks(3, **ORTHANT, n_train=400),
    tolerance={"snr": 1e-9},
    timings=["fit_seconds"],
    show=["error"],
    answers={"RF": "axis", "SPORF": SPARSE},
    departures=(
        "Our sparse projections have one plus a Poisson number of features, two on average, and "
        "each is divided by its standard deviation. The reference's script for sparse parity "
        "also asks for two, but repeats its runs on one fixed sample, where we draw new ones."
    ),
    claims=[
        claim(
            "Sparse splits have a better signal-to-noise ratio than dense ones",
            high="sparse",
            low="dense",
            measurement="snr",
        ),
        claim("Sparse splits are faster than dense ones", "dense", "sparse", "fit_seconds"),
        *(
            errs_more(f"Sparse splits are more accurate than {words} ones in simulations", rival)
            for rival, words in RIVALS.items()
        ),
    ],
)
