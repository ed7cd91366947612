"""The book's results on images, tried on clothes in place of digits."""

from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch_studies.shared import draws, images

from .scanning_mnist import METHODS


def measure(setting: Setting, seed: int) -> dict[str, float]:
    split = draws.draw_standard("fashion_mnist", setting["n_train"], seed)
    return {"accuracy": split.score(images.classifier(setting["method"], seed))}


EXPERIMENT = Experiment(
    name="clothes",
    protocol=(
        "The seed draws the training images from the first 5,000 of Fashion-MNIST, and its first "
        "2,000 test images are scored. Every method keeps the settings that it has on MNIST. The "
        "single forests have 1,200 trees, as many as a level of the cascade."
    ),
    function=measure,
    grid=[{"method": [*METHODS, "patch", "image-forest", "hashes"], "n_train": 300, "seeds": 10}],
    quick=[{"method": ["forest", "extra-trees"], "n_train": 100, "seeds": 2}],
    tolerance=0.005,  # Principal components depend on the BLAS library's sums.
    claims=[
        Claim("On clothes, patch splits beat axis-aligned ones", "patch", "forest"),
        Claim("On clothes, a cascade beats extra trees", "cascade", "extra-trees"),
        Claim("On clothes, scanning improves a cascade", "scanning", "cascade"),
        Claim("On clothes, the image forest beats extra trees", "image-forest", "extra-trees"),
        Claim("On clothes, its trees beat random hyperplanes", "image-forest", "hashes"),
    ],
)
