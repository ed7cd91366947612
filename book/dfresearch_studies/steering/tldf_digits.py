"""Transfer between two collections of handwritten digits."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import ndimage
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from dfresearch import checks, datasets
from dfresearch.experiments import Claim, Experiment, Setting, Unavailable
from dfresearch.preprocessing import DomainAligner
from dfresearch.preprocessing.domains import choose_view
from dfresearch_studies.shared import baselines, draws, networks
from dfresearch_studies.shared.transfer_rivals import C, attm, cdda, self_trained_svm

SIZES = {"mnist": 2000, "usps": 1800, "optdigits": 1800}
DIRECTIONS = [f"{source}-{target}" for source in SIZES for target in SIZES]
LOSSES = ["printed", "surrogate", "entropy"]
# How each variant of the adapting cascade departs from the default.
VARIANTS: dict[str, dict[str, Any]] = {
    "no-shape": {"shape": None, "align": True},
    "no-shape-auto": {"shape": None},
    "default": {},
    "no-edges": {"edges": False},
    "no-smoothing": {"smooth": False},
    "no-self-training": {"n_rounds": 0},
}
RIVALS: dict[str, Callable[..., np.ndarray]] = {
    "attm": attm,
    "jae": networks.jae,
    "cdda-a": lambda X, y, Z, seed: cdda(X, y, Z, spread=False),
    "cdda-b": lambda X, y, Z, seed: cdda(X, y, Z, spread=True),
}
ALIGNED_RIVALS = [f"{name}-aligned" for name in RIVALS]
SVMS = ["svm-edges", "svm-default"]
ON_EDGES = [*SVMS, "trees-edges"]


@cache
def load(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Give (rows, side, side) images on a background of zero, and their digits."""
    if name == "usps":
        try:
            data = datasets.load_usps(download=False)
        except FileNotFoundError as error:
            raise Unavailable(f"{error} Or call datasets.load_usps() to download them.") from None
        return (data.X.reshape(-1, 16, 16) + 1) / 2, data.y
    data, side = draws.load(name), 28 if name == "mnist" else 8
    return np.asarray(data.X).reshape(-1, side, side), data.y


def draw(name: str, percent: int, seed: int, crop: bool = False, raw: bool = False) -> tuple:
    """Give flat images of 16×16, of unit length or ``raw`` from 0 to 1, and their digits."""
    images, y = load(name)
    rows = draws.choose(SIZES[name] * percent // 100, len(y), name, seed)
    images = images[rows] / images.max()
    if crop and name == "mnist":  # The others have no blank margin.
        images = images[:, 4:24, 4:24]
    zoom = (1, 16 / images.shape[1], 16 / images.shape[2])
    X = ndimage.zoom(images, zoom, order=1, mode="nearest", grid_mode=True).reshape(-1, 256)
    return (X if raw else X / np.linalg.norm(X, axis=1, keepdims=True)).astype(np.float32), y[rows]


def domains(direction: str, percent: int, seed: int, **options: bool) -> draws.Split:
    """Give the source and the target with their labels. ``options`` are those of `draw`."""
    checks.choice("direction", direction, DIRECTIONS)
    source, target = (draw(name, percent, seed, **options) for name in direction.split("-"))
    return draws.Split(*source, *target)


def source_only(method: str, n_trees: int, seed: int) -> Any:
    """Give a model that learns nothing from the target."""
    if method == "1-nn":
        return KNeighborsClassifier(1)
    if method == "svm-edges":
        return SVC(C=C)
    if method == "trees-edges":
        return baselines.baseline("extra-trees", 12 * n_trees, seed)
    if method == "cascade":
        return baselines.cascade(n_trees, seed, cv=None, max_levels=2, patience=None)
    return baselines.baseline(method, 8 * n_trees, seed)


def measure(setting: Setting, seed: int) -> dict[str, float]:
    method, n_trees = setting["method"], setting["n_trees"]
    X, y, Z, truth = domains(setting["direction"], setting["percent"], seed)
    if method in ALIGNED_RIVALS + ON_EDGES:  # These get the first steps of our recipe.
        X = DomainAligner((16, 16)).fit_transform(X, X_target=Z)
    if method in ON_EDGES:
        view, trust = choose_view(X, y, (16, 16), np.random.RandomState(seed))
        X, Z = view(X), view(Z)
    if method == "svm-default":
        return {"accuracy": np.mean(self_trained_svm(X, y, Z, trust, seed) == truth)}
    if rival := RIVALS.get(method.removesuffix("-aligned")):
        return {"accuracy": np.mean(rival(X, y, Z, seed) == truth)}
    if method in VARIANTS:
        model = baselines.adapting_cascade(n_trees, seed, shape=(16, 16))
        model.set_params(**VARIANTS[method]).fit(X, y, X_target=Z)
        return {"accuracy": model.score(Z, truth), "found_shape": int(model.shape_ == (16, 16))}
    if method in LOSSES:
        model = baselines.adapting_cascade(n_trees, seed, as_printed=True, max_levels=2)
        model.set_params(loss=method, lam=len(Z) * n_trees / 20)
        return {"accuracy": model.fit(X, y, X_target=Z).score(Z, truth)}
    return {"accuracy": source_only(method, n_trees, seed).fit(X, y).score(Z, truth)}


METHODS = ["forest", "extra-trees", "cascade", *LOSSES, "no-shape", "default"]
TREELESS = ["1-nn", *RIVALS, *ALIGNED_RIVALS, *SVMS]
ON_THE_SLIDE = ["1-NN", "ATTM", "JAE", "CDDA-a", "CDDA-b"]
CONTROLS = ["no-shape-auto", "trees-edges"]
ABLATIONS = ["no-edges", "no-smoothing", "no-self-training"]
USPS = ["mnist-usps", "usps-mnist"]
FROM_MNIST = ["mnist-optdigits", "mnist-usps"]
FULL = {"percent": 100, "n_trees": 50, "seeds": 10}
SMALL = {"percent": 25, "n_trees": 20, "seeds": 3}
claim = partial(Claim, where={"percent": 100}, by=["direction"])
EXPERIMENT = Experiment(
    name="tldf-digits",
    protocol=(
        "The seed draws 2,000 MNIST images and 1,800 from USPS or the optical digits, or a "
        "percentage of that. They are resized bilinearly to 16×16, margins included, and scaled to "
        "unit length. All target images are seen without labels, then scored. The cascade has two "
        "levels of 2 + 2 forests, grown on the whole source, and TLDF weighs its trees, with λ = "
        "target rows × trees / 20. The random forest and extra trees have as many trees, 8 times a "
        "forest's. Our recipe is TransferDeepForest, which keeps 12 times a forest's trees and is "
        "told the images' shape. Not told the shape, it is told to align; told nothing, it decides "
        "that itself. With SVMs (RBF, C = 10) in place of every forest, it has no folds. The SVM "
        "and the extra trees (12 times a forest's) on aligned edges learn from the source's edge "
        "histograms alone. Aligned rivals get our recipe's aligned source. No setting was chosen "
        "on USPS's labels, but the check for drift had to notice its images. The cascade and TLDF "
        "as printed got more seeds because ten left their difference open."
    ),
    function=measure,
    grid=[
        {"method": TREELESS, "direction": USPS, "percent": 100, "seeds": 10},
        {"method": METHODS + ABLATIONS + CONTROLS, "direction": USPS, **FULL},
        {"method": ["cascade", "printed"], "direction": "usps-mnist", **FULL, "seeds": 30},
        {"method": ["cascade", "printed"], "direction": "mnist-usps", **FULL, "seeds": 60},
        {"method": ["cascade", "default", "no-edges"], "direction": "mnist-optdigits", **SMALL},
    ],
    quick=[
        {"method": ["1-nn", *RIVALS, *SVMS], "direction": FROM_MNIST, "percent": 25, "seeds": 3},
        {"method": METHODS + ABLATIONS, "direction": FROM_MNIST, **SMALL},
    ],
    answers={"TLDF": "printed"} | {name: name.lower() for name in ON_THE_SLIDE},
    departures=(
        "The slide states no protocol, depth, number of trees or λ. We follow the usual protocol "
        "with our own draws and resizing, and grow two levels of 50 trees a forest. ATTM, JAE "
        "and CDDA are built from their papers' abstracts, with settings chosen on other pairs of "
        "domains. Our ATTM does not adapt its classifier, and our JAE is a small dense network "
        "that sees no target label. A miss by our reading says little about the authors' method."
    ),
    tolerance={"accuracy": 0.005},  # Another BLAS changed nothing, but might swap two neighbours.
    show=["accuracy"],
    claims=[
        claim("TLDF's weights adapt a cascade", "printed", "cascade", source="Utkin's talk"),
        claim("Lower entropy adapts a cascade", "entropy", "cascade", source="Utkin's talk"),
        claim("Aligning and self-training beat extra trees", "no-shape", "extra-trees"),
        claim("Treating rows as images improves transfer", "default", "no-shape"),
        claim("Edge histograms improve transfer", "default", "no-edges"),
        claim("Smoothing improves transfer", "default", "no-smoothing"),
        claim("Self-training improves transfer", "default", "no-self-training"),
        claim("Our recipe transfers better with forests than with SVMs", "default", "svm-default"),
        claim(
            "SVMs in place of its forests change our recipe by under a point",
            "default",
            "svm-default",
            margin=0.01,
            equal=True,
        ),
        claim("Extra trees beat an SVM on aligned edge histograms", "trees-edges", "svm-edges"),
        claim("On aligned pixels our recipe beats our CDDA-b", "no-edges", "cdda-b-aligned"),
    ],
)
