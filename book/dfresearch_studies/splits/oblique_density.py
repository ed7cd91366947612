"""The two settings of a sparse oblique forest: terms in a projection, and candidates at a node."""

from dfresearch.experiments import Experiment

from .oblique_simulations import measure

SHARED = {
    "method": "sparse",
    "dataset": "sparse-parity",
    "n_features": 20,
    "n_train": 2500,
    "n_trees": 100,
    "candidates": ["sqrt", "p"],
}
EXPERIMENT = Experiment(
    name="oblique-density",
    protocol=(
        "As in “Oblique splits in simulations”. Projections of one feature are drawn with "
        "replacement."
    ),
    function=measure,
    grid=[SHARED | {"density": [1, 1.5, 2, 3, 5, 10], "seeds": 10}],
    quick=[SHARED | {"density": [1, 3], "n_train": 1000, "seeds": 3}],
    timings=["fit_seconds"],
    show=["error"],
    columns="measurement",
)
