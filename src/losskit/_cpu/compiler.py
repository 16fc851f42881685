"""Compile kernels with Numba, and keep them on disk between processes."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar

import numba
import numpy as np
from numba.extending import register_jitable, typeof_impl

from losskit._cpu.forking import compiling
from losskit._cpu.internals import lean_options, probed
from losskit._cpu.kernel_cache import CachedKernel
from losskit._cpu.simd.bridge import PointerType
from losskit._cpu.simd.processor import TARGET

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Kernels never raise, so they need no checks on division.
_FLAGS = {"error_model": "numpy", **lean_options()}
# Callers keep only addresses into these.
_alive: list[Any] = []


def jitable(function: _Function) -> _Function:
    """Let kernels call `function`, which Numba compiles for each set of argument types."""
    register_jitable(**_FLAGS)(function)
    return function


def compile_entry(entry: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """Compile `entry` for the types of `arguments`, with arrays passed as pointers.

    The result releases the GIL and checks nothing: its caller must keep to those types.
    """
    with compiling:
        signature = tuple(map(_type_of, arguments))

        def compiler(variant: Any, cache: bool) -> Any:
            dispatcher = numba.njit(signature, nogil=True, cache=cache, **_FLAGS)(variant)
            return probed("overloads", lambda: dispatcher.overloads[signature])

        found = _cached(entry, signature, compiler)
        entry_point = found and probed("entry_point", lambda: found.entry_point)
        return entry_point or _through_dispatcher(entry, signature)


def compile_c_function(function: Callable[..., Any], signature: Any) -> int:
    """Compile `function` for native callers, and return its address."""

    def compiler(variant: Any, cache: bool) -> Any:
        flags = {name: value for name, value in _FLAGS.items() if name != "no_cfunc_wrapper"}
        return numba.cfunc(signature, cache=cache, **flags)(variant)

    def address_of(loaded: Any) -> int:
        return loaded.library.get_pointer_to_function(loaded.fndesc.llvm_cfunc_wrapper_name)

    with compiling:
        found = _cached(function, signature, compiler)
        if hasattr(found, "address"):
            return found.address
        if address := probed("compile results", address_of, found):
            return address
        _alive.append(compiled := compiler(function, False))
        return compiled.address


def _cached(function: Any, signature: Any, compiler: Callable[[Any, bool], Any]) -> Any:
    if numba.config.DISABLE_JIT:
        raise RuntimeError("losskit's kernels cannot run as plain Python: unset NUMBA_DISABLE_JIT")
    # Numba's cache misses edits to other files, and processes that add to one index at the same
    # time can mix up its entries. So each variant of each version has its own name and files.
    constants = [_name_of(cell.cell_contents) for cell in function.__closure__ or ()]
    identity = repr((constants, signature, TARGET, numba.__version__, _source_digest()))
    variant = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    variant.__qualname__ = (
        f"{function.__name__}_{hashlib.sha256(identity.encode()).hexdigest()[:20]}"
    )
    found = None
    # The disk may be full, or another process may be writing the same files.
    with suppress(OSError):
        if (on_disk := CachedKernel.of(variant)) and not (found := on_disk.load(signature)):
            found = compiler(variant, True)
            on_disk.record_checksum()
    _alive.append(found := found or compiler(variant, False))
    return found


class _TypedArguments(tuple[Any, ...]):
    """Arguments that state their own type, so that a dispatcher takes arrays as pointers."""

    kind: Any


typeof_impl.register(_TypedArguments)(lambda arguments, _context: arguments.kind)


def _through_dispatcher(entry: Callable[..., Any], signature: Any) -> Callable[..., Any]:
    """The fallback for an entry point: microseconds slower a call, and never kept on disk."""
    kind, kernel = numba.types.Tuple(signature), numba.njit(**_FLAGS)(entry)
    dispatcher = numba.njit((kind,), nogil=True, **_FLAGS)(lambda arguments: kernel(*arguments))

    def call(*given: Any) -> Any:
        arguments = _TypedArguments(given)
        arguments.kind = kind
        return dispatcher(arguments)

    return call


def _name_of(constant: object) -> str:
    if isinstance(constant, FunctionType):
        return f"{constant.__module__}.{constant.__qualname__}"
    return repr(constant)


def _type_of(argument: object) -> Any:
    if isinstance(argument, np.ndarray):
        return PointerType(argument.dtype)
    if isinstance(argument, tuple):
        return numba.types.BaseTuple.from_types([*map(_type_of, argument)], type(argument))
    return numba.typeof(argument)


@cache
def _source_digest() -> str:
    """A formula needs no part in this: its program's name is a digest of its graph."""
    package = Path(__file__).parents[1]
    sources = sorted([*package.glob("_cpu/**/*.py"), *package.glob("_rows/program.py")])
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
