"""Patch and graph splits on simulations in which the order of the features matters."""

from functools import partial
from typing import Any

import numpy as np

from dfresearch import checks
from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch.splits import Axis, Graph, Patch, SparseOblique
from dfresearch_studies.shared import baselines, draws

# The splits of the reference runs, where there are any, and those of our defaults.
STRUCTURES: dict[str, tuple[Patch | Graph, Patch | Graph]] = {
    "circle": (Patch((100,), 1, 15, wrap=True), Patch((100,), 1, 10, wrap=True)),
    "bars": (Patch((28, 28), (4, 1), (4, 1)), Patch((28, 28), 1, 5)),
    "impulse": (Patch((100,), 2, 20), Patch((100,), 1, 10)),
    "subnetwork": (Graph(30, 2, 6, "both"), Graph(30, 2, 6, "both")),
}


def accuracy(
    setting: Setting, structure: Any, split: draws.Split, seed: int, **changes: Any
) -> float:
    """Score a method. Any but the three plain ones splits by ``structure``."""
    if setting["method"] == "shuffled":
        order = np.random.default_rng([seed, 1]).permutation(split.X.shape[1])
        split = split._replace(X=split.X[:, order], X_test=split.X_test[:, order])
    plain = {"axis": Axis(), "extra-trees": Axis("random"), "sparse": SparseOblique(2, True)}
    splits = plain.get(setting["method"], structure)
    return split.score(baselines.forest(setting["n_trees"], seed, splits, **changes))


def measure(setting: Setting, seed: int) -> dict[str, float]:
    name, default = setting["dataset"], setting["method"] == "defaults"
    checks.choice("dataset", name, list(STRUCTURES))
    data = draws.simulate(name, setting["n_train"], 2000, seed)
    candidates = 40 if name == "circle" and not default else "sqrt"
    structure = STRUCTURES[name][default]
    return {"error": 1 - accuracy(setting, structure, data, seed, max_features=candidates)}


METHODS = ["axis", "sparse", "structured", "shuffled"]
SHARED = {"n_trees": 100, "seeds": 10}
claim = partial(Claim, low="structured", measurement="error", by=["dataset"])
EXPERIMENT = Experiment(
    name="structured-simulations",
    protocol=(
        "The seed draws the training rows and 2,000 test rows. Structured splits sum patches 1 to "
        "15 wide on the circle, 4×1 on the bars and 2 to 20 wide on the impulse, and the edges of "
        "2 to 6 nodes in the subnetwork. A node tries √p candidates, or 40 on the circle. At the "
        "defaults it tries √p, with the default patch sizes."
    ),
    function=measure,
    grid=[
        {"method": METHODS, "dataset": "circle", "n_train": [100, 400, 1000], **SHARED},
        {"method": METHODS, "dataset": "bars", "n_train": [10, 30, 100], **SHARED},
        {"method": METHODS, "dataset": "impulse", "n_train": [30, 100, 400], **SHARED},
        {"method": METHODS, "dataset": "subnetwork", "n_train": [30, 100, 400], **SHARED},
        {"method": "defaults", "dataset": "circle", "n_train": 400, **SHARED},
        {"method": "defaults", "dataset": "bars", "n_train": 30, **SHARED},
        {"method": "defaults", "dataset": "impulse", "n_train": 100, **SHARED},
    ],
    quick=[{"method": METHODS, "dataset": "impulse", "n_train": 100, **SHARED, "seeds": 3}],
    answers={"RF": "axis", "MORF": "structured"},
    departures=(
        "We score 2,000 test rows, not 10,000. Where the reference's number of candidates is "
        "unknown we use √p. Our patches on the circle wrap round."
    ),
    claims=[
        claim(
            "Structured splits beat axis-aligned ones where feature indices matter",
            high="axis",
            source="Perry's talk",
        ),
        claim("Structured splits do worse once the features are shuffled", high="shuffled"),
    ],
)
