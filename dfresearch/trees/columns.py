"""The training matrix, stored by column in the narrowest type that loses nothing.

Deep nodes read scattered rows, so the size of a column in the cache sets their speed::

    X   age  price  rooms          kind  [BYTE, DOUBLE, BYTE]
         31   0.1     2            slot  [   0,      0,    1]
         45   0.7     5            bytes [[31, 45], [2, 5]]      doubles [[0.1, 0.7]]
"""

from typing import NamedTuple

import numpy as np

from .. import threads
from .compile import Array, Buffers, helper, kernel, signed, subroutine, unsigned
from .masks import bisect

# The values that the kernels can take.

LARGEST = 1e300  # Sums and differences of such values still fit in float64.


@kernel
def count_unusual(values: Array) -> int:
    """Count the entries that are NaN or beyond LARGEST, at a tenth of NumPy's cost for one row."""
    count = 0
    for i in range(len(values)):
        count += int(not abs(float(values[i])) <= LARGEST)
    return count


# One byte a row that stands in for a column's values, and rises with them.
#
# Small integers are their own codes. In a long table, a column of many different values is
# *ranked*: a code says in which 256th part of the sorted column a value lies.
# With four codes instead of 256:
#
#     ceilings    0.2   1.5   7.0
#     values      0.1   9.3   1.5   4.4   0.3
#     codes        0     3     1     2     1
#
# `thresholds.py` uses them. Other columns have no codes.

NO_CODES = -1
SMALL = 128  # Bytes beyond this are mostly pixels, whose many zeros the other search skips.
MOST_BYTE_COLUMNS = 256  # With more, small nodes are better served by `bytes_by_row`.
LONG = 2**14  # Rows from which ranking is worth its time and memory.


class Codes(Buffers):
    """The codes of the columns that gain from them, among the plain ones: numbers without gaps."""

    def __init__(self, columns: "Columns") -> None:
        n_rows = columns.bytes.shape[1]
        is_byte = columns.kind == BYTE
        is_plain = ~columns.has_missing & (columns.n_categories == 0)
        ceilings = {}
        for feature in np.flatnonzero(is_plain & ~is_byte).tolist() if n_rows >= LONG else []:
            sample = columns.column(feature)[np.linspace(0, n_rows - 1, 8 * 256, dtype=int)]
            greatest = np.sort(sample)[8::8].astype(np.float64)
            # Many equal values would fill one bucket, which could seldom be ruled out.
            if np.mean(np.diff(greatest) > 0) > 0.75:
                ceilings[feature] = greatest
        is_small = np.zeros(len(columns.bytes), bool)
        if len(columns.bytes) <= MOST_BYTE_COLUMNS:
            is_small = is_plain[is_byte] & (columns.bytes.max(axis=1) < SMALL)
        coded = [*ceilings, *np.flatnonzero(is_byte)[is_small]]

        self.table = np.empty((len(coded), n_rows), np.uint8)
        self.slot = np.full(columns.n_features, NO_CODES)  # Each column's row of the table.
        self.slot[coded] = np.arange(len(coded))
        # Each code's greatest value, for the ranked columns, which come first.
        self.ceilings = np.array([*ceilings.values()], np.float64).reshape(-1, 255)
        for slot, feature in enumerate(ceilings):
            _rank(columns.column(feature), self.ceilings[slot], self.table[slot])
        self.table[len(ceilings) :] = columns.bytes[is_small]


@kernel
def _rank(values: Array, ceilings: Array, codes: Array) -> None:
    """Count the ceilings below each value. ``searchsorted`` branches, and so is far slower."""
    for i in range(len(values)):
        codes[i] = bisect(ceilings, unsigned(0), unsigned(256), values[i])


@subroutine
def read_codes(column: Array, rows: Array, out: Array) -> tuple[int, int]:
    """Write the rows' codes to ``out``, and give the least and the greatest."""
    for i in range(len(rows)):
        out[i] = column[rows[i]]
    low = high = out[0]
    for i in range(len(rows)):  # On its own, this loop takes many rows in one instruction.
        low = min(low, out[i])
        high = max(high, out[i])
    return signed(low), signed(high)


BYTE, SINGLE, DOUBLE = range(3)
CACHE = 2**18  # Bytes that we expect to stay close to one core.


class Columns(Buffers):
    """``X`` of shape (rows, features), transposed in slices that stay in the cache.

    Column j is row ``slot[j]`` of the block that ``kind[j]`` names: BYTE, SINGLE or DOUBLE.
    """

    def __init__(self, X: Array, n_categories: Array) -> None:
        n_rows, self.n_features = X.shape
        self.n_categories = np.array(n_categories, np.int64)  # 0 for a numeric column.
        slices = threads.slices(n_rows, max(64, 2**17 // self.n_features))
        self.kind, self.has_missing = _survey(X, slices)
        self.slot = np.empty(self.n_features, np.int64)
        # `bytes` transposed and flattened, or empty if that is small. A small node's whole rows fit
        # in the cache, and serve all its descendants.
        self.bytes_by_row = np.empty(0, np.uint8)
        self.bytes = self._transpose(X, slices, BYTE, np.uint8)
        self.singles = self._transpose(X, slices, SINGLE, np.float32)
        self.doubles = self._transpose(X, slices, DOUBLE, np.float64)
        self.codes = Codes(self)

    def _transpose(self, X: Array, slices: list[slice], kind: int, dtype: type) -> Array:
        """Give the block of one kind; shape (its columns, rows)."""
        members = np.flatnonzero(self.kind == kind)
        self.slot[members] = np.arange(len(members))
        block: Array = np.empty((len(members), len(X)), dtype)
        stored_twice = kind == BYTE and block.size > CACHE
        if stored_twice:
            self.bytes_by_row = np.empty(block.size, np.uint8)
        for rows in slices if len(members) else []:
            part = X[rows] if len(members) == self.n_features else X[rows].take(members, axis=1)
            part = part.astype(dtype, copy=False)
            block[:, rows] = part.T
            if stored_twice:
                self.bytes_by_row.reshape(len(X), -1)[rows] = part
        return block

    def column(self, feature: int | np.integer) -> Array:
        """Give one column as it is stored; shape (rows,)."""
        blocks = (self.bytes, self.singles, self.doubles)
        return blocks[self.kind[feature]][self.slot[feature]]

    def spreads(self) -> Array:
        """Give each column's standard deviation, or 1 where it has none; shape (features,)."""
        spreads = np.ones(self.n_features)
        for feature in range(self.n_features):
            values = self.column(feature).astype(np.float64)
            if self.has_missing[feature]:
                values = values[~np.isnan(values)]
            if len(values) and (width := np.ptp(values)) > 1e-280:
                spreads[feature] = width * np.std(values / width)  # Raw squares could overflow.
        return spreads


def _survey(X: Array, slices: list[slice]) -> tuple[Array, Array]:
    """Give each column's narrowest kind, and whether it has NaN."""
    kind = np.full(X.shape[1], BYTE)
    has_missing = np.zeros(X.shape[1], bool)
    if X.dtype == np.uint8:
        return kind, has_missing
    with np.errstate(invalid="ignore", over="ignore"):
        for rows in slices:
            part = X[rows]
            gaps = np.isnan(part)
            has_missing |= gaps.any(axis=0)
            beyond_bytes = (part.astype(np.uint8) != part).any(axis=0)
            kind[beyond_bytes & (kind == BYTE)] = SINGLE
            if X.dtype == np.float64:
                beyond_singles = ((part.astype(np.float32) != part) & ~gaps).any(axis=0)
                kind[beyond_singles] = DOUBLE
    return kind, has_missing


class Span(NamedTuple):
    """The least and the greatest of some values, NaN apart."""

    low: float
    high: float


@subroutine
def read_column(
    columns: Columns, feature: int, rows: Array, factor: float, add: bool, out: Array
) -> Span:
    """Write or add ``factor * X[rows, feature]`` to ``out``, and give the span of the result."""
    slot = columns.slot[feature]
    if columns.kind[feature] == SINGLE:
        return _gather(columns.singles[slot], 1, rows, factor, add, out)
    if columns.kind[feature] == DOUBLE:
        return _gather(columns.doubles[slot], 1, rows, factor, add, out)
    column = columns.bytes[slot]
    stride = 1
    if len(columns.bytes_by_row) and len(rows) * len(columns.bytes) <= CACHE:
        column = columns.bytes_by_row[slot:]
        stride = len(columns.bytes)
    return _gather(column, stride, rows, factor, add, out)


@helper
def _gather(column: Array, stride: int, rows: Array, factor: float, add: bool, out: Array) -> Span:
    low = np.inf
    high = -np.inf
    for i in range(len(rows)):
        value = factor * np.float64(column[unsigned(rows[i] * stride)])
        if add:
            value += out[i]
        out[i] = value
        low = value if value < low else low  # Unlike `min`, this passes over NaN.
        high = value if value > high else high
    return Span(low, high)
