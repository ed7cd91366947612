"""Forest packing: the same trees, laid out in memory for prediction."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ._compile import kernel
from ._nodes import Terms, Trees, node_dtype

LAYOUTS = (
    "breadth-first",
    "depth-first",
    "shared-leaves",
    "busy-child",
    "bins",
    "round-robin",
    "row-blocks",
)
BIN_SIZE, TOP_LEVELS = 32, 3


def lay_out(trees: Trees, layout: str) -> Trees:
    """Apply the steps of ``LAYOUTS`` up to and including ``layout``."""
    steps = LAYOUTS[: LAYOUTS.index(layout) + 1]
    n, binned = len(trees.nodes), "bins" in steps
    top = TOP_LEVELS if binned else 0 if "depth-first" in steps else n
    order, queue = np.empty(n, np.int64), np.empty(2 * n + 2, np.int64)
    busy_first = "busy-child" in steps
    _order(trees.roots, trees.nodes, BIN_SIZE if binned else 1, top, busy_first, queue, order)
    values, new_leaf = trees.values, np.arange(trees.n_leaves)
    if "shared-leaves" in steps:
        new_leaf, first = _distinct_rows(values)
        values = values.take(first)
    # Indexed by a child: nodes count from the front, and ~leaf from the back.
    renumber = np.concatenate([np.empty(n, np.int64), ~new_leaf[::-1]]).astype(np.int32)
    renumber[order] = np.arange(n)
    threshold = trees.nodes["threshold"]
    with np.errstate(over="ignore"):
        exact = np.array_equal(threshold.astype(np.float32), threshold)
    feature = np.int16 if trees.n_features < 2**15 else np.int32
    nodes = trees.nodes[order].astype(node_dtype(np.float32 if exact else np.float64, feature))
    nodes["child"] = renumber[nodes["child"]]
    terms = trees.terms.take(order) if len(trees.terms.index) else trees.terms
    trees = replace(trees, roots=renumber[trees.roots], nodes=nodes, terms=terms, values=values)
    if "row-blocks" in steps:
        return trees
    return replace(trees, row_blocks=False, lanes=BIN_SIZE if "round-robin" in steps else 1)


def _distinct_rows(values: Terms) -> tuple[np.ndarray, np.ndarray]:
    """Number equal rows alike; give each row's number and each number's first row."""
    shares, n_shares = pd.factorize(values.value)[0], len(values.value)
    entries = pd.factorize(values.index.astype(np.int64) * n_shares + shares)[0]
    sizes = np.diff(values.start)
    label, rows = np.zeros(len(sizes), np.int64), np.arange(len(sizes))
    for k in range(sizes.max()):
        rows = rows[sizes[rows] > k]
        pairs = label[rows] * n_shares + entries[values.start[rows] + k]
        label[rows] = label.max() + 1 + pd.factorize(pairs)[0]
    _, first, label = np.unique(label, return_index=True, return_inverse=True)
    return label, first


@kernel
def _order(
    roots: np.ndarray,
    nodes: np.ndarray,
    bin_size: int,
    top_levels: int,
    busy_first: bool,
    queue: np.ndarray,
    order: np.ndarray,
) -> None:
    """List each bin's top levels breadth first across its trees, then the rest depth first."""
    n = 0
    for tree0 in range(0, len(roots), bin_size):
        head = tail = level = 0
        for t in range(tree0, min(tree0 + bin_size, len(roots))):
            queue[tail] = roots[t]
            tail += roots[t] >= 0
        while head < tail and level < top_levels:
            for k in range(head, tail):
                order[n] = queue[k]
                n, head = n + 1, head + 1
                for side in range(2):
                    queue[tail] = nodes[queue[k]]["child"][side]
                    tail += queue[tail] >= 0
            level += 1
        for k in range(head, tail):
            queue[tail], top = queue[k], tail + 1  # Past the tail, the queue serves as a stack.
            while top > tail:
                top -= 1
                order[n], node = queue[top], nodes[queue[top]]
                n += 1
                first = int(node["sides"] > 1) if busy_first else 0
                for side in (1 - first, first):
                    queue[top] = node["child"][side]
                    top += queue[top] >= 0
