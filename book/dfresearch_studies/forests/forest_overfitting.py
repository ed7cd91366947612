"""Two readings of "a random forest does not overfit": more trees, and deeper trees."""

from functools import partial

from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch_studies.shared import baselines, draws


def measure(setting: Setting, seed: int) -> dict[str, float]:
    X, y, X_test, y_test = draws.draw_table(setting["dataset"], setting["n_train"], 1000, seed)
    y = draws.mislabel(y, setting["noise"], seed)
    depth = None if setting["depth"] == "full" else setting["depth"]
    forest = baselines.forest(setting["n_trees"], seed, max_depth=depth).fit(X, y)
    return {"accuracy": forest.score(X_test, y_test), "train_accuracy": forest.score(X, y)}


SOURCE = "Breiman and Cutler, as quoted in Utkin's talk"
TABLES = ["wdbc", "spambase", "magic", "mammographic"]
DATA = {"method": "forest", "dataset": TABLES, "n_train": 300, "noise": [0.0, 0.3]}
no_worse = partial(Claim, by=["noise"], margin=0.005, source=SOURCE)
EXPERIMENT = Experiment(
    name="forest-overfitting",
    protocol=(
        "The seed draws the training rows from a table of two classes, and flips a share of their "
        "labels. Up to 1,000 other rows, with their true labels, are scored."
    ),
    function=measure,
    grid=[
        DATA | {"n_trees": [1, 3, 10, 30, 100, 1000], "depth": "full", "seeds": 20},
        DATA | {"n_trees": 100, "depth": [1, 2, 4, 8, 16], "seeds": 20},
    ],
    quick=[DATA | {"dataset": "wdbc", "n_trees": 100, "depth": [4, "full"], "seeds": 3}],
    show=["accuracy"],
    columns="dataset",
    claims=[
        no_worse(
            "A forest does not overfit as trees are added",
            high={"n_trees": 1000},
            low={"n_trees": 100},
            where={"depth": "full"},
        ),
        no_worse(
            "A forest does not overfit as its trees grow deeper",
            high={"depth": "full"},
            low={"depth": 4},
            where={"n_trees": 100},
        ),
        Claim(
            "With flipped labels, trees of depth 4 beat fully grown ones on this table",
            high={"depth": 4},
            low={"depth": "full"},
            where={"n_trees": 100, "noise": 0.3},
            by=["dataset"],
            after_runs=True,
        ),
    ],
)
