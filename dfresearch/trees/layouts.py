r"""Forest packing: the same trees, laid out in memory for prediction.

If more training rows went to C than to B, and to G than to F, the nodes are stored in the order::

            A             breadth-first   A B C D E F G
          /   \           depth-first     A B D E C F G
         B     C          busy-child      A C G F B D E
        / \   / \
       D   E F   G        In a bin, the top levels of several trees come first: A A' B C B' C' ...
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from .compile import helper, kernel
from .storage import LEFT, RIGHT, RIGHT_IS_HEAVIER, Terms, Trees, node_dtype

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


def lay_out(trees: Trees, layout: str) -> Trees:
    """Apply the steps of ``LAYOUTS`` up to and including ``layout``."""
    steps = LAYOUTS[: LAYOUTS.index(layout) + 1]
    order = _order_nodes(trees, steps)
    values = trees.values
    new_leaf = np.arange(trees.n_leaves)
    if "shared-leaves" in steps:
        new_leaf, first = _distinct_rows(values)
        values = values.take(first)
    # Indexed by a child: nodes count from the front, and ~leaf from the back.
    renumber = np.concatenate([np.empty(len(order), np.int64), ~new_leaf[::-1]]).astype(np.int32)
    renumber[order] = np.arange(len(order))
    nodes = trees.nodes[order].astype(_narrowest_dtype(trees))
    nodes["child"] = renumber[nodes["child"]]
    terms = trees.terms.take(order) if len(trees.terms.index) else trees.terms
    trees = replace(trees, roots=renumber[trees.roots], nodes=nodes, terms=terms, values=values)
    trees = replace(trees, leaf_weights=None)
    if "row-blocks" in steps:
        return trees
    return replace(trees, row_blocks=False, lanes=BIN_SIZE if "round-robin" in steps else 1)


def _narrowest_dtype(trees: Trees) -> np.dtype:
    threshold = trees.nodes["threshold"]
    with np.errstate(over="ignore"):
        fits_single = np.array_equal(threshold.astype(np.float32), threshold)
    feature = np.int16 if trees.n_features < 2**15 else np.int32
    return node_dtype(np.float32 if fits_single else np.float64, feature)


def _distinct_rows(values: Terms) -> tuple[np.ndarray, np.ndarray]:
    """Number equal rows alike; give each row's number and each number's first row."""
    n_entries = len(values.value)
    shares = pd.factorize(values.value)[0]
    entries = pd.factorize(values.index.astype(np.int64) * n_entries + shares)[0]
    sizes = np.diff(values.start)
    label = np.zeros(len(sizes), np.int64)
    rows = np.arange(len(sizes))
    for k in range(sizes.max()):  # Rows keep a common label while their first k + 1 entries agree.
        rows = rows[sizes[rows] > k]
        pairs = label[rows] * n_entries + entries[values.start[rows] + k]
        label[rows] = label.max() + 1 + pd.factorize(pairs)[0]
    _, first, label = np.unique(label, return_index=True, return_inverse=True)
    return label, first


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
