"""Sorting without branches on the data, whose mispredictions are most of a usual sort's cost.

A quicksort cuts the keys into short runs. Within a run, a key's place is the number of keys above
it, and one instruction compares it with 16 of them::

    keys          3  9  4  9
    keys above    3  0  2  0        Equal keys take successive places.
    place         3  0  2  1
"""

import numpy as np

from .compile import ONE, Array, Buffers, helper, put, record, signed, unsigned
from .masks import VECTOR, WORD, above, all_of, count_bits, lowest_bit, vector_above, without_lowest
from .projections import below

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


@helper
def bisect(rising: Array, first: int, stop: int, value: float) -> int:
    """Find the first of ``rising[first:stop]`` that is not below ``value``, or else the last."""
    size = stop - first
    while size > ONE:
        half = size >> ONE
        first += half * unsigned(rising[first + half - ONE] < value)
        size -= half
    return first
