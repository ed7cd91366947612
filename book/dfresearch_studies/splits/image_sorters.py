"""Attempts to make the image forest's trees do better than random hyperplanes."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator

from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch.splits import Oblique
from dfresearch_studies.shared import baselines, draws, images

N_VALIDATION = 3000
N_WINDOWS = 30_000


class Recorder(BaseEstimator):
    """A sorter with one bin, which keeps the windows that it is shown."""

    def fit(self, patterns: np.ndarray, shapes: np.ndarray) -> Self:
        self.seen_: list[np.ndarray] = []
        return self

    def apply(self, patterns: np.ndarray) -> np.ndarray:
        self.seen_.append(patterns)
        return np.zeros((len(patterns), 1), int)


def labelled_windows(X: np.ndarray, y: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Give the windows as any sorter with this seed will see them, and their images' classes."""
    codes = images.image_codes(Recorder(), seed, shift=0, n_components=1).fit(X)
    seen = codes._coder.sorter.seen_
    classes, windows = np.unique(y), []
    for label in classes:
        seen.clear()
        codes.transform(X[y == label])
        windows.append(np.vstack(seen))
    return np.vstack(windows), np.repeat(classes, [len(part) for part in windows])


def label_trees(X: np.ndarray, y: np.ndarray, n_trees: int, depth: int, seed: int) -> Any:
    windows, labels = labelled_windows(X, y, seed)
    rows = np.random.default_rng(seed).permutation(len(labels))[:N_WINDOWS]
    forest = baselines.forest(n_trees, seed, Oblique(scale=False), max_depth=depth)
    forest.set_params(max_features=8, min_samples_leaf=20)
    return FrozenEstimator(forest.fit(windows[rows], labels[rows]))


def measure(setting: Setting, seed: int) -> dict[str, float]:
    split = draws.draw_validation("mnist", setting["n_train"], N_VALIDATION, seed)
    method, n_trees, depth = setting["method"], setting["n_trees"], setting["depth"]
    if method == "shape-trees":
        model = images.image_forest(seed, n_estimators=n_trees, max_depth=depth, shift=0)
        return {"accuracy": split.score(model)}
    if method == "hashes":
        sorter = images.hashes(n_trees, depth)
    else:
        sorter = label_trees(split.X, split.y, n_trees, depth, seed)
    codes = images.image_codes(sorter, seed, shift=0)
    return {"accuracy": split.score(images.CodeRegression(codes))}


TREES = {"shape-trees": "the shapes of windows", "label-trees": "the images' labels"}
SHARED = {"method": ["hashes", *TREES], "n_train": 1000, "seeds": 10}
EXPERIMENT = Experiment(
    name="image-sorters",
    protocol=(
        "The seed draws the training images and 3,000 others to score, all from MNIST's training "
        "part. Trees on shapes are the image forest without shifted copies. Trees on labels grow "
        "on 30,000 windows, each labelled with its image's class, and try 8 candidates at a node. "
        "Random hyperplanes take the place of each tree, one for each step of its depth."
    ),
    function=measure,
    grid=[SHARED | {"n_trees": [1, 16], "depth": 4}, SHARED | {"n_trees": 4, "depth": 6}],
    quick=[SHARED | {"n_train": 300, "n_trees": 1, "depth": 4, "seeds": 3}],
    tolerance=0.005,  # Principal components depend on the BLAS library's sums.
    digits=4,
    claims=[
        Claim(
            f"Trees grown on {target} beat random hyperplanes as a dictionary",
            high=method,
            low="hashes",
            by=["n_trees", "depth"],
        )
        for method, target in TREES.items()
    ],
)
