"""What is known of a node before any split is tried.

Write a row's target as a vector y (one-hot for a class), its weight as w, and the node's mean as
q. Deep nodes hold few of the classes, so each numbers its own, in the order that it meets them::

    rows                 [ 4,  9, 11, 30]        classes.label  [  7,   2]
    their classes        [ 7,  2,  7,  7]        classes.share  [3/4, 1/4]
    targets.label        [ 0,  1,  0,  0]

A regression node has a single class, and y is centred so that q is zero.
"""

from typing import NamedTuple

import numpy as np

from .compile import Array, Buffers, helper, put, record, unsigned
from .masks import WORD, above, count_bits, lowest_bit, without_lowest

# One row of the node. The vector w y has `amount` at `label`, and zeros elsewhere.
TARGET = record(weight=np.float64, amount=np.float64, label=np.uint32)
CLASS = record(
    label=np.int64,  # Its number in the whole task.
    share=np.float64,  # Its entry of q.
    distance=np.float64,  # |y - q| for a row of this class.
)


class Task(NamedTuple):
    """What the trees learn, and when they stop."""

    y: Array  # (rows,) float64: class numbers or targets
    weight: Array  # (rows,) rows of weight zero are left out
    n_classes: int  # 0 for regression
    max_depth: int
    min_leaf: int


class NodeBuffers(Buffers):
    def __init__(self, n_rows: int, n_outputs: int) -> None:
        self.targets = np.empty(n_rows, TARGET)
        self.classes = np.empty(n_outputs, CLASS)
        self.own_label = np.full(n_outputs, -1)  # A node's number for each class; -1 between nodes.


class Node(NamedTuple):
    targets: Array  # (its rows,) TARGET
    classes: Array  # (its classes,) CLASS
    weight: float  # The sum of w.
    mean: float  # In regression, the mean before centring.
    impurity: float  # The sum of w |y - q|^2.
    share_squared: float  # |q|^2
    radius: float  # The greatest |y - q|.
    min_leaf: int


@helper
def summarise(task: Task, counts: Array, rows: Array, buffers: NodeBuffers) -> Node:
    """Describe the node of ``rows``, each of which the tree drew ``counts[row]`` times."""
    targets = buffers.targets[: len(rows)]
    total = 0.0
    for i in range(len(rows)):
        weight = task.weight[rows[i]] * counts[rows[i]]
        targets[i].weight = weight
        targets[i].amount = weight
        total += weight
    if task.n_classes == 0:
        return _node_of_numbers(task, rows, targets, buffers.classes[:1], total)
    n_classes = _number_classes(task.y, rows, buffers)
    return _node_of_classes(targets, buffers.classes[:n_classes], total, task.min_leaf)


@helper
def _node_of_numbers(task: Task, rows: Array, targets: Array, classes: Array, total: float) -> Node:
    origin = task.y[rows[0]]  # Measuring from a row makes equal targets exactly pure.
    excess = 0.0
    for i in range(len(rows)):
        excess += targets[i].weight * (task.y[rows[i]] - origin)
    mean = origin + excess / total
    impurity = radius = 0.0
    for i in range(len(rows)):
        residual = task.y[rows[i]] - mean
        targets[i].label = 0
        targets[i].amount = targets[i].weight * residual
        impurity += targets[i].amount * residual
        radius = max(radius, abs(residual))
    put(classes, 0, (0, 0.0, 0.0))
    return Node(targets, classes, total, mean, impurity, 0.0, radius, task.min_leaf)


@helper
def _number_classes(y: Array, rows: Array, buffers: NodeBuffers) -> int:
    """Label the rows by the node's own numbers, and count its classes."""
    n_classes = 0
    for i in range(len(rows)):
        label = unsigned(np.int64(y[rows[i]]))
        if buffers.own_label[label] < 0:
            buffers.own_label[label] = n_classes
            put(buffers.classes, n_classes, (label, 0.0, 0.0))
            n_classes += 1
        buffers.targets[i].label = buffers.own_label[label]
    for k in range(n_classes):
        buffers.own_label[buffers.classes[k].label] = -1
    return n_classes


@helper
def _node_of_classes(targets: Array, classes: Array, total: float, min_leaf: int) -> Node:
    if len(classes) == 1:
        classes[0].share = 1.0
        return Node(targets, classes, total, 0.0, 0.0, 1.0, 0.0, min_leaf)
    for i in range(len(targets)):
        classes[targets[i].label].share += targets[i].weight
    share_squared = radius = 0.0
    for k in range(len(classes)):
        classes[k].share /= total
        share_squared += classes[k].share * classes[k].share
    for k in range(len(classes)):
        classes[k].distance = np.sqrt(max(1 - 2 * classes[k].share + share_squared, 0.0))
        radius = max(radius, classes[k].distance)
    impurity = total * max(1 - share_squared, 1e-16)  # Rounding must not hide a light class.
    return Node(targets, classes, total, 0.0, impurity, share_squared, radius, min_leaf)


# The score of a split.
#
# If the rows sent right have weight R, the others L, and D is the sum of w (y - q) over the right,
# then the Gini or squared-error gain is (L + R) |D|^2 / (L R). The first factor is the same for all
# of a node's splits, so the *score* is |D|^2 / (L R). With S the sum of w y over the right:
#
#     |D|^2 = |S - R q|^2 = |S|^2 - R (2 q.S - R |q|^2)
#
# So three numbers about the right side are enough: R, `squares` = |S|^2 and `dot` = q.S.

NO_SCORE = -1.0  # Below that of any split.


class Score(NamedTuple):
    """A score as a fraction, so that scores can be compared without dividing."""

    deviation: float  # |D|^2
    balance: float  # L R


@helper
def score_right_side(node: Node, weight: float, squares: float, dot: float) -> Score:
    left = max(node.weight - weight, 1e-12 * node.weight)  # Rounding can cancel a light side.
    deviation = squares - weight * (2 * dot - weight * node.share_squared)
    return Score(max(deviation, 0.0), left * weight)


@helper
def leaves_enough(node: Node, n_right: int) -> bool:
    """Tell whether both sides keep the least number of rows that a leaf must have."""
    return node.min_leaf <= n_right <= len(node.targets) - node.min_leaf


@helper
def score_one_cut(node: Node, values: Array, sign: float, cut: float, sums: Array) -> float:
    """Score the split ``sign * value > cut``. ``sums`` (classes,) is room for S."""
    for k in range(len(node.classes)):
        sums[k] = 0.0
    n_right = 0
    weight = 0.0
    for first in range(0, len(node.targets), WORD):
        goes_right = above(values, first, len(node.targets), sign, cut)
        n_right += count_bits(goes_right)
        while goes_right:
            target = node.targets[unsigned(first) + lowest_bit(goes_right)]
            weight += target.weight
            sums[target.label] += target.amount
            goes_right = without_lowest(goes_right)
    if not leaves_enough(node, n_right):
        return NO_SCORE
    squares = dot = 0.0
    for k in range(len(node.classes)):
        squares += sums[k] * sums[k]
        dot += sums[k] * node.classes[k].share
    score = score_right_side(node, weight, squares, dot)
    return score.deviation / score.balance if score.balance > 0 else 0.0
