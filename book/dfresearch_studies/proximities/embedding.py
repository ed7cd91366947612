"""Two-dimensional pictures from proximities, beside principal and discriminant components."""

import numpy as np
from sklearn import decomposition, discriminant_analysis, manifold, neighbors, preprocessing

from dfresearch.experiments import Claim, Experiment, Setting
from dfresearch.proximity import embed
from dfresearch_studies.shared import baselines, draws


def measure(setting: Setting, seed: int) -> dict[str, float]:
    rng, method = np.random.default_rng(seed), setting["method"]
    table, y = draws.sample(setting["dataset"], 600, rng)
    X = preprocessing.scale(np.array(table, float))
    y = rng.permutation(y) if setting["labels"] == "shuffled" else y
    if method == "pca":
        points = decomposition.PCA(2, svd_solver="full").fit_transform(X)
    elif method == "lda":
        points = discriminant_analysis.LinearDiscriminantAnalysis().fit_transform(X, y)[:, :2]
    else:
        points = embed(baselines.forest(100, seed).fit(X, y), X, 2, kind=method)
    nearest = neighbors.NearestNeighbors(n_neighbors=10).fit(points).kneighbors()[1]
    return {
        "purity": np.mean(y[nearest] == y[:, None]),
        "trustworthiness": manifold.trustworthiness(X, points, n_neighbors=10),
    }


METHODS, DATASETS = ["pca", "lda", "classic", "gap"], ["wine", "satellite", "optdigits"]
EXPERIMENT = Experiment(
    name="embedding",
    protocol="Up to 600 standardised rows; forests of 100 trees. Purity is the share of a point's "
    "10 nearest in the picture that have its label. Trustworthiness is scikit-learn's measure of "
    "whether those 10 are near in the features too. All methods but PCA see the labels.",
    function=measure,
    grid=[{"method": METHODS, "labels": ["real", "shuffled"], "dataset": DATASETS, "seeds": 10}],
    quick=[{"method": METHODS, "labels": "real", "dataset": "wine", "seeds": 3}],
    tolerance=0.005,
    digits=2,
    claims=[
        Claim(
            "A picture from RF-GAP proximities separates the classes better than PCA",
            high="gap",
            low="pca",
            measurement="purity",
            source="Our test of a use that Perry's talk lists",
            where={"labels": "real"},
            by=["dataset"],
        )
    ],
)
