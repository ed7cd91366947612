"""Prediction intervals from RF-GAP weights, against quantile-forest and a constant width."""

import numpy as np

from dfresearch import ForestRegressor, datasets
from dfresearch.experiments import Claim, Experiment, Setting, Unavailable
from dfresearch.proximity import quantiles
from dfresearch.splits import Axis

LEVELS, PROMISED = [0.05, 0.95], 0.9


def predict_ends(
    setting: Setting, seed: int, X: np.ndarray, y: np.ndarray, X_new: np.ndarray
) -> np.ndarray:
    """Give the lower and upper end of each new row's interval; shape (new rows, 2)."""
    shared = {
        "n_estimators": 100,
        "max_features": 1.0,
        "min_samples_leaf": setting["leaf"],
        "max_depth": None,
        "bootstrap": True,
        "random_state": seed,
    }
    if setting["method"].startswith("quantile-forest"):
        try:
            from quantile_forest import RandomForestQuantileRegressor
        except ImportError:
            raise Unavailable("quantile-forest is not installed") from None
        keeps_all = setting["method"] == "quantile-forest-all"
        rival = RandomForestQuantileRegressor(max_samples_leaf=None if keeps_all else 1, **shared)
        return rival.fit(X, y).predict(X_new, quantiles=LEVELS, weighted_leaves=keeps_all)
    forest = ForestRegressor(splits=Axis("best"), oob_score=True, **shared).fit(X, y)
    if setting["method"] == "gap":
        return quantiles(forest, X, y, X_new, LEVELS)
    return forest.predict(X_new)[:, None] + np.quantile(y - forest.oob_prediction_, LEVELS)


def load(name: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    if name in ("growing-noise", "even-noise"):
        X = rng.random((1500, 5))
        spread = 2 * X[:, 1] if name == "growing-noise" else 1
        return X, 4 * X[:, 0] + spread * rng.normal(size=len(X))
    data = datasets.load_regression(name)
    return data.X.to_numpy(float), data.y


def measure(setting: Setting, seed: int) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    X, y = load(setting["dataset"], rng)
    train, test = np.split(rng.permutation(len(y)), [2 * len(y) // 3])
    low, high = predict_ends(setting, seed, X[train], y[train], X[test]).T
    miss = np.maximum(low - y[test], 0) + np.maximum(y[test] - high, 0)
    width = np.mean(high - low)
    return {
        "coverage": np.mean(miss == 0),
        "promised": PROMISED,
        "width": width / y.std(),
        "interval_score": (width + 2 / (1 - PROMISED) * miss.mean()) / y.std(),
    }


METHODS = ["gap", "quantile-forest", "quantile-forest-all", "constant"]
DATASETS = ["airfoil", "wine_quality_red", "growing-noise", "even-noise"]
SOURCE = "Our test of prediction intervals"
EXPERIMENT = Experiment(
    name="intervals",
    reproduces="90% prediction intervals from RF-GAP, from quantile-forest and of constant width",
    protocol="Two thirds of the rows train 100 trees, with at least 'leaf' rows in a leaf. "
    "quantile-forest keeps one target a leaf, its default, and quantile-forest-all keeps all, "
    "weighted by one over the leaf's size. "
    "'constant' adds the 5% and 95% quantiles of the out-of-bag residuals to the prediction. The "
    "simulations have 1,500 rows, five uniform features, the mean 4 x1, and normal noise with a "
    "standard deviation of 2 x2 or of 1. The interval score is the width plus 20 times the "
    "distance by which the target is missed. Both are in standard deviations of the target. "
    "Nothing is tuned.",
    function=measure,
    grid=[{"method": METHODS, "dataset": DATASETS, "leaf": [1, 5], "seeds": 10}],
    quick=[{"method": METHODS, "dataset": "airfoil", "leaf": 5, "seeds": 2}],
    cpu_seconds=100,
    tolerance=0.005,
    show=["coverage", "width", "interval_score"],
    claims=[
        Claim(
            "Averaged over four tables, 90% intervals from RF-GAP cover at least 88% of targets",
            high={"method": "gap", "measurement": "coverage"},
            low={"method": "gap", "measurement": "promised"},
            measurement="coverage",
            source=SOURCE,
            by=["leaf"],
            across="seed",
            margin=0.02,
            after_runs=True,
        ),
        Claim(
            "With full trees they do so on each table",
            high={"method": "gap", "measurement": "coverage"},
            low={"method": "gap", "measurement": "promised"},
            measurement="coverage",
            source=SOURCE,
            where={"leaf": 1},
            by=["dataset"],
            margin=0.02,
            after_runs=True,
        ),
        *(
            Claim(
                f"On average, RF-GAP's interval score is at most 0.05 worse than {rival}'s",
                high=rival,
                low="gap",
                measurement="interval_score",
                source=SOURCE,
                by=["leaf"],
                across="seed",
                margin=0.05,
                after_runs=True,
            )
            for rival in ("quantile-forest", "quantile-forest-all")
        ),
        Claim(
            "With five rows a leaf, RF-GAP's interval score is better than a constant width's",
            high="constant",
            low="gap",
            measurement="interval_score",
            source=SOURCE,
            where={"leaf": 5},
            by=["dataset"],
        ),
    ],
)
