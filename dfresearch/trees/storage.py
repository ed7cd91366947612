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

from .compile import ONE, helper, kernel, signed, unsigned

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


# Forest packing: the same trees, laid out in memory for prediction.
#
# If more training rows went to C than to B, and to G than to F, the nodes are stored in the order:
#
#             A             breadth-first   A B C D E F G
#           /   \           depth-first     A B D E C F G
#          B     C          busy-child      A C G F B D E
#         / \   / \
#        D   E F   G        In a bin, the top levels of several trees come first: A A' B C B' C' ...

LAYOUTS = (
    "breadth-first",
    "depth-first",
    "shared-leaves",
    "busy-child",
    "bins",
    "round-robin",
    "row-blocks",
)
BIN_SIZE = 32  # Trees in a bin.
TOP_LEVELS = 3  # Levels of a bin that are interleaved.


def lay_out(trees: Trees, layout: str = "shared-leaves") -> Trees:
    """Apply those steps of ``LAYOUTS``, up to and including ``layout``, that change the arrays.

    The default takes a few per cent of the time of growing the trees, and under half their memory.
    """
    steps = LAYOUTS[: LAYOUTS.index(layout) + 1]
    order = _order_nodes(trees, steps)
    values = trees.values
    new_leaf = np.arange(trees.n_leaves, dtype=np.int32)
    if "shared-leaves" in steps:
        table = np.full(2 << trees.n_leaves.bit_length(), -1, np.int32)
        first = np.empty_like(new_leaf)
        bits = values.value.view(np.uint64)
        n_distinct = _number_leaves(values.start, values.index, bits, table, first, new_leaf)
        values = values.take(first[:n_distinct])

    # Indexed by a child: nodes count from the front, and ~leaf from the back.
    renumber = np.concatenate([np.empty(len(order), np.int32), ~new_leaf[::-1]])
    nodes = np.empty(len(order), _narrowest_dtype(trees))
    _copy_in_order(trees.nodes, order, renumber, nodes)
    terms = trees.terms.take(order) if len(trees.terms.index) else trees.terms
    roots = renumber[trees.roots]
    return Trees(roots, nodes, terms, values, trees.n_outputs, trees.n_features)


def _narrowest_dtype(trees: Trees) -> np.dtype:
    threshold = trees.nodes["threshold"]
    with np.errstate(over="ignore"):
        fits_single = np.array_equal(threshold.astype(np.float32), threshold)
    feature = np.int16 if trees.n_features < 2**15 else np.int32
    return node_dtype(np.float32 if fits_single else np.float64, feature)


@kernel
def _number_leaves(
    start: np.ndarray,
    index: np.ndarray,
    bits: np.ndarray,
    table: np.ndarray,
    first: np.ndarray,
    numbers: np.ndarray,
) -> int:
    """Number equal leaves alike by a hash table, list each number's first leaf, and count them."""
    n_distinct = 0
    for leaf in range(len(numbers)):
        code = np.uint64(0)
        for entry in range(start[leaf], start[leaf + 1]):
            code = (code + bits[entry] + index[entry]) * np.uint64(0x9E3779B97F4A7C15)
            code ^= code >> np.uint64(32)
        slot = signed(code >> np.uint64(1)) & (len(table) - 1)
        while table[slot] >= 0 and not _are_equal(start, index, bits, leaf, first[table[slot]]):
            slot = (slot + 1) & (len(table) - 1)
        if table[slot] < 0:
            table[slot] = n_distinct
            first[n_distinct] = leaf
            n_distinct += 1
        numbers[leaf] = table[slot]
    return n_distinct


@helper
def _are_equal(start: np.ndarray, index: np.ndarray, bits: np.ndarray, a: int, b: int) -> bool:
    size = start[a + 1] - start[a]
    equal = size == start[b + 1] - start[b]
    k = unsigned(0)
    while equal and k < size:
        i = start[a] + k
        j = start[b] + k
        equal = index[i] == index[j] and bits[i] == bits[j]
        k += ONE
    return equal


@kernel
def _copy_in_order(
    nodes: np.ndarray, order: np.ndarray, renumber: np.ndarray, out: np.ndarray
) -> None:
    for at in range(len(order)):
        renumber[order[at]] = at
    for at in range(len(order)):
        node = nodes[order[at]]
        out[at]["threshold"] = node["threshold"]
        out[at]["feature"] = node["feature"]
        out[at]["sides"] = node["sides"]
        out[at]["child"][LEFT] = renumber[node["child"][LEFT]]
        out[at]["child"][RIGHT] = renumber[node["child"][RIGHT]]


def _order_nodes(trees: Trees, steps: tuple[str, ...]) -> np.ndarray:
    n_nodes = len(trees.nodes)
    bin_size = BIN_SIZE if "bins" in steps else 1
    top_levels = TOP_LEVELS if "bins" in steps else 0 if "depth-first" in steps else n_nodes
    queue, stack, order = np.empty((3, n_nodes), np.int64)
    busy_first = "busy-child" in steps
    _list_bins(trees.roots, trees.nodes, bin_size, top_levels, busy_first, queue, stack, order)
    return order


@kernel
def _list_bins(
    roots: np.ndarray,
    nodes: np.ndarray,
    bin_size: int,
    top_levels: int,
    busy_first: bool,
    queue: np.ndarray,
    stack: np.ndarray,
    order: np.ndarray,
) -> None:
    """List each bin's top levels breadth first across its trees, then the rest depth first."""
    n_listed = 0
    for first_tree in range(0, len(roots), bin_size):
        head = tail = level = 0
        for tree in range(first_tree, min(first_tree + bin_size, len(roots))):
            tail = _append(queue, tail, roots[tree])
        while head < tail and level < top_levels:
            level_stop = tail
            for k in range(head, level_stop):
                n_listed = _append(order, n_listed, queue[k])
                tail = _append(queue, tail, nodes[queue[k]]["child"][LEFT])
                tail = _append(queue, tail, nodes[queue[k]]["child"][RIGHT])
            head = level_stop
            level += 1
        for k in range(head, tail):
            height = _append(stack, 0, queue[k])
            while height:
                height -= 1
                n_listed = _append(order, n_listed, stack[height])
                node = nodes[stack[height]]
                first = RIGHT if busy_first and node["sides"] & RIGHT_IS_HEAVIER else LEFT
                height = _append(stack, height, node["child"][1 - first])
                height = _append(stack, height, node["child"][first])


@helper
def _append(listed: np.ndarray, length: int, child: int) -> int:
    """Add a child to a list, unless it is a leaf; give the new length."""
    if child < 0:
        return length
    listed[length] = child
    return length + 1
