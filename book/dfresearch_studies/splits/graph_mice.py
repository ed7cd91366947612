"""Graph splits on the brain networks of mice: an illustration, too easy to rank methods."""

from dfresearch import datasets
from dfresearch.experiments import Experiment, Setting
from dfresearch.splits import Graph
from dfresearch_studies.shared import draws

from .structured_simulations import accuracy


def measure(setting: Setting, seed: int) -> dict[str, float]:
    mice = datasets.load_mice()
    split = draws.draw_stratified(mice.X, mice.y, setting["n_train"], seed)
    return {"accuracy": accuracy(setting, Graph(332, 2, 19, "both"), split, seed)}


SHARED = {"method": ["axis", "graph"], "n_trees": 100}
EXPERIMENT = Experiment(
    name="graph-mice",
    protocol=(
        "The seed draws the training mice from the 32, equally many of each strain, and the others "
        "are scored. A node tries 332 candidates, and a graph split sums edges among 2 to 19 "
        "regions."
    ),
    function=measure,
    grid=[SHARED | {"n_train": [8, 16], "seeds": 10}],
    quick=[SHARED | {"n_train": 8, "seeds": 3}],
)
