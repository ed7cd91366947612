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

from typing import NamedTuple

import numpy as np

from .categories import codes_to_sides
from .columns import Columns
from .compile import announced, helper, kernel, record, signed
from .impurity import NO_SCORE, Node, NodeBuffers, Task, summarise
from .projections import DENSE, MATRIX, Pool, Sampler
from .splitting import Candidate, Candidates, Sides, find_split, partition, settle_threshold
from .storage import (
    LEFT,
    MISSING_GOES_RIGHT,
    NODE,
    RIGHT,
    RIGHT_IS_HEAVIER,
    SUBSET,
    SUM,
    Terms,
    Trees,
)
from .thresholds import NO_GAPS, Cut, SearchBuffers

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


class Place(NamedTuple):
    """A spot in the tree, whose rows are ``rows[start:stop]``."""

    start: int
    stop: int
    depth: int
    parent: int  # A node, or NO_PARENT.
    side: int  # Which of that node's children it is.


PLACE = record(**dict.fromkeys(Place._fields, np.int64))
TALLY = record(
    trees=np.int64, waiting=np.int64, nodes=np.int64, leaves=np.int64, root_weight=np.float64
)


class GrowingTree(NamedTuple):
    """Room for a leaf per row and tree. `storage.py` draws the nodes, terms and values."""

    rows: np.ndarray  # (rows + 1,)
    spare_rows: np.ndarray
    waiting: np.ndarray  # A stack of PLACEs.
    tally: np.ndarray  # (1,) TALLY. Nothing is waiting between two trees.
    roots: np.ndarray
    nodes: np.ndarray
    terms: Terms
    values: Terms
    leaf_weights: np.ndarray
    most_terms: int  # What one node can add to `terms`.
    gains: np.ndarray  # (trees, features) how much impurity each column has removed


def make_growing_tree(n_trees: int, n_rows: int, n_features: int, most_terms: int) -> GrowingTree:
    n_leaves = n_trees * n_rows
    return GrowingTree(
        rows=np.empty(n_rows + 1, np.uint32),
        spare_rows=np.empty(n_rows, np.uint32),
        waiting=np.empty(n_rows + 1, PLACE),
        tally=np.zeros(1, TALLY),
        roots=np.empty(n_trees, np.int32),
        nodes=np.empty(n_leaves, NODE),
        terms=Terms.empty(n_leaves, min(n_leaves * most_terms, FIRST_TERMS)),
        values=Terms.empty(n_leaves, n_leaves),
        leaf_weights=np.empty(n_leaves, np.float32),
        most_terms=most_terms,
        gains=np.empty((n_trees, n_features)),
    )


def enlarge(tree: GrowingTree) -> GrowingTree:
    """Make more room for terms."""
    start, index, value = tree.terms
    size = 4 * len(index)
    if size >= 2**32:
        raise MemoryError("One tree needs over 2^30 entries. Raise min_samples_leaf.")
    return tree._replace(terms=Terms(start, np.resize(index, size), np.resize(value, size)))


def finish_trees(tree: GrowingTree, n_outputs: int) -> tuple[Trees, np.ndarray]:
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
def start_tree(tree: GrowingTree, counts: np.ndarray) -> None:
    """Start the next tree: let a root wait with every row whose count is positive."""
    for feature in range(tree.gains.shape[1]):
        tree.gains[tree.tally[0].trees, feature] = 0.0
    tree.tally[0].trees += 1
    n_rows = 0
    for row in range(len(counts)):
        tree.rows[n_rows] = row
        n_rows += counts[row] > 0
    push(tree, Place(0, n_rows, 0, NO_PARENT, 0))


@helper
def has_room(tree: GrowingTree) -> bool:
    """Tell whether the terms of one more node are sure to fit."""
    n_terms = signed(tree.terms.start[tree.tally[0].nodes])
    return n_terms + tree.most_terms <= len(tree.terms.index)


@helper
def push(tree: GrowingTree, place: Place) -> None:
    top = tree.waiting[tree.tally[0].waiting]
    top.start = place.start
    top.stop = place.stop
    top.depth = place.depth
    top.parent = place.parent
    top.side = place.side
    tree.tally[0].waiting += 1


@helper
def pop(tree: GrowingTree) -> Place:
    tree.tally[0].waiting -= 1
    top = tree.waiting[tree.tally[0].waiting]
    return Place(top.start, top.stop, top.depth, top.parent, top.side)


@helper
def add_leaf(tree: GrowingTree, place: Place, node: Node, is_regression: bool) -> None:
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
def add_node(tree: GrowingTree, place: Place) -> int:
    """Put a node at this place, and give its number. The functions below fill it in."""
    at = tree.tally[0].nodes
    tree.tally[0].nodes += 1
    _attach(tree, place, at)
    return at


@helper
def _attach(tree: GrowingTree, place: Place, child: int) -> None:
    if place.parent == NO_PARENT:
        tree.roots[tree.tally[0].trees - 1] = child
    else:
        tree.nodes[place.parent]["child"][place.side] = child


@helper
def store_projection(tree: GrowingTree, at: int, features: np.ndarray, weights: np.ndarray) -> None:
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
def store_subset(tree: GrowingTree, at: int, feature: int, goes_right: np.ndarray) -> None:
    """Make the node's value 1 for the categories that are marked, and else 0."""
    tree.nodes[at]["feature"] = SUBSET
    end = signed(tree.terms.start[at])
    for code in range(len(goes_right)):
        if goes_right[code]:
            tree.terms.index[end] = feature
            tree.terms.value[end] = code
            end += 1
    tree.terms.start[at + 1] = end


@helper
def choose_sides(node: Node, cut: Cut, sides: Sides) -> int:
    """Give a node's ``sides``. If it met no NaN, later ones will follow the majority."""
    right_is_heavier = 2 * sides.right_weight > node.weight
    met_none = cut.missing_side == NO_GAPS
    missing_goes_right = right_is_heavier if met_none else cut.missing_side == RIGHT
    return RIGHT_IS_HEAVIER * right_is_heavier + MISSING_GOES_RIGHT * missing_goes_right


class Workspace(NamedTuple):
    """The buffers that one thread uses again at every node."""

    node: NodeBuffers
    candidates: Candidates
    search: SearchBuffers


@announced
@kernel
def grow_tree(
    columns: Columns,
    task: Task,
    counts: np.ndarray,
    sampler: Sampler,
    pool: Pool,
    seeds: np.ndarray,
    work: Workspace,
    tree: GrowingTree,
    budget: int,
) -> bool:
    """Grow tree t on the rows, each taken ``counts[t, row]`` times, with the state ``seeds[t]``.

    It goes on from where ``tree`` stands. It pauses when the nodes' rows add up to ``budget``, so
    that Python can hear Ctrl-C, and when ``tree`` needs more room. It tells if it has finished.
    """
    tally = tree.tally[0]
    is_regression = task.n_classes == 0

    while tally.waiting or tally.trees < len(counts):
        if budget <= 0 or not has_room(tree):
            return False
        if tally.waiting == 0:
            start_tree(tree, counts[tally.trees])
            _start_afresh(pool, work)
        t = tally.trees - 1

        # Take the next place that waits, and add up its rows.
        place = pop(tree)
        rows = tree.rows[place.start : place.stop]
        budget -= len(rows)
        node = summarise(task, counts[t], rows, work.node)
        if place.depth == 0:
            tally.root_weight = node.weight

        # A node that is pure, too deep or too small is a leaf.
        if node.impurity <= 0 or place.depth >= task.max_depth or len(rows) < 2 * task.min_leaf:
            add_leaf(tree, place, node, is_regression)
            continue

        # So is one that no candidate can split.
        split, cut = find_split(
            columns, sampler, pool, work.candidates, work.search, node, rows, place.start, seeds[t]
        )
        if cut.score == NO_SCORE:
            add_leaf(tree, place, node, is_regression)
            continue

        # Otherwise write down what the node asks about: a set of categories, or a projection.
        at = add_node(tree, place)
        _share_gain(sampler, split, cut.score * node.weight, tree.gains[t])
        feature = split.features[0]
        is_categorical = columns.n_categories[feature] > 0
        if is_categorical:
            goes_right = work.candidates.tables.goes_right[: columns.n_categories[feature]]
            store_subset(tree, at, feature, goes_right)
            codes_to_sides(goes_right, split.values, len(rows))
        else:
            store_projection(tree, at, split.features, split.weights)

        # Send its rows left and right, and finish the question from what each side got.
        sides = partition(node, rows, split.values, cut, tree.spare_rows)
        keep_threshold = sampler.random_threshold or is_categorical
        tree.nodes[at]["threshold"] = settle_threshold(cut, sides, keep_threshold)
        tree.nodes[at]["sides"] = choose_sides(node, cut, sides)

        # Both children wait. The left one is on top, so that leaves are numbered left to right.
        middle = place.start + sides.n_left
        push(tree, Place(middle, place.stop, place.depth + 1, at, RIGHT))
        push(tree, Place(place.start, middle, place.depth + 1, at, LEFT))
    return True


@helper
def _start_afresh(pool: Pool, work: Workspace) -> None:
    """Clear what the last tree left behind, so that a tree depends on its own seed alone."""
    for k in range(len(pool.order)):
        pool.order[k] = k
    for feature in range(len(work.candidates.constant_until)):
        work.candidates.constant_until[feature] = 0
    work.search.sorter.random[0] = 0


@helper
def _share_gain(sampler: Sampler, split: Candidate, gain: float, gains: np.ndarray) -> None:
    """Share a split's gain among its columns: by weight times unit where those differ."""
    by_weight = sampler.kind in (DENSE, MATRIX)
    total = 0.0
    for k in range(len(split.features)):
        total += abs(split.weights[k]) * sampler.scale[split.features[k]] if by_weight else 1.0
    for k in range(len(split.features)):
        part = abs(split.weights[k]) * sampler.scale[split.features[k]] if by_weight else 1.0
        gains[split.features[k]] += gain * part / total
