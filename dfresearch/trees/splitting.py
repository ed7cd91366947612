"""Choosing a node's split: draw candidates, cut each one, and keep the best."""

from typing import NamedTuple

import numpy as np

from .categories import Cells, mark_subset, merge_rows, number_cells
from .columns import BYTE, Columns, Span, read_column
from .compile import ONE, Array, Buffers, helper, signed, unsigned
from .impurity import NO_SCORE, Node, NodeBuffers
from .masks import VECTOR, WORD, above, all_of, lowest_bit, without_lowest
from .projections import Pool, Sampler, count_attempts, draw_candidate
from .storage import MISSING_GOES_RIGHT, RIGHT, RIGHT_IS_HEAVIER
from .thresholds import NO_GAPS, UNDECIDED, Cut, Search, best_cut, cut_by_codes, random_cut

CONSTANT = Cut(-np.inf, 0.0, NO_GAPS)  # Of a candidate that has one value on all the node's rows.


class Workspace(Buffers):
    """The columns, and the buffers that one thread uses again at every node."""

    def __init__(self, columns: Columns, sampler: Sampler, n_rows: int, n_outputs: int) -> None:
        self.columns = columns
        self.pool = Pool(sampler, columns.n_features)
        self.node = NodeBuffers(n_rows, n_outputs)
        self.search = Search(n_rows, n_outputs)
        self.tables = Cells(n_rows, columns.n_categories.max(), n_outputs)
        # These have two rows: one for the best candidate so far, and one for that on trial.
        self.features = np.empty((2, sampler.max_terms), np.int64)
        self.weights = np.empty((2, sampler.max_terms))
        self.values = np.empty((2, n_rows + VECTOR))  # The projection of each of the node's rows.
        # For each column, where the rows of the last node in which it was constant end. Growth is
        # depth first, so a node that starts before that is a descendant, and need not read it.
        self.constant_until = np.empty(columns.n_features, np.int64)


class Candidate(NamedTuple):
    """A projection, in one row of the workspace's buffers."""

    features: Array  # (terms,)
    weights: Array  # (terms,)
    values: Array  # (rows + VECTOR,)


@helper
def find_split(
    sampler: Sampler, work: Workspace, node: Node, rows: Array, start: int
) -> tuple[Candidate, Cut]:
    """Try candidates until enough were drawn and one is valid, or until one is perfect.

    ``rows`` are the node's rows, which begin at ``start`` among those of the tree. The cut's
    score is NO_SCORE if the node cannot be split.
    """
    perfect = node.impurity / node.weight * (1 - 1e-12)  # The score of two pure children.
    best = Cut(NO_SCORE, 0.0, NO_GAPS)
    best_size = 0
    best_is_read = True
    trial = 1  # The row of the buffers that is free. The other holds the best candidate.
    for attempt in range(count_attempts(sampler, work.pool)):
        has_enough = best.score != NO_SCORE and attempt >= sampler.n_candidates
        if has_enough or best.score >= perfect:
            break
        features = work.features[trial]
        weights = work.weights[trial]
        size = draw_candidate(sampler, work.pool, attempt, features, weights)
        if size == 1:
            weights[0] = 1.0  # The weight of a lone column changes no split.
        varies = False
        for k in range(size):
            varies |= start >= work.constant_until[features[k]]
        if not varies:
            continue

        # A column of byte codes can often be searched without reading its values.
        cut = UNDECIDED
        if size == 1 and not sampler.random_threshold:
            cut = cut_by_codes(work.columns, features[0], rows, work.search, node, best.score)
        is_read = np.isnan(cut.score)
        if is_read:
            candidate = Candidate(features[:size], weights[:size], work.values[trial])
            cut = _cut_by_values(sampler, work, node, rows, candidate, best.score)
            is_read = work.columns.n_categories[features[0]] == 0  # Numbers replace their codes.

        if cut.score > best.score:
            best = cut
            best_size = size
            best_is_read = is_read
            trial = 1 - trial
        elif cut.score == CONSTANT.score and size == 1:
            work.constant_until[features[0]] = start + len(rows)

    winner = 1 - trial
    features = work.features[winner][:best_size]
    weights = work.weights[winner][:best_size]
    candidate = Candidate(features, weights, work.values[winner])
    if not best_is_read:
        _project(work.columns, candidate, rows)
    return candidate, best


@helper
def _project(columns: Columns, candidate: Candidate, rows: Array) -> Span:
    """Fill in the candidate's values, and give their span."""
    span = Span(0.0, 0.0)
    for k in range(len(candidate.features)):
        feature = candidate.features[k]
        span = read_column(columns, feature, rows, candidate.weights[k], k > 0, candidate.values)
    return span


@helper
def _cut_by_values(
    sampler: Sampler, work: Workspace, node: Node, rows: Array, trial: Candidate, best: float
) -> Cut:
    """Read a candidate's values and cut them. That counts only if its score is above ``best``."""
    columns, tables, random = work.columns, work.tables, work.pool.random
    features, weights, values = trial
    may_have_gaps = False
    whole = True  # Are all the values integers?
    for k in range(len(features)):
        may_have_gaps |= columns.has_missing[features[k]]
        whole &= (columns.kind[features[k]] == BYTE) & (abs(weights[k]) == 1)
    span = _project(columns, trial, rows)
    n_gaps = 0
    for i in range(len(rows) if may_have_gaps else 0):
        n_gaps += np.isnan(values[i])
    if n_gaps == len(rows) or (span.low == span.high and n_gaps == 0):
        return CONSTANT

    earned = 1.0  # The share of its gain that counts.
    n_categories = columns.n_categories[features[0]]
    if n_categories:
        node = merge_rows(tables, node, values)
        at_random = sampler.random_threshold
        span, earned = number_cells(tables, node, len(rows), at_random, random, values)
        whole = False

    to_beat = NO_SCORE if best == NO_SCORE else best / earned
    if sampler.random_threshold:
        cut = random_cut(work.search, node, values, span, n_gaps > 0, random)
    else:
        cut = best_cut(work.search, node, values, span, n_gaps > 0, whole, to_beat)
    score = cut.score * earned if cut.score > to_beat else best
    if n_categories and score > best:
        cut = mark_subset(tables, node, values, cut, n_categories)
    return Cut(score, cut.threshold, cut.missing_side)


# Carrying a split out: parting a node's rows, and settling its threshold.
#
# Both sides keep their order, so a node always reads its columns from front to back:
#
#     rows      [  2    5    7    8   11 ]         cut at 0.9
#     values    [ 1.4  0.3  2.0  0.8  0.1]
#     become    [  5    8   11 |  2    7 ]         last_left 0.8, first_right 1.4, threshold 1.1


class Sides(NamedTuple):
    n_left: int
    right_weight: float
    last_left: float  # The greatest value that went left.
    first_right: float  # The least that went right.


@helper
def partition(node: Node, rows: Array, values: Array, cut: Cut, spare: Array) -> Sides:
    """Move the rows that go left to the front of ``rows``.

    This is ``rows[values > threshold]`` and its complement, for WORD rows at a time: ``left`` and
    ``right`` have one bit for each of those rows.
    """
    n_left = n_right = unsigned(0)
    right_weight = 0.0
    last_left = -np.inf
    first_right = np.inf
    for first in range(0, len(rows), WORD):
        present = all_of(first, len(rows))
        right = above(values, first, len(rows), 1.0, cut.threshold)
        if cut.missing_side == RIGHT:
            right |= present & ~above(values, first, len(rows), 1.0, -np.inf)
        left = present & ~right
        while right:
            i = unsigned(first) + lowest_bit(right)
            first_right = values[i] if values[i] < first_right else first_right
            right_weight += node.targets[i].weight
            spare[n_right] = rows[i]
            n_right += ONE
            right = without_lowest(right)
        while left:
            i = unsigned(first) + lowest_bit(left)
            last_left = values[i] if values[i] > last_left else last_left
            rows[n_left] = rows[i]
            n_left += ONE
            left = without_lowest(left)
    for k in range(n_right):
        rows[n_left + unsigned(k)] = spare[k]
    return Sides(signed(n_left), right_weight, last_left, first_right)


@helper
def settle_threshold(cut: Cut, sides: Sides, keep: bool) -> float:
    """Give the threshold to store: halfway between the sides, unless the cut's is to be kept."""
    lower = sides.last_left
    upper = sides.first_right
    threshold = cut.threshold if keep else 0.5 * lower + 0.5 * upper
    if not lower <= threshold < upper and upper < np.inf:  # Neighbouring floats have no middle.
        threshold = lower
    rounded = np.float64(np.float32(threshold))
    if lower <= rounded < upper:  # Packing can then halve its size without loss.
        return rounded
    return threshold


@helper
def choose_sides(node: Node, cut: Cut, sides: Sides) -> int:
    """Give a node's ``sides``. If it met no NaN, later ones will follow the majority."""
    right_is_heavier = 2 * sides.right_weight > node.weight
    met_none = cut.missing_side == NO_GAPS
    missing_goes_right = right_is_heavier if met_none else cut.missing_side == RIGHT
    return RIGHT_IS_HEAVIER * right_is_heavier + MISSING_GOES_RIGHT * missing_goes_right
