"""Why sparse parity misses its reference: other programs on the same draws, and more trees."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch_studies.shared import peers
from dfresearch_studies.shared.draws import simulate

from .oblique_simulations import make_forest

N_FEATURES, DENSITY = 20, 2
TREEPLE = "treeple.ObliqueRandomForestClassifier"


def measure(setting: Setting, seed: int) -> dict[str, float]:
    X, y, X_test, y_test = simulate("sparse-parity", setting["n_train"], 10_000, seed, N_FEATURES)
    method = setting["method"]
    n_trees = int(setting["n_trees"])  # JSON takes it to treeple, and refuses NumPy's integers.
    shared = {"n_estimators": n_trees, "max_features": 1.0, "random_state": seed}
    if method == "treeple":
        arguments = shared | {"feature_combinations": DENSITY}
        predicted = peers.predict(TREEPLE, arguments, X, y, X_test)
    elif method == "scikit-learn":
        predicted = RandomForestClassifier(**shared).fit(X, y).predict(X_test)
    else:
        forest = make_forest(setting | {"density": DENSITY, "candidates": "p"}, N_FEATURES, seed)
        predicted = forest.fit(X, y).predict(X_test)
    return {"error": np.mean(predicted != y_test)}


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
    show=["error"],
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
