"""Share a job among XLA's own threads. Ours would have to compete with those, which spin.

The caller never waits for a task that has not begun. So tasks may outlive the job, and meet at a
gate on the heap, which the last to leave frees.
"""

from functools import cache
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from losskit._cpu.compiler import compile_c_function, jitable
from losskit._cpu.simd.basics import read, smaller, write
from losskit._cpu.simd.bridge import lanewise
from losskit._cpu.simd.control import when
from losskit._cpu.simd.pointer import on_stack
from losskit._cpu.simd.subnormals import restore_mode, start_flushing
from losskit._cpu.simd.vector import Vector, call
from losskit._cpu.threads.primitives import (
    acquire,
    address_of,
    exchange,
    fetch_add,
    observe,
    release,
    stack_address,
    words_at,
)
from losskit._cpu.threads.sharing import RUN_TEAM
from losskit._cpu.threads.work import THREADS, lay_out, take_shares, total_of
from losskit._cpu.xla.frame import schedule, thread_count

# Words of a gate.
_WORK, _HOLDERS, _ENTERED, _FINISHED, _GATE_WORDS = range(5)
_CLOSED = 1 << 32
# Words of a team's state, after the function that runs it.
_FRAME = 1
# The caller polls for about as long as a share takes, and then naps between looks.
_POLLS, _NAP_MICROSECONDS = 100_000, 20
# Flush to zero, and denormals are zero.
_FLUSH_BITS = 1 << 15 | 1 << 6
_INT64 = ir.IntType(64)


@lanewise
def team_of(frame: Any, threads: Any) -> Any:
    state = on_stack(frame.builder, np.int64, 2)
    state.store(_symbol(frame, "losskit_xla_run"))
    (state + _FRAME).store(frame)
    return address_of(state), threads


def _run(address: int, threads: int, task: int, job: int, units: int, share: int) -> float:
    frame, work_address = read(words_at(address), _FRAME), stack_address(address)
    work = words_at(work_address)
    threads = smaller(threads, thread_count(frame))
    gate_address = _new_gate(address) if threads > 1 else 0
    lay_out(work, stack_address(address), threads if gate_address else 1, (task, job, units, share))
    if not gate_address:
        take_shares(work, 0)
        return total_of(work)

    gate = words_at(gate_address)
    write(gate, _WORK, work_address)
    write(gate, _HOLDERS, 1)
    for _ in range(1, read(work, THREADS)):
        fetch_add(gate, _HOLDERS, 1)
        if not schedule(frame, _helper(frame), gate_address):
            _leave(gate_address)
    take_shares(work, 0)
    entered, polls = exchange(gate, _ENTERED, _CLOSED), 0
    while observe(gate, _FINISHED) < entered:
        polls += 1
        if polls > _POLLS:
            _nap(frame)
    _leave(gate_address)
    return total_of(work)


def _help(gate_address: int) -> None:
    gate = words_at(gate_address)
    earlier = fetch_add(gate, _ENTERED, 1)
    if earlier < _CLOSED:
        mode = stop_flushing(gate_address)
        take_shares(words_at(read(gate, _WORK)), 1 + earlier)
        restore_mode(mode)
        fetch_add(gate, _FINISHED, 1)
    _leave(gate_address)


@jitable
def _leave(gate_address: int) -> None:
    if fetch_add(words_at(gate_address), _HOLDERS, -1) == 1:
        _free(gate_address)


@lanewise
def _new_gate(beside: Any) -> Any:
    size = _INT64(_GATE_WORDS), _INT64(8)
    return beside.holding(call(beside.builder, "PyMem_RawCalloc", _INT64, *size))


@lanewise
def _free(address: Any) -> None:
    call(address.builder, "PyMem_RawFree", ir.VoidType(), address.value)


@lanewise
def _helper(beside: Any) -> Any:
    return _symbol(beside, "losskit_xla_help")


@lanewise
def _nap(beside: Any) -> None:
    """Waiting for a held lock of CPython's is a way to sleep on every platform."""
    builder = beside.builder
    lock = beside.holding(call(builder, "PyThread_allocate_lock", _INT64))
    with when(lock != 0):
        for microseconds in (0, _NAP_MICROSECONDS):
            acquire(lock, lock.like(microseconds))
        release(lock)
        call(builder, "PyThread_free_lock", ir.VoidType(), lock.value)


@lanewise
def stop_flushing(beside: Any) -> Any:
    """XLA's threads take subnormal numbers for 0. Returns their mode, which has to be restored."""
    if (mode := start_flushing(beside)) is not None:
        restore_mode(mode & ~_FLUSH_BITS)
    return mode


def _symbol(beside: Vector, name: str) -> Vector:
    """An address that the linker fills in, so that the code can be kept on disk."""
    builder = beside.builder
    symbol = cgutils.get_or_insert_function(builder.module, ir.FunctionType(_INT64, []), name)
    return Vector(builder, builder.ptrtoint(symbol, _INT64), np.dtype(np.int64))


@cache
def define_symbols() -> None:
    """Before any handler is compiled or loaded."""
    binding.add_symbol("losskit_xla_help", compile_c_function(_help, types.void(types.int64)))
    binding.add_symbol("losskit_xla_run", compile_c_function(_run, RUN_TEAM))
