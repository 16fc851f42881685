"""Parallelism above the serial kernels.

A job is cut into shares whose boundaries depend on its shape alone. Their totals are added in
order, so no result depends on the number of threads.
"""

import math
import os
from functools import cache
from typing import TYPE_CHECKING

from losskit._cpu.forking import compiling
from losskit._cpu.threads.quota import cpu_quota

if TYPE_CHECKING:
    from losskit._cpu.threads.pool import Pool

# The smallest share, in the time of one float32 squared error: several microseconds.
SHARE_COST = 1 << 16
# Waking a thread takes about this long, so a thread needs that much to do.
_THREAD_COST = 4 * SHARE_COST
# A job that costs less is one share.
SHARING_COST = 2 * _THREAD_COST
MOST_THREADS = 256

# (address of the team's state, threads to use). A job of one share needs no team.
Team = tuple[int, int]
ALONE: Team = (0, 1)


def team_for(cost: int) -> Team:
    """The threads for a job of this cost, within the CPU affinity, quota and `OMP_NUM_THREADS`."""
    # OpenMP allows a list, with one count for each level of nesting.
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return team_within(int(requested) if requested.isdecimal() else MOST_THREADS, cost)


def team_within(most_threads: int, cost: int) -> Team:
    cpus = allowed_cpus()
    threads = min(len(cpus), cost // _THREAD_COST, most_threads, _quota_threads())
    team: Team = _pool_on(cpus).team(max(threads, 1))
    return team


def allowed_cpus() -> frozenset[int]:
    if hasattr(os, "sched_getaffinity"):
        return frozenset(os.sched_getaffinity(0))
    return frozenset(range(os.cpu_count() or 1))


@cache
def _quota_threads() -> int:
    """More threads would spend a container's quota early, and then all be stopped for a while."""
    return math.ceil(min(cpu_quota(), MOST_THREADS))


@cache
def _pool_on(cpus: frozenset[int]) -> "Pool":
    """Threads inherit their creator's affinity, so each set of CPUs has a pool of its own."""
    with compiling:
        from losskit._cpu.threads.pool import Pool

    return Pool(cpus)


if hasattr(os, "register_at_fork"):
    # A forked child has none of its parent's threads.
    os.register_at_fork(after_in_child=_pool_on.cache_clear)
