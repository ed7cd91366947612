"""The default `TransferDeepForest`, and the same steps with an SVM in place of its forests."""

from typing import Any

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from dfresearch import TransferDeepForest
from dfresearch.deep.transfer import self_train
from dfresearch.preprocessing import DomainAligner
from dfresearch.preprocessing.domains import choose_view, link_neighbours

from . import baselines

C = 10  # A common choice for digits. Nothing was tuned.


def adapting_cascade(n_trees: int, seed: int, **changes: Any) -> TransferDeepForest:
    """Give our recipe. Its splits are axis-aligned, except in one forest if rows have a shape."""
    model = TransferDeepForest(n_trees, splits=None, cv=3, max_levels=1, **baselines.TREES)
    model.set_params(align="auto", n_rounds=8, smooth=True, balance=0.8, edges=True, loss=None)
    return model.set_params(random_state=seed, **changes)


def aligned_view(
    X: np.ndarray, y: np.ndarray, Z: np.ndarray, shape: tuple[int, int], seed: int
) -> tuple[np.ndarray, np.ndarray, float]:
    """Give both domains as the default's guessers see them, and its trust in neighbours."""
    X = DomainAligner(shape).fit_transform(X, X_target=Z)
    view, trust = choose_view(X, y, shape, np.random.RandomState(seed))
    return view(X), view(Z), trust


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
