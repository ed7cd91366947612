"""The gain of each forest-packing step, on one and the same forest."""

import pickle
import time
from functools import lru_cache, partial
from typing import Any

import numpy as np

from dfresearch import pack
from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch.trees.storage import LAYOUTS
from dfresearch_studies.shared import baselines, bench

N_TEST, ROUNDS = 1000, 3


@lru_cache(maxsize=1)
def _grown(dataset: str, n_trees: int, seed: int) -> tuple[Any, Any, np.ndarray, np.ndarray]:
    """Grow the forest once for all of its layouts."""
    X, y, X_test, y_test = bench.arrays(dataset, bench.ROWS[dataset], seed)
    forest = baselines.baseline("forest", n_trees, seed).fit(X, y)
    return forest, pack(forest, LAYOUTS[0]), X_test[:N_TEST].copy(), y_test[:N_TEST]


def _seconds(model: Any, X: np.ndarray) -> float:
    """Time one prediction, or more if the clock is too coarse, as it can be on Windows."""
    start, calls = time.process_time(), 0
    while not calls or time.process_time() == start:
        model.predict_proba(X)
        calls += 1
    return (time.process_time() - start) / calls


def measure(setting: Setting, seed: int) -> dict[str, float]:
    forest, plain, X, y = _grown(setting["dataset"], setting["n_trees"], seed)
    model = forest if setting["method"] == "unpacked" else pack(forest, setting["method"])
    times = [(_seconds(model, X), _seconds(plain, X)) for _ in range(ROUNDS)]
    own, slow = np.min(times, axis=0)
    return {
        "speedup": slow / own,
        "row_microseconds": 1e6 * own / len(X),
        "size_mb": len(pickle.dumps(model)) / 1e6,
        "accuracy": np.mean(model.predict(X) == y),
    }


METHODS = [*LAYOUTS, "unpacked"]
faster = partial(Claim, measurement="speedup", source="Browne et al. (2019)", by=["dataset"])
EXPERIMENT = Experiment(
    name="packing",
    protocol=(
        "A random forest of full trees on 10,000 MNIST images or on Letter gives probabilities for "
        "1,000 test rows on one thread. Each layout takes three turns with breadth first, and both "
        "keep their best CPU time; so the row of breadth first shows the noise. The unpacked "
        "forest has the nodes as grown, but already descends in row blocks."
    ),
    function=measure,
    grid=[
        {"dataset": "mnist", "n_trees": 512, "method": METHODS, "seeds": 10},
        {"dataset": "letter", "n_trees": 256, "method": METHODS, "seeds": 10},
    ],
    quick=[{"dataset": "letter", "n_trees": 32, "method": METHODS, "seeds": 3}],
    timings=["speedup", "row_microseconds", "size_mb"],
    show=["speedup"],
    columns="dataset",
    digits=2,
    answers={
        "Layout alone": {"method": "bins", "dataset": "mnist"},
        "All steps": {"method": "round-robin", "dataset": "mnist"},
    },
    departures=(
        "512 trees on 10,000 images, not 2,048 trees; leaves keep probabilities, whose sum is "
        "timed too; other code on another processor. Row blocks are our own further step."
    ),
    claims=[
        faster("The layout of the nodes alone speeds up prediction", "bins", "breadth-first"),
        faster("Descending several trees in turn speeds it up further", "round-robin", "bins"),
    ],
)
