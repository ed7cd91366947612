"""Deep forests against a convolutional network, on few MNIST images."""

from functools import partial

from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch_studies.shared import draws, images, lenet
from dfresearch_studies.splits import patch_mnist

SHIFTS = {"lenet": 0, "lenet-shifts": 2}


def measure(setting: Setting, seed: int) -> dict[str, float]:
    method = setting["method"]
    if method in patch_mnist.METHODS:
        return patch_mnist.measure({**setting, "n_trees": 100}, seed)
    split = draws.draw_standard("mnist", setting["n_train"], seed)
    if method in SHIFTS:
        return {"accuracy": lenet.accuracy(split, seed, SHIFTS[method], **lenet.SETTINGS)}
    return {"accuracy": split.score(images.classifier(method, seed))}


METHODS = ["axis", "patch", "cascade", "scanning", "lenet", "lenet-shifts", "image-forest"]
keeps_up = partial(Claim, low="lenet", by=["n_train"], margin=0.005)
EXPERIMENT = Experiment(
    name="networks-mnist",
    protocol=(
        "The seed draws the training images, and all 10,000 test images are scored. The cascades "
        "are as in “Scanning on few digits”, the single forests as in “Patch splits on digits”, "
        "and the image forest at its defaults. LeNet has LeNet-5's sizes, with ReLU, max pooling "
        "and dropout. It takes 1,000 Adam steps on batches of 32, in one cycle of the learning "
        "rate up to 0.01, in PyTorch 2.13. Shifts move each batch by up to two pixels. The rate "
        "and the shift were chosen on validation images, in seven runs on one other draw of 1,000."
    ),
    function=measure,
    grid=[{"method": METHODS, "n_train": [100, 1000], "seeds": 10}],
    quick=[{"method": ["cascade", "lenet"], "n_train": 100, "seeds": 3}],
    tolerance=0.03,  # Another processor rounds otherwise, and the network takes another path.
    columns="n_train",
    claims=[
        *(
            keeps_up(
                f"With little data, a cascade {how} is no worse than a convolutional network",
                high=method,
                source="Zhou and Feng, as quoted in Utkin's talk",
            )
            for method, how in {"cascade": "on pixels", "scanning": "with scanning"}.items()
        ),
        keeps_up(
            "With little data, patch splits close the gap to a convolutional network",
            high="patch",
            source="The title of Perry et al.",
            after_runs=True,  # patch-mnist already held the same runs.
        ),
        Claim(
            "The image forest beats a convolutional network, when both see shifted images",
            high="image-forest",
            low="lenet-shifts",
            by=["n_train"],
        ),
    ],
)
