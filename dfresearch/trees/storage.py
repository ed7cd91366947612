r"""How trees are stored: an array of nodes, and sparse rows for whatever varies in length.

Only questions are nodes. A leaf is a row of ``values``, and a child that is leaf k is written
``~k``, which is negative. This tree::

                 node 0: x2 > 1.5?
                no /           \ yes
             leaf 0          node 1: x0 - x3 > 0?
           all class 1        no /        \ yes
                            leaf 1       leaf 2
                          all class 0    1/4 class 0, 3/4 class 1

is stored as::

    nodes    feature  threshold  child        terms (a row a node)   values (a row a leaf)
      0         2        1.5     [~0,  1]     start [0, 0, 2]        start [0, 1, 2, 4]
      1        SUM       0.0     [~1, ~2]     index [0,  3]          index [1, 0,   0,   1]
                                              value [1, -1]          value [1, 1, .25, .75]
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .compile import kernel

# A node whose value is not one column has one of these as its `feature`, and a row of terms.
SUM = -1  # The terms are columns and their weights.
SUBSET = -2  # They are one column, repeated, and the sorted category codes whose value is 1.

LEFT, RIGHT = 0, 1
# The bits of a node's `sides`.
MISSING_GOES_RIGHT = 1
RIGHT_IS_HEAVIER = 2  # It took more of the training weight.


def node_dtype(threshold: Any = np.float64, feature: Any = np.int32) -> np.dtype:
    """Describe one question. A row goes to ``child[RIGHT]`` if its value exceeds the threshold."""
    fields = [("threshold", threshold), ("child", np.int32, 2), ("feature", feature)]
    return np.dtype([*fields, ("sides", np.uint8)])


NODE = node_dtype()  # As grown. Packing may narrow it.


class Terms(NamedTuple):
    """Sparse rows: row i has ``index`` and ``value`` from ``start[i]`` to ``start[i + 1]``."""

    start: np.ndarray  # (rows + 1,) uint32
    index: np.ndarray  # type: ignore[assignment]  # (entries,) uint32
    value: np.ndarray  # (entries,) float64

    @classmethod
    def empty(cls, n_rows: int = 0, n_entries: int = 0) -> "Terms":
        """Give rows without entries, and room for that many."""
        start = np.zeros(n_rows + 1, np.uint32)
        return cls(start, np.empty(n_entries, np.uint32), np.empty(n_entries))

    @classmethod
    def from_dense(cls, matrix: np.ndarray) -> "Terms":
        """Keep the non-zero entries of a (rows, columns) matrix."""
        rows, index = np.nonzero(matrix)
        start = np.searchsorted(rows, np.arange(len(matrix) + 1))
        value = matrix[rows, index].astype(np.float64)
        return cls(start.astype(np.uint32), index.astype(np.uint32), value)

    @classmethod
    def join(cls, parts: list["Terms"]) -> "Terms":
        """Put the rows of the parts one after another."""
        if sum(len(part.index) for part in parts) >= 2**31:
            raise MemoryError("This forest needs over 2^31 entries. Grow fewer or smaller trees.")
        starts = [np.zeros(1, np.uint32)]
        n_entries = 0
        for part in parts:
            starts.append(part.start[1:] + np.uint32(n_entries))
            n_entries += len(part.index)
        index = np.concatenate([part.index for part in parts])
        value = np.concatenate([part.value for part in parts])
        return cls(np.concatenate(starts), index, value)

    def head(self, n_rows: int) -> "Terms":
        """Copy the first rows."""
        end = self.start[n_rows]
        start = self.start[: n_rows + 1]
        return Terms(start.copy(), self.index[:end].copy(), self.value[:end].copy())

    def take(self, rows: np.ndarray) -> "Terms":
        """Select and reorder rows."""
        first = self.start[rows].astype(np.int64)
        sizes = self.start[rows + 1] - first
        start = np.concatenate([[0], np.cumsum(sizes)])
        entries = np.repeat(first - start[:-1], sizes) + np.arange(start[-1])
        return Terms(start.astype(np.uint32), self.index[entries], self.value[entries])


# All the trees of a forest, in those arrays.


@dataclass(frozen=True, eq=False)
class Trees:
    """As grown, nodes and leaves are numbered depth first, tree by tree."""

    roots: np.ndarray  # (trees,) int32: a node, or ~leaf for a tree without a split
    nodes: np.ndarray  # (nodes,)
    terms: Terms  # One row per node, or none if no node has terms.
    values: Terms  # One row per leaf: its classes and their shares, or its mean.
    n_outputs: int
    n_features: int
    row_blocks: bool = True  # Do many rows go through a tree before the next tree starts?
    lanes: int = 64  # Descents under way at once; at most 64.
    # (leaves,) float32: each one's share of its tree's training weight. Packing drops them, and
    # models from before format 3 have none.
    leaf_weights: np.ndarray | None = None

    @property
    def n_leaves(self) -> int:
        return len(self.values.start) - 1

    def first_leaves(self) -> np.ndarray:
        """Give each tree's leftmost leaf, which as grown is its lowest; shape (trees,)."""
        at = self.roots.copy()
        while (is_node := at >= 0).any():
            at[is_node] = self.nodes["child"][at[is_node], LEFT]
        return ~at


def join(parts: list[Trees]) -> Trees:
    """Put several sets of trees into one."""
    nodes = np.empty(sum(len(part.nodes) for part in parts), parts[0].nodes.dtype)
    roots = []
    n_nodes = n_leaves = 0
    for part in parts:
        _copy_renumbered(part.nodes, n_nodes, n_leaves, nodes)
        roots += [root + (n_nodes if root >= 0 else -n_leaves) for root in part.roots.tolist()]
        n_nodes += len(part.nodes)
        n_leaves += part.n_leaves
    has_terms = any(len(part.terms.index) for part in parts)
    # A part without terms may have no rows for them either.
    terms = [p.terms if len(p.terms.index) else Terms.empty(len(p.nodes)) for p in parts]
    return replace(
        parts[0],
        roots=np.array(roots, np.int32),
        nodes=nodes,
        terms=Terms.join(terms) if has_terms else Terms.empty(),
        values=Terms.join([part.values for part in parts]),
        leaf_weights=np.concatenate([part.leaf_weights for part in parts]),
    )


@kernel
def _copy_renumbered(nodes: np.ndarray, first_node: int, first_leaf: int, out: np.ndarray) -> None:
    for i in range(len(nodes)):
        out[first_node + i] = nodes[i]
        child = out[first_node + i]["child"]
        for side in range(2):
            child[side] += first_node if child[side] >= 0 else -first_leaf
