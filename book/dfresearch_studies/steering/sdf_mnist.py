"""The Siamese deep forest on pairs of MNIST images."""

from functools import partial
from typing import Any

import numpy as np

from dfresearch import SiameseDeepForest, TreeClassifier, datasets, draw_pairs
from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch.preprocessing import PairFeatures
from dfresearch.splits import Axis
from dfresearch.weights import Contaminated
from dfresearch_studies.shared import baselines, networks

PRINTED = ["gcforest", "sdf-printed"]
WEIGHTS: Setting = {"margin": 1.0, "lam": "auto", "within": None, "as_printed": False}
DEFAULT = WEIGHTS | {"kind": SiameseDeepForest, "features": "learned", "shape": None}
SIAMESE: dict[str, dict[str, Any]] = {
    "sdf-printed": {"as_printed": True},
    "sdf": {},
    "sdf-unweighted": {"within": Contaminated(0)},
    "sdf-shape": {"shape": (28, 28)},
    "sdf-order-free": {"features": "order-free"},
    "sdf-concatenated": {"features": "concatenated"},
}


def cosines(pairs: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(pairs * 1.0, axis=2, keepdims=True) + 1e-9
    return (pairs / lengths).prod(axis=1).sum(axis=1, keepdims=True)


def measure(setting: Setting, seed: int) -> dict[str, float]:
    data, method, n_trees = datasets.load_mnist(), setting["method"], setting["n_trees"]
    X, y = draw_pairs(data.X, data.y, setting["n_pairs"], random_state=seed)
    X_test, y_test = draw_pairs(data.X_test, data.y_test, 2000, random_state=seed)
    # Without folds the first level scores 100%, so a second would be grown only to be dropped.
    cascade = partial(baselines.cascade, n_trees, seed, max_levels=1 if method in PRINTED else 20)
    model: Any = TreeClassifier(Axis(), max_features=None, max_depth=1, random_state=seed)
    if method == "network":
        layers = networks.train_siamese(X / np.float32(255), y, seed)
        distance = networks.contrastive(layers, X_test / np.float32(255), y_test)[0]
        return {"accuracy": np.mean((distance > 0.5) == y_test)}
    if method in SIAMESE:
        model = cascade(**DEFAULT | SIAMESE[method])
    elif method == "threshold":
        X, X_test = cosines(X), cosines(X_test)
    else:
        learned = method.endswith("-learned")
        features = PairFeatures("learned" if learned else "concatenated", random_state=seed)
        X, X_test = features.fit_transform(X, y), features.transform(X_test)
        if method == "gcforest":
            model = cascade(cv=None)
        elif method != "threshold-learned":
            times = 12 if learned else 4
            model = baselines.baseline(method.removesuffix("-learned"), times * n_trees, seed)
    return {"accuracy": model.fit(X, y).score(X_test, y_test)}


SIZES = [100, 500, 1000]
MAIN = [*PRINTED, "forest", "extra-trees"]
MAIN += ["sdf-unweighted", "sdf", "forest-learned", "extra-trees-learned"]
AT_100 = {"n_trees": 100}
at_100 = partial(Claim, high="sdf", where=AT_100, by=["n_pairs"])
with_network = partial(Claim, low="network", by=["n_pairs"])
EXPERIMENT = Experiment(
    name="sdf-mnist",
    protocol=(
        "The seed draws pairs of training images, and 2,000 pairs of test images; half of each "
        "show the same digit. gcForest and SDF as printed see concatenated pairs and use no folds. "
        "The random forest and extra trees see the same, with as many trees as that level, 4 times "
        "a forest's. Our defaults have learned features and three folds, and our other variants "
        "change one setting. On learned features, single forests have 12 times the trees, and the "
        "threshold cuts the best feature. The Siamese network has 128 hidden units, input dropout "
        "and the contrastive loss. Settings were chosen on training images. Methods differ in "
        "their number of seeds, and a cell without runs is blank."
    ),
    function=measure,
    grid=[
        {"method": [*MAIN, "sdf-shape"], "n_pairs": SIZES, "n_trees": 100, "seeds": 10},
        {"method": PRINTED, "n_pairs": SIZES, "n_trees": [700, 1000], "seeds": 10},
        {"method": MAIN[2:], "n_pairs": SIZES, "n_trees": [700, 1000], "seeds": 3},
        {"method": ["sdf-concatenated", "sdf-order-free"], "n_pairs": 1000, **AT_100, "seeds": 10},
        {"method": ["threshold", "threshold-learned", "network"], "n_pairs": SIZES, "seeds": 10},
    ],
    quick=[{"method": MAIN, "n_pairs": 100, "n_trees": 100, "seeds": 3}],
    tolerance=0.015,  # Eigenvectors and the network's sums depend on the BLAS library.
    answers={"gcF": "gcforest", "SDF": "sdf-printed"},
    departures=(
        "The slide does not say how pairs are drawn or tested. Ours are balanced, and test pairs "
        "share no image with training pairs. We read the slides as using no held-out pairs, so the "
        "first level scores 100% on its own pairs and is the only one kept; λ = N T / 20. “SDF's "
        "table under other protocols” tries other readings."
    ),
    claims=[
        at_100(
            "Tree weights make the Siamese forest more accurate than gcForest (as printed)",
            high="sdf-printed",
            low="gcforest",
            source="Utkin's talk",
        ),
        at_100(
            "Tree weights with a margin, on held-out pairs, make the Siamese forest more accurate",
            low="sdf-unweighted",
        ),
        with_network(
            "With few pairs, the Siamese forest as printed is no worse than a Siamese network",
            high={"method": "sdf-printed", **AT_100},
            margin=0.005,
            source="Our reading of Utkin's talk, which offers the forest in the network's place",
        ),
        with_network(
            "Our default Siamese forest beats a small Siamese network",
            high={"method": "sdf", **AT_100},
        ),
        at_100(
            "Our default Siamese forest beats as many extra trees on the same features",
            low="extra-trees-learned",
        ),
    ],
)
