"""How alike a forest finds two rows, and three uses: imputing, finding outliers and drawing."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator, eigsh

from . import _leaves
from ._checks import check_choice, check_count, check_memory
from ._imputer import ProximityImputer
from ._targets import check_labels

__all__ = ["ProximityImputer", "embed", "outlier_scores", "proximities"]

_BLOCK = 2**22  # Entries computed at once.


class _Product:
    """Proximities as ``asking @ members``, to be multiplied out a few rows at a time."""

    def __init__(self, forest: Any, X: Any, X_new: Any, kind: str) -> None:
        check_choice("kind", kind, ["gap", "classic", "oob"])
        leaves = _leaves.reach(forest, X)
        counts = _leaves.count_draws(forest, leaves)
        self.kind, self.members = kind, _leaves.members(forest, leaves, counts, kind)
        if kind == "oob" or (kind == "gap" and X_new is None):
            unseen = _leaves.out_of_bag(counts, 'use kind="classic"')
            self.unseen = np.packbits(unseen, axis=1).T.copy()
        if X_new is not None:
            leaves = _leaves.reach(forest, X_new)
        self.asked = unseen if kind != "classic" and X_new is None else np.ones(leaves.shape, bool)
        self.asking = _leaves.by_leaf(forest, leaves, self.asked)
        self.shape = len(leaves), len(counts)
        self.most = np.minimum(self.asking @ np.diff(self.members.indptr), len(counts))

    def rows(self, rows: np.ndarray) -> sparse.csr_array:
        block, asked = self.asking[rows] @ self.members, self.asked[rows]
        sizes = np.diff(block.indptr)
        if self.kind == "oob":
            shared = np.zeros(block.nnz, np.int32)
            for mine, theirs in zip(np.packbits(asked, axis=1).T, self.unseen, strict=True):
                shared += np.bitwise_count(np.repeat(mine, sizes) & theirs[block.indices])
            block.data /= shared
        else:
            block.data /= np.repeat(asked.sum(axis=1), sizes)
        return block

    def blocks(self) -> Iterator[tuple[np.ndarray, sparse.csr_array]]:
        cuts = np.flatnonzero(np.diff(np.cumsum(self.most) // _BLOCK)) + 1
        return ((rows, self.rows(rows)) for rows in np.split(np.arange(self.shape[0]), cuts))

    def matrix(self, k: int | None = None, skip_self: bool = False) -> sparse.csr_array:
        n_entries = np.minimum(self.most, k or np.inf).sum()
        if n_entries > _BLOCK:  # That bound counts a neighbour once per tree, so ask some rows.
            sample = np.linspace(0, self.shape[0] - 1, 100).astype(int)
            n_entries = min(n_entries, self.rows(sample).nnz / len(sample) * self.shape[0])
        # A value and a column number for each entry, and twice that while the blocks are joined.
        check_memory(
            24 * n_entries,
            f"{self.shape[0]} by {self.shape[1]} proximities, {n_entries:.3g} of them not zero,",
            "Keep only each row's nearest with n_neighbors=50, or ask for a few rows at a time.",
        )
        parts = [
            block if k is None else _nearest(block, k, rows if skip_self else None)
            for rows, block in self.blocks()
        ]
        matrix = sparse.vstack(parts, format="csr")
        matrix.sort_indices()
        return matrix


def _nearest(block: sparse.csr_array, k: int, own: np.ndarray | None) -> sparse.csr_array:
    """Keep each row's k largest entries outside its ``own`` column; ties go to earlier columns."""
    kept = []
    for i, (start, stop) in enumerate(zip(block.indptr, block.indptr[1:], strict=False)):
        values, columns = block.data[start:stop], block.indices[start:stop]
        if own is not None:
            values[columns == own[i]] = 0
        least = np.partition(values, -k)[-k] if len(values) > k else 0
        best = np.flatnonzero(values >= least if least else values)
        kept.append(start + best[np.lexsort((columns[best], -values[best]))[:k]])
    entries, starts = np.concatenate(kept), np.cumsum([0, *map(len, kept)], dtype=np.int32)
    return sparse.csr_array((block.data[entries], block.indices[entries], starts), block.shape)


def proximities(
    forest: Any, X: Any, X_new: Any = None, *, kind: str = "gap", n_neighbors: int | None = None
) -> sparse.csr_array:
    """Measure how often rows share a leaf with each training row.

    Parameters
    ----------
    forest : fitted tree or forest
        A classifier or regressor, with any kind of split.
    X : array-like or DataFrame of shape (training rows, features)
        The rows that it was fitted on, in the same order. A forest does not keep them.
    X_new : array-like or DataFrame of shape (new rows, features), optional
        The rows to compare with ``X``. They are out of bag for every tree. By default ``X`` is
        compared with itself.
    kind : {"gap", "classic", "oob"}, default="gap"
        - ``"classic"``: the share of trees in which two rows reach the same leaf.
        - ``"oob"``: that share among the trees that drew neither row.
        - ``"gap"``: RF-GAP, the weight of row j's label in row i's out-of-bag prediction,
          bootstrap counts and sample weights included. Rows sum to one, and the matrix is not
          symmetric. Times the one-hot labels it gives ``oob_decision_function_`` (with soft
          voting), and times a regressor's targets ``oob_prediction_``.
    n_neighbors : int, optional
        Keep only this many of each row's largest proximities, leaving out that to itself. They
        are not rescaled, and ties go to the earlier training row.

    Returns
    -------
    scipy.sparse.csr_array of shape (new rows or training rows, training rows)
        Except for ``"classic"``, a row that every tree drew is empty, with a warning.

    Raises
    ------
    MemoryError
        At once and with its size, if the result would not fit in memory.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dfresearch import ForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = ForestClassifier(oob_score=True, random_state=0).fit(X, y)
    >>> np.allclose(proximities(forest, X) @ np.eye(3)[y], forest.oob_decision_function_)
    True
    >>> proximities(forest, X, X[:2], n_neighbors=5).nnz
    10
    """
    k = None if n_neighbors is None else check_count("n_neighbors", n_neighbors)
    return _Product(forest, X, X_new, kind).matrix(k, skip_self=X_new is None)


def outlier_scores(forest: Any, X: Any, y: Any = None, *, kind: str = "classic") -> np.ndarray:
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
        large, so with it typical rows can score high.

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
    product = _Product(forest, X, None, kind)
    n = product.shape[0]
    labelled = y is not None and hasattr(forest, "classes_")
    y = check_labels(y, n)[1] if labelled else np.zeros(n, int)
    counted = np.ones(n, bool) if forest._row_weight is None else forest._row_weight > 0
    closeness = np.zeros(n)
    for rows, block in product.blocks():
        i, j = np.repeat(rows, np.diff(block.indptr)), block.indices
        closeness += np.bincount(i, block.data**2 * ((y[i] == y[j]) & (i != j) & counted[j]), n)
    scores = 1 / np.maximum(closeness, closeness[counted & (closeness > 0)].min(initial=n) / 2)
    for label in np.unique(y):
        own = y == label
        usual = scores[own & counted] if counted[own].any() else scores[own]
        centre = np.median(usual)
        # Where most of a class always shares one leaf, the median deviation is only rounding.
        spreads = np.median(abs(usual - centre)), np.mean(abs(usual - centre)), centre
        scores[own] = (scores[own] - centre) / next(s for s in spreads if s > 1e-9 * centre)
    return scores


def embed(forest: Any, X: Any, n_components: int = 2, *, kind: str = "gap") -> np.ndarray:
    """Place the training rows so that squared distances approximate one minus proximity.

    This is classical scaling. Except for ``"oob"`` the proximities are never formed, so memory
    grows only with rows times trees.

    Parameters
    ----------
    forest, X
        As in :func:`proximities`.
    n_components : int, default=2
        The number of coordinates, which must be less than the number of rows.
    kind : {"gap", "classic", "oob"}, default="gap"
        As in :func:`proximities`. RF-GAP is averaged with its transpose and given a diagonal
        of ones. **Classic proximities group the training classes even if the labels are
        random**, so their picture is no evidence that the classes can be predicted.

    Returns
    -------
    ndarray of shape (training rows, n_components)
        Centred coordinates, the widest first. The largest entry of each is positive.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dfresearch import ForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> embed(ForestClassifier(random_state=0).fit(X, y), X).shape
    (150, 2)
    """
    k = check_count("n_components", n_components)
    product = _Product(forest, X, None, kind)
    n = product.shape[0]
    if k >= n:
        raise ValueError(f"n_components must be less than the {n} rows; got {k}.")
    if kind == "oob":
        matrix = product.matrix()
        near = aslinearoperator(matrix + sparse.diags_array(1 - matrix.diagonal()))
    else:
        shares = sparse.diags_array(1 / np.maximum(product.asked.sum(axis=1), 1))
        near = aslinearoperator(shares @ product.asking) @ aslinearoperator(product.members)
        if kind == "gap":
            near = 0.5 * (near + near.T) + aslinearoperator(sparse.eye_array(n))

    def gram_plus_identity(v: np.ndarray) -> np.ndarray:
        # The identity moves no eigenvector, and the solver fails on a matrix of zeros.
        image = near @ (v - v.mean(axis=0))
        return (image - image.mean(axis=0)) / 2 + v

    if n <= max(100, 4 * k):
        values, vectors = np.linalg.eigh(gram_plus_identity(np.eye(n)))
    else:
        operator = LinearOperator((n, n), gram_plus_identity, dtype=np.float64)
        values, vectors = eigsh(operator, k, which="LA", v0=np.random.RandomState(0).randn(n))
    widest = np.argsort(-values)[:k]
    points = vectors[:, widest] * np.sqrt(np.maximum(values[widest] - 1, 0))
    return points * np.sign(points[abs(points).argmax(axis=0), np.arange(k)])
