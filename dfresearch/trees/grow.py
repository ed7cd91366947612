"""Growing a tree: take a place that waits, and make it a leaf or split it into two more.

`grow_tree`, at the end of this file, is the whole algorithm. Its steps are in:

================  ==========================================================
`impurity.py`     a node's weights and classes, and the gain of one cut
`projections.py`  drawing the candidates
`columns.py`      reading a candidate's values on the node's rows
`thresholds.py`   the best cut on one candidate
`categories.py`   the numbers on which a categorical column is cut
`splitting.py`    the best of the candidates, and parting the rows by it
================  ==========================================================
"""

import numpy as np

from .categories import codes_to_sides
from .columns import Columns
from .compile import Array, Buffers, helper, kernel, put, record, signed
from .impurity import NO_SCORE, Node, Task, summarise
from .projections import DENSE, MATRIX, Sampler
from .splitting import Candidate, Workspace, choose_sides, find_split, partition, settle_threshold
from .storage import LEFT, NODE, RIGHT, SUBSET, SUM, Terms, Trees

# A tree while it grows: the nodes and leaves so far, and the places that wait to become one.
#
# Each place owns a slice of one array of rows, and a split parts its slice in place. After the root
# and its left child have been split:
#
#                 node 0                 rows     [ 5  8 | 11 | 2  7  9 ]
#                /      \                            A      B      C
#            node 1       C
#            /    \                      waiting  [ C, B, A ]       A is taken next.
#           A       B
#
# The trees of a batch grow one after another, and add to the nodes and leaves of those before.

NO_PARENT = -1
LEAST_SHARE = 1e-30  # Of a tree's weight in one leaf, so that float32 never rounds it to zero.
FIRST_TERMS = 2**22  # The most terms that get room before a tree has shown that it needs them.

# A spot in the tree. It has `rows[start:stop]`, and is one side's child of a node or of NO_PARENT.
PLACE = record(start=np.int64, stop=np.int64, depth=np.int64, parent=np.int64, side=np.int64)
TALLY = record(
    trees=np.int64, waiting=np.int64, nodes=np.int64, leaves=np.int64, root_weight=np.float64
)


class GrowingTree(Buffers):
    """Room for a leaf per row and tree. `storage.py` draws the nodes, terms and values."""

    def __init__(self, columns: Columns, sampler: Sampler, n_trees: int, n_rows: int) -> None:
        n_leaves = n_trees * n_rows
        self.counts = np.empty((n_trees, columns.bytes.shape[1]), np.int32)  # Draws of each row.
        self.seeds = np.empty(n_trees, np.uint64)
        self.rows = np.empty(n_rows + 1, np.uint32)
        self.spare_rows = np.empty(n_rows, np.uint32)
        self.waiting = np.empty(n_rows + 1, PLACE)  # A stack, which is empty between two trees.
        self.tally = np.zeros(1, TALLY)
        self.roots = np.empty(n_trees, np.int32)
        self.nodes = np.empty(n_leaves, NODE)
        self.most_terms = int(max(sampler.max_terms, columns.n_categories.max()))  # In one node.
        self.terms = Terms.empty(n_leaves, min(n_leaves * self.most_terms, FIRST_TERMS))
        self.values = Terms.empty(n_leaves, n_leaves)
        self.leaf_weights = np.empty(n_leaves, np.float32)
        self.gains = np.empty((n_trees, columns.n_features))  # The impurity that each has removed.


def enlarge(tree: GrowingTree) -> None:
    """Make more room for terms."""
    start, index, value = tree.terms
    size = 4 * len(index)
    if size >= 2**32:
        raise MemoryError("One tree needs over 2^30 entries. Raise min_samples_leaf.")
    tree.terms = Terms(start, np.resize(index, size), np.resize(value, size))


def finish_trees(tree: GrowingTree, n_outputs: int) -> tuple[Trees, Array]:
    """Empty the buffers; give the finished trees and the sum of their normalised gains."""
    n_trees, _, n_nodes, n_leaves, _ = tree.tally.item()
    tree.tally[0] = 0
    roots = tree.roots[:n_trees].copy()
    nodes = tree.nodes[:n_nodes].view(np.uint8).copy().view(NODE)  # Bytes copy faster.
    terms = tree.terms.head(n_nodes)
    values = tree.values.head(n_leaves)
    weights = tree.leaf_weights[:n_leaves].copy()
    trees = Trees(roots, nodes, terms, values, n_outputs, tree.gains.shape[1], leaf_weights=weights)
    totals = tree.gains[:n_trees].sum(axis=1, keepdims=True)
    shares = tree.gains[:n_trees] / np.where(totals == 0, 1.0, totals)
    return trees, shares.sum(axis=0)


@helper
def start_tree(tree: GrowingTree, sampler: Sampler, work: Workspace) -> None:
    """Start the next tree: let a root wait with every row whose count is positive."""
    t = tree.tally[0].trees
    tree.tally[0].trees += 1
    tree.gains[t] = 0.0
    n_rows = 0
    for row in range(tree.counts.shape[1]):
        tree.rows[n_rows] = row
        n_rows += tree.counts[t, row] > 0
    push(tree, 0, n_rows, 0, NO_PARENT, LEFT)

    # Clear what the last tree left behind, so that a tree depends on its own seed alone.
    for k in range(len(work.pool.order)):
        work.pool.order[k] = sampler.pool[k]
    work.pool.random[0] = tree.seeds[t]
    work.constant_until[:] = 0
    work.search.sorter.random[0] = 0


@helper
def has_room(tree: GrowingTree) -> bool:
    """Tell whether the terms of one more node are sure to fit."""
    n_terms = signed(tree.terms.start[tree.tally[0].nodes])
    return n_terms + tree.most_terms <= len(tree.terms.index)


@helper
def push(tree: GrowingTree, start: int, stop: int, depth: int, parent: int, side: int) -> None:
    put(tree.waiting, tree.tally[0].waiting, (start, stop, depth, parent, side))
    tree.tally[0].waiting += 1


@helper
def add_leaf(tree: GrowingTree, place: np.record, node: Node, is_regression: bool) -> None:
    """End the tree at this place, with the node's class shares or its mean."""
    leaf = tree.tally[0].leaves
    tree.tally[0].leaves += 1
    _attach(tree, place, ~leaf)
    tree.leaf_weights[leaf] = max(node.weight / tree.tally[0].root_weight, LEAST_SHARE)
    first = tree.values.start[leaf]
    for k in range(len(node.classes)):
        tree.values.index[first + k] = node.classes[k].label
        tree.values.value[first + k] = node.mean if is_regression else node.classes[k].share
    tree.values.start[leaf + 1] = first + len(node.classes)


@helper
def add_node(tree: GrowingTree, place: np.record) -> int:
    """Put a node at this place, and give its number. The functions below fill it in."""
    at = tree.tally[0].nodes
    tree.tally[0].nodes += 1
    _attach(tree, place, at)
    return at


@helper
def _attach(tree: GrowingTree, place: np.record, child: int) -> None:
    if place.parent == NO_PARENT:
        tree.roots[tree.tally[0].trees - 1] = child
    else:
        tree.nodes[place.parent]["child"][place.side] = child


@helper
def store_projection(tree: GrowingTree, at: int, features: Array, weights: Array) -> None:
    """Make the node's value one column, or a weighted sum of several."""
    end = signed(tree.terms.start[at])
    if len(features) == 1:
        tree.nodes[at]["feature"] = features[0]
    else:
        tree.nodes[at]["feature"] = SUM
        for k in range(len(features)):
            tree.terms.index[end] = features[k]
            tree.terms.value[end] = weights[k]
            end += 1
    tree.terms.start[at + 1] = end


@helper
def store_subset(tree: GrowingTree, at: int, feature: int, goes_right: Array) -> None:
    """Make the node's value 1 for the categories that are marked, and else 0."""
    tree.nodes[at]["feature"] = SUBSET
    end = signed(tree.terms.start[at])
    for code in range(len(goes_right)):
        if goes_right[code]:
            tree.terms.index[end] = feature
            tree.terms.value[end] = code
            end += 1
    tree.terms.start[at + 1] = end


@kernel
def grow_tree(
    n_trees: int, task: Task, sampler: Sampler, work: Workspace, tree: GrowingTree, budget: int
) -> bool:
    """Grow each tree t below ``n_trees`` from ``tree.seeds[t]``, on the rows in ``tree.counts[t]``.

    It goes on from where ``tree`` stands. It pauses when the nodes' rows add up to ``budget``, so
    that Python can hear Ctrl-C, and when ``tree`` needs more room. It tells if it has finished.
    """
    tally = tree.tally[0]
    is_regression = task.n_classes == 0

    while tally.waiting or tally.trees < n_trees:
        if budget <= 0 or not has_room(tree):
            return False
        if tally.waiting == 0:
            start_tree(tree, sampler, work)
        t = tally.trees - 1

        # Take the next place that waits, and add up its rows.
        tally.waiting -= 1
        place = tree.waiting[tally.waiting]
        start, stop, depth = place.start, place.stop, place.depth
        rows = tree.rows[start:stop]
        budget -= len(rows)
        node = summarise(task, tree.counts[t], rows, work.node)
        if depth == 0:
            tally.root_weight = node.weight

        # A node that is pure, too deep or too small is a leaf.
        if node.impurity <= 0 or depth >= task.max_depth or len(rows) < 2 * task.min_leaf:
            add_leaf(tree, place, node, is_regression)
            continue

        # So is one that no candidate can split.
        split, cut = find_split(sampler, work, node, rows, start)
        if cut.score == NO_SCORE:
            add_leaf(tree, place, node, is_regression)
            continue

        # Otherwise write down what the node asks about: a set of categories, or a projection.
        at = add_node(tree, place)
        _share_gain(sampler, split, cut.score * node.weight, tree.gains[t])
        feature = split.features[0]
        n_categories = work.columns.n_categories[feature]
        if n_categories:
            goes_right = work.tables.goes_right[:n_categories]
            store_subset(tree, at, feature, goes_right)
            codes_to_sides(goes_right, split.values, len(rows))
        else:
            store_projection(tree, at, split.features, split.weights)

        # Send its rows left and right, and finish the question from what each side got.
        sides = partition(node, rows, split.values, cut, tree.spare_rows)
        keep_threshold = sampler.random_threshold or n_categories > 0
        tree.nodes[at]["threshold"] = settle_threshold(cut, sides, keep_threshold)
        tree.nodes[at]["sides"] = choose_sides(node, cut, sides)

        # Both children wait. The left one is on top, so that leaves are numbered left to right.
        middle = start + sides.n_left
        push(tree, middle, stop, depth + 1, at, RIGHT)
        push(tree, start, middle, depth + 1, at, LEFT)
    return True


@helper
def _share_gain(sampler: Sampler, split: Candidate, gain: float, gains: Array) -> None:
    """Share a split's gain among its columns: by weight times unit where those differ."""
    by_weight = sampler.kind == DENSE or sampler.kind == MATRIX
    total = 0.0
    for k in range(len(split.features)):
        total += abs(split.weights[k]) * sampler.scale[split.features[k]] if by_weight else 1.0
    for k in range(len(split.features)):
        part = abs(split.weights[k]) * sampler.scale[split.features[k]] if by_weight else 1.0
        gains[split.features[k]] += gain * part / total
