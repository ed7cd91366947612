"""Confidence screening and adaptive row weights, beside gcForest at the same settings."""

from functools import partial
from typing import Any

import numpy as np

from dfresearch import AdaptiveRowWeights, ConfidenceScreening, datasets
from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch_studies.forests.classifiers_uci import SIZES, fold
from dfresearch_studies.shared import baselines, bench_worker, contest, draws

N_TREES = 25
TRANSITIONS = {"screening": ConfidenceScreening(0.1), "row-weights": AdaptiveRowWeights(1.0, 0.3)}


def measure(setting: Setting, seed: int) -> dict[str, float]:
    method, n_levels = setting["method"], setting["n_levels"]
    model = baselines.cascade(N_TREES, seed, transition=TRANSITIONS.get(method))
    if n_levels:
        model.set_params(max_levels=n_levels, patience=None)
        X, labels, X_test, truth = draws.draw_standard(setting["dataset"], setting["n_train"], seed)
        seen, y = np.unique(labels, return_inverse=True)
        score: Any = partial(contest.score_classes, seen, truth)
    else:
        X, y, X_test, score = fold(setting, seed)
    if method == "first-level":
        model.set_params(max_levels=1)
    if method == "extra-trees":
        model = baselines.baseline(method, 12 * N_TREES, seed)
    accuracy, clock = bench_worker.timed(lambda: score(model.fit(X, y), X_test)["accuracy"])
    seconds = clock["seconds"]
    return {"accuracy": accuracy, "seconds": seconds, "twice_seconds": 2 * seconds}


METHODS = ["first-level", "gcforest", *TRANSITIONS, "extra-trees"]
TABLES, DEEP = {"max_rows": SIZES["max_rows"]}, {"n_levels": 4}
HALVES = "Screening halves the time of four levels"
KEEPS = "Screening costs four levels less than a third of a point"
TWICE = {"method": "screening", "measurement": "twice_seconds"}
EXPERIMENT = Experiment(
    name="transitions",
    protocol=(
        "A level has 2 + 2 forests of 25 trees in three folds, and the extra trees are as many as "
        "a level has. Nothing is tuned. The 34 tables have the folds of “Forests against other "
        "classifiers”, and cascades grow until a level fails to help. On MNIST and Letter the seed "
        "draws the training rows, the standard test rows are scored, and cascades grow exactly "
        "four levels. The transitions' defaults were chosen without those tables or test rows. "
        "Seconds are on one thread, to fit and predict. MNIST was cut from 16,000 rows to 10,000 "
        "after one seed had been seen, and the margin was rounded from 1/300 to 0.0033 after the "
        "runs."
    ),
    departures=(
        "The authors of screening can also enlarge the forests as rows leave, and keep a few rows "
        "of every class. The authors' row weights have no floor; ours is 0.3."
    ),
    function=measure,
    grid=[
        {"dataset": datasets.list_uci(), "method": METHODS} | SIZES,
        {"dataset": "mnist", "n_train": 10000, "method": METHODS[:3]} | DEEP,
        {"dataset": "letter", "n_train": 16000, "method": METHODS[:3]} | DEEP,
    ],
    quick=[{"dataset": ["glass", "sonar"], "method": METHODS} | SIZES],
    show=["accuracy"],
    timings=["seconds", "twice_seconds"],
    claims=[
        Claim(HALVES, "gcforest", TWICE, "seconds", where=DEEP, by=["dataset"]),
        Claim(KEEPS, "screening", "gcforest", where=DEEP, by=["dataset"], margin=0.0033),
        Claim("Screening beats gcForest on tables", "screening", "gcforest", where=TABLES),
        Claim("Row weights beat gcForest on tables", "row-weights", "gcforest", where=TABLES),
    ],
)
