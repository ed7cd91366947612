"""The deep NeuroForest against the unweighted cascade and against tree weights."""

from dfresearch import DeepNeuroForest, ImprovedDeepForest
from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch_studies.shared import weight_tasks

CASCADES = {
    "cascade": {},
    "idf": {"kind": ImprovedDeepForest, "lam": "auto", "within": None, "as_printed": False},
    "power-only": {"kind": DeepNeuroForest, "n_hidden": 0, "lam": "auto", "max_steps": 50},
    "neuroforest": {"kind": DeepNeuroForest, "n_hidden": 4, "lam": "auto", "max_steps": 50},
}


def measure(setting: Setting, seed: int) -> dict[str, float]:
    return weight_tasks.evaluate_vectors(CASCADES, setting, seed)


METHODS = [*CASCADES, "forest", "extra-trees"]
EXPERIMENT = Experiment(
    name="neuroforest",
    protocol=(
        f"{weight_tasks.FREE_DEPTH} Sharpening alone is the NeuroForest without hidden units. "
        "The log loss counts the true class's probability as at least 0.001."
    ),
    function=measure,
    grid=[{"method": METHODS, "dataset": weight_tasks.DATASETS, "n_trees": 50, "seeds": 10}],
    quick=[{"method": METHODS, "dataset": "needles", "n_trees": 20, "seeds": 3}],
    show=["accuracy"],
    # The networks' last digits depend on the BLAS library, and can change the depth.
    tolerance={"accuracy": 0.015, "pair_auc": 0.01, "log_loss": 0.05},
    claims=[
        Claim(
            "Networks in place of the mean vote make a cascade more accurate",
            high="neuroforest",
            low="cascade",
            by=["dataset"],
            source="Our reading of the abstract of Utkin and Zhuk (2020)",
        ),
        Claim(
            "The NeuroForest's hidden units lower the log loss by more than sharpening alone",
            high="power-only",
            low="neuroforest",
            measurement="log_loss",
            by=["dataset"],
        ),
    ],
)
