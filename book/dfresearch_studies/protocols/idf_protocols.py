"""The slide's table of gcForest against IDF, under other protocols."""

from typing import Any

import numpy as np

from dfresearch import ImprovedDeepForest
from dfresearch.experiments import Experiment, Setting
from dfresearch_studies.shared import draws, protocol_search

N_VALIDATION = 2000
CHOICES: Setting = {"rows": ["all", "folds", "swapped-folds", "a-third"], "leaf": [1, 5, 10]}
CHOSEN = {
    "first": {"rows": "all", "leaf": 1, "levels": 2, "lam": "auto"},
    "closest": {"rows": "all", "leaf": 10, "levels": 1, "lam": "auto"},
    "largest-gain": {"rows": "a-third", "leaf": 10, "levels": 2, "lam": "auto"},
}


def draw(setting: Setting, seed: int) -> draws.Split:
    n_train = setting["n_train"]
    if setting["stage"] == "search":
        split = draws.draw_validation("mnist", n_train, N_VALIDATION, seed)
    else:
        split = draws.draw_standard("mnist", n_train, seed)
    n_used = n_train // 3 if setting["rows"] == "a-third" else n_train
    return split._replace(X=split.X[:n_used], y=split.y[:n_used])


def folds(rows: str, n_train: int) -> Any:
    if rows == "swapped-folds":
        thirds = np.array_split(np.arange(n_train), 3)
        return [(thirds[k - 1], thirds[k]) for k in range(3)]
    return 3 if rows == "folds" else None


def accuracy(setting: Setting, seed: int) -> float:
    cv, lam = folds(setting["rows"], setting["n_train"]), setting["lam"]
    idf = {} if lam is None else {"kind": ImprovedDeepForest, "lam": lam, "as_printed": cv is None}
    return draw(setting, seed).score(protocol_search.cascade(setting, seed, cv=cv, **idf))


def measure(setting: Setting, seed: int) -> dict[str, float]:
    return protocol_search.both_scores(accuracy, setting, seed)


EXPERIMENT = Experiment(
    name="idf-protocols",
    protocol=(
        "A level has 2 + 2 forests, and the rows in a leaf are a minimum. The same third of the "
        "rows serves every forest. With folds the weights are fitted on held-out rows, and "
        "otherwise as printed. The search scores 2,000 other training images, and the later runs "
        f"all 10,000 test images. {protocol_search.STAGES}"
    ),
    function=measure,
    grid=protocol_search.grid({"n_train": [300, 500, 1000, 2000], "n_trees": 100}, CHOICES, CHOSEN),
    quick=[{"stage": "first", "n_train": 300, "n_trees": 100, **CHOSEN["first"], "seeds": 3}],
    columns="n_train",
    tolerance=0.002,  # The solver's sums depend on the BLAS library.
    claims=[protocol_search.gain("Tree weights improve accuracy", CHOSEN)],
)
