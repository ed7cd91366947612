"""The training matrix, stored by column in the narrowest type that loses nothing.

Deep nodes read scattered rows, so the size of a column in the cache sets their speed::

    X   age  price  rooms          kind  [BYTE, DOUBLE, BYTE]
         31   0.1     2            slot  [   0,      0,    1]
         45   0.7     5            bytes [[31, 45], [2, 5]]      doubles [[0.1, 0.7]]
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .compile import helper, kernel, signed, unsigned

# The values that the kernels can take.

LARGEST = 1e300  # Sums and differences of such values still fit in float64.


@kernel
def count_unusual(values: np.ndarray) -> int:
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


class Codes(NamedTuple):
    table: np.ndarray  # (coded columns, rows) uint8
    slot: np.ndarray  # (features,) a row of `table`, or NO_CODES
    ceilings: np.ndarray  # (ranked columns, 255) each code's greatest value. These come first.


def make_codes(
    byte_columns: np.ndarray,
    is_byte: np.ndarray,
    is_plain: np.ndarray,
    column: Callable[[int], np.ndarray],
) -> Codes:
    """Code the columns that gain from it, of the plain ones: numbers without gaps."""
    n_rows = byte_columns.shape[1]
    ceilings = {}
    for feature in np.flatnonzero(is_plain & ~is_byte).tolist() if n_rows >= LONG else []:
        sample = np.sort(column(feature)[np.linspace(0, n_rows - 1, 8 * 256, dtype=int)])
        own = sample[8::8].astype(np.float64)
        # Many equal values would fill one bucket, which could seldom be ruled out.
        if np.mean(np.diff(own) > 0) > 0.75:
            ceilings[feature] = own
    is_small = np.zeros(len(byte_columns), bool)
    if len(byte_columns) <= MOST_BYTE_COLUMNS:
        is_small = is_plain[is_byte] & (byte_columns.max(axis=1) < SMALL)
    coded = [*ceilings, *np.flatnonzero(is_byte)[is_small]]

    slot = np.full(len(is_byte), NO_CODES)
    slot[coded] = np.arange(len(coded))
    table = np.empty((len(coded), n_rows), np.uint8)
    for feature, own in ceilings.items():
        _rank(column(feature), own, table[slot[feature]])
    table[len(ceilings) :] = byte_columns[is_small]
    return Codes(table, slot, np.array([*ceilings.values()], np.float64).reshape(-1, 255))


@kernel
def _rank(values: np.ndarray, ceilings: np.ndarray, codes: np.ndarray) -> None:
    """Count the ceilings below each value. ``searchsorted`` branches, and so is far slower."""
    for i in range(len(values)):
        code = unsigned(0)
        for halving in range(8):
            step = unsigned(128 >> halving)
            code += step * unsigned(values[i] > ceilings[code + step - unsigned(1)])
        codes[i] = code


@helper
def read_codes(column: np.ndarray, rows: np.ndarray, out: np.ndarray) -> tuple[int, int]:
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


class Columns(NamedTuple):
    """Column j is row ``slot[j]`` of the block that ``kind[j]`` names."""

    bytes: np.ndarray  # (columns of this kind, rows) uint8
    singles: np.ndarray  # the same in float32
    doubles: np.ndarray  # the same in float64
    # `bytes` transposed and flattened, or empty if that is small. A small node's whole rows fit
    # in the cache, and serve all its descendants.
    bytes_by_row: np.ndarray
    kind: np.ndarray  # (features,) BYTE, SINGLE or DOUBLE
    slot: np.ndarray  # (features,)
    has_missing: np.ndarray  # (features,) bool
    n_categories: np.ndarray  # (features,) 0 for a numeric column
    codes: Codes

    @property
    def n_features(self) -> int:
        return len(self.kind)

    def column(self, feature: int | np.integer) -> np.ndarray:
        """Give one column as it is stored; shape (rows,)."""
        blocks = (self.bytes, self.singles, self.doubles)
        return blocks[self.kind[feature]][self.slot[feature]]

    def spreads(self) -> np.ndarray:
        """Give each column's standard deviation, or 1 where it has none; shape (features,)."""
        spreads = np.ones(self.n_features)
        for feature in range(self.n_features):
            values = self.column(feature).astype(np.float64)
            if self.has_missing[feature]:
                values = values[~np.isnan(values)]
            if len(values) and (width := np.ptp(values)) > 1e-280:
                spreads[feature] = width * np.std(values / width)  # Raw squares could overflow.
        return spreads


def to_columns(X: np.ndarray, n_categories: np.ndarray) -> Columns:
    """Transpose ``X`` of shape (rows, features), in slices that stay in the cache."""
    n_rows, n_features = X.shape
    step = max(64, 2**17 // n_features)
    slices = [slice(i, i + step) for i in range(0, n_rows, step)]
    kind, has_missing = _survey(X, slices)
    slot = np.empty(n_features, np.int64)
    by_row = np.empty(0, np.uint8)
    blocks = []
    for own_kind, dtype in [(BYTE, np.uint8), (SINGLE, np.float32), (DOUBLE, np.float64)]:
        members = np.flatnonzero(kind == own_kind)
        slot[members] = np.arange(len(members))
        block = np.empty((len(members), n_rows), dtype)
        stored_twice = own_kind == BYTE and block.size > CACHE
        if stored_twice:
            by_row = np.empty((n_rows, len(members)), np.uint8)
        for rows in slices if len(members) else []:
            part = X[rows] if len(members) == n_features else X[rows].take(members, axis=1)
            part = part.astype(dtype, copy=False)
            block[:, rows] = part.T
            if stored_twice:
                by_row[rows] = part
        blocks.append(block)
    small, single, double = blocks
    is_plain = ~has_missing & (n_categories == 0)
    codes = make_codes(small, kind == BYTE, is_plain, lambda j: blocks[kind[j]][slot[j]])
    about = (kind, slot, has_missing, n_categories)
    return Columns(small, single, double, by_row.ravel(), *about, codes)


def _survey(X: np.ndarray, slices: list[slice]) -> tuple[np.ndarray, np.ndarray]:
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


@helper
def read_column(
    columns: Columns, feature: int, rows: np.ndarray, factor: float, add: bool, out: np.ndarray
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
    if factor == 1 and not add:
        return _copy_bytes(column, stride, rows, out)
    return _gather(column, stride, rows, factor, add, out)


@helper
def _copy_bytes(column: np.ndarray, stride: int, rows: np.ndarray, out: np.ndarray) -> Span:
    """As `_gather`, but faster: comparing integers does not hold up the next row."""
    low = 255
    high = 0
    for i in range(len(rows)):
        value = signed(column[unsigned(rows[i] * stride)])
        out[i] = value
        low = min(low, value)
        high = max(high, value)
    return Span(float(low), float(high))


@helper
def _gather(
    column: np.ndarray, stride: int, rows: np.ndarray, factor: float, add: bool, out: np.ndarray
) -> Span:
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
