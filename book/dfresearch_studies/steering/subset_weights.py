"""Weights on small simplices, as printed and repaired, against the unweighted cascade."""

from functools import partial

import numpy as np

from dfresearch import SubsetWeights, TreeWeights
from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch_studies.shared import weight_tasks

HELD_OUT: Setting = {"lam": "auto", "within": None, "rows": "held-out"}
WEIGHTINGS = {
    "cells": SubsetWeights(4, as_printed=False, **HELD_OUT),
    "cells-printed": SubsetWeights(4, as_printed=True, **HELD_OUT),
    "tree-weights": TreeWeights(step="projected", **HELD_OUT),
}


def measure(setting: Setting, seed: int) -> dict[str, float]:
    leaf = 1 if setting["method"] == "pure-leaves" else 5
    model, found = weight_tasks.evaluate(setting, seed, WEIGHTINGS.get(setting["method"]), leaf)
    if setting["method"] in WEIGHTINGS:
        found["n_weights"] = np.mean([len(w) for folds in model.weights_[0] for w in folds]).item()
    return found


METHODS = ["unweighted", "cells-printed", "cells", "tree-weights", "pure-leaves"]
BLOCK = {"method": [*METHODS, "forest", "extra-trees"], "n_train": 400, "n_trees": 30}
claim = partial(Claim, by=["dataset"])
EXPERIMENT = Experiment(
    name="subset-weights",
    protocol=(
        f"{weight_tasks.TWO_LEVELS} Cascades have leaves of at least 5 rows, and pure leaves may "
        "have 1. Each axis has 4 intervals, and λ is rows × weights / 20. As printed, the small "
        "simplices differ from the repaired ones only in the slides' loss and grid."
    ),
    function=measure,
    grid=[BLOCK | {"dataset": ["planted", "spambase", "satellite", "mnist"], "seeds": 20}],
    quick=[BLOCK | {"dataset": ["planted", "spambase"], "seeds": 3}],
    show=["accuracy"],
    tolerance=0.002,
    claims=[
        claim("Weights on small simplices improve accuracy", "cells", "unweighted"),
        claim(
            "Weights on small simplices lower the squared error",
            high="unweighted",
            low="cells",
            measurement="squared_error",
        ),
        claim("The repaired loss beats the printed one", "cells", "cells-printed"),
    ],
)
