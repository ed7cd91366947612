"""The image forest on few MNIST images, built up one idea at a time."""

from functools import partial
from typing import Any

from sklearn.svm import SVC

from dfresearch import LeafWeights
from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch.splits import Axis, Patch
from dfresearch_studies.shared import baselines, draws, images, measures

# What each step still lacks of the whole recipe.
_LINEAR = {"shift": 0, "degree": 1}
STEPS: dict[str, dict[str, Any]] = {
    "leaf-counts": {**_LINEAR, "splits": Axis(), "smoothing": 0, "power": 1},
    "square-root": {**_LINEAR, "splits": Axis(), "smoothing": 0},
    "soft-cells": {**_LINEAR, "splits": Axis()},
    "oblique": _LINEAR,
    "no-shifts": {"shift": 0},
    "image-forest": {},
}


def make_model(method: str, seed: int) -> Any:
    if method in STEPS:
        return images.image_forest(seed, **STEPS[method])
    if method in ("hashes", "mlp"):
        return images.classifier(method, seed)
    patches = Patch((28, 28), min_size=1, max_size=5, threshold="random")
    level = 2 * [baselines.forest(67, seed, patches)]
    leaves = LeafWeights(lam=0.03)
    return {
        "extra-trees": baselines.forest(400, seed, Axis("random")),
        "leaf-weights": baselines.forest(400, seed, Axis("random"), refinement=leaves),
        "patch-leaf-weights": baselines.forest(400, seed, patches, refinement=leaves),
        "patch-cascade": baselines.cascade(level, seed, weighting=leaves),
        "svm": SVC(kernel="rbf", C=10, gamma="scale"),
    }[method]


def measure(setting: Setting, seed: int) -> dict[str, float]:
    split = draws.draw_standard("mnist", setting["n_train"], seed)
    return measures.accuracy_and_seconds(make_model(setting["method"], seed), split)


RECIPES = ["image-forest", "hashes", "no-shifts"]
BASELINES = ["extra-trees", "svm", "mlp"]
LADDER = ["leaf-weights", "patch-leaf-weights", "patch-cascade", *list(STEPS)[:4]]
claim = partial(Claim, by=["n_train"])
EXPERIMENT = Experiment(
    name="small-images",
    protocol=(
        "The seed draws the training images, and all 10,000 test images are scored. The image "
        "forest is at its defaults, which were chosen on training images. Random hyperplanes, four "
        "for each tree, take the place of its forest. From counts of leaves it is built up one "
        "idea at a time: square roots, soft cells, oblique splits, pairs of leaves (the image "
        "forest with no shifts) and shifted copies. The extra trees and patch forests have 400 "
        "trees, and their cascade 402 a level. The SVM (RBF, C = 10) and the MLP (128 hidden "
        "units, at most 60 epochs) read raw pixels, untuned and without shifts. The time is to fit "
        "and score."
    ),
    function=measure,
    grid=[
        {"method": [*RECIPES, *BASELINES], "n_train": [300, 1000, 2000], "seeds": 10},
        {"method": LADDER, "n_train": 1000, "seeds": 10},
    ],
    quick=[{"method": ["no-shifts", "extra-trees"], "n_train": 300, "seeds": 3}],
    show=["accuracy"],
    tolerance={"accuracy": 0.005},  # Principal components depend on the BLAS library's sums.
    timings=["seconds"],
    columns="n_train",
    digits=4,
    claims=[
        claim(
            "The image forest's trees beat random hyperplanes in their place",
            high="image-forest",
            low="hashes",
        ),
        claim(
            "Random hyperplanes come within 0.2 points of the image forest's trees",
            high="hashes",
            low="image-forest",
            margin=0.002,
        ),
        claim(
            "With little data, an image forest beats a neural network (an untuned MLP)",
            high="no-shifts",
            low="mlp",
        ),
        claim("An image forest beats an RBF SVM", high="no-shifts", low="svm"),
        claim("Shifted copies help", high="image-forest", low="no-shifts"),
        Claim(
            "Learned leaves beat a forest's own",
            high="leaf-weights",
            low="extra-trees",
            where={"n_train": 1000},
        ),
    ],
)
