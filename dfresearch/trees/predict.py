"""Sending rows down trees.

One row's way down one tree is a *descent*. Alone, it waits for memory at every node. So up to 64
descents are under way, each in a *lane*, and they take one step in turn while their reads overlap::

    lane      0         1         2
    node     17   ->   ~4   ->    9       Lane 1 has reached leaf 4. It writes that down,
    row       0         1         2       and a new descent takes its place.

Descents start tree by tree within a block of rows, so that the block stays in the cache.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .. import checks
from ..threads import map_table, slices
from . import masks
from .compile import ONE, Array, helper, kernel, put, record, signed, unsigned
from .masks import GROUP, bisect, lowest_bit, prefetch, without_lowest
from .storage import LEFT, MISSING_GOES_RIGHT, RIGHT, SHARED_SUBSET, SUBSET, SUM, Terms, Trees

NARROW = 64  # A block of rows with this few features stays in the cache unaided.

LANE = record(
    node=np.int64,  # Where the descent stands; ~leaf once it is over.
    row_start=np.int64,  # Where its row begins in the flattened X.
    answer=np.uint64,  # Its place in the flattened (trees, rows) result.
)


class Descent(NamedTuple):
    """The next descent to start, and the block of rows that it is in."""

    tree: int
    row: int
    block_start: int
    block_stop: int


@kernel
def walk(
    roots: Array, nodes: Array, parts: tuple, X: Array, block_size: int, lanes: Array, leaves: Array
) -> None:
    """Replace each entry of ``leaves`` that is not -1 by the leaf reached. Both tables are flat."""
    terms = Terms(*parts)  # numba takes a plain tuple half a microsecond sooner than a named one.
    n_rows = len(leaves) // len(roots)
    n_features = len(X) // max(n_rows, 1)
    descent = Descent(0, 0, 0, min(block_size, n_rows))
    n_busy = 0
    while descent.row < n_rows or n_busy:
        while descent.row < n_rows and n_busy < len(lanes):
            answer = unsigned(descent.tree * n_rows + descent.row)
            if leaves[answer] >= 0:
                node = signed(roots[unsigned(descent.tree)])
                row_start = descent.row * n_features
                while len(lanes) == 1 and node >= 0:  # The plain descent, for comparison.
                    node = _step(nodes, terms, X, row_start, node)
                leaves[answer] = ~node  # Right if the descent is over, and overwritten if not.
                lane = lanes[unsigned(n_busy)]
                lane.node = node
                lane.row_start = row_start
                lane.answer = answer
                n_busy += 1 if node >= 0 else 0
            descent = _after(descent, len(roots), n_rows, block_size)
        if n_features > NARROW:
            for k in range(n_busy):
                prefetch(X, lanes[k].row_start + nodes[unsigned(lanes[k].node)]["feature"])
        finished = _advance(nodes, terms, X, lanes, n_busy)
        n_busy = _retire(lanes, n_busy, finished, leaves)


@helper
def _after(descent: Descent, n_trees: int, n_rows: int, block_size: int) -> Descent:
    """Go on to the block's next row, or else to its next tree, or else to the next block."""
    tree, row, block_start, block_stop = descent
    if row + 1 < block_stop:
        return Descent(tree, row + 1, block_start, block_stop)
    if tree + 1 < n_trees:
        return Descent(tree + 1, block_start, block_start, block_stop)
    return Descent(0, block_stop, block_stop, min(block_stop + block_size, n_rows))


@helper
def _advance(nodes: Array, terms: Terms, X: Array, lanes: Array, n_busy: int) -> int:
    """Take a step in each lane. Give a mask of those now at a leaf, the last lane lowest."""
    finished = 0
    if len(terms.index) == 0:  # Every question is about one column, and all fits in registers.
        for k in range(n_busy):
            lane = lanes[k]
            node = nodes[unsigned(lane.node)]
            child = _child(node, X[unsigned(lane.row_start + node["feature"])])
            lane.node = child
            finished = 2 * finished + signed(child < 0)
    else:
        for k in range(n_busy):
            lane = lanes[k]
            child = _step(nodes, terms, X, lane.row_start, lane.node)
            lane.node = child
            prefetch(nodes, max(child, 0))
            finished = 2 * finished + signed(child < 0)
    return finished


@helper
def _retire(lanes: Array, n_busy: int, finished: int, leaves: Array) -> int:
    """Write down the finished lanes' leaves, close the gaps, and count the lanes still busy."""
    last = unsigned(n_busy - 1)
    while finished:
        k = last - lowest_bit(finished)
        leaf = ~lanes[k].node
        answer = lanes[k].answer
        n_busy -= 1
        filler = lanes[unsigned(n_busy)]
        put(lanes, k, (filler.node, filler.row_start, filler.answer))
        leaves[answer] = leaf
        finished = without_lowest(finished)
    return n_busy


@helper
def _step(nodes: Array, terms: Terms, X: Array, row_start: int, at: int) -> int:
    """Give the child of node ``at`` for the row that begins at ``X[row_start]``."""
    node = nodes[unsigned(at)]
    row = unsigned(row_start)
    if node["feature"] >= 0:
        value = np.float64(X[row + unsigned(node["feature"])])
    else:
        if node["feature"] == SUM:
            first, stop = _entries(terms, at)
            value = np.float64(0.0)
            while first < stop:
                value += terms.value[first] * X[row + terms.index[first]]
                first += ONE
        else:
            first, stop = _entries(terms, _row_of_set(node, at))
            code = np.float64(X[row + terms.index[first]])
            if not np.isnan(code):
                return node["child"][unsigned(has_code(terms.value, first, stop, code))]
            value = code
    return _child(node, value)


@helper
def _row_of_set(node: np.void, at: int) -> int:
    """Give the row of terms that has the categories of a node, whose number is ``at``."""
    return signed(node["threshold"]) if node["feature"] == SHARED_SUBSET else signed(at)


@helper
def _entries(terms: Terms, row: int) -> tuple[int, int]:
    return unsigned(terms.start[unsigned(row)]), unsigned(terms.start[unsigned(row) + ONE])


@helper
def has_code(codes: Array, first: int, stop: int, code: float) -> bool:
    return codes[bisect(codes, first, stop, code)] == code


@helper
def _child(node: np.void, value: float) -> int:
    if value != value:  # NaN
        return node["child"][node["sides"] & MISSING_GOES_RIGHT]
    return node["child"][unsigned(value > node["threshold"])]


# Sending many rows down a tree together, a layer at a time.
#
# Each node has a slice of rows. It adds those that go left to one list and the rest to another,
# and what it added are its children's slices:
#
#                                  lefts          rights
#     node 0 has 0 1 2 3 4 5       [ 1  4 ]       [ 0  2  3  5 ]      Its children are 1 and 2.
#     nodes 1 and 2                [ 4 | 3  5 ]   [ 1 | 0  2 ]
#
# A question is then read once for all its rows, and asked of eight at a time, as `masks.py` draws.
# That beats the lanes of `walk` unless the rows are far fewer than the leaves.

SLICE = record(node=np.int32, start=np.int32, stop=np.int32)


class Cursor(NamedTuple):
    """The rest of a node's slice, and the ends of the two lists. All are places in one array."""

    start: int
    stop: int
    left: int
    right: int


@kernel
def route_together(
    forest: tuple, columns: Array, rows: Array, layers: Array, leaves: Array, sums: Array
) -> None:
    """Replace each entry of ``leaves`` (trees, rows) that is not -1 by the leaf reached.

    If ``leaves`` is empty, add the leaves' values to ``sums`` (rows, outputs) instead. ``columns``
    is the transposed table. ``layers`` has room for the SLICEs of two layers, and ``rows`` for
    their four lists with a spare GROUP each. Spares are read too, so ``rows`` must start as zeros.
    """
    roots, nodes, terms, values = forest
    n_rows = columns.shape[1]
    for tree in range(len(roots)):
        n_asked = 0
        for row in range(n_rows):
            rows[unsigned(n_asked)] = row
            n_asked += len(leaves) == 0 or leaves[tree, row] >= 0
        turn = 0
        n_slices = _add_slice(layers[turn], 0, roots[tree], 0, n_asked)
        while n_slices:
            layer = layers[turn, :n_slices]
            turn = 1 - turn
            below = layers[turn]
            left = 2 * turn * (n_rows + GROUP)
            right = left + n_rows + GROUP
            n_slices = 0
            for k in range(len(layer)):
                at, start, stop = layer[k].node, signed(layer[k].start), signed(layer[k].stop)
                if at >= 0:
                    ends = _part(nodes, terms, at, columns, rows, Cursor(start, stop, left, right))
                    child = nodes[unsigned(at)]["child"]
                    prefetch(nodes, child[LEFT])
                    prefetch(nodes, child[RIGHT])
                    n_slices = _add_slice(below, n_slices, child[LEFT], left, ends.left)
                    n_slices = _add_slice(below, n_slices, child[RIGHT], right, ends.right)
                    left, right = ends.left, ends.right
                elif len(leaves):
                    for i in range(unsigned(start), unsigned(stop)):
                        leaves[tree, rows[i]] = ~at
                else:
                    leaf = unsigned(~at)
                    for entry in range(values.start[leaf], values.start[leaf + ONE]):
                        output, value = values.index[entry], values.value[entry]
                        for i in range(unsigned(start), unsigned(stop)):
                            sums[rows[i], output] += value


@helper
def _add_slice(layer: Array, n_slices: int, node: int, start: int, stop: int) -> int:
    """Add a slice to a layer, unless it is empty; give the new count."""
    put(layer, unsigned(n_slices), (node, start, stop))
    return n_slices + (start < stop)


@helper
def _part(
    nodes: Array, terms: Terms, at: int, columns: Array, rows: Array, cursor: Cursor
) -> Cursor:
    """Ask a node's question of its rows. One loop for all kinds would not fit in registers."""
    node = nodes[unsigned(at)]
    threshold, sides = node["threshold"], node["sides"]
    if node["feature"] >= 0:
        column = columns[unsigned(node["feature"])]
        while cursor.start < cursor.stop:
            x = masks.gather(column, rows, cursor.start)
            cursor = _send(rows, cursor, masks.exceeding(x, threshold), masks.missing(x), sides)
        return cursor

    if node["feature"] == SUM:
        first, stop = _entries(terms, at)
        while cursor.start < cursor.stop:
            x = masks.zeros()
            for term in range(first, stop):
                part = masks.gather(columns[terms.index[term]], rows, cursor.start)
                x = masks.add_product(x, terms.value[term], part)
            cursor = _send(rows, cursor, masks.exceeding(x, threshold), masks.missing(x), sides)
        return cursor

    first, stop = _entries(terms, _row_of_set(node, at))
    column = columns[terms.index[first]]
    members = 0
    for term in range(first, stop):
        members |= 1 << int(min(terms.value[term], masks.LAST_BIT))
    while cursor.start < cursor.stop:
        x = masks.gather(column, rows, cursor.start)
        inside = masks.among(x, members)
        if members >> masks.LAST_BIT:  # Large codes do not fit into a mask.
            inside = 0
            for k in range(min(cursor.stop - cursor.start, GROUP)):
                code = column[rows[cursor.start + k]]
                inside |= signed(has_code(terms.value, first, stop, code)) << k
        cursor = _send(rows, cursor, inside, masks.missing(x), sides)
    return cursor


@helper
def _send(rows: Array, cursor: Cursor, yes: int, gaps: int, sides: int) -> Cursor:
    """Add the next group of rows to the two lists, by the masks of its answers."""
    present = (1 << min(cursor.stop - cursor.start, GROUP)) - 1
    goes_right = yes | gaps & -signed(sides & MISSING_GOES_RIGHT)
    left = masks.compress(rows, cursor.start, present & ~goes_right, cursor.left)
    right = masks.compress(rows, cursor.start, present & goes_right, cursor.right)
    return Cursor(cursor.start + GROUP, cursor.stop, left, right)


# The trees' votes on some rows, kept as the leaves that those rows reached.
#
# With the leaves of the tree in `storage.py`, and a second tree that abstains on row 1:
#
#     leaves    row 0  row 1          dense()[row 0]   tree 0  tree 1
#     tree 0      2      0                  class 0     .25     ...
#     tree 1      4     -1                  class 1     .75     ...
#
# That takes one number for each row and tree, however many classes there are.


@dataclass(frozen=True, eq=False)
class Votes:
    leaves: Array  # (trees, rows) int32; -1 where a tree abstains
    values: Terms  # one row per leaf
    n_outputs: int

    @classmethod
    def from_dense(cls, votes: Array) -> "Votes":
        """Give each of the (rows, outputs, trees) votes a leaf of its own."""
        n_rows, n_outputs, n_trees = votes.shape
        leaves = np.arange(n_trees * n_rows, dtype=np.int32).reshape(n_trees, n_rows)
        values = Terms.from_dense(votes.transpose(2, 0, 1).reshape(-1, n_outputs))
        return cls(leaves, values, n_outputs)

    @property
    def n_trees(self) -> int:
        return len(self.leaves)

    def __len__(self) -> int:
        return self.leaves.shape[1]

    def __getitem__(self, rows: Any) -> "Votes":
        return replace(self, leaves=np.ascontiguousarray(self.leaves[:, rows]))

    def mean(self, weights: Array | None = None) -> Array:
        """Average the trees that vote, by (trees,) weights; shape (rows, outputs), NaN if none."""
        n_trees, n_rows = self.leaves.shape
        weights = np.empty(0) if weights is None else np.array(weights, np.float64)
        if len(weights) not in (0, n_trees):
            raise ValueError(f"Got {len(weights)} weights for {n_trees} trees.")
        out = np.zeros((n_rows, self.n_outputs))
        # The slice is a plain tuple, which numba takes sooner than a named one.
        _average(self.leaves, self.values[:], weights, np.zeros(n_rows), out)
        return out

    def dense(self, dtype: Any = np.float64) -> Array:
        """Give each tree's vote, zero where it abstains; shape (rows, outputs, trees)."""
        out = np.zeros((len(self), self.n_outputs, self.n_trees), dtype)
        _spread(self.leaves, *self.values, out)
        return out

    def chunks(self) -> list[slice]:
        """Cut the rows into parts whose dense votes take a few megabytes."""
        return slices(len(self), max(1, 2**21 // (self.n_outputs * self.n_trees)))


@kernel
def _average(leaves: Array, values: tuple, weights: Array, totals: Array, out: Array) -> None:
    """Average the leaves' values into ``out``, always in the order of the trees."""
    start, output, value = values
    for tree in range(len(leaves)):
        weight = weights[tree] if len(weights) else 1.0
        for row in range(len(out)):
            if leaves[tree, row] < 0:
                continue
            totals[row] += weight
            leaf = unsigned(leaves[tree, row])
            entry = unsigned(start[leaf])
            stop = unsigned(start[leaf + ONE])
            while entry < stop:  # A `for` would be vectorised, which is slow for one entry.
                out[row, output[entry]] += weight * value[entry]
                entry += ONE
    for row in range(len(out)):
        for column in range(out.shape[1]):
            out[row, column] /= totals[row]


@kernel
def _spread(leaves: Array, start: Array, output: Array, value: Array, out: Array) -> None:
    """Write the leaves' values into ``out`` of shape (rows, outputs, trees)."""
    for row in range(len(out)):
        for tree in range(len(leaves)):
            leaf = leaves[tree, row]
            if leaf >= 0:
                for entry in range(start[leaf], start[leaf + 1]):
                    out[row, output[entry], tree] = value[entry]


BLOCK_BYTES = 2**17  # A block of rows this large stays in the cache while every tree reads it.
MANY_ROWS = 512  # From here on, `route_together` can beat `walk`...
WIDE = 2048  # ...unless a row has more bytes than this: the columns would not stay in the cache.
MOST_ROWS = 2**14  # That go together. A ROW must be able to count them.


def collect_votes(trees: Trees, X: Array, abstain: Array | None = None) -> Votes:
    """Send the rows of ``X`` down each tree, except where ``abstain`` (trees, rows) is set."""
    shape = (len(trees.roots), len(X))
    if X.shape[1] != trees.n_features or (abstain is not None and abstain.shape != shape):
        raise ValueError(f"These trees read {trees.n_features} columns; got {X.shape}.")
    leaves = np.zeros(shape, np.int32) if abstain is None else -abstain.astype(np.int32, "C")
    if _suits_partitioning(trees, X):
        for block in slices(len(X), MOST_ROWS):
            own = np.ascontiguousarray(leaves[:, block])
            _route(trees, X[block], own, np.empty((0, 0)))
            leaves[:, block] = own
    else:
        size = max(64, BLOCK_BYTES // (X.shape[1] * X.itemsize)) if trees.row_blocks else 1
        lanes = np.empty(trees.lanes, LANE)
        # Flat arrays are all of one type to numba, whatever their shape and strides were.
        walk(trees.roots, trees.nodes, trees.terms[:], X.ravel(), size, lanes, leaves.ravel())
    return Votes(leaves, trees.values, trees.n_outputs)


def find_leaves(trees: Trees, X: Array, n_jobs: int | None) -> Array:
    """Give the (rows, trees) leaves reached, numbered through the whole forest."""
    return map_table(lambda part: collect_votes(trees, part).leaves.T, X, n_jobs)


def mean_vote(trees: Trees, X: Array) -> Array:
    """Give ``collect_votes(trees, X).mean()``, without listing the leaves of many rows."""
    if not _suits_partitioning(trees, X):
        return collect_votes(trees, X).mean()
    sums = np.zeros((len(X), trees.n_outputs))
    for block in slices(len(X), MOST_ROWS):
        _route(trees, X[block], np.empty((0, 0), np.int32), sums[block])
    return np.divide(sums, len(trees.roots), out=sums)


def _route(trees: Trees, X: Array, leaves: Array, sums: Array) -> None:
    rows = np.zeros(4 * (len(X) + GROUP), masks.ROW)
    layers = np.empty((2, len(X) + 1), SLICE)
    forest = trees.roots, trees.nodes, trees.terms, trees.values
    route_together(forest, X.T.copy(), rows, layers, leaves, sums)


def _suits_partitioning(trees: Trees, X: Array) -> bool:
    if len(X) < MANY_ROWS or not trees.row_blocks or X.shape[1] != trees.n_features:
        return False
    nodes_a_row = 16 if len(trees.terms.index) else 2  # `walk` is slow at sums and categories.
    most_nodes = nodes_a_row * min(len(X), MOST_ROWS) * len(trees.roots)
    most_columns = min(8 * len(trees.roots), WIDE / X.itemsize)  # That are worth transposing.
    return len(trees.nodes) <= most_nodes and X.shape[1] <= most_columns


def describe(trees: Trees, tree: int, schema: Any) -> pd.DataFrame:
    """List one tree's nodes, depth first and "yes" before "no", in the words of a `Schema`."""
    checks.count("tree", tree, 0, len(trees.roots) - 1)
    first_leaf = trees.first_leaves()[tree]
    table: list[dict[str, Any]] = []
    stack: list[tuple[int, int, dict[str, Any], list[str]]] = [(trees.roots[tree], 0, {}, [])]
    while stack:
        at, depth, parent, answers = stack.pop()
        parent.update(dict.fromkeys(answers, len(table)))
        row = {"depth": depth, "question": "", "yes": -1, "no": -1, "missing": -1}
        row |= {"features": (), "weights": (), "threshold": np.nan, "leaf": -1, "value": None}
        table.append(row)
        if at < 0:
            value = Votes(np.array([[~at]], np.int32), trees.values, trees.n_outputs).mean()[0]
            row |= {"leaf": ~at - first_leaf, "value": value}
            continue
        node = trees.nodes[at]
        row |= _question(trees, at, schema)
        yes = int(node["feature"] <= SUBSET)
        for side, answer in ((1 - yes, "no"), (yes, "yes")):
            takes_gaps = side == node["sides"] & MISSING_GOES_RIGHT
            answers = [answer, "missing"] if takes_gaps else [answer]
            stack.append((node["child"][side], depth + 1, row, answers))
    return pd.DataFrame(table)


def _question(trees: Trees, at: int, schema: Any) -> dict[str, Any]:
    names, categories = schema.names, schema.categories
    feature, threshold = trees.nodes[at]["feature"], float(trees.nodes[at]["threshold"])
    index, value = [int(feature)], [1.0]
    if feature < 0:
        terms = trees.terms_of(np.array([at]))
        index, value = terms.index.tolist(), terms.value.tolist()
    words = [f"x{j}" if names is None else str(names[j]) for j in index]
    if feature <= SUBSET:
        members = ", ".join(sorted(str(categories[index[0]][int(code)]) for code in value))
        return {"question": f"{words[0]} in {{{members}}}", "features": (index[0],)}
    parts = [word if w == 1 else f"{w:.3g} {word}" for w, word in zip(value, words, strict=True)]
    question = f"{' + '.join(parts).replace('+ -', '- ')} ≤ {threshold:.6g}"
    if feature in categories:  # Ordered levels, of which the codes are the ranks.
        last = np.clip(np.floor(threshold), 0, len(categories[feature]) - 1)
        question = f"{words[0]} ≤ {categories[feature][int(last)]}"
    elif feature in schema.times:
        question = f"{words[0]} ≤ {pd.Series(schema.decode(feature, np.array([threshold])))[0]}"
    features, weights = tuple(index), tuple(value)
    return {"question": question, "features": features, "weights": weights, "threshold": threshold}


# Shapley values of trees whose questions each read one column.

# From a node, which asks about a column, to a child that took this share of its training weight.
STEP = record(parent=np.int64, column=np.int64, share=np.float64)


class ShapleyBuffers(NamedTuple):
    """For the distinct columns on one leaf's path, and for some rows."""

    column: Array  # (columns,)
    share: Array  # (columns,) of the training weight that its questions send along the path
    follows: Array  # (columns, rows) 1 if they all send the row along it, and otherwise 0
    integral: Array  # (columns, rows)
    product: Array  # (rows,)


@kernel
def mark_steps(nodes: Array, terms: Terms, children: Array, X: Array, takes: Array) -> None:
    """Tell which rows of the flattened ``X`` would step from each node to each of its children."""
    n_rows = takes.shape[1]
    n_features = len(X) // n_rows
    for at in range(len(nodes)):
        for row in range(n_rows):
            goes_right = _step(nodes, terms, X, row * n_features, at) == nodes[at]["child"][RIGHT]
            takes[children[at, LEFT], row] = not goes_right
            takes[children[at, RIGHT], row] = goes_right


@kernel
def add_shapley_values(
    steps: Array, takes: Array, values: Terms, rules: Array, buffers: ShapleyBuffers, out: Array
) -> None:
    """Add each leaf's part in the Shapley values to ``out``, of shape (features, outputs, rows).

    ``steps`` has the `STEP` into each node and then into each leaf, and ``takes`` (steps, rows)
    tells who would take it. ``rules[m, :m]`` are the points and weights of a quadrature on [0, 1].

    Let each column be known with probability t. A row then reaches a leaf with probability
    ``product = prod(share + t * (follows - share))``, over the columns on its path. A column's part
    is the leaf's value times the integral over t of ``product``, with that column's factor replaced
    by ``follows - share``. For n columns this has degree n - 1, so n / 2 points are exact.
    """
    column, share, follows, integral, product = buffers
    n_leaves, n_rows = len(values.start) - 1, len(product)
    for leaf in range(n_leaves):
        n = _read_path(steps, takes, len(steps) - n_leaves + leaf, buffers)
        n_points = (n + 1) // 2
        for point in range(n_points):
            t = rules[n_points, point, 0]
            product[:] = rules[n_points, point, 1]
            for k in range(n):
                unknown = share[k] * (1 - t)
                for row in range(n_rows):
                    product[row] *= unknown + t * follows[k, row]
            for k in range(n):
                if_not = -1 / (1 - t)
                if_so = (1 - share[k]) / (share[k] * (1 - t) + t)
                for row in range(n_rows):
                    integral[k, row] += product[row] * (if_so if follows[k, row] else if_not)
        for entry in range(values.start[leaf], values.start[leaf + 1]):
            for k in range(n):
                total, value = out[column[k], values.index[entry]], values.value[entry]
                for row in range(n_rows):
                    total[row] += value * integral[k, row]


@helper
def _read_path(steps: Array, takes: Array, at: int, buffers: ShapleyBuffers) -> int:
    """Climb from a leaf to its root, fill the buffers, and count the distinct columns."""
    column, share, follows, integral, _ = buffers
    n = 0
    while steps[at].parent >= 0:
        column[n] = steps[at].column
        k = 0
        while column[k] != column[n]:
            k += 1
        if k == n:
            share[k] = 1
            follows[k] = 1
            integral[k] = 0
            n += 1
        share[k] *= steps[at].share
        for row in range(takes.shape[1]):
            follows[k, row] *= takes[at, row]
        at = steps[at].parent
    return n
