"""The matrix of proximities, whole or only each row's largest.

Proximities are the product of two sparse matrices: ``asking`` (rows, leaves) and ``members``
(leaves, training rows). It is multiplied out a few rows at a time, and much can be computed from
the two without it.

Where classes separate cleanly, a leaf holds a whole class, and the plain product has every row meet
all of its class in every tree. Three shortcuts find the largest without that work, and change no
digit.
"""

from collections import Counter
from collections.abc import Iterator
from copy import copy
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from .. import checks
from ..forest import Fitted, fitted
from ..threads import map_rows

BLOCK = 2**22  # Entries computed at once.
CROWDED = 4000  # A row with fewer meetings is done fastest by the plain product.
DENSE_ROWS = 1024  # They share one dense copy of their leaves.

Blocks = Iterator[tuple[np.ndarray, csr_array]]  # Some rows, and their proximities.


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
    product = Product(forest, X, X_new, kind)
    return product.matrix() if k is None else _nearest(product, k, skip_self=X_new is None)


def by_leaf(forest: Fitted, leaves: np.ndarray, values: Any) -> csr_array:
    """Put (rows, trees) values in the columns of the leaves reached; shape (rows, leaves)."""
    values = np.broadcast_to(values, leaves.shape)
    kept = values != 0
    start = np.append(0, np.cumsum(kept.sum(axis=1)))
    start = start.astype(np.int32) if start[-1] < 2**31 else start
    entries = values[kept].astype(np.float64, copy=False), leaves[kept], start
    return csr_array(entries, shape=(len(leaves), forest.trees.n_leaves))


def leaf_members(forest: Fitted, leaves: np.ndarray, counts: np.ndarray, kind: str) -> csr_array:
    """Give each training row's part in each leaf; shape (leaves, training rows)."""
    if kind != "gap":
        return by_leaf(forest, leaves, counts == 0 if kind == "oob" else 1).T.tocsr()
    weight = forest.weight_of_a_draw
    drawn = counts if weight is None else counts * (weight / weight.max())[:, None]
    parts = by_leaf(forest, leaves, drawn)
    parts.data /= parts.sum(axis=0)[parts.indices]
    return parts.T.tocsr()


class Product:
    """Proximities as ``asking @ members``, to be multiplied out a few rows at a time."""

    def __init__(self, forest: Any, X: Any, X_new: Any, kind: str) -> None:
        checks.choice("kind", kind, ["gap", "classic", "oob"])
        forest = fitted(forest)
        leaves = forest.reach(X)
        counts = forest.count_draws(leaves)
        self.kind, self.members = kind, leaf_members(forest, leaves, counts, kind)
        if kind == "oob" or (kind == "gap" and X_new is None):
            unseen = forest.out_of_bag(counts, 'use kind="classic"')
            self.unseen = np.packbits(unseen, axis=1).T.copy()
        if X_new is not None:
            leaves = forest.reach(X_new)
        self.asked = unseen if kind != "classic" and X_new is None else np.ones(leaves.shape, bool)
        self.asking = by_leaf(forest, leaves, self.asked)
        self.shape = len(leaves), len(counts)
        self.first_leaves = leaves[:, :8].copy()  # Enough to sort like rows together.

    def with_members(self, members: csr_array) -> "Product":
        changed = copy(self)
        changed.members = members
        return changed

    def meetings(self) -> np.ndarray:
        """Count the training rows that each row meets, once for each tree: the product's work."""
        return self.asking @ np.diff(self.members.indptr)

    def rows(self, rows: np.ndarray) -> csr_array:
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

    def blocks(self, rows: np.ndarray | None = None) -> Blocks:
        """Yield some of ``rows``, by default of all, with their proximities."""
        rows = np.arange(self.shape[0]) if rows is None else rows
        most = np.minimum(self.meetings()[rows], self.shape[1])
        cuts = np.flatnonzero(np.diff(np.cumsum(most) // BLOCK)) + 1
        return ((some, self.rows(some)) for some in np.split(rows, cuts) if len(some))

    def check_size(self, k: int | None = None) -> None:
        """Refuse a result that would not fit in memory, with at most ``k`` entries a row."""
        n_entries = np.minimum(self.meetings(), min(self.shape[1], k or np.inf)).sum()
        if n_entries > BLOCK:  # That bound counts a neighbour once per tree, so ask some rows.
            sample = np.linspace(0, self.shape[0] - 1, 100).astype(int)
            n_entries = min(n_entries, self.rows(sample).nnz / len(sample) * self.shape[0])
        # A value and a column number for each entry, and twice that while the blocks are joined.
        checks.memory(
            24 * n_entries,
            f"{self.shape[0]} by {self.shape[1]} proximities, {n_entries:.3g} of them not zero,",
            "Keep only each row's nearest with n_neighbors=50, or ask for a few rows at a time.",
        )

    def matrix(self) -> csr_array:
        self.check_size()
        matrix = sparse.vstack([block for _, block in self.blocks()], format="csr")
        matrix.sort_indices()
        return matrix


def _nearest(product: Product, k: int, skip_self: bool) -> csr_array:
    product.check_size(k)
    # One more than k, since a row's own column may be among them.
    blocks = _candidates(product, min(k + 1, product.shape[1]))
    done = [(rows, _largest(block, k, rows if skip_self else None)) for rows, block in blocks]
    order = np.concatenate([rows for rows, _ in done])
    matrix = sparse.vstack([block for _, block in done], format="csr")[np.argsort(order)]
    matrix.sort_indices()
    return matrix


def _largest(block: csr_array, k: int, own: np.ndarray | None) -> csr_array:
    """Keep each row's k largest entries outside its ``own`` column; ties go to earlier columns."""
    kept = []
    for i, (start, stop) in enumerate(pairwise(block.indptr)):
        values, columns = block.data[start:stop], block.indices[start:stop]
        if own is not None:
            values[columns == own[i]] = 0
        least = np.partition(values, -k)[-k] if len(values) > k else 0
        best = np.flatnonzero(values >= least if least else values)
        kept.append(start + best[np.lexsort((columns[best], -values[best]))[:k]])
    entries, starts = np.concatenate(kept), np.cumsum([0, *map(len, kept)], dtype=np.int32)
    return csr_array((block.data[entries], block.indices[entries], starts), block.shape)


def _candidates(product: Product, k: int) -> Blocks:
    """Yield all rows once, each with some of its proximities, among which are its k largest."""
    if product.kind != "oob" and (product.meetings() > CROWDED).any():
        product = product.with_members(_without_late_twins(product.members, k))
    is_crowded = product.meetings() > CROWDED
    yield from product.blocks(np.flatnonzero(~is_crowded))
    crowded = np.flatnonzero(is_crowded)
    if not len(crowded):
        return
    if product.kind == "oob":
        yield from _earliest_first(product, crowded, k)
        return
    crowded = crowded[np.lexsort(product.first_leaves[crowded].T)]
    parts = product.members.T.tocsr()
    for rows in np.split(crowded, range(DENSE_ROWS, len(crowded), DENSE_ROWS)):
        yield from _by_shortlist(product, parts, rows, k)


def _without_late_twins(members: csr_array, k: int) -> csr_array:
    """Keep the first k of rows that have equal parts in all leaves. The later lose every tie."""
    parts = members.T.tocsr()
    seen: Counter[bytes] = Counter()
    for start, stop in pairwise(parts.indptr):
        twin = parts.indices[start:stop].tobytes() + parts.data[start:stop].tobytes()
        seen[twin] += 1
        if seen[twin] > k:
            parts.data[start:stop] = 0
    parts.eliminate_zeros()
    return parts.T.tocsr()


def _earliest_first(product: Product, rows: np.ndarray, k: int) -> Blocks:
    """Try only the first members of each leaf: no later row can beat k proximities of one."""
    members, enough = product.members, 2 * k + 16
    sizes = np.diff(members.indptr)
    rank = np.arange(members.nnz) - np.repeat(members.indptr[:-1], sizes)
    early = members.copy()
    early.data[rank >= enough] = 0
    early.eliminate_zeros()
    first_dropped = np.full(len(sizes), product.shape[1])
    first_dropped[sizes > enough] = members.indices[rank == enough]
    for some, block in product.with_members(early).blocks(rows):
        asking = product.asking[some]
        # Before this column, nothing was dropped from any of a row's leaves.
        horizon = np.minimum.reduceat(first_dropped[asking.indices], asking.indptr[:-1])
        row = np.repeat(np.arange(len(some)), np.diff(block.indptr))
        is_unbeaten = (block.data == 1) & (block.indices < horizon[row])
        settled = np.bincount(row[is_unbeaten], minlength=len(some)) >= k
        if settled.any():
            yield some[settled], block[np.flatnonzero(settled)]
        yield from product.blocks(some[~settled])


def _by_shortlist(product: Product, parts: csr_array, rows: np.ndarray, k: int) -> Blocks:
    """Rank roughly, by a dense product in single precision, and compute only the best exactly.

    ``parts`` is the transpose of ``product.members``.
    """
    asking = product.asking[rows]
    leaves, n_asking = np.unique(asking.indices, return_counts=True)
    members = product.members[leaves]
    sizes = np.diff(members.indptr)
    met = np.flatnonzero(np.bincount(members.indices))
    work = n_asking * sizes
    # A dense product does about a hundred steps in the time of a sparse one.
    is_dense = (work > len(rows) * len(met) / 100) & (sizes > len(met) / 16)
    if work[is_dense].sum() <= work.sum() / 2:
        yield from product.blocks(rows)
        return
    asking, members = asking[:, leaves].astype(np.float32), members[:, met].astype(np.float32)
    large, small = np.flatnonzero(is_dense), np.flatnonzero(~is_dense)
    in_large, in_small = members[large].toarray(), members[small]
    step = max(1, BLOCK // len(met))
    for start in range(0, len(rows), step):
        some = slice(start, start + step)
        scores = asking[some][:, large].toarray() @ in_large
        rest = (asking[some][:, small] @ in_small).tocoo()
        scores[rest.coords] += rest.data
        i, j = _shortlist(scores, k, n_terms=product.asked.shape[1])
        values = _exactly(product, parts, rows[some][i], met[j])
        shape = len(scores), product.shape[1]
        index = np.array([i, met[j]], np.int32)
        yield rows[some], csr_array((values, index), shape)


def _shortlist(scores: np.ndarray, k: int, n_terms: int) -> tuple[np.ndarray, np.ndarray]:
    """Find the entries that, for all that rounding lets us know, are among a row's k largest."""
    n_columns = scores.shape[1]
    # The k-th best of the runs' winners is a floor, and much cheaper than the k-th best of all.
    starts = np.arange(0, n_columns, max(1, n_columns // (8 * k)))
    winners = np.sort(np.maximum.reduceat(scores, starts, axis=1))
    floor = winners[:, -min(k, len(starts)), None] * (1 - 2.0**-22 * (n_terms + 2)) - 1e-30
    return np.divmod(np.flatnonzero(scores >= floor), n_columns)


def _exactly(product: Product, parts: csr_array, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """Give the proximities of some pairs, added up in the same order as by the plain product."""

    def some_pairs(pairs: slice) -> np.ndarray:
        asking = product.asking[i[pairs]]
        shared = asking * parts[j[pairs]]
        return shared @ np.ones(shared.shape[1]) / np.diff(asking.indptr)

    return map_rows(some_pairs, len(i), None, 2**14)
