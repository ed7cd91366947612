"""The Siamese deep forest as a way to search a gallery, also of classes that it never saw."""

from typing import Any

import numpy as np
from sklearn.metrics import pairwise_distances_argmin

from dfresearch import SiameseDeepForest, datasets, draw_pairs
from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch.preprocessing import EdgeHistograms
from dfresearch_studies.shared import baselines

N_PAIRS, N_QUERIES, N_GALLERY, N_TREES = 1000, 200, 100, 50


def nearest(method: str, train: Any, X: np.ndarray, gallery: np.ndarray, seed: int) -> np.ndarray:
    """Give the position in the gallery of each image's best match."""
    if method == "pixels":
        return pairwise_distances_argmin(X * 1.0, gallery * 1.0, metric="cosine")
    if method == "edges":
        edges = EdgeHistograms((28, 28), cells=8, reach=0.75, power=4).fit(gallery)
        return pairwise_distances_argmin(edges.transform(X), edges.transform(gallery))
    shape = (28, 28) if method == "sdf-shape" else None
    model = baselines.cascade(N_TREES, seed, SiameseDeepForest, max_levels=1)
    model.set_params(features="learned", shape=shape)
    return model.fit(*train).kneighbors(X, gallery, 1, return_distance=False)[:, 0]


def measure(setting: Setting, seed: int) -> dict[str, float]:
    data, rng = datasets.load_mnist(), np.random.default_rng(seed)
    searched, others = rng.permutation(10).reshape(2, 5)
    rows = rng.permutation(np.flatnonzero(np.isin(data.y_test, searched)))
    queries, gallery = rows[:N_QUERIES], rows[-N_GALLERY:]
    known = np.isin(data.y, searched if setting["classes"] == "seen" else others)
    train = draw_pairs(data.X[known], data.y[known], N_PAIRS, random_state=seed)
    found = nearest(setting["method"], train, data.X_test[queries], data.X_test[gallery], seed)
    return {"accuracy": np.mean(data.y_test[gallery[found]] == data.y_test[queries])}


METHODS = ["pixels", "sdf", "edges", "sdf-shape"]
EXPERIMENT = Experiment(
    name="sdf-gallery",
    protocol=(
        "The seed picks five digits, and among their test images 200 queries and a gallery of 100. "
        "A query is right if its best match shows the same digit. The Siamese forests have one "
        "level of 50 trees a forest, and learn from 1,000 pairs of training images, of the same "
        "five digits or of the other five. The cosine of the pixels and the distance between edge "
        "histograms learn nothing."
    ),
    function=measure,
    grid=[{"method": METHODS, "classes": ["seen", "unseen"], "seeds": 10}],
    quick=[{"method": ["pixels", "sdf"], "classes": "unseen", "seeds": 3}],
    tolerance=0.04,  # Eigenvectors depend on the BLAS library, and there are only 200 queries.
    claims=[
        Claim(
            "The Siamese forest finds better matches than the cosine of the pixels",
            high="sdf",
            low="pixels",
            by=["classes"],
        ),
        Claim(
            "Given the shape, it finds better matches than the distance between edge histograms",
            high="sdf-shape",
            low="edges",
            by=["classes"],
        ),
    ],
)
