"""The default `TransferDeepForest` on images, with its forests replaced by an SVM."""

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from dfresearch.deep.transfer import self_train
from dfresearch.preprocessing import DomainAligner
from dfresearch.preprocessing.domains import choose_view, link_neighbours

C = 10  # A common choice for digits. Nothing was tuned.


def aligned_view(
    X: np.ndarray, y: np.ndarray, Z: np.ndarray, shape: tuple[int, int], seed: int
) -> tuple[np.ndarray, np.ndarray, float]:
    """Give both domains as the default's guessers see them, and its trust in neighbours."""
    X = DomainAligner(shape).fit_transform(X, X_target=Z)
    view, trust = choose_view(X, y, shape, np.random.RandomState(seed))
    return view(X), view(Z), trust


def self_trained_svm(
    X: np.ndarray, y: np.ndarray, Z: np.ndarray, trust: float, seed: int, n_rounds: int = 8
) -> np.ndarray:
    """Label ``Z`` by the default's own loop of smoothing, balancing and self-training."""
    kernel = rbf_kernel(np.vstack([X, Z]), gamma=1 / (X.shape[1] * X.var()))
    svm = SVC(C=C, kernel="precomputed")
    calibrated = CalibratedClassifierCV(svm, cv=3, ensemble=False)

    def vote(guesses: np.ndarray, taught: np.ndarray, asked: np.ndarray) -> np.ndarray:
        known = np.concatenate([np.ones(len(y), bool), taught])
        calibrated.fit(kernel[np.ix_(known, known)], np.concatenate([y, guesses[taught]]))
        return calibrated.predict_proba(kernel[len(y) :][np.ix_(asked, known)])

    shares, rng = np.bincount(y) / len(y), np.random.RandomState(seed)
    guesses = self_train(vote, link_neighbours(Z), trust, shares, 0.8, n_rounds, rng)
    return svm.fit(kernel, np.concatenate([y, guesses])).predict(kernel[len(y) :])
