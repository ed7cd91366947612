"""Turning a categorical column into numbers on which a threshold can be sought.

Rows of one category and one class always go the same way, so they are first merged into a *cell*.
The search then takes cells for rows. A category's number is its mean target, or its share of one
class::

    rows    category   red  blue  red  green  blue        cells   red  blue  red  green
            class        1     0    0      1     0                  1     0    0      1
                                                         weight     1     2    1      1
    So blue | red, green or blue, red | green.           number    .5     0   .5      1

For regression and two classes, the best of all subsets is then a threshold. Of more classes, the
one that the categories explain best is taken.

With many categories that order is good by chance: if each has one row, it splits any node
perfectly. So the gain must be *earned*. Let a be a row's weighted residual, and W the weight of
its category. What the categories explain is a sum over the pairs of rows in each::

    explained = sum of a[i] a[j] / W  =  the terms with i = j  +  agreement

A row always agrees with itself, so only the second part is evidence. It is about zero for a
useless column. Less its standard deviation, its share of what is explained is the share of the
gain that counts. If nothing is left the numbers are random, and the column has the same chance
as a useless numeric one. Categories with no more subsets than the node has rows are exempt.
"""

from typing import NamedTuple

import numpy as np

from .columns import Span
from .compile import Array, Buffers, helper, put, record, signed, unsigned
from .impurity import TARGET, Node
from .projections import below, uniform
from .thresholds import NO_GAPS, Cut

MAX_CLASSES_TRIED = 8
AT_RANDOM = -1  # In place of a class.
GAP = -1  # In place of a category's code.

# The last two fields add up the powers of the rows' amounts, in units of the node's radius.
CELL = record(code=np.int64, squares=np.float64, fourths=np.float64)
# The last two fields add up the powers of the rows' a, in the same units.
CATEGORY = record(weight=np.float64, amount=np.float64, squares=np.float64, fourths=np.float64)


class Cells(Buffers):
    """One thread's buffers for categorical columns."""

    def __init__(self, n_rows: int, n_categories: int, n_outputs: int) -> None:
        n_cells = n_rows if n_categories else 0
        self.targets = np.empty(n_cells, TARGET)
        self.cells = np.empty(n_cells, CELL)
        # By category, with gaps first, and class. It is -1 between candidates.
        self.cell_of = np.full((n_categories + 1, n_outputs), -1, np.int32)
        self.categories = np.zeros(n_categories, CATEGORY)  # Of weight zero between trials.
        self.present = np.empty(n_categories, np.int64)  # The codes that the node has.
        self.goes_right = np.empty(n_categories, bool)  # For the best categorical candidate so far.


class Evidence(NamedTuple):
    explained: float
    earned: float  # The part of that which chance does not account for.


@helper
def merge_rows(tables: Cells, node: Node, codes: Array) -> Node:
    """Give the same node with cells in place of its rows."""
    unit = 1 / node.radius
    n_cells = 0
    for i in range(len(node.targets)):
        target = node.targets[i]
        code = GAP if np.isnan(codes[i]) else int(codes[i])
        at = signed(tables.cell_of[unsigned(code + 1), target.label])
        if at < 0 or node.min_leaf > 1:  # Where rows must be counted, each keeps its own cell.
            at = n_cells
            n_cells += 1
            tables.cell_of[unsigned(code + 1), target.label] = at
            put(tables.targets, at, (0.0, 0.0, target.label))
            put(tables.cells, at, (code, 0.0, 0.0))
        merged = tables.targets[unsigned(at)]
        merged.weight += target.weight
        merged.amount += target.amount
        square = (unit * target.amount) ** 2
        cell = tables.cells[unsigned(at)]
        cell.squares += square
        cell.fourths += square * square
    for at in range(n_cells):
        tables.cell_of[tables.cells[at].code + 1, tables.targets[at].label] = -1
    _, classes, weight, mean, impurity, share_squared, radius, min_leaf = node
    targets = tables.targets[:n_cells]
    return Node(targets, classes, weight, mean, impurity, share_squared, radius, min_leaf)


@helper
def number_cells(
    tables: Cells, node: Node, n_rows: int, at_random: bool, random: Array, out: Array
) -> tuple[Span, float]:
    """Write each cell's number to ``out``; give their span, and the gain's earned share."""
    n_classes = len(node.classes)
    n_trials = 0 if at_random else 1 if n_classes <= 2 else min(n_classes, MAX_CLASSES_TRIED)
    first_class = below(random, n_classes)
    most_exempt = 1 + np.log2(n_rows)
    span = Span(0.0, 0.0)
    best = Evidence(1.0, 0.0)
    for trial in range(n_trials + 1):
        label = (first_class + trial) % n_classes if trial < n_trials else AT_RANDOM
        if label == AT_RANDOM and best.earned > 0:
            break
        present = tables.present[: _add_up(tables, node, label, random)]
        if label == AT_RANDOM:
            evidence = Evidence(1.0, 1.0)
        else:
            evidence = _evidence(tables, node, present, label, len(present) <= most_exempt)
        if evidence.earned > best.earned:
            best = evidence
            span = _write_numbers(tables, len(node.targets), out)
        for k in range(len(present)):
            tables.categories[present[k]].weight = 0.0
    return span, best.earned / best.explained


@helper
def _add_up(tables: Cells, node: Node, label: int, random: Array) -> int:
    """Total each category's cells for one class. List the categories present, and count them."""
    n_present = 0
    for at in range(len(node.targets)):
        cell = tables.cells[at]
        if cell.code == GAP:
            continue
        category = tables.categories[cell.code]
        if category.weight == 0:
            tables.present[n_present] = cell.code
            n_present += 1
            put(tables.categories, cell.code, (0.0, 0.0, 0.0, 0.0))
        target = node.targets[at]
        category.weight += target.weight
        if label == AT_RANDOM:
            category.amount = uniform(random) * category.weight
        else:
            is_member = 1.0 if target.label == label else 0.0
            factor = (is_member - node.classes[label].share) ** 2  # From amounts to a, squared.
            category.amount += is_member * target.amount
            category.squares += factor * cell.squares
            category.fourths += factor * factor * cell.fourths
    return n_present


@helper
def _evidence(tables: Cells, node: Node, present: Array, label: int, is_exempt: bool) -> Evidence:
    low = np.inf
    high = -np.inf
    explained = with_itself = variance = 0.0
    for k in range(len(present)):
        category = tables.categories[present[k]]
        mean = category.amount / category.weight
        low = min(low, mean)
        high = max(high, mean)
        explained += category.weight * ((mean - node.classes[label].share) / node.radius) ** 2
        with_itself += category.squares / category.weight
        variance += 2 * (category.squares**2 - category.fourths) / category.weight**2
    if low == high:
        return Evidence(explained, 0.0)
    if is_exempt:
        return Evidence(explained, explained)
    agreement = explained - with_itself
    # The last term is for rounding, which would let categories of one row each earn a little.
    return Evidence(explained, agreement - np.sqrt(max(variance, 0.0)) - 1e-9 * explained)


@helper
def _write_numbers(tables: Cells, n_cells: int, out: Array) -> Span:
    low = np.inf
    high = -np.inf
    for at in range(n_cells):
        out[at] = np.nan
        if tables.cells[at].code != GAP:
            category = tables.categories[tables.cells[at].code]
            out[at] = category.amount / category.weight
            low = min(low, out[at])
            high = max(high, out[at])
    return Span(low, high)


@helper
def mark_subset(tables: Cells, node: Node, numbers: Array, cut: Cut, n_codes: int) -> Cut:
    """Turn a cut on the cells' numbers into a set of categories, marked in ``goes_right``.

    The cut returned is on values that are 1 inside the set and 0 outside. The set is the lighter
    side, so that categories which the node never saw join the majority.
    """
    weight_above = weight_below = 0.0
    for at in range(len(node.targets)):
        weight_above += node.targets[at].weight * (numbers[at] > cut.threshold)
        weight_below += node.targets[at].weight * (numbers[at] <= cut.threshold)
    swap = weight_above > weight_below > 0 or weight_above == 0
    tables.goes_right[:n_codes] = False
    for at in range(len(node.targets)):
        if tables.cells[at].code != GAP:
            tables.goes_right[tables.cells[at].code] = (numbers[at] > cut.threshold) != swap
    missing_side = cut.missing_side
    if swap and missing_side != NO_GAPS:
        missing_side = 1 - missing_side
    return Cut(cut.score, 0.5, missing_side)


@helper
def codes_to_sides(goes_right: Array, codes: Array, n_rows: int) -> None:
    """Replace the codes in the set by 1 and the others by 0. Gaps stay."""
    for i in range(n_rows):
        if not np.isnan(codes[i]):
            codes[i] = goes_right[unsigned(int(codes[i]))]
