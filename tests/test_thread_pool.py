"""How the pool's caller waits, and how many threads a container's quota allows."""

import math
import sys

import pytest
from test_processes import on_linux, run

from losskit._cpu import threads
from losskit._cpu.threads.quota import cpu_quota

# A job of two shares, in which the caller's ends once a worker has begun the other.
SLOW_WORKER = """
        import ctypes, random, threading, time
        from losskit._cpu import threads
        word, real = ctypes.c_int64, ctypes.c_double
        team, _ = threads._pool_on(threads.allowed_cpus()).team(2)
        run_team = ctypes.CFUNCTYPE(real, *[word] * 6)(word.from_address(team).value)
        begun = threading.Semaphore(0)

        @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(real), *[word] * 5)
        def task(total, _exception, microseconds, _start, _stop, worker):
            if worker:
                begun.release()
                time.sleep(microseconds / 1e6)
            else:
                begun.acquire()
            total[0] = 1 + worker
            return 0

        def job(microseconds):
            return run_team(team, 2, ctypes.cast(task, ctypes.c_void_p).value, microseconds, 2, 1)
"""


@on_linux
def test_the_caller_sleeps_until_the_last_worker_wakes_it():
    script = """
        import resource
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
        print(job(300_000), resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw - before)
    """
    total, sleeps = run(SLOW_WORKER + script)
    assert total == "3.0"
    assert int(sleeps) < 20


def test_no_wake_up_is_lost_or_left_over():
    script = """
        random.seed(0)
        print(*{job(random.choice([0, 1, 20, 100])) for _ in range(500)})
    """
    assert run(SLOW_WORKER + script) == ["3.0"]


def v1(quota):
    return {"cpu.cfs_quota_us": f"{quota}\n", "cpu.cfs_period_us": "100000\n"}


def v2(quota):
    return {"cpu.max": f"{quota} 100000\n"}


V1, V2 = "cgroup cgroup rw,cpu,cpuacct", "cgroup2 cgroup2 rw,nsdelegate"
QUOTAS = {
    "v2 in a container": ("0::/", "/", V2, {"": v2(150_000)}, 1.5),
    "v2 with no limit": ("0::/a", "/", V2, {"a": v2("max")}, math.inf),
    "v2 set by a parent": ("0::/a/b", "/", V2, {"a": v2(200_000), "a/b": v2(400_000)}, 2),
    "v1 in a container": ("3:cpu,cpuacct:/pod/1", "/pod/1", V1, {"": v1(50_000)}, 0.5),
    "v1 on the host": ("4:cpuset:/b\n3:cpu:/a\n0::/", "/", V1, {"": v1(-1), "a": v1(300_000)}, 3),
    "v1 with no limit": ("3:cpu,cpuacct:/", "/", V1, {"": v1(-1)}, math.inf),
    "no such files": ("0::/a", "/", V2, {}, math.inf),
    "an unknown format": ("0::/", "/", V2, {"": {"cpu.max": "half"}}, math.inf),
}


@pytest.mark.skipif(sys.platform == "win32", reason="control groups have POSIX paths")
@pytest.mark.parametrize("case", QUOTAS)
def test_quota_of_control_groups(case, tmp_path):
    groups, root, source, files, expected = QUOTAS[case]
    (tmp_path / "cgroup").write_text(groups + "\n")
    (tmp_path / "mountinfo").write_text(
        f"1 0 8:1 / / rw - ext4 /dev/sda rw\n2 1 0:9 {root} {tmp_path}/fs rw shared:4 - {source}\n"
    )
    for group, contents in files.items():
        (folder := tmp_path / "fs" / group).mkdir(parents=True, exist_ok=True)
        for name, text in contents.items():
            (folder / name).write_text(text)
    assert cpu_quota(tmp_path) == expected


def test_a_system_without_control_groups_has_no_quota(tmp_path):
    assert cpu_quota(tmp_path) == math.inf


@pytest.mark.parametrize(("quota", "expected"), [(0.2, 1), (1.5, 2), (2, 2), (math.inf, 7)])
def test_a_team_keeps_to_the_quota(quota, expected, monkeypatch):
    monkeypatch.setattr(threads, "allowed_cpus", lambda: frozenset(range(7)))
    monkeypatch.setattr(threads, "cpu_quota", lambda: quota)
    monkeypatch.setattr(threads, "_quota_threads", threads._quota_threads.__wrapped__)
    assert threads.team_within(99, 10**9)[1] == expected
