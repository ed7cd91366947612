"""Why sparse parity misses its reference: other programs on the same draws, and more trees."""

import numpy as np

from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch_studies.shared import draws, peers
from dfresearch_studies.shared.bench_worker import DENSITY

from .oblique_simulations import make_forest

N_FEATURES = 20


def measure(setting: Setting, seed: int) -> dict[str, float]:
    split = draws.simulate("sparse-parity", setting["n_train"], 10_000, seed, N_FEATURES)
    if setting["method"] in OURS:
        forest = make_forest(setting | {"density": DENSITY, "candidates": "p"}, N_FEATURES, seed)
        predicted = forest.fit(split.X, split.y).predict(split.X_test)
    else:
        job = {"library": setting["method"], "n_trees": setting["n_trees"], "seed": seed}
        predicted = peers.shares(job | {"params": {"max_features": 1.0}}, split).argmax(axis=1)
    return {"error": np.mean(predicted != split.y_test)}


OURS = ["axis", "sparse"]
PAIRS = [("axis", "scikit-learn", 0.03), ("sparse", "treeple", 0.01)]  # Each with its margin.
EXPERIMENT = Experiment(
    name="parity-peers",
    protocol=(
        "The draws of “Oblique splits in simulations”. Every forest tries 20 candidates at a node, "
        "and a sparse one has two features in each on average, as in the reference's script. "
        "scikit-learn is axis-aligned. treeple 0.10.3 is sparse, and ran with scikit-learn 1.6.1 "
        "in the interpreter that DFRESEARCH_PYTHON_TREEPLE names. The script has 100 trees. We "
        "came to 500 by a search on two other seeds. That is also the default of rerf, the program "
        "that the script calls, which we have not run."
    ),
    function=measure,
    grid=[
        {"method": [*OURS, "scikit-learn", "treeple"], "n_train": 10_000, "n_trees": 100},
        {"method": OURS, "n_train": [1000, 5000, 10_000], "n_trees": 500},
    ],
    quick=[{"method": [*OURS, "scikit-learn"], "n_train": 1000, "n_trees": 100, "seeds": 3}],
    claims=[
        *(
            Claim(
                f"On sparse parity our forest errs at most {100 * margin:.0f} in 100 more than "
                f"{peer}'s",
                high=peer,
                low=ours,
                measurement="error",
                where={"n_train": 10_000, "n_trees": 100},
                margin=margin,
            )
            for ours, peer, margin in PAIRS
        ),
        Claim(
            "On sparse parity 500 trees err less than 100",
            high={"n_trees": 100},
            low={"n_trees": 500},
            measurement="error",
            where={"n_train": 10_000, "method": OURS},
            by=["method"],
        ),
    ],
)
