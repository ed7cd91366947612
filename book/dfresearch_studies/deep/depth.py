"""When does a second level help, and why? The two levels are grown apart, so as to vary each."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.linear_model import RidgeClassifierCV

from dfresearch import DeepForestClassifier
from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch_studies.shared import baselines, draws

N_TEST = 4000


def level(n_trees: int, folds: int, seed: int) -> DeepForestClassifier:
    return baselines.cascade(n_trees, seed, cv=folds or None, max_levels=1, patience=None)


def measure(setting: Setting, seed: int) -> dict[str, float]:
    split = draws.draw_standard(setting["dataset"], setting["n_train"], seed)
    X, y, X_test, y_test = map(np.asarray, split)
    test = np.random.default_rng(seed).permutation(len(y_test))[:N_TEST]
    X_test, y_test = X_test[test], y_test[test]
    if setting["method"] == "extra-trees":
        n_trees = 4 * (setting["first_trees"] + setting["second_trees"])
        forest = baselines.baseline("extra-trees", n_trees, seed)
        return {"accuracy": forest.fit(X, y).score(X_test, y_test)}

    first = level(setting["first_trees"], setting["folds"], seed)
    vectors, test_vectors = first.fit_transform(X, y), first.transform(X_test)
    mean = test_vectors.reshape(len(test), 4, -1).mean(axis=1)
    first_level = np.mean(first.classes_[mean.argmax(axis=1)] == y_test)
    second = level(setting["second_trees"], setting["folds"], 1000 + seed)
    second.fit(np.hstack([X, vectors], dtype=np.float32), y)
    accuracy = second.score(np.hstack([X_test, test_vectors], dtype=np.float32), y_test)
    linear = RidgeClassifierCV(np.logspace(-3, 2, 11)).fit(vectors, y).score(test_vectors, y_test)
    found = {"accuracy": accuracy, "first_level": first_level, "linear_readout": linear}
    return found | {"depth_gain": accuracy - first_level}


def trees(first: Any, second: Any) -> dict[str, Any]:
    return {"first_trees": first, "second_trees": second}


IMAGES = ["mnist", "fashion_mnist"]
FEW = {"dataset": [*IMAGES, "letter"], "n_train": 300}
CASCADE = {"method": "cascade", "folds": 0}
LARGE = {"method": "cascade"} | trees(700, 700)
BY = ["dataset", "n_train", "folds"]
beats = partial(Claim, high={"measurement": "accuracy"}, where=LARGE, by=BY)
EXPERIMENT = Experiment(
    name="depth",
    protocol=(
        "The seed draws the training rows, and up to 4,000 of the test rows. A level has 2 + 2 "
        "forests, and the second reads the features and the first's class vectors. With 0 folds, "
        "as on the slides, those come from trees that saw the row. The linear read-out is a ridge "
        "classifier on the vectors alone. Extra trees are as many as both levels have without "
        "folds. The lead on 300 digits at 700 trees had been seen already, in “Tree weights on "
        "MNIST”."
    ),
    function=measure,
    grid=[
        CASCADE | FEW | trees([100, 700], [100, 700]),
        *(CASCADE | FEW | {"folds": 3} | trees(n, n) for n in (100, 700)),
        *(CASCADE | {"dataset": IMAGES, "n_train": 1000} | trees(n, n) for n in (100, 700)),
        {"method": "extra-trees"} | FEW | trees(700, 700),
    ],
    quick=[CASCADE | FEW | trees(20, [20, 100]) | {"seeds": 3}],
    show=["depth_gain"],
    columns="measurement",
    tolerance=0.002,
    claims=[
        beats("A second level of 700 trees a forest helps", low={"measurement": "first_level"}),
        beats(
            "It does more than a linear read-out of the class vectors",
            low={"measurement": "linear_readout"},
        ),
        *(
            Claim(
                f"Its gain grows with the trees of the {which} level",
                high={f"{which}_trees": 700},
                low={f"{which}_trees": 100},
                measurement="depth_gain",
                where=CASCADE | {"n_train": 300},
                by=["dataset"],
            )
            for which in ("first", "second")
        ),
        Claim(
            "Two levels without folds beat as many extra trees",
            high=CASCADE,
            low="extra-trees",
            where=trees(700, 700) | {"n_train": 300},
            by=["dataset"],
        ),
    ],
)
