r"""Forest packing: the same trees, laid out in memory for prediction.

If more training rows went to C than to B, and to G than to F, the nodes are stored in the order::

            A             breadth-first   A B C D E F G
          /   \           depth-first     A B D E C F G
         B     C          busy-child      A C G F B D E
        / \   / \
       D   E F   G        In a bin, the top levels of several trees come first: A A' B C B' C' ...
"""

import numpy as np

from .compile import ONE, helper, kernel, signed, unsigned
from .storage import LEFT, RIGHT, RIGHT_IS_HEAVIER, Trees, node_dtype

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
