"""Keep workers off their caller's CPU, where the system allows it.

Linux likes to wake a thread on the CPU of its waker, above all while a neighbour spins on the
others. A worker there only takes turns with the caller.
"""

import ctypes
import sys

_WORD_BITS = 8 * ctypes.sizeof(ctypes.c_ulong)
_LIBC = ctypes.PyDLL(None) if sys.platform == "linux" else None


class Placement:
    def __init__(self, cpus: frozenset[int]) -> None:
        self._cpus = cpus
        self._threads: list[int] = []
        self._avoided: int | None = None

    def add(self, thread: int) -> None:
        self._threads.append(thread)
        self._avoided = None

    def avoid_this_cpu(self) -> None:
        if _LIBC is None or (here := _LIBC.sched_getcpu()) == self._avoided:
            return
        self._avoided = here
        mask = (ctypes.c_ulong * (max(self._cpus) // _WORD_BITS + 1))()
        for cpu in self._cpus - {here}:
            mask[cpu // _WORD_BITS] |= 1 << cpu % _WORD_BITS
        size = ctypes.c_size_t(ctypes.sizeof(mask))
        for thread in self._threads:
            _LIBC.pthread_setaffinity_np(ctypes.c_ulong(thread), size, mask)
