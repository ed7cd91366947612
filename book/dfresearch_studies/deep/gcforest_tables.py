"""The cascade without scanning on the four data sets of Zhou and Feng's paper."""

from dfresearch import checks
from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch_studies.shared import baselines, draws


def draw(name: str, seed: int) -> draws.Split:
    checks.choice("dataset", name, ["yeast", "letter", "adult", "mnist"])
    data = draws.load(name)
    if name == "yeast":
        return draws.draw_stratified(data.X, data.y, 1038, seed)
    return draws.Split(data.X, data.y, data.X_test, data.y_test)


def measure(setting: Setting, seed: int) -> dict[str, float]:
    split, n_trees = draw(setting["dataset"], seed), setting["n_trees"]
    if setting["method"] != "gcforest":
        return {"accuracy": split.score(baselines.baseline(setting["method"], 8 * n_trees, seed))}
    deep = baselines.cascade(baselines.gcforest_level(n_trees, seed), seed)
    return {"accuracy": split.score(deep), "levels": deep.n_levels_}


METHODS = ["gcforest", "forest", "extra-trees"]
EXPERIMENT = Experiment(
    name="gcforest-tables",
    protocol=(
        "A level has four completely random and four random forests, in three folds. The random "
        "forest and extra trees have as many trees as one fold of a level, 8 times a forest's. On "
        "Yeast the seed draws 1,038 training rows. The others have standard splits, so their seeds "
        "vary only the forests. A cascade on Adult needs over a gigabyte of memory for each level."
    ),
    function=measure,
    grid=[
        {"method": METHODS, "dataset": "yeast", "n_trees": 500, "seeds": 10},
        {"method": METHODS, "dataset": ["letter", "adult"], "n_trees": 500, "seeds": 3},
        {"method": METHODS, "dataset": "mnist", "n_trees": 25, "seeds": 3},
    ],
    quick=[{"method": METHODS, "dataset": "yeast", "n_trees": 50, "seeds": 3}],
    show=["accuracy"],
    answers={"gcForest": "gcforest", "Random forest": "forest"},
    departures=(
        "On MNIST a forest has 25 trees, where the paper's has 500. The depth is chosen on "
        "out-of-fold accuracy. The paper's Yeast split is unknown, so ours is drawn anew for each "
        "seed. Categories are split into subsets, not encoded."
    ),
    claims=[
        Claim("A cascade beats a random forest", high="gcforest", low="forest", by=["dataset"]),
        Claim("A cascade beats extra trees", high="gcforest", low="extra-trees", by=["dataset"]),
    ],
)
