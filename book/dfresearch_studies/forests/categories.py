"""What a text column with many values costs when it is useless, and gives when it is not."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.datasets import make_friedman1

from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch_studies.shared import baselines, draws, measures, peers, tuned_rivals

N_ROWS = 3000
N_SHOPS = 300
NOISE_VALUES = [30, 300, 3000]
RANGER = {"library": "ranger", "n_trees": 500, "min_node_size": 10}  # Its default sizes.
FACTORS = {"ranger": "ignore", "ranger-order": "order"}


def _shops(rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    numbers, sales = make_friedman1(N_ROWS, noise=1.0, random_state=rng.integers(2**31))
    shop = rng.integers(N_SHOPS, size=N_ROWS)
    sales += rng.normal(scale=4.0, size=N_SHOPS)[shop]
    X = pd.DataFrame(numbers).add_prefix("x").assign(shop=[f"shop {k}" for k in shop])
    return X, sales > np.median(sales)


def draw(dataset: str, noise: str, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    rng = np.random.default_rng(seed)
    X, y = _shops(rng) if dataset == "shops" else draws.sample(dataset, N_ROWS, rng)
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), str))
    for n_values in NOISE_VALUES if noise != "none" else []:
        codes = rng.integers(n_values, size=len(X))
        X[f"noise{n_values}"] = codes if noise == "numbers" else [f"word {k}" for k in codes]
    return X, y.astype(int)


def measure(setting: Setting, seed: int) -> dict[str, float]:
    table, labels = draw(setting["dataset"], setting["noise"], seed)
    method, n_train = setting["method"], 2 * len(labels) // 3
    X, y, X_test, y_test = table[:n_train], labels[:n_train], table[n_train:], labels[n_train:]
    if method == "forest":
        shares = baselines.forest(500, seed).fit(X, y).predict_proba(X_test)
    elif method in FACTORS:
        job = RANGER | {"factors": FACTORS[method], "seed": seed}
        shares = peers.shares(job, draws.Split(X, y, X_test, y_test))
    else:
        declared = dict.fromkeys(X.select_dtypes(exclude="number"), "category")
        model = tuned_rivals.boosting(method, X.astype(declared), y, seed)
        shares = model.predict_proba(X_test.astype(declared))
    return measures.score_shares(shares, np.unique(y), y_test)


METHODS = ["forest", "catboost", "lightgbm", *FACTORS]
TABLES = ["adult", "abalone", "german-credit"]
noisy = partial(Claim, high="forest", where={"noise": "text"}, by=["dataset"])
within_a_point = partial(noisy, margin=0.01, equal=True)
EXPERIMENT = Experiment(
    name="categories",
    protocol=(
        "The seed draws up to 3,000 complete rows, of which two thirds train. The noise is three "
        "columns drawn from 30, 300 and 3,000 values. The shops are Friedman's first function plus "
        "a normal effect, with deviation 4, for each of 300 shops, cut at the median. The forests "
        "have 500 trees, and the rivals their defaults. By default ranger takes categories in "
        "alphabetical order; sorted by the target, it counts all of the gain, which makes it the "
        "control."
    ),
    function=measure,
    grid=[
        {"method": METHODS, "dataset": TABLES, "noise": ["none", "text"]},
        {"method": "forest", "dataset": TABLES, "noise": "numbers"},
        {"method": METHODS, "dataset": "shops", "noise": "none"},
    ],
    quick=[{"method": "forest", "dataset": "german-credit", "noise": "text", "seeds": 2}],
    show=["accuracy"],
    claims=[
        within_a_point(
            "Useless text costs the forest the same as useless numbers, within a point",
            high={"method": "forest", "noise": "text"},
            low={"method": "forest", "noise": "numbers"},
            where={"dataset": TABLES},
        ),
        noisy("With useless text, earning the gain beats counting all of it", low="ranger-order"),
        within_a_point(
            "With useless text, the forest is within a point of CatBoost", low="catboost"
        ),
        Claim(
            "A useful column of 300 values helps more than in alphabetical order",
            high="forest",
            low="ranger",
            where={"dataset": "shops"},
        ),
    ],
)
