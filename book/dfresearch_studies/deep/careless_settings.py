"""Is a cascade easier to train? What badly chosen settings cost it, and cost a network."""

from math import ceil

import numpy as np

from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch_studies.shared import baselines, draws, lenet

USUAL: dict[str, dict[str, float]] = {
    "cascade": {"n_estimators": 100, "max_features": 28, "min_samples_leaf": 1},
    "lenet": lenet.SETTINGS,
}
MOST_FACTOR = 5


def accuracy(method: str, values: dict[str, float], split: draws.Split, seed: int) -> float:
    if method == "lenet":
        return lenet.accuracy(split, seed, shift=0, **values)
    counts = {name: ceil(value) for name, value in values.items()}
    return split.score(baselines.cascade(100, seed).set_params(**counts))


def measure(setting: Setting, seed: int) -> dict[str, float]:
    method = setting["method"]
    split = draws.draw_validation("mnist", setting["n_train"], 3000, seed)
    rng = np.random.default_rng([seed, 1])
    changed = {name: x * MOST_FACTOR ** rng.uniform(-1, 1) for name, x in USUAL[method].items()}
    usual = accuracy(method, USUAL[method], split, seed)
    careless = accuracy(method, changed, split, seed)
    return {"usual": usual, "careless": careless, "lost": usual - careless}


EXPERIMENT = Experiment(
    name="careless-settings",
    protocol=(
        "The seed draws the training images and 3,000 others to score, all from MNIST's training "
        "part. The usual settings are those of “Deep forests against LeNet”. Careless ones "
        "multiply three of them, each by a factor from 1/5 to 5, uniform in its logarithm: the "
        "cascade's trees, features tried and rows in a leaf, rounded up, and the network's "
        "learning rate, steps and batch size. A leaf of one row cannot shrink, so it stays as it "
        "was in about half the draws, which favours the cascade."
    ),
    function=measure,
    grid=[{"method": list(USUAL), "n_train": 1000, "seeds": 20}],
    quick=[{"method": list(USUAL), "n_train": 100, "seeds": 3}],
    tolerance=0.03,  # Another processor rounds otherwise, and the network takes another path.
    columns="measurement",
    claims=[
        Claim(
            "A cascade is easier to train: careless settings cost it less than a network",
            high="lenet",
            low="cascade",
            measurement="lost",
            source="Zhou and Feng, as quoted in Utkin's talk",
        )
    ],
)
