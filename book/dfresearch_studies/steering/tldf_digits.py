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
from dfresearch_studies.shared import baselines, draws, transfer_controls
from dfresearch_studies.shared.joint_autoencoders import jae
from dfresearch_studies.shared.transfer_controls import C, adapting_cascade
from dfresearch_studies.shared.transfer_projections import attm, cdda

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
    "jae": jae,
    "cdda-a": lambda X, y, Z, seed: cdda(X, y, Z, spread=False),
    "cdda-b": lambda X, y, Z, seed: cdda(X, y, Z, spread=True),
}
ALIGNED_RIVALS = [f"{name}-aligned" for name in RIVALS]
SVMS = ["svm-edges", "svm-default"]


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


def as_rows(images: np.ndarray, unit_length: bool) -> np.ndarray:
    """Resize (rows, side, side) images to 16×16, and flatten them."""
    zoom = (1, 16 / images.shape[1], 16 / images.shape[2])
    X = ndimage.zoom(images * 1.0, zoom, order=1, mode="nearest", grid_mode=True).reshape(-1, 256)
    return (X / np.linalg.norm(X, axis=1, keepdims=True) if unit_length else X).astype(np.float32)


def draw(name: str, percent: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    images, y = load(name)
    rows = draws.choose(SIZES[name] * percent // 100, len(y), name, seed)
    return as_rows(images[rows], unit_length=True), y[rows]


def label_target(
    method: str, X: np.ndarray, y: np.ndarray, Z: np.ndarray, n_trees: int, seed: int
) -> np.ndarray:
    """Label the target rows by a rival, or by a control that gets the default's help."""
    if method in ALIGNED_RIVALS:
        X = DomainAligner((16, 16)).fit_transform(X, X_target=Z)
    if rival := RIVALS.get(method.removesuffix("-aligned")):
        return rival(X, y, Z, seed)
    X, Z, trust = transfer_controls.aligned_view(X, y, Z, (16, 16), seed)
    if method == "svm-default":
        return transfer_controls.self_trained_svm(X, y, Z, trust, seed)
    trees = method == "trees-edges"
    model = baselines.baseline("extra-trees", 12 * n_trees, seed) if trees else SVC(C=C)
    return model.fit(X, y).predict(Z)


def measure(setting: Setting, seed: int) -> dict[str, float]:
    method, n_trees = setting["method"], setting["n_trees"]
    checks.choice("direction", setting["direction"], DIRECTIONS)
    source, target = setting["direction"].split("-")
    (X, y), (Z, truth) = (draw(name, setting["percent"], seed) for name in (source, target))
    if method in [*RIVALS, *ALIGNED_RIVALS, *SVMS, "trees-edges"]:
        return {"accuracy": np.mean(label_target(method, X, y, Z, n_trees, seed) == truth)}
    if method in VARIANTS:
        model = adapting_cascade(n_trees, seed, shape=(16, 16)).set_params(**VARIANTS[method])
        model.fit(X, y, X_target=Z)
        return {"accuracy": model.score(Z, truth), "found_shape": int(model.shape_ == (16, 16))}
    if method in LOSSES:
        model = adapting_cascade(n_trees, seed, as_printed=True, max_levels=2)
        model.set_params(loss=method, lam=len(Z) * n_trees / 20)
        return {"accuracy": model.fit(X, y, X_target=Z).score(Z, truth)}
    if method == "1-nn":
        plain = KNeighborsClassifier(1)
    elif method == "cascade":
        plain = baselines.cascade(n_trees, seed, cv=None, max_levels=2, patience=None)
    else:
        plain = baselines.baseline(method, 8 * n_trees, seed)
    return {"accuracy": plain.fit(X, y).score(Z, truth)}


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
