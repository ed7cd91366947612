"""Calibrated prediction intervals of a forest and a blend, against quantile-forest and MAPIE."""

from functools import partial

import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor

from dfresearch import datasets
from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch.proximity import quantiles
from dfresearch_studies.shared import contest, peers, weight_tasks

LEVELS, PROMISED = [0.05, 0.95], 0.9
MOST_TRAINING_ROWS = 500
LEAF_SIZES = {"qrf": 1, "qrf-5": 5}


def ends(method: str, seed: int, X: np.ndarray, y: np.ndarray, X_new: np.ndarray) -> np.ndarray:
    """Give the lower and upper end of each new row's interval; shape (new rows, 2)."""
    if method == "forest":
        return quantiles(weight_tasks.plain_forest(y, seed).fit(X, y), X, y, X_new, LEVELS)
    if method == "blend":
        return quantiles(contest.fit(method, X, y, seed), X, y, X_new, LEVELS)
    if method in LEAF_SIZES:
        rival = peers.library("quantile_forest").RandomForestQuantileRegressor(100)
        rival.set_params(min_samples_leaf=LEAF_SIZES[method], random_state=seed)
        return rival.fit(X, y).predict(X_new, quantiles=LEVELS)
    mapie = peers.library("mapie.regression")
    if method == "mapie-cv":
        forest = RandomForestRegressor(100, random_state=seed)
        rival = mapie.CrossConformalRegressor(
            forest, PROMISED, method="plus", cv=5, random_state=seed
        )
        return rival.fit_conformalize(X, y).predict_interval(X_new)[1][:, :, 0]
    boosting = GradientBoostingRegressor(loss="quantile", random_state=seed)
    n = 3 * len(y) // 4
    rival = mapie.ConformalizedQuantileRegressor(boosting, PROMISED).fit(X[:n], y[:n])
    return rival.conformalize(X[n:], y[n:]).predict_interval(X_new)[1][:, :, 0]


def load(name: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    if name == "one-column":
        X, y = load_diabetes(return_X_y=True)
        return X[:, [2]], y
    if name in ("growing-noise", "zeros"):
        X, noise = rng.random((1500, 5)), rng.normal(size=1500)
        if name == "zeros":
            return X, (rng.random(len(X)) < 0.32 * X[:, 0]) * np.exp(noise)
        return X, 4 * X[:, 0] + 2 * X[:, 1] * noise
    data = datasets.load_regression(name)
    return data.X.to_numpy(float), data.y


def measure(setting: Setting, seed: int) -> dict[str, float]:
    rng, method = np.random.default_rng(seed), setting["method"]
    X, y = load(setting["dataset"], rng)
    train, test = np.split(rng.permutation(len(y)), [min(2 * len(y) // 3, MOST_TRAINING_ROWS)])
    low, high = ends(method, seed, X[train], y[train], X[test]).T
    miss = np.maximum(low - y[test], 0) + np.maximum(y[test] - high, 0)
    width = np.mean(high - low)
    return {
        "coverage": np.mean(miss == 0),
        "promised": PROMISED,
        "width": width / y.std(),
        "interval_score": (width + 2 / (1 - PROMISED) * miss.mean()) / y.std(),
    }


OURS = ["forest", "blend"]
RIVALS = ["qrf", "qrf-5", "mapie-cv", "mapie-cqr"]
DATASETS = ["airfoil", "wine_quality_red", "one-column", "growing-noise", "zeros"]
claim = partial(Claim, source="Our test of prediction intervals", by=["dataset"])
EXPERIMENT = Experiment(
    name="intervals",
    protocol=(
        "Two thirds of the rows train, up to 500, and the rest test. Forests have 100 full trees, "
        "and quantile-forest its defaults unless it has 5 rows a leaf. MAPIE's CV+ has five folds "
        "around scikit-learn's forest, and its quantile boosting, also scikit-learn's, is "
        "conformalized on a quarter of the training rows. The one column of Diabetes is the "
        "body-mass index. The simulations have 1,500 rows and five uniform features: growing noise "
        "is 4 x1 plus normal noise times 2 x2, and mostly zeros is log-normal with probability "
        "0.32 x1 and otherwise zero. The interval score is the width plus 20 times the distance by "
        "which the target is missed. Both are in standard deviations of the target. Nothing is "
        "tuned."
    ),
    function=measure,
    grid=[{"method": OURS + RIVALS, "dataset": DATASETS, "seeds": 10}],
    quick=[{"method": ["forest", *RIVALS], "dataset": "one-column", "seeds": 2}],
    tolerance=0.005,
    show=["coverage", "width", "interval_score"],
    claims=[
        *(
            claim(
                f"The {method}'s 90% intervals cover within three points of that",
                high={"method": method, "measurement": "coverage"},
                low={"method": method, "measurement": "promised"},
                measurement="coverage",
                margin=0.03,
                equal=True,
            )
            for method in OURS
        ),
        *(
            claim(
                f"The forest's interval score is at most 0.1 worse than that of {words}",
                high=rival,
                low="forest",
                measurement="interval_score",
                margin=0.1,
            )
            for rival, words in [("qrf-5", "quantile-forest"), ("mapie-cv", "MAPIE's CV+")]
        ),
    ],
)
