"""Rotation forests and canonical correlation forests, on standardised numbers without gaps."""

import math
from typing import Any

import numpy as np
from scipy.special import xlogy

from dfresearch import ForestClassifier
from dfresearch.splits import Projections

from .baselines import forest

GROUP = 3  # Columns that a rotation forest turns together.
SAME = 1e-10  # Values closer than this differ only by rounding.
LEAST_VARIANCE = 1e-8  # As a share of the largest. Flatter directions are dropped.


def rotation(X: np.ndarray, y: np.ndarray, rng: Any) -> np.ndarray:
    """Give the principal axes of random groups of columns, as a (columns, columns) matrix."""
    n_columns = X.shape[1]
    axes = np.zeros((n_columns, n_columns))
    classes = np.unique(y)
    for group in np.split(rng.permutation(n_columns), range(GROUP, n_columns, GROUP)):
        # Leaving classes out makes the trees differ more than sampling rows alone would.
        n_kept = max(1, rng.binomial(len(classes), 0.5))
        rows = np.flatnonzero(np.isin(y, rng.choice(classes, n_kept, replace=False)))
        drawn = rng.choice(rows, math.ceil(0.75 * len(rows)))
        sample = X[np.ix_(drawn, group)]
        centred = sample - sample.mean(axis=0)
        axes[np.ix_(group, group)] = np.linalg.eigh(centred.T @ centred).eigenvectors.T
    return axes


def rotation_forest(n_trees: int, seed: int) -> ForestClassifier:
    """Give a forest whose trees see all rows, and try all of their own rotated columns."""
    return forest(n_trees, seed, Projections(rotation), bootstrap=False, max_features=None)


def canonical_directions(X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """Give the (columns, directions) weights that best correlate ``X`` with one-hot labels."""
    counts = Y.sum(axis=0)
    present = counts > 0
    centred = X - X.mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred)
    kept = variances > max(LEAST_VARIANCE * variances[-1], SAME**2)
    whiten = axes[:, kept] / np.sqrt(variances[kept])
    # After whitening, these are the directions along which the class means are most spread.
    class_means = (Y.T @ centred)[present] / np.sqrt(counts[present, None])
    directions = np.linalg.svd(class_means @ whiten, full_matrices=False).Vh
    return whiten @ directions[: present.sum() - 1].T


def best_threshold(values: np.ndarray, Y: np.ndarray) -> tuple[int, float] | None:
    """Give the column of ``values`` and its threshold that leave the least entropy."""
    order = values.argsort(axis=0)
    ordered = np.take_along_axis(values, order, axis=0)
    can_cut = ordered[1:] - ordered[:-1] > SAME
    if not can_cut.any():
        return None
    totals = Y.sum(axis=0)
    left = Y[:, totals > 0][order[:-1]].cumsum(axis=0)  # (cuts, directions, classes)
    right = totals[totals > 0] - left
    # With counts c that sum to n, n times the entropy is n log n less the sum of c log c.
    counts = np.arange(len(Y) + 1)
    n_log_n = xlogy(counts, counts)
    sizes = n_log_n[1:-1] + n_log_n[-2:0:-1]
    entropy = sizes[:, None] - (n_log_n[left] + n_log_n[right]).sum(axis=2)
    entropy[~can_cut] = np.inf
    # Ties go to the first direction, which is the best correlated.
    direction, place = divmod(int(entropy.T.argmin()), len(entropy))
    return direction, ordered[place : place + 2, direction].mean()


def canonical_cut(X: np.ndarray, Y: np.ndarray, features: np.ndarray, rng: Any) -> tuple | None:
    """Give the columns, the weights and the threshold of one node's cut, if it has one.

    Column j of ``X`` encodes feature ``features[j]``, counted from zero.
    """
    n_features = features.max() + 1
    n_drawn = 2 if n_features == 3 else math.ceil(math.log2(n_features) + 1)
    varying = np.unique(features[np.ptp(X, axis=0) > SAME])
    if len(varying) == 0:
        return None
    drawn = rng.permutation(varying)[:n_drawn]
    columns = np.flatnonzero((features[:, None] == drawn).any(axis=1))
    X = X[:, columns]
    resampled = rng.integers(len(X), size=len(X))
    directions = canonical_directions(X[resampled], Y[resampled])
    if directions.size == 0:  # The resampled rows were all alike, or of one class.
        directions = canonical_directions(X, Y)
    best = best_threshold(X @ directions, Y)
    return None if best is None else (columns, directions[:, best[0]], best[1])


def canonical_forest(
    X: np.ndarray, y: np.ndarray, X_test: np.ndarray, features: np.ndarray, n_trees: int, seed: int
) -> np.ndarray:
    """Give (test rows, classes) probabilities, for classes numbered from zero.

    No tree is kept: the test rows go down each one as it grows, and a branch that none of them
    takes is not grown.
    """
    rng = np.random.default_rng(seed)
    Y = np.eye(y.max() + 1, dtype=np.intp)[y]
    votes = np.zeros((len(X_test), Y.shape[1]))
    nodes = n_trees * [(np.arange(len(X)), np.arange(len(X_test)))]
    while nodes:
        rows, test_rows = nodes.pop()
        is_leaf = len(test_rows) == 0 or np.all(y[rows] == y[rows[0]])
        cut = None if is_leaf else canonical_cut(X[rows], Y[rows], features, rng)
        if cut is None:
            votes[test_rows] += Y[rows].mean(axis=0)
            continue
        columns, weights, threshold = cut
        left = X[rows[:, None], columns] @ weights <= threshold
        test_left = X_test[test_rows[:, None], columns] @ weights <= threshold
        nodes += [(rows[left], test_rows[test_left]), (rows[~left], test_rows[~test_left])]
    return votes / n_trees
