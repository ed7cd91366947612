"""Finding planted rows and wrong labels by proximities, against isolation forest."""

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score

from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch.proximity import outlier_scores
from dfresearch_studies.shared import baselines, draws


def measure(setting: Setting, seed: int) -> dict[str, float]:
    rng, method = np.random.default_rng(seed), setting["method"]
    table, y = draws.sample(setting["dataset"], 600, rng)
    X = np.array(table, float)
    n_odd, n_classes = len(y) // 20, y.max() + 1
    if setting["fault"] == "uniform":
        X[:n_odd] = rng.uniform(X.min(axis=0), X.max(axis=0), X[:n_odd].shape)
    elif setting["fault"] == "shuffled":
        X[:n_odd] = rng.permuted(X, axis=0)[:n_odd]
    else:
        y[:n_odd] = (y[:n_odd] + rng.integers(1, n_classes, n_odd)) % n_classes
    if method.startswith("isolation"):
        scores, parts = np.empty(len(y)), y * (method == "isolation-by-class")
        for part in np.unique(parts):
            rows = X[parts == part]
            peer = IsolationForest(n_estimators=100, random_state=seed).fit(rows)
            scores[parts == part] = -peer.score_samples(rows)
    elif method == "oob-vote":
        votes = baselines.forest(100, seed, oob_score=True).fit(X, y).oob_decision_function_
        scores = -votes[np.arange(len(y)), y]
    else:
        scores = outlier_scores(baselines.forest(100, seed).fit(X, y), X, y, kind=method)
    return {"auc": roc_auc_score(np.arange(len(y)) < n_odd, scores)}


METHODS = ["classic", "gap", "oob-vote", "isolation", "isolation-by-class"]
FAULTS, DATASETS = ["uniform", "shuffled", "flipped"], ["wine", "wdbc", "satellite", "pendigits"]
EXPERIMENT = Experiment(
    name="outliers",
    protocol="Up to 600 rows, of which 5% are spoilt: their features drawn uniformly from each "
    "column's range, or each taken from another row (shuffled), or their label flipped. The "
    "out-of-bag vote ranks rows by the probability of their own label. An isolation forest by "
    "class sees the labels, as the proximities do. All forests have 100 trees.",
    function=measure,
    grid=[{"method": METHODS, "fault": FAULTS, "dataset": DATASETS, "seeds": 10}],
    quick=[{"method": METHODS, "fault": "flipped", "dataset": "wine", "seeds": 3}],
    tolerance=0.002,
    claims=[
        Claim(
            "Proximities find outliers better than an isolation forest for each class",
            high="classic",
            low="isolation-by-class",
            measurement="auc",
            source="Our test of a use that Perry's talk lists",
            by=["fault"],
            after_runs=True,  # Five of the seeds had been seen when this rival was named.
        )
    ],
)
