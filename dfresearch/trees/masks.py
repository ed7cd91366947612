"""Comparisons as bit masks: how the kernels pick out the rows that pass a test.

A mask holds the answers for up to 64 rows, with the first row in its lowest bit::

    position       0    1    2    3    4
    values        0.2  1.5  0.1  3.0  2.2
    value > 1      no  yes   no  yes  yes     mask = 0b11010

Every loop of this form then visits just the rows that passed, here 1, 3 and 4::

    while mask:
        i = lowest_bit(mask)
        ...
        mask = without_lowest(mask)

An `if` on each row would be plainer, but the processor guesses its outcome wrongly half the
time. The usual cure, ``out[n] = row; n += passed``, makes every store's address wait for a load,
and processors that guard against speculative store bypass, as many cloud machines do, then hold
up all later loads. A mask has neither fault. For the same reason, some loops elsewhere first
compute their addresses and only then write to them.

The Python of each `instruction` says what it does. Kernels run the LLVM code that it names, which
becomes the vector instructions of whichever processor is there.
"""

from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types

from .compile import ONE, Array, helper, instruction, signed, unsigned

WORD = 64  # Bits in a mask.
VECTOR = 16  # Neighbouring values that one comparison takes.

BIT, BYTE, INT32, INT64 = map(ir.IntType, (1, 8, 32, 64))


def _vector(builder: Any, values: list[Any]) -> Any:
    vector = ir.VectorType(values[0].type, len(values))(None)
    for k, value in enumerate(values):
        vector = builder.insert_element(vector, value, INT32(k))
    return vector


def _address(builder: Any, array: Any, position: Any, kind: Any) -> Any:
    return builder.bitcast(builder.gep(array, [position]), kind.as_pointer())


def _to_mask(builder: Any, answers: Any) -> Any:
    return builder.zext(builder.bitcast(answers, ir.IntType(answers.type.count)), INT64)


def _llvm_exceeding(builder: Any, values: Any, threshold: Any) -> Any:
    thresholds = _vector(builder, [threshold] * values.type.count)
    return _to_mask(builder, builder.fcmp_ordered(">", values, thresholds))


def _llvm_vector_above(builder: Any, values: Any, start: Any, sign: Any, floor: Any) -> Any:
    signs = _vector(builder, [sign] * VECTOR)
    some = builder.load(_address(builder, values, start, signs.type), align=8)
    return _llvm_exceeding(builder, builder.fmul(signs, some), floor)


@instruction(types.int64, _llvm_vector_above)
def vector_above(values: Array, start: int, sign: float, floor: float) -> int:
    """Set bit j if ``sign * values[start + j] > floor``, for all j below VECTOR at once."""
    return sum(1 << j for j in range(VECTOR) if sign * values[start + j] > floor)


@instruction(types.int64, lambda builder, mask: builder.ctpop(mask))
def count_bits(mask: int) -> int:
    return int(mask).bit_count()


@instruction(types.uint64, lambda builder, mask: builder.cttz(mask, BIT(1)))
def lowest_bit(mask: int) -> int:
    """Give the position of the lowest set bit of a mask that is not zero."""
    return (mask & -mask).bit_length() - 1


def _llvm_prefetch(builder: Any, array: Any, position: Any) -> None:
    address = _address(builder, array, position, BYTE)
    kind = ir.FunctionType(ir.VoidType(), [address.type, INT32, INT32, INT32])
    function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
    builder.call(function, [address, INT32(0), INT32(3), INT32(1)])  # Read, keep, data.


@instruction(types.void, _llvm_prefetch)
def prefetch(array: Array, position: int) -> None:
    """Start loading ``array[position]`` into the cache. Any position is safe."""


@helper
def without_lowest(mask: int) -> int:
    return mask & (mask - 1)


@helper
def all_of(start: int, stop: int) -> int:
    """Set a bit for each position from ``start`` on that is before ``stop``, up to WORD."""
    size = signed(min(stop - start, WORD))
    return ~(-2 << (size - 1))  # As (1 << size) - 1, but a shift by all 64 bits is undefined.


@helper
def above(values: Array, start: int, stop: int, sign: float, floor: float) -> int:
    """Keep the bits of `all_of` where ``sign * value > floor``, which NaN never is.

    ``values`` needs VECTOR spare entries after ``stop``.
    """
    mask = 0
    for shift in range(0, min(stop - start, WORD), VECTOR):
        mask |= vector_above(values, start + shift, sign, floor) << shift
    return mask & all_of(start, stop)


@helper
def bisect(rising: Array, first: int, stop: int, value: float) -> int:
    """Find the first of ``rising[first:stop]`` that is not below ``value``, or else the last."""
    size = stop - first
    while size > ONE:
        half = size >> ONE
        first += half * unsigned(rising[first + half - ONE] < value)
        size -= half
    return first


# Scattered rows, a group of eight at a time, as `route_together` takes them. With four:
#
#     rows                      [  2    5    7    8 ]
#     gather(column, rows)      [ 1.4  0.3  2.0  0.8]      These stay in a register.
#     exceeding(..., 0.9)          1    0    1    0        mask = 0b0101
#     compress(rows, mask)      [  2    7    5    8 ]

GROUP = 8
ROW = np.uint16  # A group of these fills the sixteen bytes that any processor can shuffle at once.
LAST_BIT = WORD - 1

# For each mask, the order of a group that brings the mask's rows to the front.
_BITS = np.arange(2**GROUP)[:, None] >> np.arange(GROUP) & 1
ORDERS = np.argsort(1 - _BITS, kind="stable").astype(ROW)

DOUBLES = ir.VectorType(ir.DoubleType(), GROUP)


class GroupType(types.Type):
    """numba's name for DOUBLES."""


extending.register_model(GroupType)(partial(extending.models.PrimitiveModel, be_type=DOUBLES))
VALUES = GroupType("group")


def _llvm_gather(builder: Any, column: Any, rows: Any, start: Any) -> Any:
    loaded = []
    for k in range(GROUP):  # Eight loads are faster than a processor's own gather.
        row = builder.load(builder.gep(rows, [builder.add(start, INT64(k))]))
        loaded.append(builder.load(builder.gep(column, [builder.zext(row, INT64)])))
    widen = builder.uitofp if loaded[0].type == BYTE else builder.fpext
    return widen(_vector(builder, loaded), DOUBLES)


@instruction(VALUES, _llvm_gather)
def gather(column: Array, rows: Array, start: int) -> Array:
    return column[rows[start : start + GROUP]].astype(np.float64)


@instruction(VALUES, lambda builder: DOUBLES(None))
def zeros() -> Array:
    return np.zeros(GROUP)


def _llvm_add_product(builder: Any, total: Any, weight: Any, values: Any) -> Any:
    return builder.fadd(total, builder.fmul(_vector(builder, [weight] * GROUP), values))


@instruction(VALUES, _llvm_add_product)
def add_product(total: Array, weight: float, values: Array) -> Array:
    return total + weight * values


@instruction(types.int64, _llvm_exceeding)
def exceeding(values: Array, threshold: float) -> int:
    return sum(1 << k for k in range(GROUP) if values[k] > threshold)


@instruction(types.int64, lambda builder, x: _to_mask(builder, builder.fcmp_unordered("uno", x, x)))
def missing(values: Array) -> int:
    return sum(1 << k for k in range(GROUP) if np.isnan(values[k]))


def _llvm_among(builder: Any, codes: Any, members: Any) -> Any:
    last = DOUBLES([float(LAST_BIT)] * GROUP)
    codes = builder.select(builder.fcmp_ordered("<", codes, last), codes, last)
    bits = builder.fptosi(codes, ir.VectorType(INT32, GROUP))
    members = _vector(builder, [members] * GROUP)
    shifted = builder.lshr(members, builder.zext(bits, members.type))
    return _to_mask(builder, builder.trunc(shifted, ir.VectorType(BIT, GROUP)))


@instruction(types.int64, _llvm_among)
def among(codes: Array, members: int) -> int:
    """Look each code up in a mask of codes, whose last bit stands for larger ones and for NaN."""
    return sum((members >> int(np.fmin(codes[k], LAST_BIT)) & 1) << k for k in range(GROUP))


def _llvm_shuffle(builder: Any, rows: Any, start: Any, order: Any, target: Any) -> None:
    pairs, as_bytes = ir.VectorType(ir.IntType(16), GROUP), ir.VectorType(BYTE, 2 * GROUP)
    # Row k is the bytes 2k and 2k + 1. If a table held those, LLVM would move each on its own.
    order = builder.load(_address(builder, order, INT64(0), pairs), align=1)
    order = builder.add(builder.mul(order, pairs([0x0202] * GROUP)), pairs([0x0100] * GROUP))
    order = builder.bitcast(order, as_bytes)
    old = builder.load(_address(builder, rows, start, as_bytes), align=1)
    places = [builder.extract_element(order, INT32(k)) for k in range(2 * GROUP)]
    new = _vector(builder, [builder.extract_element(old, place) for place in places])
    builder.store(new, _address(builder, rows, target, as_bytes), align=1)


@instruction(types.void, _llvm_shuffle)
def _shuffle(rows: Array, start: int, order: Array, target: int) -> None:
    rows[target : target + GROUP] = rows[start : start + GROUP][order]


@helper
def compress(rows: Array, start: int, mask: int, target: int) -> int:
    """Copy the group at ``start`` to ``target``, the mask's rows first; give where those end."""
    _shuffle(rows, start, ORDERS[unsigned(mask)], target)
    return target + count_bits(mask)
