"""The CPU time of permutation importance, beside scikit-learn's on its own forest."""

from typing import Any

import numpy as np
from sklearn import ensemble, inspection

from dfresearch.experiments import Experiment, Setting
from dfresearch.importance import permutation_importance
from dfresearch_studies.shared import baselines, bench_worker, draws


def measure(setting: Setting, seed: int) -> dict[str, float]:
    table, y = draws.sample(setting["dataset"], 4000, np.random.default_rng(seed))
    X = np.ascontiguousarray(table, np.float32)
    options = {"n_repeats": setting["n_repeats"], "random_state": seed}

    def shuffle(function: Any, model: Any) -> tuple[Any, float]:
        model.fit(X[:3000], y[:3000]).predict(X[:2])  # Loading compiled code is not timed.
        falls, clock = bench_worker.timed(function, model, X[3000:], y[3000:], **options)
        return falls.importances_mean, clock["seconds"]

    falls, own = shuffle(permutation_importance, baselines.forest(setting["n_trees"], seed))
    theirs = ensemble.RandomForestClassifier(setting["n_trees"], n_jobs=1, random_state=seed)
    _, peer = shuffle(inspection.permutation_importance, theirs)
    found = {"n_features": X.shape[1], "largest_fall": falls.max()}
    return found | {"our_seconds": own, "sklearn_seconds": peer, "speedup": peer / own}


COMMON = {"method": "forest", "n_trees": 100, "seeds": 3}
EXPERIMENT = Experiment(
    name="speed-importance",
    protocol="Each library grows its own forest on the same 3,000 rows, and runs its own "
    "permutation_importance on 1,000 others, in one thread of one process. Features are float32 "
    "and labels are integers. Fitting is not timed. MNIST gets one shuffle a pixel to save time.",
    function=measure,
    grid=[
        {**COMMON, "dataset": ["magic", "letter", "satellite", "spambase"], "n_repeats": 5},
        {**COMMON, "dataset": "mnist", "n_repeats": 1},
    ],
    quick=[{**COMMON, "dataset": "magic", "n_repeats": 1}],
    timings=["our_seconds", "sklearn_seconds", "speedup"],
    show=["our_seconds", "sklearn_seconds", "speedup"],
    columns="measurement",
    digits=2,
)
