"""The discriminative deep forest against the unweighted cascade."""

from functools import partial

from dfresearch import DiscriminativeDeepForest
from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch_studies.shared import weight_tasks

LOSS = {"tau": 2.0, "max_pairs": 2000, "lam": "auto", "within": None, "as_printed": False}
DISDF = {"kind": DiscriminativeDeepForest} | LOSS
CASCADES: Setting = {
    "cascade-no-folds": {"cv": None},
    "disdf-printed": DISDF | {"as_printed": True},
    "cascade": {},
    "disdf-trees": DISDF | {"distance": "trees"},
    "disdf": DISDF | {"distance": "vectors"},
}


def measure(setting: Setting, seed: int) -> dict[str, float]:
    return weight_tasks.evaluate_vectors(CASCADES, setting, seed)


METHODS = [*CASCADES, "forest", "extra-trees"]
BETTER = "Contrastive tree weights separate the classes better"
claim = partial(Claim, measurement="pair_auc", by=["dataset"])
EXPERIMENT = Experiment(
    name="disdf",
    protocol=(
        f"{weight_tasks.FREE_DEPTH} DisDF as printed uses no folds. The separation of pairs is the "
        "chance that two test rows of different classes lie further apart than two of one class, "
        "in Manhattan distance between their class vectors."
    ),
    function=measure,
    grid=[{"method": METHODS, "dataset": weight_tasks.DATASETS, "n_trees": 50, "seeds": 10}],
    quick=[{"method": METHODS, "dataset": "needles", "n_trees": 20, "seeds": 3}],
    tolerance=0.01,  # The weights' last digits depend on the BLAS library.
    show=["pair_auc"],
    claims=[
        claim(f"{BETTER} (as printed)", "disdf-printed", "cascade-no-folds", source="Utkin's talk"),
        claim(f"{BETTER} (our default)", "disdf", "cascade"),
    ],
)
