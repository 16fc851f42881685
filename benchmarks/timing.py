"""Time contenders in turn, and describe the machine."""

import os
import platform
import statistics
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from unittest.mock import patch

Call = Callable[[], object]
# The contender of this name runs on one thread.
SERIAL = "serial"

_ROUNDS = 5
_BURST_SECONDS = 0.04
# Long enough for the last contender's spinning threads to go to sleep.
_PAUSE_SECONDS = 0.06


def median_seconds(contenders: dict[str, Call], before: Call | None = None) -> dict[str, float]:
    """Each contender's median time, over rounds in which all take a turn.

    `before` runs, untimed, ahead of every call.
    """
    rounds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(_ROUNDS):
        for name, call in contenders.items():
            time.sleep(_PAUSE_SECONDS)
            with patch.dict(os.environ, {"OMP_NUM_THREADS": "1"} if name == SERIAL else {}):
                rounds[name].append(_burst(call, before))
    return {name: statistics.median(times) for name, times in rounds.items()}


def _burst(call: Call, before: Call | None) -> float:
    times: list[float] = []
    deadline = time.perf_counter() + _BURST_SECONDS
    while len(times) < 3 or time.perf_counter() < deadline:
        if before is not None:
            before()
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size or unit == "µs":
            amount = seconds / size
            return f"{amount:.{2 if amount < 10 else 1 if amount < 100 else 0}f} {unit}"
    raise AssertionError


def machine(*packages: str) -> str:
    from llvmlite.binding import get_host_cpu_features, get_host_cpu_name

    processor, cpuinfo = platform.processor(), Path("/proc/cpuinfo")
    if cpuinfo.exists():
        names = [line for line in cpuinfo.read_text().splitlines() if "model name" in line]
        processor = names[0].partition(": ")[2] if names else processor
    vectors = ", AVX-512" if get_host_cpu_features().get("avx512f") else ""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    return (
        f"{processor} ({get_host_cpu_name()}{vectors}), {cores} cores, {platform.system()}. "
        f"Python {platform.python_version()}, {versions}."
    )
