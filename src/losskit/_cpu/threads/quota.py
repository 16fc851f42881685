"""The CPU quota that Linux's control groups give this process, as in a container."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def cpu_quota(process: Path = Path("/proc/self")) -> float:
    """The CPUs' worth of time that the tightest group allows. Infinite if none sets a limit."""
    try:
        return min(map(_quota_of, _groups(process)), default=math.inf)
    except (OSError, ValueError):
        return math.inf


def _groups(process: Path) -> Iterator[Path]:
    """The folders of the process's group and its visible ancestors, in cgroup v1 and v2."""
    paths = {}
    for line in _lines(process / "cgroup"):
        _, controllers, path = line.split(":", 2)
        if "cpu" in controllers.split(","):
            paths["cgroup"] = path
        elif not controllers:
            paths["cgroup2"] = path
    for line in _lines(process / "mountinfo"):
        mount, _, source = line.partition(" - ")
        if (kind := source.partition(" ")[0]) not in paths:
            continue
        if kind == "cgroup" and "cpu" not in source.split()[-1].split(","):
            continue
        # A container's mount shows only the groups below `root`.
        root, mount_point = mount.split()[3:5]
        group = Path(paths[kind])
        below = group.relative_to(root) if group.is_relative_to(root) else Path()
        yield from (mount_point / folder for folder in (below, *below.parents))


def _quota_of(group: Path) -> float:
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        with suppress(OSError):
            quota, period = " ".join((group / name).read_text("ascii") for name in names).split()
            return math.inf if quota in ("max", "-1") else int(quota) / int(period)
    return math.inf


def _lines(path: Path) -> list[str]:
    return os.fsdecode(path.read_bytes()).splitlines()
