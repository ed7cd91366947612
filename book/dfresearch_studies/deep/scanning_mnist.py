"""The cascade with and without multi-grained scanning, on few MNIST images."""

from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch_studies.shared import draws, images, measures


def measure(setting: Setting, seed: int) -> dict[str, float]:
    split = draws.draw_standard("mnist", setting["n_train"], seed)
    return measures.accuracy_and_seconds(images.classifier(setting["method"], seed), split)


METHODS = ["scanning", "cascade", "forest", "extra-trees"]
EXPERIMENT = Experiment(
    name="scanning-mnist",
    protocol=(
        "The seed draws the training images, and all 10,000 test images are scored. The scanner "
        "and the cascade are at their defaults: windows of 9 and 14 pixels, stride 2, 2 × 2 "
        "pooling, both sizes concatenated. The random forest and extra trees have 1,200 trees, as "
        "many as a level. The time is to fit and score."
    ),
    function=measure,
    grid=[{"method": METHODS, "n_train": 1000, "seeds": 10}],
    quick=[{"method": ["scanning", "cascade"], "n_train": 100, "seeds": 1}],
    timings=["seconds"],
    columns="measurement",
    claims=[
        Claim(
            "Scanning improves a cascade on images",
            high="scanning",
            low="cascade",
            source="Zhou and Feng",
        )
    ],
)
