"""The best threshold on one candidate, exactly, while sorting few rows or none.

The textbook sorts the rows by value, moves them to the right one by one, and scores each split.
Here a histogram first finds the few stretches of values in which the best threshold can lie, and
only their rows are sorted.
"""

from typing import NamedTuple

import numpy as np

from .columns import BYTE, NO_CODES, Columns, Span, read_codes, read_column
from .compile import ONE, Array, Buffers, helper, put, record, signed, subroutine, unsigned
from .impurity import Node, leaves_enough, score_one_cut, score_right_side
from .masks import VECTOR, WORD, above, all_of, count_bits, lowest_bit, vector_above, without_lowest
from .projections import below, uniform

# Sorting without branches on the data, whose mispredictions are most of a usual sort's cost.
#
# A quicksort cuts the keys into short runs. Within a run, a key's place is the number of keys above
# it, and one instruction compares it with 16 of them:
#
#     keys          3  9  4  9
#     keys above    3  0  2  0        Equal keys take successive places.
#     place         3  0  2  1

SHORT = 48  # Up to this many keys, counting beats cutting. It must not exceed WORD.

RUN = record(start=np.int64, stop=np.int64)


class Entries(Buffers):
    """A list of a node's rows, with the values by which to sort them."""

    def __init__(self, n_rows: int) -> None:
        self.keys = np.empty(n_rows + VECTOR)
        self.rows = np.empty(n_rows + VECTOR, np.uint32)  # Positions in the node.


class Sorter(Buffers):
    def __init__(self, n_rows: int) -> None:
        self.listed = Entries(n_rows)  # The input, which sorting destroys.
        self.ordered = Entries(n_rows)  # The output.
        self.spare = Entries(n_rows)
        self.runs = np.empty(n_rows + 1, RUN)  # A stack of those that are still to sort.
        self.random = np.zeros(1, np.uint64)  # For pivots, so that they change no draw of the tree.


@helper
def _append(source: Entries, first: int, mask: int, target: Entries, end: int) -> int:
    """Copy the entries that ``mask`` picks from ``first`` on to ``target``; give its new end."""
    while mask:
        i = unsigned(first) + lowest_bit(mask)
        key = source.keys[i]
        row = source.rows[i]
        target.keys[end] = key
        target.rows[end] = row
        end += ONE
        mask = without_lowest(mask)
    return end


@helper
def sort_descending(sorter: Sorter, n_listed: int) -> None:
    """Sort the first entries of ``sorter.listed`` into ``sorter.ordered``."""
    for k in range(VECTOR):
        sorter.listed.keys[n_listed + k] = -np.inf
    start = 0
    stop = n_listed
    n_runs = 0
    while True:
        while stop - start > SHORT:
            greater_stop, lesser_start = _cut(sorter, start, stop)
            put(sorter.runs, n_runs, (lesser_start, stop))
            n_runs += 1
            stop = greater_stop
        _place(sorter.listed, start, stop, sorter.spare.rows, sorter.ordered)
        if n_runs == 0:
            return
        n_runs -= 1
        start = sorter.runs[n_runs].start
        stop = sorter.runs[n_runs].stop


@helper
def _cut(sorter: Sorter, start: int, stop: int) -> tuple[int, int]:
    """Rearrange a run as [greater | equal to a pivot | lesser], and give the two borders.

    The equal keys are then in their final places, and are written to the output.
    """
    listed, ordered, spare = sorter.listed, sorter.ordered, sorter.spare
    pivot = listed.keys[start + below(sorter.random, stop - start)]
    greater_end = equal_end = unsigned(start)
    n_lesser = unsigned(0)
    for first in range(start, stop, WORD):
        greater = above(listed.keys, first, stop, 1.0, pivot)
        lesser = above(listed.keys, first, stop, -1.0, -pivot)
        equal = all_of(first, stop) & ~(greater | lesser)
        equal_end = _append(listed, first, equal, ordered, equal_end)
        n_lesser = _append(listed, first, lesser, spare, n_lesser)
        greater_end = _append(listed, first, greater, listed, greater_end)
    equal_start = signed(greater_end)
    lesser_start = stop - signed(n_lesser)
    for k in range(lesser_start - equal_start - 1, -1, -1):  # Backwards: the two may overlap.
        ordered.rows[equal_start + k] = ordered.rows[start + k]
        ordered.keys[equal_start + k] = pivot
        listed.keys[equal_start + k] = pivot
    for k in range(stop - lesser_start):
        listed.keys[lesser_start + k] = spare.keys[k]
        listed.rows[lesser_start + k] = spare.rows[k]
    return equal_start, lesser_start


@helper
def _place(listed: Entries, start: int, stop: int, places: Array, ordered: Entries) -> None:
    """Sort a short run by counting. The keys after it are all smaller, and so count for nothing."""
    free = -1  # A mask of the places not yet taken.
    for i in range(unsigned(start), unsigned(stop)):
        n_above = count_bits(vector_above(listed.keys, start, 1.0, listed.keys[i]))
        for first in range(start + VECTOR, stop, VECTOR):
            n_above += count_bits(vector_above(listed.keys, first, 1.0, listed.keys[i]))
        place = lowest_bit(free & (-1 << n_above))
        free ^= 1 << signed(place)
        places[i] = unsigned(start) + place
    for i in range(unsigned(start), unsigned(stop)):
        place = places[i]
        key = listed.keys[i]
        row = listed.rows[i]
        ordered.keys[place] = key
        ordered.rows[place] = row


# A histogram of a candidate's values, which rules out most thresholds without sorting.
#
# Rows fall into buckets of equal width, the highest values first. Running sums then give the exact
# score at each border between buckets:
#
#     values    9.1 8.7 | 7.9 7.2 6.6 | 5.8 | 3.9 3.1
#     bucket       0    |      1      |  2  |    3
#     n_right           2             5     6         8
#
# Inside a bucket, D (see `impurity.py`) follows a path of known length between two known points.
# That bounds the score there. A bucket stays *open* only if its bound beats the best score so far.

MAX_BUCKETS = 1024

# All but the last field describe the right side of the split at the bucket's lower border.
BUCKET = record(
    n_right=np.int64,
    weight=np.float64,  # R
    squares=np.float64,  # |S|^2
    dot=np.float64,  # q.S
    deviation=np.float64,  # |D|^2
    path=np.float64,  # How far D has travelled: the sum of w |y - q|.
    is_open=np.bool_,
)


class Search(Buffers):
    """One thread's histogram, and its lists of the rows to sort."""

    def __init__(self, n_rows: int, n_outputs: int) -> None:
        size = MAX_BUCKETS + 1  # One more for the lowest value.
        self.buckets = np.empty(size, BUCKET)
        self.cells = np.empty(size * n_outputs)  # Each bucket's sum of w y; later, S at its border.
        self.sums = np.empty(n_outputs)  # S, as rows move to the right.
        self.bucket_at = np.empty(n_rows, np.uint32)  # For the rows to sort, by place in the node.
        self.sorter = Sorter(n_rows)


class Border(NamedTuple):
    score: float
    bucket: int  # The last bucket on the right; -1 if no border beat the score to beat.


@helper
def clear(search: Search, n_buckets: int, n_classes: int) -> None:
    search.cells[: n_buckets * n_classes] = 0.0
    for bucket in range(n_buckets):
        search.buckets[bucket].n_right = 0
        search.buckets[bucket].weight = 0.0
        search.buckets[bucket].path = 0.0


@helper
def add_row(search: Search, node: Node, position: int, number: int) -> None:
    """Add the row at this position in the node to the bucket of this number."""
    target = node.targets[position]
    bucket = search.buckets[number]
    weight, amount = target.weight, target.amount
    n_classes = unsigned(len(node.classes))
    if n_classes == ONE:  # In regression, the weight and the path do not follow from the cells.
        search.cells[number] += amount
        bucket.weight += weight
        bucket.path += abs(amount)
    else:
        search.cells[number * n_classes + target.label] += amount
    bucket.n_right += 1


@helper
def best_border(search: Search, node: Node, n_buckets: int, best: float) -> Border:
    """Move the buckets right one by one, keeping the running sums, and try to beat ``best``."""
    sums = search.sums
    n_classes = len(node.classes)
    for k in range(n_classes):
        sums[k] = 0.0
    winner = -1
    n_right = 0
    weight = path = 0.0
    for number in range(n_buckets):
        bucket = search.buckets[number]
        squares = dot = class_weight = class_path = 0.0
        for k in range(n_classes):
            cell = unsigned(number * n_classes + k)
            total = sums[k] + search.cells[cell]
            sums[k] = total
            search.cells[cell] = total
            squares += total * total
            dot += total * node.classes[k].share
            class_weight += total
            class_path += total * node.classes[k].distance
        weight = weight + bucket.weight if n_classes == 1 else class_weight
        path = path + bucket.path if n_classes == 1 else class_path
        has_rows = bucket.n_right > 0
        n_right += bucket.n_right
        score = score_right_side(node, weight, squares, dot)

        put(search.buckets, number, (n_right, weight, squares, dot, score.deviation, path, False))
        if score.deviation > best * score.balance and has_rows and leaves_enough(node, n_right):
            best = score.deviation / score.balance
            winner = number
    return Border(best, winner)


@helper
def open_buckets(buckets: Array, node: Node, n_buckets: int, best: float) -> bool:
    """Mark the buckets inside which a threshold might beat ``best``, and tell if there are any."""
    any_open = False
    # At the bucket's upper border:
    n_before = 0
    norm_before = path_before = balance_before = 0.0
    for number in range(n_buckets):
        bucket = buckets[number]
        norm = np.sqrt(bucket.deviation)
        balance = bucket.weight * (node.weight - bucket.weight)
        reach = 0.5 * (norm_before + norm + bucket.path - path_before)  # No |D| inside is greater.
        has_inside = bucket.n_right - n_before > 1
        # L R is concave, so it is least at a border. Near either end it vanishes, and the second
        # bound, from |D| <= radius * min(L, R), takes over.
        passes_first = reach * reach > best * min(balance_before, balance) or best < 0
        passes_second = 2 * reach * node.radius > best * node.weight
        bucket.is_open = has_inside & passes_first & passes_second
        any_open |= bucket.is_open

        n_before = bucket.n_right
        norm_before = norm
        path_before = bucket.path
        balance_before = balance
    return any_open


@helper
def list_open(buckets: Array, bucket_of: Array, n_rows: int, out: Array) -> int:
    """List each i below ``n_rows`` for which ``bucket_of[i]`` is open, and count them."""
    n_open = unsigned(0)
    for first in range(0, n_rows, WORD):
        kept = 0
        for i in range(min(first + WORD, n_rows) - 1, first - 1, -1):
            kept = 2 * kept + signed(buckets[bucket_of[unsigned(i)]].is_open)
        while kept:
            out[n_open] = unsigned(first) + lowest_bit(kept)
            n_open += ONE
            kept = without_lowest(kept)
    return signed(n_open)


NO_GAPS = -1  # As `missing_side`: the node has no NaN to learn from.


class Cut(NamedTuple):
    """A way to part a candidate's values."""

    score: float
    threshold: float  # Values above it go right.
    missing_side: int  # Where NaN goes: 0 for left, 1 for right, or NO_GAPS.


class Sweep(NamedTuple):
    """The splits ``sign * value >= edge``, for every edge above ``floor``.

    Rows at or below the floor, and NaN, never move. So a sweep costs nothing for the zeros of
    sparse data, and a second sweep with the other sign tries NaN on the other side::

        values    -2   0   0   3   5        sign  1 moves 5, then 3
                                            sign -1 moves -2, and no sweep moves the zeros
    """

    sign: float
    floor: float
    top: float  # The greatest signed value.
    width: float  # How far below the top the rows that move can lie.
    whole: bool  # Are all values integers?


class Edge(NamedTuple):
    score: float
    value: float  # The least signed value that moves; NaN if no edge beat the score to beat.


@helper
def random_cut(
    search: Search, node: Node, values: Array, span: Span, has_gaps: bool, random: Array
) -> Cut:
    """Draw a threshold uniformly from the span, and a side for NaN."""
    threshold = span.low + uniform(random) * (span.high - span.low)
    if threshold >= span.high:
        threshold = span.low
    missing_side = int(uniform(random) < 0.5 or span.low == span.high) if has_gaps else NO_GAPS
    sign = 1.0
    floor = threshold
    if missing_side == 1:  # NaN is above nothing, so score the mirror image of the split.
        sign = -1.0
        floor = np.nextafter(-threshold, -np.inf)
    score = score_one_cut(node, values, sign, floor, search.sums)
    return Cut(score, threshold, missing_side)


@helper
def best_cut(
    search: Search,
    node: Node,
    values: Array,
    span: Span,
    has_gaps: bool,
    whole: bool,
    best: float,
) -> Cut:
    """Give the best of all cuts if it beats the score ``best``, and otherwise that score."""
    cut = Cut(best, 0.0, NO_GAPS)
    both_ways = has_gaps or span.low < 0 < span.high
    floor = -np.inf if has_gaps else 0.0 if both_ways else span.low
    for mirrored in range(2 if both_ways else 1):
        sign = -1.0 if mirrored else 1.0
        top = -span.low if mirrored else span.high
        width = span.high - span.low if has_gaps else top - floor
        edge = _best_edge(search, node, values, Sweep(sign, floor, top, width, whole), cut.score)
        if not np.isnan(edge.value):
            threshold = -edge.value if mirrored else np.nextafter(edge.value, -np.inf)
            cut = Cut(edge.score, threshold, mirrored if has_gaps else NO_GAPS)
    return cut


@helper
def _best_edge(search: Search, node: Node, values: Array, sweep: Sweep, best: float) -> Edge:
    """Find one sweep's best edge in three stages, of which the first two are drawn above.

    1. Put the rows in buckets by value, and score the *borders* between the buckets.
    2. Keep *open* only the buckets inside which a cut could still beat the best border.
    3. Sort the rows of those, and score each cut between them.
    """
    listed = search.sorter.listed
    n_classes = len(node.classes)
    n_listed = _list_rows(values, len(node.targets), sweep, listed)
    edge = Edge(best, np.nan)

    exact = sweep.whole and suits_own_buckets(sweep.width, n_classes, n_listed)
    has_buckets = exact or (n_listed > SHORT and sweep.width > 1e-290)
    if has_buckets:
        n_steps = int(sweep.width) if exact else min(n_listed // max(4, n_classes) + 1, MAX_BUCKETS)
        n_buckets = n_steps + 1
        scale = 1.0 if exact else n_steps / sweep.width
        bucket_of = search.sorter.spare.rows  # The sorter does not need these buffers yet.
        kept = search.sorter.ordered.rows
        clear(search, n_buckets, n_classes)
        for i in range(n_listed):
            bucket_of[i] = int((sweep.top - listed.keys[i]) * scale)
        for i in range(n_listed):
            add_row(search, node, listed.rows[i], bucket_of[i])
        border = best_border(search, node, n_buckets, best)
        if exact:
            return Edge(border.score, sweep.top - border.bucket) if border.bucket >= 0 else edge
        if border.bucket >= 0:
            least = _least_key(listed.keys, bucket_of, n_listed, border.bucket, sweep.top)
            edge = Edge(border.score, least)
        if not open_buckets(search.buckets, node, n_buckets, edge.score):
            return edge
        n_listed = list_open(search.buckets, bucket_of, n_listed, kept)
        for i in range(n_listed):
            listed.keys[i] = listed.keys[kept[i]]
            listed.rows[i] = listed.rows[kept[i]]
            search.bucket_at[listed.rows[i]] = bucket_of[kept[i]]

    return scan_sorted(search, node, has_buckets, n_listed, edge) if n_listed else edge


@helper
def suits_own_buckets(width: float, n_classes: int, n_rows: int) -> bool:
    """A few integers get a bucket each, unless most cells of the histogram would be empty."""
    return width <= MAX_BUCKETS and width * n_classes <= 4 * n_rows


@helper
def _list_rows(values: Array, n_rows: int, sweep: Sweep, listed: Entries) -> int:
    """List the rows that the sweep moves, with their signed values, and count them."""
    n_listed = unsigned(0)
    for first in range(0, n_rows, WORD):
        moves = above(values, first, n_rows, sweep.sign, sweep.floor)
        while moves:
            row = unsigned(first) + lowest_bit(moves)
            listed.keys[n_listed] = sweep.sign * values[row]
            listed.rows[n_listed] = row
            n_listed += ONE
            moves = without_lowest(moves)
    return signed(n_listed)


@helper
def _least_key(keys: Array, bucket_of: Array, n_listed: int, last_bucket: int, top: float) -> float:
    least = top
    for i in range(n_listed):
        key = keys[i] if bucket_of[i] <= last_bucket else top
        least = key if key < least else least
    return least


@subroutine
def scan_sorted(search: Search, node: Node, has_buckets: bool, n_listed: int, best: Edge) -> Edge:
    """Sort the listed rows, move them right one by one, and jump over the dropped buckets."""
    sort_descending(search.sorter, n_listed)
    keys, rows = search.sorter.ordered.keys, search.sorter.ordered.rows
    sums = search.sums
    n_classes = len(node.classes)
    for k in range(n_classes):
        sums[k] = 0.0
    keys[n_listed] = -np.inf  # So that the last row, too, has a next one.
    weight = squares = dot = 0.0
    n_right = bucket = 0
    for i in range(n_listed):
        if has_buckets:
            last_bucket = bucket
            bucket = signed(search.bucket_at[rows[i]])
            if bucket > last_bucket and search.buckets[bucket - 1].n_right > n_right:
                border = search.buckets[bucket - 1]
                n_right = border.n_right
                weight = border.weight
                squares = border.squares
                dot = border.dot
                for k in range(n_classes):
                    sums[k] = search.cells[(bucket - 1) * n_classes + k]

        target = node.targets[rows[i]]
        amount = target.amount
        label = target.label
        squares += amount * (2 * sums[label] + amount)  # `impurity.py` derives these three sums.
        sums[label] += amount
        dot += amount * node.classes[label].share
        weight += target.weight
        n_right += 1

        score = score_right_side(node, weight, squares, dot)
        is_better = score.deviation > best.score * score.balance
        parts_values = keys[i] != keys[i + 1]
        if is_better & parts_values and leaves_enough(node, n_right):
            best = Edge(score.deviation / score.balance, keys[i])
    return best


# The best threshold on one column, from a byte for each row in place of its value.
#
# `columns.py` gives some columns *codes*, which rise with the values. A row's code names its bucket
# at once, so the histogram above takes one short loop. Smaller nodes drop the codes' last
# bits, for fewer buckets:
#
#     value    9.1  8.7  7.9  7.2  6.6  5.8
#     code       7    7    6    5    4    3
#     bucket     0    0    0    1    1    2        (7 - code) >> 1
#
# Small integers are their own codes, and a bucket for each leaves nothing more to do. Of other
# columns only the rows in open buckets are read and sorted, so the result is still exact.

UNDECIDED = Cut(np.nan, 0.0, NO_GAPS)  # The codes are of no help here, so read the values.
ROWS_A_BUCKET = 6  # At least. More buckets would cost more than they save in sorting.


@helper
def cut_by_codes(
    columns: Columns, feature: int, rows: Array, search: Search, node: Node, best: float
) -> Cut:
    """Do as `best_cut` does, or give UNDECIDED."""
    sorter, bucket_at = search.sorter, search.bucket_at
    n_classes = len(node.classes)
    are_values = columns.kind[feature] == BYTE
    slot = columns.codes.slot[feature]
    if slot == NO_CODES or (len(rows) <= SHORT and not are_values):
        return UNDECIDED
    low, top = read_codes(columns.codes.table[slot], rows, bucket_at)
    if low == top or (are_values and not suits_own_buckets(top - low, n_classes, len(rows) - 1)):
        return UNDECIDED
    shift = 0
    while not are_values and ((top - low) >> shift) * max(ROWS_A_BUCKET, n_classes) > len(rows):
        shift += 1
    n_buckets = ((top - low) >> shift) + 1
    clear(search, n_buckets, n_classes)
    _add_codes(search, node, top, shift)

    if are_values:
        n_above_lowest = len(rows) - search.buckets[n_buckets - 1].n_right
        if not suits_own_buckets(top - low, n_classes, n_above_lowest):
            return UNDECIDED  # `best_cut` sorts these, and its rounding decides their ties.
    border = best_border(search, node, n_buckets, best)
    cut = Cut(best, 0.0, NO_GAPS)
    if border.bucket >= 0:
        last_left = top - ((border.bucket + 1) << shift)
        threshold = last_left if are_values else columns.codes.ceilings[slot, last_left]
        cut = Cut(border.score, np.float64(threshold), NO_GAPS)
    if are_values or not open_buckets(search.buckets, node, n_buckets, cut.score):
        return cut

    n_open = list_open(search.buckets, bucket_at, len(rows), sorter.listed.rows)
    if n_open > SHORT and 2 * n_open > len(rows):  # Buckets of the values will rule out more.
        return UNDECIDED
    for i in range(n_open):
        sorter.spare.rows[i] = rows[sorter.listed.rows[i]]
    read_column(columns, feature, sorter.spare.rows[:n_open], 1.0, False, sorter.listed.keys)
    edge = scan_sorted(search, node, True, n_open, Edge(cut.score, np.nan))
    if np.isnan(edge.value):
        return cut
    return Cut(edge.score, np.nextafter(edge.value, -np.inf), NO_GAPS)


@subroutine
def _add_codes(search: Search, node: Node, top: int, shift: int) -> None:
    """Turn the codes in ``bucket_at`` into buckets, and add up the rows."""
    for i in range(len(node.targets)):
        search.bucket_at[i] = np.uint32(top - search.bucket_at[i]) >> np.uint32(shift)
    for i in range(len(node.targets)):
        add_row(search, node, i, search.bucket_at[i])
