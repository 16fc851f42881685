"""Atomic operations and locks for native threads.

The locks are CPython's own, which work on every platform and without the GIL.
"""

from typing import Any

import numpy as np
from llvmlite import ir

from losskit._cpu.simd.bridge import lanewise
from losskit._cpu.simd.pointer import ADDRESS, Pointer, on_stack
from losskit._cpu.simd.vector import Vector, call

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
STACK_WORDS = 2056


@lanewise
def words_at(address: Any) -> Any:
    builder = address.builder
    return Pointer(builder, builder.inttoptr(address.value, ADDRESS), np.dtype(np.int64))


@lanewise
def floats_at(address: Any) -> Any:
    return words_at(address).view(np.float64)


@lanewise
def stack_address(_beside: Any) -> Any:
    """The address of STACK_WORDS 8-byte words on this function's stack."""
    builder = _beside.builder
    return address_of(on_stack(builder, np.int64, STACK_WORDS))


def address_of(pointer: Pointer) -> Vector:
    builder = pointer.builder
    return Vector(builder, builder.ptrtoint(pointer.value, _INT64), np.dtype(np.int64))


def _atomic(operation: str, words: Pointer, index: Vector, operand: Vector) -> Vector:
    place = (words + index).to(_INT64)
    return operand.holding(words.builder.atomic_rmw(operation, place, operand.value, "seq_cst"))


@lanewise
def fetch_add(words: Pointer, index: Any, amount: Any) -> Any:
    return _atomic("add", words, index, amount)


@lanewise
def exchange(words: Pointer, index: Any, word: Any) -> Any:
    return _atomic("xchg", words, index, word)


@lanewise
def observe(words: Pointer, index: Any) -> Any:
    return index.holding(words.builder.load_atomic((words + index).to(_INT64), "seq_cst", 8))


@lanewise
def acquire(lock: Any, microseconds: Any) -> Any:
    """Whether the lock was taken in time. A negative time waits for ever."""
    arguments = (words_at(lock).value, microseconds.value, _INT32(0))
    status = call(lock.builder, "PyThread_acquire_lock_timed", _INT32, *arguments)
    return lock.holding(status, np.int32) == 1


@lanewise
def release(lock: Any) -> None:
    call(lock.builder, "PyThread_release_lock", ir.VoidType(), words_at(lock).value)
