"""Rows that are far from their own class."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from .. import checks
from ..base import Array
from ..forest import fitted
from ..threads import map_rows
from .matrix import Product

MOST_LEAVES = 4096  # The square of these takes 128 MiB.


def outlier_scores(forest: Any, X: Any, y: Any = None, *, kind: str = "classic") -> Array:
    """Score how far each training row is from the other rows of its class.

    The raw score is one over the sum of squared proximities to those rows. Within each class
    its median is subtracted, and the result is divided by the median absolute deviation.

    Parameters
    ----------
    forest, X
        As in :func:`proximities`.
    y : array-like of shape (training rows,), optional
        The classes. Without them, or for a regressor, all rows form one class.
    kind : {"classic", "oob", "gap"}, default="classic"
        As in :func:`proximities`. RF-GAP spreads a row's proximity thinly where leaves are
        large, so with it typical rows can score high. ``"oob"`` visits each pair of rows that
        meet, which is slow where whole classes share a leaf.

    Returns
    -------
    ndarray of shape (training rows,)
        Zero is typical and higher is stranger. A row that meets none of its class counts as
        half as close as the loneliest row that does, so that scores are finite.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dfresearch import ForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> y[7] = 2  # A wrong label.
    >>> forest = ForestClassifier(random_state=0).fit(X, y)
    >>> int(outlier_scores(forest, X, y).argmax())
    7
    """
    checks.indexes(X, y=y)
    product = Product(forest, X, None, kind, checks.LARGEST_COUNT)  # All but the diagonal.
    n = product.shape[0]
    labelled = y is not None and hasattr(forest, "classes_")
    y = checks.labels(y, n)[1] if labelled else np.zeros(n, int)
    counted = np.isin(np.arange(n), fitted(forest).bags.eligible)  # Those of positive weight.
    closeness = _closeness(product, kind, y, counted)
    scores = 1 / np.maximum(closeness, closeness[counted & (closeness > 0)].min(initial=n) / 2)
    for label in np.unique(y):
        own = y == label
        usual = scores[own & counted] if counted[own].any() else scores[own]
        centre = np.median(usual)
        # Where most of a class always shares one leaf, the median deviation is only rounding.
        spreads = np.median(abs(usual - centre)), np.mean(abs(usual - centre)), centre
        scores[own] = (scores[own] - centre) / next(s for s in spreads if s > 1e-9 * centre)
    return scores


def _closeness(product: Product, kind: str, y: Array, counted: Array) -> Array:
    """Add up each row's squared proximities to the other ``counted`` rows of its class."""
    closeness = np.empty(len(y))
    for label in np.unique(y):
        rows = np.flatnonzero(y == label)
        # Overlaps cost the square of the trees for each row, and the plain product its meetings.
        if kind != "oob" and product.meetings[rows].mean() > product.asked.shape[1] ** 2:
            leaves = np.flatnonzero(np.bincount(product.asking[rows].indices))
            if len(leaves) <= MOST_LEAVES:
                parts = (product.members[leaves][:, rows] * counted[rows]).T.tocsr()
                closeness[rows] = _from_overlaps(product.asking[rows][:, leaves], parts)
                continue
        for some, block in product.blocks(rows):
            block.data **= 2
            closeness[some] = block @ (counted & (y == label))
    return closeness


def _from_overlaps(asking: csr_array, parts: csr_array) -> Array:
    """Do the same for one class without visiting pairs of rows; both arguments are (rows, leaves).

    A row's proximities are ``parts @ a`` for its row ``a`` of ``asking``, up to a factor. So their
    squares add up to ``a @ (parts.T @ parts) @ a``, and that matrix is only (leaves, leaves).
    """
    overlaps = (parts.T @ parts).toarray()

    def squares(rows: slice) -> Array:
        return (asking[rows] * (asking[rows] @ overlaps)).sum(axis=1)

    to_itself = (asking * parts).sum(axis=1)
    n_trees = np.maximum(np.diff(asking.indptr), 1)
    return (map_rows(squares, asking.shape[0], None) - to_itself**2) / n_trees**2
