"""Rivals for transfer: ATTM and CDDA from the slide, and our own recipe with an SVM.

Each takes source rows, their labels numbered from zero, and target rows, and labels the target.
ATTM and CDDA are our reading of an abstract.

Both project the rows. Let d be the mean of some source rows minus that of some target rows: along a
direction a, their squared gap is aᵀ d dᵀ a. CDDA adds up d dᵀ for the gaps that should close, those
between the whole domains and between the two parts of each class. It subtracts d dᵀ for the gaps
between unlike classes, and adds a ridge. Call the sum M, and the rows' covariance Σ. The directions
with the least aᵀ M a / aᵀ Σ a solve M a = ℓ Σ a with the smallest ℓ. ATTM closes only the gap
between the whole domains, and then moves the source's rows.
"""

import numpy as np
from scipy import linalg, sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KNeighborsClassifier, kneighbors_graph
from sklearn.preprocessing import normalize
from sklearn.svm import SVC

from dfresearch.deep.transfer import self_train
from dfresearch.preprocessing.domains import link_neighbours

C = 10  # For the SVM: a common choice for digits. Nothing was tuned.

# Chosen on optdigits and on MNIST's test images, with and without their margin. No run uses the
# latter, and USPS had no part in the choice.
CDDA_DIRECTIONS = 30
ATTM_DIRECTIONS = 100
RIDGE = 1.0
N_ROUNDS = 10
N_LINKS = 5
TRUST = 0.9
N_GAUSSIANS = 20
STEP = 0.25


def cdda(X: np.ndarray, y: np.ndarray, Z: np.ndarray, spread: bool) -> np.ndarray:
    """Draw like classes together and push unlike ones apart. With ``spread`` it is CDDA-b."""
    rows = np.vstack([X, Z]).astype(np.float64)
    guesses = None
    for _ in range(N_ROUNDS + 1):  # The first round has no guesses, and only matches the means.
        codes = project(rows, *contrasts(y, len(Z), guesses), CDDA_DIRECTIONS)
        guesses = nearest_label(codes[: len(X)], y, codes[len(X) :])
        if spread:
            guesses = spread_labels(codes, np.concatenate([y, guesses]))[len(X) :].argmax(axis=1)
    return np.asarray(guesses)


def attm(X: np.ndarray, y: np.ndarray, Z: np.ndarray, seed: int) -> np.ndarray:
    """Project both domains, move each source row towards the target, and then each class."""
    rows = np.vstack([X, Z]).astype(np.float64)
    codes = project(rows, *contrasts(y, len(Z), None), ATTM_DIRECTIONS)
    source, target = codes[: len(X)], codes[len(X) :]
    density = GaussianMixture(N_GAUSSIANS, covariance_type="diag", random_state=seed).fit(target)
    source = source + STEP * uphill(density, source)
    for _ in range(N_ROUNDS):
        matched = match_classes(source, y, target, nearest_label(source, y, target))
        source = source + STEP * (matched - source)
    return nearest_label(source, y, target)


def contrasts(
    y: np.ndarray, n_target: int, guesses: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Give vectors e, for which e @ rows is a source mean minus a target mean.

    Returns (vectors, source + target rows), and for each vector the weight of its squared length
    in the loss: positive if the two means should meet, and negative if they should part.
    """
    classes = np.unique(y)
    groups = [(np.ones(len(y), bool), np.ones(n_target, bool), len(classes))]
    if guesses is not None:
        for label in np.unique(guesses):
            groups.append((y == label, guesses == label, 1))
            groups.append((y == label, guesses != label, -1))
            groups.append((y != label, guesses == label, -1))
    groups = [group for group in groups if group[0].any() and group[1].any()]
    vectors = [np.concatenate([a / a.sum(), b / -b.sum()]) for a, b, _ in groups]
    return np.array(vectors), np.array([weight for *_, weight in groups])


def project(rows: np.ndarray, vectors: np.ndarray, weights: np.ndarray, n: int) -> np.ndarray:
    """Give unit-length codes, on the ``n`` directions with the least loss for their variance."""
    gaps = vectors @ rows
    # The Frobenius norm of M = sum of weight * e e', without forming that (rows, rows) matrix.
    size = np.sqrt(weights @ (vectors @ vectors.T) ** 2 @ weights)
    loss = gaps.T * weights @ gaps / size + RIDGE * np.eye(rows.shape[1])
    variances, axes = linalg.eigh(len(rows) * np.cov(rows.T, bias=True))
    varies = variances > 1e-9 * variances.max()  # Pixels that are always blank cannot be scaled.
    whiten = axes[:, varies] / np.sqrt(variances[varies])
    directions = whiten @ linalg.eigh(whiten.T @ loss @ whiten)[1][:, :n]
    # Directions of equal variance, not length, would give noise as much say as shape.
    return normalize(rows @ normalize(directions, axis=0))


def nearest_label(X: np.ndarray, y: np.ndarray, Z: np.ndarray) -> np.ndarray:
    return KNeighborsClassifier(1).fit(X, y).predict(Z)


def spread_labels(codes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Spread the labels over the graph of nearest neighbours; shape (rows, classes)."""
    links = sparse.csr_array(kneighbors_graph(codes, N_LINKS))
    links = sparse.csgraph.laplacian(links.maximum(links.T), normed=True)
    system = (1 - TRUST) * sparse.eye_array(len(codes)) + TRUST * links
    columns = np.eye(labels.max() + 1)[labels].T
    return np.column_stack([sparse.linalg.cg(system, each, rtol=1e-8)[0] for each in columns])


def uphill(density: GaussianMixture, rows: np.ndarray) -> np.ndarray:
    """Give the gradient of the log density, divided by the mean precision of the near Gaussians."""
    belongs = density.predict_proba(rows)
    return belongs @ (density.means_ * density.precisions_) / (belongs @ density.precisions_) - rows


def match_classes(X: np.ndarray, y: np.ndarray, Z: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    """Give each class of the source the means and spreads of the target rows guessed for it."""
    matched = X.copy()
    for label in np.flatnonzero(np.bincount(guesses) > 1):
        own, goal = X[y == label], Z[guesses == label]
        standard = (own - own.mean(axis=0)) / np.maximum(own.std(axis=0), 1e-12)
        matched[y == label] = goal.mean(axis=0) + goal.std(axis=0) * standard
    return matched


# Our own recipe, with an SVM in place of its forests.


def self_trained_svm(
    X: np.ndarray, y: np.ndarray, Z: np.ndarray, trust: float, seed: int
) -> np.ndarray:
    """Label ``Z`` by the default's own loop of smoothing, balancing and self-training."""
    kernel = rbf_kernel(np.vstack([X, Z]), gamma=1 / (X.shape[1] * X.var()))
    svm = SVC(C=C, kernel="precomputed")
    calibrated = CalibratedClassifierCV(svm, cv=3, ensemble=False)

    def vote(guesses: np.ndarray, trusted: np.ndarray, asked: np.ndarray) -> np.ndarray:
        known = np.concatenate([np.ones(len(y), bool), trusted])
        calibrated.fit(kernel[np.ix_(known, known)], np.concatenate([y, guesses[trusted]]))
        return calibrated.predict_proba(kernel[len(y) :][np.ix_(asked, known)])

    shares, rng = np.bincount(y) / len(y), np.random.RandomState(seed)
    guesses = self_train(vote, link_neighbours(Z), trust, shares, 0.8, 8, rng)
    return svm.fit(kernel, np.concatenate([y, guesses])).predict(kernel[len(y) :])
