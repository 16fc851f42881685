"""Threads for kernels: PyTorch's own where that is safe, and as many as it is set to use."""

import ctypes
import os
from functools import cache
from typing import TYPE_CHECKING

import torch

from losskit._cpu.forking import compiling
from losskit._cpu.threads import Team, team_within
from losskit.torch._private import probe

if TYPE_CHECKING:
    from losskit._cpu.threads.openmp import OpenMP

_FIRST_PROCESS = os.getpid()


def team_for(cost: int) -> Team:
    threads = torch.get_num_threads()
    # After a fork, GNU OpenMP would wait for ever for the parent's threads.
    if threads > 1 and os.getpid() == _FIRST_PROCESS and (openmp := _openmp()):
        return openmp.team(threads)
    return team_within(threads, cost)


@cache
def _openmp() -> "OpenMP | None":
    # Looked up through PyTorch's own library, since a process can hold several runtimes.
    (library,) = probe("torch:_C.__file__")
    parallel = library and getattr(ctypes.CDLL(library), "GOMP_parallel", None)
    if parallel is None or not torch.backends.openmp.is_available():
        return None
    with compiling:
        from losskit._cpu.threads.openmp import OpenMP

    return OpenMP(ctypes.cast(parallel, ctypes.c_void_p).value or 0)
