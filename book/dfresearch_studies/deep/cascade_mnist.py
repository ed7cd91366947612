"""The cascade on few MNIST images, against its own parts and a neural network."""

from functools import partial

from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch_studies.shared import baselines, draws, images

CASCADES: Setting = {"cascade": {}, "cascade-oob": {"cv": "oob"}, "first-level": {"max_levels": 1}}


def measure(setting: Setting, seed: int) -> dict[str, float]:
    method, n_trees = setting["method"], setting["n_trees"]
    split = draws.draw_standard("mnist", setting["n_train"], seed)
    if method in CASCADES:
        model = baselines.cascade(n_trees, seed, **CASCADES[method])
        return {"accuracy": split.score(model), "levels": model.n_levels_}
    if method == "mlp":
        model = images.classifier(method, seed)
    elif method == "one-forest":
        model = baselines.forest(n_trees, seed)
    else:
        model = baselines.baseline(method, 12 * n_trees, seed)
    return {"accuracy": split.score(model)}


METHODS, SIZES = [*CASCADES, "one-forest", "forest", "extra-trees"], [100, 300, 1000]
claim = partial(Claim, high="cascade", by=["n_train"])
EXPERIMENT = Experiment(
    name="cascade-mnist",
    protocol=(
        "The seed draws the training images, and all 10,000 test images are scored. A level has 2 "
        "+ 2 forests, in three folds or, out of bag, grown once. The random forest and extra trees "
        "have as many trees as a level, 12 times a forest's. The MLP has 128 hidden units and "
        "trains for at most 60 epochs. Nothing is tuned."
    ),
    function=measure,
    grid=[
        {"method": METHODS, "n_train": SIZES, "n_trees": 100, "seeds": 10},
        {"method": "mlp", "n_train": SIZES, "seeds": 10},
    ],
    quick=[
        {"method": METHODS, "n_train": 300, "n_trees": 30, "seeds": 3},
        {"method": "mlp", "n_train": 300, "seeds": 3},
    ],
    tolerance={"accuracy": 0.002},  # For the network, whose sums depend on the BLAS library.
    show=["accuracy"],
    claims=[
        claim(
            "With little data, a cascade is no worse than a neural network (an untuned MLP)",
            low="mlp",
            margin=0.005,
            source="Zhou and Feng, as quoted in Utkin's talk",
        ),
        claim("A cascade beats one of its forests", low="one-forest"),
        claim("A cascade beats as many extra trees", low="extra-trees"),
        claim("Later levels improve on the first", low="first-level"),
    ],
)
