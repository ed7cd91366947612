"""How kernels are compiled and cached.

Kernels allocate nothing and check no bounds: Python validates the input and owns every buffer.
That lets them run without reference counting and without the GIL. ``fastmath`` stays off, so
that a seed grows the same tree on every processor.

With ``NUMBA_DISABLE_JIT=1`` the same code runs as plain Python. It is then hundreds of times
slower, but a debugger can step through it and NumPy checks every index.
"""

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from llvmlite.binding import Linkage
from numba import extending, types
from numba.core import caching, codegen, compiler, event

COMPILED = not numba.config.DISABLE_JIT  # type: ignore[attr-defined]

# Before it uses a signed index, numba tests whether it counts from the end. The hottest loops
# spare themselves that test with unsigned ones. To a reader, both casts are just `int`.
unsigned: Any = np.uint64 if COMPILED else int
signed: Any = np.int64 if COMPILED else int
ONE = unsigned(1)  # Adding a plain 1 would make an unsigned number signed again.

_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def source_digest(folder: Path) -> str:
    """Hash the Python files in a folder."""
    source = b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))
    return hashlib.sha256(source).hexdigest()[:8]


_DIGEST = source_digest(Path(__file__).parent)


class _ForgivingCache(caching.FunctionCache):
    """numba's cache, except that a damaged file or a full disk costs only a compilation."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            # The parent would first import numba's whole library, which only compiling needs.
            return self._load_overload(sig, target_context)
        except Exception:  # Unpickling damaged bytes can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # Saving reads the index too, which may still be damaged.
            super().save_overload(sig, data)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile, on first use, a function that Python calls."""
    if not COMPILED:
        # Compiled arithmetic wraps around and divides by zero in silence, and kernels rely on it.
        return np.errstate(all="ignore")(function)
    # numba notices edits to a function's own file only. The digest in the cache file's name
    # covers the helpers that it calls in the others.
    function.__qualname__ += f"_{_DIGEST}"
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # No folder is writable, so each process compiles for itself.
        dispatcher._cache = _ForgivingCache(function)
    return dispatcher


class _HelperCode(codegen.JITCodeLibrary):
    """Code that is only ever inlined. Optimising it on its own too would double the wait."""

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if not function.is_declaration and function.linkage == Linkage.external:
                function.linkage = Linkage.available_externally  # LLVM emits no code for it.


class _HelperCompiler(compiler.Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *others: Any) -> None:
        super().__init__(typing, target, _HelperCode(target.codegen(), "helper"), *others)


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call, into each of its callers."""
    options = _OPTIONS | {"forceinline": True, "pipeline_class": _HelperCompiler}
    return extending.register_jitable(**options)(function)


def instruction(machine_code: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Have kernels use ``machine_code`` in place of the function that says what it does."""
    return lambda plain: extending.intrinsic(machine_code) if COMPILED else plain


def record(**fields: Any) -> np.dtype:
    """Give the type of an array whose entries have named fields, as in ``array[i].weight``."""
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


class _Announcer(event.Listener):
    def __init__(self, dispatcher: Any) -> None:
        self.dispatcher = dispatcher

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"] is self.dispatcher:
            print("dfresearch: compiling the tree grower, once per install...", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


def announced(dispatcher: Any) -> Any:
    """Tell the user when this kernel is compiled instead of being read from the cache."""
    event.register("numba:compile", _Announcer(dispatcher))
    return dispatcher


# Machine code for the instructions below, whose Python says what each one does.
#
# Each function gives numba a signature, and a generator of LLVM code with that signature.

VECTOR = 16  # Values that one comparison takes.


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Point at ``array[position]``, which are the first two arguments."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.gep(array.data, [args[1]])


def _llvm_vector_above(context: Any, values: Any, start: Any, sign: Any, floor: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.DoubleType(), VECTOR)
        address = builder.bitcast(_address(context, builder, signature, args), vector.as_pointer())
        signs = floors = ir.Constant(vector, None)
        for lane in map(ir.IntType(32), range(VECTOR)):
            signs = builder.insert_element(signs, args[2], lane)
            floors = builder.insert_element(floors, args[3], lane)
        products = builder.fmul(signs, builder.load(address, align=8))
        answers = builder.fcmp_ordered(">", products, floors)
        return builder.zext(builder.bitcast(answers, ir.IntType(VECTOR)), ir.IntType(64))

    return types.int64(values, types.int64, types.float64, types.float64), generate


def _llvm_count_bits(context: Any, mask: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.int64), generate


def _llvm_lowest_bit(context: Any, mask: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        never_zero = ir.IntType(1)(1)
        return builder.cttz(args[0], never_zero)

    return types.uint64(types.int64), generate


def _llvm_prefetch(context: Any, array: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = ir.IntType(8).as_pointer()
        address = builder.bitcast(_address(context, builder, signature, args), pointer)
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(function, [address, word(0), word(3), word(1)])  # Read, keep, data.

    return types.void(array, types.int64), generate


# Comparisons as bit masks: how the kernels pick out the rows that pass a test.
#
# A mask holds the answers for up to 64 rows, with the first row in its lowest bit:
#
#     position       0    1    2    3    4
#     values        0.2  1.5  0.1  3.0  2.2
#     value > 1      no  yes   no  yes  yes     mask = 0b11010
#
# Every loop of this form then visits just the rows that passed, here 1, 3 and 4:
#
#     while mask:
#         i = lowest_bit(mask)
#         ...
#         mask = without_lowest(mask)
#
# An `if` on each row would be plainer, but the processor guesses its outcome wrongly half the
# time. The usual cure, `out[n] = row; n += passed`, makes every store's address wait for a load,
# and processors that guard against speculative store bypass, as many cloud machines do, then hold
# up all later loads. A mask has neither fault. For the same reason, some loops elsewhere first
# compute their addresses and only then write to them.

WORD = 64  # Bits in a mask.


@instruction(_llvm_vector_above)
def vector_above(values: np.ndarray, start: int, sign: float, floor: float) -> int:
    """Set bit j if ``sign * values[start + j] > floor``, for all j below VECTOR at once."""
    return sum(1 << j for j in range(VECTOR) if sign * values[start + j] > floor)


@instruction(_llvm_count_bits)
def count_bits(mask: int) -> int:
    return mask.bit_count()


@instruction(_llvm_lowest_bit)
def lowest_bit(mask: int) -> int:
    """Give the position of the lowest set bit of a mask that is not zero."""
    return (mask & -mask).bit_length() - 1


@instruction(_llvm_prefetch)
def prefetch(array: np.ndarray, position: int) -> None:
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
def above(values: np.ndarray, start: int, stop: int, sign: float, floor: float) -> int:
    """Keep the bits of `all_of` where ``sign * value > floor``, which NaN never is.

    ``values`` needs VECTOR spare entries after ``stop``.
    """
    mask = 0
    for shift in range(0, min(stop - start, WORD), VECTOR):
        mask |= vector_above(values, start + shift, sign, floor) << shift
    return mask & all_of(start, stop)
