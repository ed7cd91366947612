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

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csc_array, csgraph, csr_array

from .compile import ONE, Array, helper, kernel, signed, unsigned

# A node whose value is not one column has one of these as its `feature`, and a row of terms.
SUM = -1  # The terms are columns and their weights.
SUBSET = -2  # They are one column, repeated, and the sorted category codes whose value is 1.
SHARED_SUBSET = -3  # The same once packed: the node's `threshold` is then the number of that row.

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

    start: Array  # (rows + 1,) uint32
    index: Array  # type: ignore[assignment]  # (entries,) uint32
    value: Array  # (entries,) float64

    @classmethod
    def empty(cls, n_rows: int = 0, n_entries: int = 0) -> "Terms":
        """Give rows without entries, and room for that many."""
        start = np.zeros(n_rows + 1, np.uint32)
        return cls(start, np.empty(n_entries, np.uint32), np.empty(n_entries))

    @classmethod
    def from_dense(cls, matrix: Array) -> "Terms":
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

    def take(self, rows: Array | slice) -> "Terms":
        """Select and reorder rows."""
        first = self.start[:-1][rows].astype(np.int64)
        sizes = self.start[1:][rows] - first
        start = np.concatenate([[0], np.cumsum(sizes)])
        entries = np.repeat(first - start[:-1], sizes) + np.arange(start[-1])
        return Terms(start.astype(np.uint32), self.index[entries], self.value[entries])

    def distinct(self) -> tuple["Terms", Array]:
        """Give the different rows, and each row's number among them."""
        n_rows = len(self.start) - 1
        table = np.full(2 << n_rows.bit_length(), -1, np.int32)
        first, numbers = np.empty((2, n_rows), np.int32)
        bits = self._replace(value=self.value.view(np.uint64))
        n_distinct = _number_rows(bits, table, first, numbers)
        return self.take(first[:n_distinct]), numbers


@kernel
def _number_rows(rows: Terms, table: Array, first: Array, numbers: Array) -> int:
    """Number equal rows alike by a hash table, list each number's first row, and count them."""
    n_distinct = 0
    for row in range(len(numbers)):
        code = np.uint64(0)
        for entry in range(rows.start[row], rows.start[row + 1]):
            code = (code + rows.value[entry] + rows.index[entry]) * np.uint64(0x9E3779B97F4A7C15)
            code ^= code >> np.uint64(32)
        slot = signed(code >> np.uint64(1)) & (len(table) - 1)
        while table[slot] >= 0 and not _are_equal(rows, row, first[table[slot]]):
            slot = (slot + 1) & (len(table) - 1)
        if table[slot] < 0:
            table[slot] = n_distinct
            first[n_distinct] = row
            n_distinct += 1
        numbers[row] = table[slot]
    return n_distinct


@helper
def _are_equal(rows: Terms, a: int, b: int) -> bool:
    start, index, value = rows
    i = unsigned(start[a])
    j = unsigned(start[b])
    while i < start[a + 1] and j < start[b + 1] and index[i] == index[j] and value[i] == value[j]:
        i += ONE
        j += ONE
    return i == start[a + 1] and j == start[b + 1]


def incidence(places: Array, entries: Any, n_places: int) -> csc_array:
    """Give a matrix whose column j has the ``entries`` at ``places[j]``, such as a row's leaves."""
    data = np.broadcast_to(entries, places.shape).ravel()
    start = places.shape[1] * np.arange(len(places) + 1)
    return csc_array((data, places.ravel(), start), (n_places, len(places)))


# All the trees of a forest, in those arrays.


@dataclass(frozen=True, eq=False)
class Trees:
    """As grown, nodes and leaves are numbered depth first, tree by tree."""

    roots: Array  # (trees,) int32: a node, or ~leaf for a tree without a split
    nodes: Array  # (nodes,)
    terms: Terms  # One row per node, unless no node has terms or all are SHARED_SUBSETs.
    values: Terms  # One row per leaf: its classes and their shares, or its mean.
    n_outputs: int
    n_features: int
    row_blocks: bool = True  # Do many rows go through a tree before the next tree starts?
    lanes: int = 64  # Descents under way at once; at most 64.
    # (leaves,) float32: each one's share of its tree's training weight. Packing drops them, and
    # models from before format 3 have none.
    leaf_weights: Array | None = None

    @property
    def n_leaves(self) -> int:
        return len(self.values.start) - 1

    def leaf_values(self) -> Array:
        """Give each leaf's vote; shape (leaves, outputs)."""
        start, output, value = self.values
        return csr_array((value, output, start), (self.n_leaves, self.n_outputs)).toarray()

    def layers(self) -> Iterator[Array]:
        """Yield the nodes of all the trees depth by depth, from the roots down."""
        layer = self.roots
        while len(layer := layer[layer >= 0]):
            yield layer
            layer = self.nodes["child"][layer].ravel()

    def end_leaves(self, side: int) -> Array:
        """Give the leftmost or rightmost leaf below each node; shape (nodes,)."""
        at = self.nodes["child"][:, side].copy()
        while len(inner := np.flatnonzero(at >= 0)):
            at[inner] = at[at[inner]]
        return ~at

    def terms_of(self, at: Array) -> Terms:
        """Give the terms of the nodes with these numbers."""
        is_shared = self.nodes["feature"][at] == SHARED_SUBSET
        return self.terms.take(np.where(is_shared, self.nodes["threshold"][at], at).astype(int))

    def columns_asked(self) -> Array:
        """Give the column that each node reads, or the first of a sum's; shape (nodes,)."""
        column = self.nodes["feature"].astype(np.int64)
        terms = self.terms_of(np.flatnonzero(column < 0))
        column[column < 0] = terms.index[terms.start[:-1]]
        return column

    def first_leaves(self) -> Array:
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
def _copy_renumbered(nodes: Array, first_node: int, first_leaf: int, out: Array) -> None:
    for i in range(len(nodes)):
        out[first_node + i] = nodes[i]
        child = out[first_node + i]["child"]
        for side in range(2):
            child[side] += first_node if child[side] >= 0 else -first_leaf


# Forest packing: the same trees, laid out in memory for prediction.
#
# If more training rows went to C than to B, and to G than to F, the nodes are stored in the order:
#
#             A             breadth-first   A B C D E F G
#           /   \           depth-first     A B D E C F G
#          B     C          busy-child      A C G F B D E
#         / \   / \
#        D   E F   G        In a bin, the top levels of several trees come first: A A' B C B' C' ...

LAYOUTS: tuple[str, ...] = ("breadth-first", "depth-first", "shared-leaves", "busy-child", "bins")
LAYOUTS += ("round-robin", "row-blocks")  # These change how rows go down, and not the arrays.
BIN_SIZE = 32  # Trees in a bin.
TOP_LEVELS = 3  # Levels of a bin that are interleaved.


def lay_out(trees: Trees, layout: str | None = None) -> Trees:
    """Apply those steps of ``LAYOUTS``, up to and including ``layout``, that change the arrays.

    By default the nodes keep their order, and equal leaves and equal sets of categories are stored
    once. That takes a few per cent of the time of growing the trees, and under half their memory.
    """
    steps = LAYOUTS[: LAYOUTS.index(layout) + 1] if layout else ("shared-leaves",)
    order = _order_nodes(trees, steps) if layout else slice(None)
    fields = {name: trees.nodes[name][order] for name in ("threshold", "feature", "sides")}
    terms = trees.terms
    values, new_leaf = trees.values, np.arange(trees.n_leaves, dtype=np.int32)
    if "shared-leaves" in steps:
        values, new_leaf = values.distinct()
    if len(terms.index) and not (fields["feature"] == SHARED_SUBSET).any():
        if "shared-leaves" in steps and not (fields["feature"] == SUM).any():
            terms, rows = terms.distinct()
            is_subset = fields["feature"] == SUBSET
            fields["threshold"] = np.where(is_subset, rows[order], fields["threshold"])
            fields["feature"] = np.where(is_subset, SHARED_SUBSET, fields["feature"])
        else:
            terms = terms.take(order)

    # Indexed by a child: nodes count from the front, and ~leaf from the back.
    new_node = np.empty(len(trees.nodes), np.int32)
    new_node[order] = np.arange(len(new_node), dtype=np.int32)
    renumber = np.concatenate([new_node, ~new_leaf[::-1]])
    nodes = np.empty(len(new_node), _narrowest_dtype(fields["threshold"], trees.n_features))
    for name, field in fields.items():
        nodes[name] = field
    for side in (LEFT, RIGHT):
        nodes["child"][:, side] = renumber[trees.nodes["child"][:, side][order]]
    return Trees(renumber[trees.roots], nodes, terms, values, trees.n_outputs, trees.n_features)


def _narrowest_dtype(threshold: Array, n_features: int) -> np.dtype:
    with np.errstate(over="ignore"):
        fits_single = np.array_equal(threshold.astype(np.float32), threshold)
    feature = np.int16 if n_features < 2**15 else np.int32
    return node_dtype(np.float32 if fits_single else np.float64, feature)


def _order_nodes(trees: Trees, steps: tuple[str, ...]) -> Array:
    """List each bin's top levels breadth first across its trees, then the rest depth first."""
    n_nodes = len(trees.nodes)
    children = trees.nodes["child"]
    if "busy-child" in steps:
        swapped = trees.nodes["sides"] & RIGHT_IS_HEAVIER
        children = np.where(swapped[:, None], children[:, ::-1], children)
    # A graph of the nodes, and one more above the roots. An edge to a leaf leads back to that one.
    targets = np.append(children, trees.roots)
    targets[targets < 0] = n_nodes
    start = np.append(np.arange(0, 2 * n_nodes + 1, 2), len(targets))
    graph = csr_array((np.ones(len(targets)), targets, start), (n_nodes + 1, n_nodes + 1))
    order = csgraph.depth_first_order(graph, n_nodes, return_predecessors=False)[1:]

    bin_size = BIN_SIZE if "bins" in steps else 1
    top_levels = TOP_LEVELS if "bins" in steps else 0 if "depth-first" in steps else n_nodes
    level = np.full(n_nodes, top_levels)
    for depth, layer in enumerate(islice(trees.layers(), top_levels)):
        level[layer] = depth
    tree = np.cumsum(level[order] == 0) - 1
    return order[np.argsort(tree // bin_size * (top_levels + 1) + level[order], kind="stable")]
