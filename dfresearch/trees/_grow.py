"""Growing one tree.

The rows of every node are a slice of one array, which each split partitions in place::

    rows:  [ finished leaves | current node | right siblings that wait on the stack ]
                             ^start         ^stop
"""

from typing import NamedTuple

import numpy as np

from ._bits import lowest_bit, word_above
from ._columns import Columns, read
from ._compile import announced, helper, kernel
from ._nodes import Terms
from ._projections import DENSE, Sampler
from ._search import Node, Scratch
from ._split import Candidates, find_split
from ._walk import SUBSET, SUM


class Task(NamedTuple):
    """What the trees learn, and when they stop."""

    y: np.ndarray  # (rows,) float64: class numbers or targets
    weight: np.ndarray  # (rows,) rows of weight zero are left out
    n_classes: int  # 0 for regression
    max_depth: int
    min_leaf: int


class Growing(NamedTuple):
    """Buffers for the tree being grown, large enough for a leaf per row."""

    rows: np.ndarray  # (2, rows): the partition, and scratch
    stack: np.ndarray  # (rows + 1, 4): start, stop, depth, 2 * parent + side
    classes: np.ndarray  # (2, classes): from the node's numbering to the task's, and back
    nodes: np.ndarray
    terms: Terms
    values: Terms
    importance: np.ndarray  # (features,) this tree's gains
    tally: np.ndarray  # Entries on the stack (0 between trees), nodes and leaves so far.


@announced
@kernel
def grow_tree(
    columns: Columns,
    sampler: Sampler,
    task: Task,
    counts: np.ndarray,
    state: np.ndarray,
    c: Candidates,
    s: Scratch,
    g: Growing,
    budget: int,
) -> None:
    """Grow a tree on rows taken ``counts`` times, or go on with the one that ``g`` holds.

    It pauses after about ``budget`` rows, summed over nodes, or if ``g.terms`` may be too small.
    """
    if g.tally[0] == 0:
        _plant(counts, c, s, g)
    pending, n_nodes, n_leaves = g.tally[0], g.tally[1], g.tally[2]
    room = len(g.terms.index) - max(sampler.max_terms, c.categories.shape[1])
    while pending and budget > 0 and g.terms.start[n_nodes] <= room:
        pending -= 1
        start, stop = g.stack[pending, 0], g.stack[pending, 1]
        depth, link = g.stack[pending, 2], g.stack[pending, 3]
        rows, budget = g.rows[0, start:stop], budget - (stop - start)
        node, impurity, mean = _summarise(task, counts, rows, s, g)
        score, slot, size, cut, missing_side = -1.0, 0, 0, 0.0, 0
        if impurity > 0 and depth < task.max_depth and len(rows) >= 2 * task.min_leaf:
            ceiling = impurity / node.weight * (1 - 1e-12)  # The score of two pure children.
            score, slot, size, cut, missing_side = find_split(
                columns, sampler, c, s, node, rows, start, ceiling, state
            )
        if link >= 0:
            g.nodes[link // 2]["child"][link % 2] = n_nodes if score >= 0 else ~n_leaves
        if score < 0:
            at = g.values.start[n_leaves]
            for k in range(node.n_classes):
                g.values.index[at + k] = g.classes[0, k]
                g.values.value[at + k] = s.share[k] if task.n_classes else mean
            n_leaves += 1
            g.values.start[n_leaves] = at + node.n_classes
            continue
        _credit(sampler, c.index[slot, :size], c.weight[slot], score * node.weight, g.importance)
        cut, missing_side = _write_question(
            columns, c, s, g, node, rows, n_nodes, slot, size, cut, missing_side
        )
        keep_cut = sampler.random_threshold or g.nodes[n_nodes]["feature"] == SUBSET
        n_left = _partition(s, g, node, rows, c.values[slot], n_nodes, cut, missing_side, keep_cut)
        for side in (1, 0):
            entry = g.stack[pending]
            entry[0], entry[1] = (start + n_left, stop) if side else (start, start + n_left)
            entry[2], entry[3] = depth + 1, 2 * n_nodes + side
            pending += 1
        n_nodes += 1
    g.tally[0], g.tally[1], g.tally[2] = pending, n_nodes, n_leaves


@helper
def _plant(counts: np.ndarray, c: Candidates, s: Scratch, g: Growing) -> None:
    """Forget the last tree, and put a root with all the rows drawn on the stack."""
    for j in range(len(c.order)):
        c.order[j], c.constant_until[j], g.importance[j] = j, 0, 0.0
    n = 0
    for row in range(len(counts)):
        g.rows[0, n] = row
        n += counts[row] > 0
    g.stack[0, 0], g.stack[0, 1], g.stack[0, 2], g.stack[0, 3] = 0, n, 0, -1
    g.tally[0], g.tally[1], g.tally[2], s.pivot_state[0] = 1, 0, 0, 0


@helper
def _summarise(
    task: Task, counts: np.ndarray, rows: np.ndarray, s: Scratch, g: Growing
) -> tuple[Node, float, float]:
    """Load the node's targets into ``s``; give the node, its weighted impurity and its mean."""
    n, total, n_classes = len(rows), 0.0, 0
    for i in range(n):
        s.weight[i] = s.amount[i] = task.weight[rows[i]] * counts[rows[i]]
        total += s.weight[i]
    mean = impurity = radius = share_squared = 0.0
    if task.n_classes == 0:
        origin = task.y[rows[0]]  # Centring on a row makes equal targets exactly pure.
        for i in range(n):
            mean += s.weight[i] * (task.y[rows[i]] - origin)
        mean = origin + mean / total
        for i in range(n):
            residual = task.y[rows[i]] - mean
            s.label[i], s.amount[i] = 0, s.weight[i] * residual
            impurity += s.amount[i] * residual
            radius = max(radius, abs(residual))
        n_classes, g.classes[0, 0], s.share[0], s.distance[0] = 1, 0, 0.0, 0.0
    else:
        # Deep nodes hold few of the classes, and histograms need columns only for those.
        for i in range(n):
            label = np.uint64(np.int64(task.y[rows[i]]))
            if g.classes[1, label] < 0:
                g.classes[0, n_classes], g.classes[1, label] = label, n_classes
                s.share[n_classes] = 0.0
                n_classes += 1
            s.label[i] = g.classes[1, label]
        for i in range(n if n_classes > 1 else 0):
            s.share[s.label[i]] += s.weight[i]
        for k in range(n_classes):
            g.classes[1, g.classes[0, k]] = -1
            s.share[k] = s.share[k] / total if n_classes > 1 else 1.0
            share_squared += s.share[k] * s.share[k]
        for k in range(n_classes):
            s.distance[k] = np.sqrt(max(1 - 2 * s.share[k] + share_squared, 0.0))
            radius = max(radius, s.distance[k])
        impurity = total * max(1 - share_squared, 1e-16) if n_classes > 1 else 0.0
    return Node(n, n_classes, total, share_squared, radius, task.min_leaf), impurity, mean


@helper
def _credit(
    sampler: Sampler, index: np.ndarray, weight: np.ndarray, gain: float, importance: np.ndarray
) -> None:
    """Share a split's gain among its columns, by the size of their unscaled weights."""
    total = 0.0
    for final in range(2):
        for k in range(len(index)):
            part = abs(weight[k]) * sampler.scale[index[k]] if sampler.kind == DENSE else 1.0
            if final:
                importance[index[k]] += gain * part / total
            else:
                total += part


@helper
def _write_question(
    columns: Columns,
    c: Candidates,
    s: Scratch,
    g: Growing,
    node: Node,
    rows: np.ndarray,
    at: int,
    slot: int,
    size: int,
    cut: float,
    missing_side: int,
) -> tuple[float, int]:
    """Record what node ``at`` computes; give the cut and NaN's side in terms of that value."""
    feature, values, end = c.index[slot, 0], c.values[slot], np.int64(g.terms.start[at])
    g.nodes[at]["feature"] = feature if size == 1 else SUM
    for k in range(size if size > 1 else 0):
        g.terms.index[end], g.terms.value[end] = c.index[slot, k], c.weight[slot, k]
        end += 1
    if columns.n_categories[feature]:
        # The lighter side is listed and goes right, so categories that the node never saw
        # join the majority.
        codes, listed, right, left = c.values[1 - slot], c.categories[0], 0.0, 0.0
        read(columns, feature, rows, 1.0, size > 1, codes)
        for i in range(node.n_rows):
            right += s.weight[i] * (values[i] > cut)
            left += s.weight[i] * (values[i] <= cut)
        swap = 0 < left < right or right == 0
        for code in range(columns.n_categories[feature]):
            listed[code] = 0.0
        for i in range(node.n_rows):
            if values[i] == values[i]:
                values[i] = listed[int(codes[i])] = (values[i] > cut) != swap
        for code in range(columns.n_categories[feature]):
            if listed[code]:
                g.terms.index[end], g.terms.value[end] = feature, code
                end += 1
        g.nodes[at]["feature"], cut = SUBSET, 0.5
        missing_side = 1 - missing_side if swap and missing_side >= 0 else missing_side
    g.terms.start[at + 1] = end
    return cut, missing_side


@helper
def _partition(
    s: Scratch,
    g: Growing,
    node: Node,
    rows: np.ndarray,
    values: np.ndarray,
    at: int,
    cut: float,
    missing_side: int,
    keep_cut: bool,
) -> int:
    """Move the left rows to the front, keeping their order; finish node ``at``; count them."""
    spare, n_left, n_right = g.rows[1], np.uint64(0), np.uint64(0)
    lower, upper, right_weight = -np.inf, np.inf, 0.0
    for base in range(0, len(rows), 64):
        present = ~(-2 << (min(len(rows) - base, 64) - 1))
        right = word_above(values, base, len(rows), 1.0, cut)
        if missing_side == 1:
            right |= present & ~word_above(values, base, len(rows), 1.0, -np.inf)
        left = present & ~right
        while right:
            i = np.uint64(base) + lowest_bit(right)
            spare[n_right], upper = rows[i], values[i] if values[i] < upper else upper
            right_weight += s.weight[i]
            n_right, right = n_right + np.uint64(1), right & (right - 1)
        while left:
            i = np.uint64(base) + lowest_bit(left)
            rows[n_left], lower = rows[i], values[i] if values[i] > lower else lower
            n_left, left = n_left + np.uint64(1), left & (left - 1)
    for k in range(n_right):
        rows[n_left + np.uint64(k)] = spare[k]
    threshold = cut if keep_cut else 0.5 * lower + 0.5 * upper
    if not lower <= threshold < upper and upper < np.inf:  # Neighbouring floats have no middle.
        threshold = lower
    if lower <= np.float32(threshold) < upper:  # Packing can then halve it without loss.
        threshold = np.float64(np.float32(threshold))
    heavier = int(2 * right_weight > node.weight)
    g.nodes[at]["threshold"] = threshold
    g.nodes[at]["sides"] = 2 * heavier + (heavier if missing_side < 0 else missing_side)
    return int(np.int64(n_left))
