"""How kernels are compiled and cached.

Kernels allocate nothing and check no bounds: Python validates the input and owns every buffer.
That lets them run without reference counting and without the GIL. ``fastmath`` stays off, so
that a seed grows the same tree on every processor.

With ``NUMBA_DISABLE_JIT=1`` the same code runs as plain Python. It is then hundreds of times
slower, but a debugger can step through it and NumPy checks every index.
"""

import gc
import hashlib
import operator
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial, wraps
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import extending, types
from numba.core import caching, cgutils, codegen, compiler, registry, targetconfig
from numba.core.typing.templates import AttributeTemplate

from ..base import Array as Array

COMPILED = not numba.config.DISABLE_JIT  # type: ignore[attr-defined]

# Before it uses a signed index, numba tests whether it counts from the end. The hottest loops
# spare themselves that test with unsigned ones. To a reader, both casts are just `int`.
unsigned: Any = np.uint64 if COMPILED else int
signed: Any = np.int64 if COMPILED else int
ONE = unsigned(1)  # Adding a plain 1 would make an unsigned number signed again.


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


# The first fit waits for the compiler, so it is spared whatever kernels do not need.

# The steps of numba that remain. Without the others, a variable keeps one type throughout its
# function, and one that starts as a global integer cannot change.
_STEPS = {"translate_bytecode", "fixup_args", "ir_processing", "generic_rewrites"}
_STEPS |= {"nopython_type_inference", "native_lowering", "nopython_backend"}


class _Code(codegen.JITCodeLibrary):
    """A kernel takes in its helpers' raw code, and is optimised once. numba would repeat that."""

    def add_linking_library(self, library: Any) -> None:
        # The linker takes only what has been called so far, so each must follow all its callers.
        added = [library, *library._linking_libraries]
        kept = [each for each in self._linking_libraries if each not in added]
        self._linking_libraries = kept + added

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        is_small = self.name != "grow_tree"  # To unroll all its loops would take seconds.
        options = binding.create_pipeline_tuning_options(speed_level=3 if is_small else 2)
        options.loop_unrolling = options.loop_interleaving = is_small
        builder = binding.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


@cache
def _find_signature(function: Any, context: Any, kinds: tuple, keywords: tuple) -> Any:
    return types.BaseFunction.get_call_type(function, context, kinds, dict(keywords))


def _recall_signature(function: Any, context: Any, kinds: Any, keywords: Any) -> Any:
    """numba would search for the meaning of each ``+`` and ``[]`` afresh, several times."""
    return _find_signature(function, context, tuple(kinds), tuple(dict(keywords).items()))


class _Compiler(compiler.Compiler):
    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [step for step in pipeline.passes if step[0].name() in _STEPS]
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        if function.__name__ == "grow_tree":
            print("dfresearch: compiling the tree grower, once per install...", file=sys.stderr)
        self.state.library = _Code(self.state.targetctx.codegen(), function.__name__)
        self.state.library.enable_object_caching()
        was_collecting, find = gc.isenabled(), types.Function.get_call_type
        types.Function.get_call_type = _recall_signature  # type: ignore[assignment]
        gc.disable()  # It would search numba's many small objects again and again.
        try:
            return super().compile_extra(function)
        finally:
            types.Function.get_call_type = find  # type: ignore[method-assign]
            if was_collecting:
                gc.enable()


def kernel(function: Callable[..., Any]) -> Any:
    """Compile, on first use, a function that Python calls."""
    if not COMPILED:
        # Compiled arithmetic wraps around and divides by zero in silence, and kernels rely on it.
        return np.errstate(all="ignore")(function)
    # numba notices edits to a function's own file only. The digest in the cache file's name
    # covers the helpers that it calls in the others.
    function.__qualname__ += f"_{_DIGEST}"
    options: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher = numba.njit(nogil=True, pipeline_class=_Compiler, **options)(function)
    with suppress(RuntimeError):  # No folder is writable, so each process compiles for itself.
        dispatcher._cache = _ForgivingCache(function)
    return dispatcher


def _define(function: Any, infer: Callable[..., Any], generate: Callable[..., Any]) -> Any:
    """Tell numba the type of a call's result, and the code to put in its place."""
    extending.type_callable(function)(lambda context: wraps(function)(infer))
    extending.lower_builtin(function, types.VarArg(types.Any))(generate)
    return function


def helper(function: Callable[..., Any], inline: bool = True) -> Any:
    """Compile a function that only kernels call, into each of its callers."""

    @cache
    def compile_for(*kinds: Any) -> Any:
        flags = targetconfig.ConfigStack().top().copy()  # Those of the kernel.
        flags.no_compile = flags.no_cpython_wrapper = True
        flags.forceinline = inline
        contexts = registry.cpu_target.typing_context, registry.cpu_target.target_context
        result = _Compiler(*contexts, None, kinds, None, flags, {}).compile_extra(function)
        result.library._finalized = inline  # Then it is not optimised on its own.
        return result

    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = compile_for(*signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, arguments)

    return _define(function, lambda *kinds: compile_for(*kinds).signature, call)


# A helper that is optimised on its own: it is long and has several callers, or gains by unrolling.
subroutine = partial(helper, inline=False)


def instruction(result: Any, machine_code: Callable[..., Any]) -> Callable[[Any], Any]:
    """Have kernels use ``machine_code`` in place of the function that says what it does.

    It gets LLVM's builder and the arguments: numbers in 64 bits, and each array as the address of
    its contiguous entries. What it gives has the numba type ``result``.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def convert(kind: Any, value: Any) -> Any:
            if isinstance(kind, types.Array):
                return context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Number):
                widest = types.float64 if isinstance(kind, types.Float) else types.int64
                return context.cast(builder, value, kind, widest)
            return value

        return machine_code(builder, *map(convert, signature.args, arguments))

    return lambda plain: _define(plain, lambda *kinds: result, generate)


def record(**fields: Any) -> np.dtype:
    """Give the type of an array whose entries have named fields, as in ``array[i].weight``."""
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


def put(records: Array, position: int, fields: tuple) -> None:
    """Write all the fields of one record, in their order."""
    records[position] = fields


def _generate_put(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    records, position, kinds = signature.args
    find = context.get_function(operator.getitem, records.dtype(records, position))
    entry = find(builder, arguments[:2])
    values = cgutils.unpack_tuple(builder, arguments[2])
    for name, kind, value in zip(records.dtype.fields, kinds, values, strict=True):
        context.get_setattr(name, types.void(records.dtype, kind))(builder, (entry, value))


_define(put, lambda *kinds: types.void, _generate_put)


class Buffers:
    """An object whose attributes kernels can read: arrays, numbers and other such objects.

    Helpers pass it on as one address, where they would copy a named tuple field by field. All
    instances of a class must have the same attributes, of the same types.
    """

    def attributes(self) -> tuple:
        return tuple(vars(self).values())


class _BuffersType(types.Type):
    """A pointer to the tuple of the attributes."""

    def __init__(self, buffers: Buffers) -> None:
        self.fields = {name: numba.typeof(value) for name, value in vars(buffers).items()}
        self.dtype = types.Tuple(list(self.fields.values()))
        super().__init__(f"{type(buffers).__name__}{self.dtype}")


extending.register_model(_BuffersType)(extending.models.PointerModel)
_TYPES: dict[type, _BuffersType] = {}


@extending.typeof_impl.register
def _type_of(buffers: Buffers, context: Any) -> _BuffersType:
    if type(buffers) not in _TYPES:
        _TYPES[type(buffers)] = _BuffersType(buffers)
    return _TYPES[type(buffers)]


@extending.unbox(_BuffersType)
def _unbox(kind: _BuffersType, buffers: Any, caller: Any) -> Any:
    attributes = caller.pyapi.call_method(buffers, "attributes")
    native = caller.unbox(kind.dtype, attributes)
    caller.pyapi.decref(attributes)
    address = cgutils.alloca_once_value(caller.builder, native.value)
    return extending.NativeValue(address, native.is_error)


@extending.infer_getattr
class _Attributes(AttributeTemplate):
    key = _BuffersType

    def generic_resolve(self, kind: _BuffersType, name: str) -> Any:  # type: ignore[override]
        return kind.fields.get(name)


@extending.lower_getattr_generic(_BuffersType)
def _read(context: Any, builder: Any, kind: _BuffersType, address: Any, name: str) -> Any:
    place = cgutils.gep_inbounds(builder, address, 0, list(kind.fields).index(name))
    value = builder.load(place)
    # This tag tells LLVM that no store changes the attribute, so that a loop reads it only once.
    tag, integer = builder.module.add_metadata, ir.IntType(64)
    attribute = tag(["attribute", tag(["buffers"]), integer(0)])
    value.set_metadata("tbaa", tag([attribute, attribute, integer(0), integer(1)]))
    return value
