"""Rows and the leaves that they reach, as sparse matrices.

Classic and RF-GAP proximities are the product of two of them: `asking` (rows, leaves) and
`members` (leaves, training rows). Much can be computed from the two without the product.
"""

import warnings
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from .forest import _Forest


def reach(forest: Any, X: Any) -> np.ndarray:
    """Give the (rows, trees) leaves reached, after checking a caller's ``forest``."""
    if not isinstance(forest, _Forest):
        raise TypeError(f"This needs a dfresearch tree or forest; got {type(forest).__name__}.")
    return forest._reach(X)


def count_draws(forest: _Forest, leaves: np.ndarray) -> np.ndarray:
    """Give the (rows, trees) bootstrap counts, if ``leaves`` can be the training rows'."""
    wanted = f"X must be the forest's {forest._bags.n_rows} training rows, in the same order"
    if len(leaves) != forest._bags.n_rows:
        raise ValueError(f"{wanted}; got {len(leaves)} rows.")
    counts = forest.bootstrap_counts()
    # The rows are not kept, but each leaf was made by some row that its tree drew.
    if not np.bincount(leaves[counts > 0], minlength=forest._trees.n_leaves).all():
        raise ValueError(f"{wanted}; these rows leave some of its leaves empty.")
    return counts


def out_of_bag(counts: np.ndarray, otherwise: str) -> np.ndarray:
    """Tell which trees did not draw which rows, and report rows that every tree drew."""
    unseen = counts == 0
    never = int((~unseen.any(axis=1)).sum())
    if never == len(counts):
        raise ValueError(f"No row is out of bag. Fit with bootstrap=True, or {otherwise}.")
    if never:
        warnings.warn(
            f"{never} of {len(counts)} rows were never out of bag, so they are skipped. "
            "Use more trees.",
            stacklevel=3,
        )
    return unseen


def by_leaf(forest: _Forest, leaves: np.ndarray, values: Any) -> csr_array:
    """Put (rows, trees) values in the columns of the leaves reached; shape (rows, leaves)."""
    values = np.broadcast_to(values, leaves.shape)
    kept = values != 0
    start = np.append(0, np.cumsum(kept.sum(axis=1)))
    start = start.astype(np.int32) if start[-1] < 2**31 else start
    entries = values[kept].astype(np.float64, copy=False), leaves[kept], start
    return csr_array(entries, shape=(len(leaves), forest._trees.n_leaves))


def members(forest: _Forest, leaves: np.ndarray, counts: np.ndarray, kind: str) -> csr_array:
    """Give each training row's part in each leaf; shape (leaves, training rows)."""
    if kind != "gap":
        return by_leaf(forest, leaves, counts == 0 if kind == "oob" else 1).T.tocsr()
    weight = forest._row_weight
    drawn = counts if weight is None else counts * (weight / weight.max())[:, None]
    parts = by_leaf(forest, leaves, drawn)
    parts.data /= parts.sum(axis=0)[parts.indices]
    return parts.T.tocsr()
