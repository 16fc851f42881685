"""Native worker threads that join a job as they wake, while its caller works on it too.

The caller never waits for a worker that has not begun, so a core kept busy by a neighbour, such as
a spinning BLAS thread, costs nothing. Workers never touch the interpreter.
"""

import ctypes
import threading
from functools import cache
from typing import Any

from numba import types

from losskit._cpu.compiler import compile_c_function
from losskit._cpu.simd.basics import read, write
from losskit._cpu.threads import MOST_THREADS, Team
from losskit._cpu.threads.placement import Placement
from losskit._cpu.threads.primitives import (
    acquire,
    exchange,
    fetch_add,
    observe,
    release,
    stack_address,
    words_at,
)
from losskit._cpu.threads.sharing import RUN_TEAM
from losskit._cpu.threads.work import THREADS, lay_out, take_shares, total_of

# Words of a pool's state. GATE counts the workers inside the current job, plus OPEN while more
# may enter. The caller sets WAITING before it sleeps on the lock DONE. A worker that clears
# WAITING must release DONE.
_RUN, _BUSY, _GATE, _WORK, _WAITING, _DONE, _SEATS = range(7)
_OPEN = 1 << 32
# Words of one worker's seat.
_POOL, _NUMBER, _WAKE, _IDLE, _SEAT_WORDS = range(5)

# A worker polls for some tens of microseconds before it sleeps, since jobs come in bursts.
_WORKER_POLLS = 4000
# The caller polls for about as long as a share takes. After that a worker has probably lost its
# core, and the caller sleeps until the last worker wakes it.
_CALLER_POLLS = 100_000


def _run(address: int, threads: int, task: int, job: int, units: int, share: int) -> float:
    work_address = stack_address(address)
    pool, work = words_at(address), words_at(work_address)
    lay_out(work, stack_address(address), threads, (task, job, units, share))
    threads = read(work, THREADS)

    # While another Python thread has the pool, this one works alone.
    leading = threads > 1 and exchange(pool, _BUSY, 1) == 0
    if leading:
        write(pool, _WORK, work_address)
        fetch_add(pool, _GATE, _OPEN)
        for worker in range(1, threads):
            seat = _SEATS + worker * _SEAT_WORDS
            if exchange(pool, seat + _IDLE, 0):
                release(read(pool, seat + _WAKE))
    take_shares(work, 0)
    if leading:
        fetch_add(pool, _GATE, -_OPEN)
        polls = 0
        while observe(pool, _GATE):
            polls += 1
            if polls > _CALLER_POLLS:
                exchange(pool, _WAITING, 1)
                # The last worker may have left just now. If it saw the flag, take its wake-up.
                if observe(pool, _GATE) or not exchange(pool, _WAITING, 0):
                    acquire(read(pool, _DONE), -1)
        exchange(pool, _BUSY, 0)
    return total_of(work)


def _serve(address: int) -> None:
    seat = words_at(address)
    pool, worker = words_at(read(seat, _POOL)), read(seat, _NUMBER)
    while True:
        polls = 0
        while not acquire(read(seat, _WAKE), 0 if polls < _WORKER_POLLS else -1):
            polls += 1
        if fetch_add(pool, _GATE, 1) >= _OPEN:
            take_shares(words_at(read(pool, _WORK)), worker)
        exchange(seat, _IDLE, 1)
        is_last = fetch_add(pool, _GATE, -1) == 1
        if is_last and observe(pool, _WAITING) and exchange(pool, _WAITING, 0):
            release(read(pool, _DONE))


@cache
def _native(function: Any, signature: Any) -> Any:
    return compile_c_function(function, signature)


def _c_api(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


_allocate = _c_api("PyMem_RawCalloc", ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)
_allocate_lock = _c_api("PyThread_allocate_lock", ctypes.c_void_p)
_acquire_lock = _c_api("PyThread_acquire_lock", ctypes.c_int, ctypes.c_void_p, ctypes.c_int)
_start_thread = _c_api("PyThread_start_new_thread", ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)


def _held_lock() -> int:
    lock: int = _allocate_lock()
    _acquire_lock(lock, 1)
    return lock


class Pool:
    """Workers, started as jobs need them. They and their state last as long as the process."""

    def __init__(self, cpus: frozenset[int]) -> None:
        words = _SEATS + MOST_THREADS * _SEAT_WORDS
        self._address: int = _allocate(words, 8)
        self._state = (ctypes.c_int64 * words).from_address(self._address)
        self._state[_RUN] = _native(_run, RUN_TEAM)
        self._state[_DONE] = _held_lock()
        self._threads = 1
        self._placement = Placement(cpus)
        self._growing = threading.Lock()

    def team(self, threads: int) -> Team:
        if threads > self._threads:
            serve = _native(_serve, types.void(types.int64))
            with self._growing:
                while threads > self._threads:
                    self._start_worker(serve)
        if threads > 1:
            self._placement.avoid_this_cpu()
        return self._address, threads

    def _start_worker(self, serve: int) -> None:
        worker, self._threads = self._threads, self._threads + 1
        seat = _SEATS + worker * _SEAT_WORDS
        self._state[seat : seat + _SEAT_WORDS] = [self._address, worker, _held_lock(), 1]
        # If the system refuses the thread, the others take its shares.
        if (thread := _start_thread(serve, self._address + 8 * seat)) != -1:
            self._placement.add(thread)
