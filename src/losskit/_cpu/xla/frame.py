"""Read an `XLA_FFI_CallFrame`, as version 0.3 of xla/ffi/api/c_api.h lays it out.

Positions count 8-byte words. XLA refuses a handler whose version it no longer supports.
"""

from typing import Any

import numpy as np
from llvmlite import ir

from losskit._cpu.simd.bridge import lanewise, pass_as_static
from losskit._cpu.simd.control import when
from losskit._cpu.simd.pointer import ADDRESS, Pointer, on_stack
from losskit._cpu.simd.vector import Vector, as_vector, call_address
from losskit._cpu.storage import stored_type
from losskit._cpu.threads.primitives import address_of
from losskit._cpu.xla import Signature, Source

_VERSION = 0, 3
# In a frame.
_EXTENSION, _API, _CONTEXT, _ARGUMENTS, _RESULTS = 1, 2, 3, 9, 14
# In a buffer, in an extension, and in the metadata.
_DATA, _EXTENSION_TYPE, _METADATA, _STATED_VERSION = 3, 1, 3, 1
_METADATA_TYPE = 1
# In the table of XLA's functions.
_DESTROY_ERROR, _SCHEDULE, _COUNT_THREADS = 8, 17, 18
_WORD = np.dtype(np.int64)

pass_as_static(Signature)


def _at(address: Vector, dtype: np.dtype[Any] = _WORD) -> Pointer:
    return Pointer(address.builder, address.builder.inttoptr(address.value, ADDRESS), dtype)


def _word(address: Vector, *path: int) -> Vector:
    for position in path:
        address = (_at(address) + position).load()
    return address


@lanewise
def is_version_query(frame: Any) -> Any:
    """If XLA only wants to know the handler's version, this has told it."""
    answer = on_stack(frame.builder, np.int64, 1)
    answer.store(as_vector(frame.builder, 0, _WORD, None))
    with when((extension := _word(frame, _EXTENSION)) != 0):
        kind = (_at(extension) + _EXTENSION_TYPE).view(np.int32).load()
        with when(kind == _METADATA_TYPE):
            version = _at(_word(extension, _METADATA)) + _STATED_VERSION
            for position, word in enumerate((24, 0, _VERSION[0] | _VERSION[1] << 32, 0)):
                (version + position).store(as_vector(frame.builder, word, _WORD, None))
            answer.store(as_vector(frame.builder, 1, _WORD, None))
    return answer.load()


@lanewise
def arguments_of(frame: Any, signature: Signature) -> Any:
    def read(source: Any) -> Any:
        if not isinstance(source, Source):
            return source and tuple(map(read, source))
        kind, position, dtype = source
        if kind in ("number", "table"):
            pointer = _at(_word(frame, _ARGUMENTS, 0, _DATA), dtype) + position
        else:
            buffers = _RESULTS if kind == "result" else _ARGUMENTS
            pointer = _at(_word(frame, buffers, position, _DATA), stored_type(dtype))
        if kind == "scalar":
            return pointer.load().astype(np.float64)
        return pointer.load() if kind == "number" else pointer

    return read(signature.sources)


@lanewise
def thread_count(frame: Any) -> Any:
    """That of XLA's pool, or 0 if it has none."""
    count = on_stack(frame.builder, np.int64, 1)
    count.store(as_vector(frame.builder, 0, _WORD, None))
    _request(frame, _COUNT_THREADS, address_of(count))
    return count.load()


@lanewise
def schedule(frame: Any, function: Any, argument: Any) -> Any:
    """Whether a thread of XLA's pool will call `function(argument)`, perhaps much later."""
    return _request(frame, _SCHEDULE, function, argument)


def _request(frame: Vector, function: int, *fields: Vector) -> Vector:
    error = _call(frame, function, ir.IntType(64), _word(frame, _CONTEXT), *fields)
    with when((error := frame.holding(error)) != 0):
        _call(frame, _DESTROY_ERROR, ir.VoidType(), error)
    return (error == 0).astype(np.int64)


def _call(frame: Vector, function: int, result: ir.Type, *fields: Vector) -> ir.Value:
    """Each function takes a structure that starts with its own size and an extension."""
    words: list[Vector | int] = [8 * (2 + len(fields)), 0, *fields]
    structure = on_stack(frame.builder, np.int64, len(words))
    for position, field in enumerate(words):
        (structure + position).store(as_vector(frame.builder, field, _WORD, None))
    return call_address(_word(frame, _API, function), result, structure.value)
