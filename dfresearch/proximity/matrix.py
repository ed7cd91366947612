"""The matrix of proximities, whole or only each row's largest.

Proximities are the product of two sparse matrices: ``asking`` (rows, leaves) and ``members``
(leaves, training rows). It is multiplied out a few rows at a time, and much can be computed from
the two without it.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, vstack

from .. import checks
from ..base import Array
from ..folds import digest_rows
from ..forest import Fitted, fitted
from ..trees.proximities import multiply_rows
from ..trees.storage import Terms

BLOCK = 2**22  # Meetings of two rows in a tree that are added up in one call.


def proximities(
    forest: Any, X: Any, X_new: Any = None, *, kind: str = "gap", n_neighbors: int | None = None
) -> csr_array:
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
    >>> import numpy as np
    >>> from sklearn.datasets import load_iris
    >>> from dfresearch import ForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = ForestClassifier(oob_score=True, random_state=0).fit(X, y)
    >>> np.allclose(proximities(forest, X) @ np.eye(3)[y], forest.oob_decision_function_)
    True
    >>> proximities(forest, X, X[:2], n_neighbors=5).nnz
    10
    """
    k = None if n_neighbors is None else checks.count("n_neighbors", n_neighbors)
    return Product(forest, X, X_new, kind, k).matrix()


def by_leaf(forest: Fitted, leaves: Array, values: Any) -> csr_array:
    """Put (rows, trees) values in the columns of the leaves reached; shape (rows, leaves)."""
    values = np.broadcast_to(values, leaves.shape)
    kept = values != 0
    start = np.append(0, np.cumsum(kept.sum(axis=1)))
    start = start.astype(np.int32) if start[-1] < 2**31 else start
    entries = values[kept].astype(np.float64, copy=False), leaves[kept], start
    return csr_array(entries, shape=(len(leaves), forest.trees.n_leaves))


def leaf_members(forest: Fitted, leaves: Array, counts: Array, kind: str) -> csr_array:
    """Give each training row's part in each leaf; shape (leaves, training rows)."""
    if kind != "gap":
        return by_leaf(forest, leaves, counts == 0 if kind == "oob" else 1).T.tocsr()
    # Weights that set the chances have done their work in the draws.
    weight = forest.model._row_weight if forest.bags.chances is None else None
    drawn = counts if weight is None else counts * (weight / weight.max())[:, None]
    parts = by_leaf(forest, leaves, drawn)
    parts.data /= parts.sum(axis=0)[parts.indices]
    parts.eliminate_zeros()  # A tiny part can round to zero, which `multiply_rows` must not meet.
    return parts.T.tocsr()


class Product:
    """Proximities as ``asking @ members``: all of them, or the ``k`` largest to other rows."""

    def __init__(self, forest: Any, X: Any, X_new: Any, kind: str, k: int | None = None) -> None:
        checks.choice("kind", kind, ["gap", "classic", "oob"])
        forest = fitted(forest)
        leaves = forest.reach(X)
        counts = forest.count_draws(leaves)
        self.members = leaf_members(forest, leaves, counts, kind)
        if kind == "classic" and k and k < len(counts):
            # Of rows that share all their leaves, those after the first k + 1 lose every tie. Where
            # classes separate cleanly, each row would otherwise meet its whole class in every tree.
            twins = pd.Series(digest_rows(leaves))
            is_early = twins.groupby(twins).cumcount().to_numpy() <= k
            self.members = by_leaf(forest, leaves, is_early[:, None]).T.tocsr()

        unseen = np.ones(counts.shape, bool)
        if kind == "oob" or (kind == "gap" and X_new is None):
            unseen = forest.out_of_bag(counts, 'use kind="classic"')
        if X_new is not None:
            leaves = forest.reach(X_new)
        self.asked = unseen if X_new is None else np.ones(leaves.shape, bool)
        self.answering = _as_bits(unseen | (kind != "oob"))
        self.asking = by_leaf(forest, leaves, self.asked)

        self.shape = n_rows, n_training = len(leaves), len(counts)
        self.k = min(k or n_training, n_training)
        self.skipped = np.arange(n_rows) if k and X_new is None else np.full(n_rows, n_training)
        # The training rows that each row meets, counted once for each tree: the product's work.
        self.meetings = self.asking @ np.diff(self.members.indptr)

    def rows(self, rows: Array) -> csr_array:
        n_training = self.shape[1]
        room = 1 + int(np.minimum(self.meetings[rows], n_training).sum())
        out = Terms(np.zeros(len(rows) + 1, np.int32), np.empty(room, np.int32), np.empty(room))
        factors = (Terms(m.indptr, m.indices, m.data) for m in (self.asking[rows], self.members))
        asked, totals = _as_bits(self.asked[rows]), np.zeros(n_training + 1)
        multiply_rows(*factors, asked, self.answering, self.skipped[rows], self.k, totals, out)
        start, index, value = out.head(len(rows))
        return csr_array((value, index, start), (len(rows), n_training))

    def blocks(self, rows: Array) -> Iterator[tuple[Array, csr_array]]:
        """Yield some of the rows at a time, with their proximities."""
        cuts = np.flatnonzero(np.diff(np.cumsum(self.meetings[rows]) // BLOCK)) + 1
        return ((some, self.rows(some)) for some in np.split(rows, cuts) if len(some))

    def matrix(self) -> csr_array:
        n_rows, n_training = self.shape
        n_entries = np.minimum(self.meetings, self.k).sum()
        if n_entries > BLOCK:  # That bound counts a neighbour once per tree, so ask some rows.
            sample = np.linspace(0, n_rows - 1, 100).astype(int)
            n_entries = min(n_entries, self.rows(sample).nnz / len(sample) * n_rows)
        # A value and a column number for each entry, and twice that while the blocks are joined.
        what = f"{n_rows} by {n_training} proximities, {n_entries:.3g} of them not zero,"
        advice = (
            "Keep only each row's nearest with n_neighbors=50, or ask for fewer rows at a time."
        )
        checks.memory(24 * n_entries, what, advice)
        blocks = [block.sorted_indices() for _, block in self.blocks(np.arange(n_rows))]
        return vstack(blocks, format="csr")


def _as_bits(marks: Array) -> Array:
    """Pack (rows, trees) booleans into (rows, words) of 32 bits."""
    padded = np.pad(marks, [(0, 0), (0, -marks.shape[1] % 32)])
    return np.ascontiguousarray(np.packbits(padded, axis=1)).view(np.uint32)
