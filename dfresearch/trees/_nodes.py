"""Grown trees as flat arrays, and their votes on some rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ._compile import kernel
from ._walk import add_votes, spread_votes, walk


def node_dtype(threshold: Any = np.float64, feature: Any = np.int32) -> np.dtype:
    """Describe one question. A row goes to ``child[1]`` if its value exceeds the threshold.

    threshold
        What the value is compared with.
    child
        The left and right node, or ``~leaf`` (a negative number) for a leaf.
    feature
        The column that is the value, or ``SUM`` or ``SUBSET`` if the node has terms.
    sides
        Bit 0: the child that takes NaN. Bit 1: the child that took more training weight.
    """
    fields = [("threshold", threshold), ("child", np.int32, 2), ("feature", feature)]
    return np.dtype([*fields, ("sides", np.uint8)])


class Terms(NamedTuple):
    """Sparse rows: row i has ``index`` and ``value`` from ``start[i]`` to ``start[i + 1]``."""

    start: np.ndarray  # (rows + 1,) uint32
    index: np.ndarray  # type: ignore[assignment]  # (entries,) uint32
    value: np.ndarray  # (entries,) float64

    @classmethod
    def from_dense(cls, matrix: np.ndarray) -> "Terms":
        """Keep the non-zero entries of a (rows, columns) matrix."""
        rows, index = np.nonzero(matrix)
        start = np.searchsorted(rows, np.arange(len(matrix) + 1))
        return cls(start.astype(np.uint32), index.astype(np.uint32), matrix[rows, index] * 1.0)

    def take(self, rows: np.ndarray) -> "Terms":
        """Select and reorder rows."""
        first = self.start[rows].astype(np.int64)
        sizes = self.start[rows + 1] - first
        start = np.concatenate([[0], np.cumsum(sizes)])
        entries = np.repeat(first - start[:-1], sizes) + np.arange(start[-1])
        return Terms(start.astype(np.uint32), self.index[entries], self.value[entries])


@dataclass(frozen=True, eq=False)
class Votes:
    """The leaves that some rows reached, which is the compact form of every tree's vote."""

    leaves: np.ndarray  # (trees, rows) int32; -1 where a tree abstains
    values: Terms  # one row per leaf
    n_outputs: int

    def __len__(self) -> int:
        return self.leaves.shape[1]

    def __getitem__(self, rows: Any) -> "Votes":
        return replace(self, leaves=np.ascontiguousarray(self.leaves[:, rows]))

    def mean(self, weights: np.ndarray | None = None) -> np.ndarray:
        """Average the trees that vote, by (trees,) weights; shape (rows, outputs), NaN if none."""
        n_trees, n_rows = self.leaves.shape
        weights = np.empty(0) if weights is None else np.array(weights, np.float64)
        if len(weights) not in (0, n_trees):
            raise ValueError(f"Got {len(weights)} weights for {n_trees} trees.")
        out = np.zeros((n_rows, self.n_outputs))
        add_votes(self.leaves, *self.values, weights, np.zeros(n_rows), out)
        return out

    def dense(self, dtype: Any = np.float64) -> np.ndarray:
        """Give each tree's vote, zero where it abstains; shape (rows, outputs, trees)."""
        out = np.zeros((len(self), self.n_outputs, len(self.leaves)), dtype)
        spread_votes(self.leaves, *self.values, out)
        return out

    def chunks(self) -> Iterator[slice]:
        """Cut the rows into parts whose dense votes take a few megabytes."""
        step = max(1, 2**21 // (self.n_outputs * len(self.leaves)))
        return (slice(i, i + step) for i in range(0, len(self), step))


@dataclass(frozen=True, eq=False)
class Trees:
    """All the trees of a forest. As grown, nodes and leaves are depth first, tree by tree."""

    roots: np.ndarray  # (trees,) int32: a node, or ~leaf for a tree without a split
    nodes: np.ndarray  # (nodes,) see `node_dtype`
    # One row per node, or none if no node has terms. For SUM, the columns and their weights.
    # For SUBSET, the column (repeated) and the sorted category codes that go right.
    terms: Terms
    values: Terms  # One row per leaf: its classes and their shares, or its mean.
    n_outputs: int
    n_features: int
    row_blocks: bool = True  # Do many rows go through a tree before the next tree starts?
    lanes: int = 64  # Descents under way at once; at most 64.

    @property
    def n_leaves(self) -> int:
        return len(self.values.start) - 1

    def votes(self, X: np.ndarray, abstain: np.ndarray | None = None) -> Votes:
        """Send the rows of ``X`` down each tree, except where ``abstain`` (trees, rows) is set."""
        shape = (len(self.roots), len(X))
        if X.shape[1] != self.n_features or (abstain is not None and abstain.shape != shape):
            raise ValueError(f"These trees read {self.n_features} columns; got {X.shape}.")
        leaves = np.zeros(shape, np.int32) if abstain is None else -abstain.astype(np.int32, "C")
        lanes, cells, p = np.empty(3 * self.lanes, np.int64), X.ravel(), self.n_features
        block = max(64, 2**17 // (p * X.itemsize)) if self.row_blocks else 1
        walk(self.roots, self.nodes, *self.terms, cells, p, block, lanes, leaves.ravel())
        return Votes(leaves, self.values, self.n_outputs)

    def first_leaves(self) -> np.ndarray:
        """Give each tree's leftmost leaf, which as grown is its lowest; shape (trees,)."""
        at = self.roots.copy()
        while (inner := at >= 0).any():
            at[inner] = self.nodes["child"][at[inner], 0]
        return ~at


def join(parts: list[Trees]) -> Trees:
    """Put several sets of trees into one."""
    nodes = np.empty(sum(len(part.nodes) for part in parts), parts[0].nodes.dtype)
    roots, n_nodes, n_leaves = [], 0, 0
    for part in parts:
        _copy_shifted(part.nodes, n_nodes, n_leaves, nodes)
        roots += [root + (n_nodes if root >= 0 else -n_leaves) for root in part.roots.tolist()]
        n_nodes, n_leaves = n_nodes + len(part.nodes), n_leaves + part.n_leaves
    terms = [part.terms for part in parts]
    terms = terms if any(len(part.index) for part in terms) else [terms[0].take(np.empty(0, int))]
    values = _join_terms([part.values for part in parts])
    return replace(
        parts[0],
        roots=np.array(roots, np.int32),
        nodes=nodes,
        terms=_join_terms(terms),
        values=values,
    )


def _join_terms(parts: list[Terms]) -> Terms:
    starts, size = [np.zeros(1, np.uint32)], 0
    for part in parts:
        if size + len(part.index) >= 2**31:
            raise MemoryError("This forest needs over 2^31 entries. Grow fewer or smaller trees.")
        starts.append(part.start[1:] + np.uint32(size))
        size += len(part.index)
    index, value = [part.index for part in parts], [part.value for part in parts]
    return Terms(np.concatenate(starts), np.concatenate(index), np.concatenate(value))


@kernel
def _copy_shifted(nodes: np.ndarray, first_node: int, first_leaf: int, out: np.ndarray) -> None:
    for i in range(len(nodes)):
        out[first_node + i] = nodes[i]
        child = out[first_node + i]["child"]
        for side in range(2):
            child[side] += first_node if child[side] >= 0 else -first_leaf
