"""Patch splits on MNIST."""

from functools import partial

from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch.splits import Patch
from dfresearch_studies.shared import draws

from .structured_simulations import accuracy


def measure(setting: Setting, seed: int) -> dict[str, float]:
    split = draws.draw_standard("mnist", setting["n_train"], seed)
    return {"accuracy": accuracy(setting, Patch((28, 28), 1, 5), split, seed)}


METHODS = ["axis", "extra-trees", "sparse", "patch", "shuffled"]
SHARED = {"n_trees": 100, "seeds": 10}
claim = partial(Claim, high="patch", by=["n_train"])
EXPERIMENT = Experiment(
    name="patch-mnist",
    protocol=(
        "The seed draws the training images, and all 10,000 test images are scored. A node tries "
        "28 candidates. Patches have sides of 1 to 5 pixels, which is also our default. At 60,000 "
        "images a seed changes only the forest."
    ),
    function=measure,
    grid=[
        {"method": METHODS, "n_train": [100, 1000, 5000], **SHARED},
        {"method": ["axis", "extra-trees", "patch"], "n_train": [20_000, 60_000], **SHARED},
    ],
    quick=[{"method": ["axis", "patch"], "n_train": 1000, "n_trees": 100, "seeds": 3}],
    answers={"RF": "axis", "MORF": "patch"},
    departures="The reference's rows, trees and candidates are unknown to us.",
    claims=[
        claim("Patch splits beat axis-aligned ones on images", low="axis", source="Perry's talk"),
        claim("Patch splits beat extra trees on images", low="extra-trees"),
    ],
)
