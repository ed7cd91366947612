"""How much accuracy a few bad training rows cost."""

import numpy as np

from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch_studies.shared.draws import draw_table, mislabel

from .bagging_variance import TABLES, blocks, ensemble


def measure(setting: Setting, seed: int) -> dict[str, float]:
    split = draw_table(setting["dataset"], setting["n_train"], 1000, seed)
    model = ensemble(setting["method"], setting["n_trees"], seed)
    X, y = split.X, split.y
    if setting["outliers"] == "labels":
        y = mislabel(y, setting["share"], seed)
    else:
        rng = np.random.default_rng([seed, 1])
        wild = rng.permutation(len(y)) < round(setting["share"] * len(y))
        X = X + wild[:, None] * 100 * X.std(axis=0) * rng.standard_normal(X.shape)
    accuracy = split._replace(X=X, y=y).score(model)
    return {"accuracy": accuracy, "accuracy_lost": split.score(model) - accuracy}


EXPERIMENT = Experiment(
    name="bagging-outliers",
    protocol=(
        "The seed draws the training rows and up to 1,000 test rows. Each model of “Bagging and "
        "variance” is fitted before and after a share of the training rows is spoilt, by a wrong "
        "label or by Gaussian noise of 100 standard deviations in every feature."
    ),
    function=measure,
    grid=[
        *blocks(share=0.1, n_train=300, outliers="labels", dataset=TABLES, seeds=10),
        *blocks(share=0.1, n_train=300, outliers="features", dataset=TABLES, seeds=30),
    ],
    quick=blocks(share=0.1, n_train=300, outliers="labels", dataset="magic", seeds=3),
    show=["accuracy_lost"],
    claims=[
        Claim(
            "Bagging resists outliers better than one tree",
            high="tree",
            low="bagging",
            measurement="accuracy_lost",
            by=["outliers"],
            source="Perry's talk",
        )
    ],
)
