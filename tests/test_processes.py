"""Threads, forks, caches and other processors."""

import os
import shutil
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import losskit as lk
from losskit._cpu import threads

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
SETUP = """
import os, sys, numpy as np, losskit as lk
x = np.linspace(-3, 3, 2_000_000, dtype="f4")
def work(): return lk.mse(x, 2 * x)
def thread_count(): return len(os.listdir("/proc/self/task"))
"""


def run(script, **environment):
    command = [sys.executable, "-c", SETUP + textwrap.dedent(script)]
    inherited = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    result = subprocess.run(
        command, env=inherited | environment, capture_output=True, text=True, timeout=240
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def large_jobs():
    random = np.random.default_rng(0)
    for shape in [(200_000, 5), (3000, 700), (1, 3_000_000)]:
        logits = random.standard_normal(shape, "f4")
        yield lk.cross_entropy, logits, random.integers(shape[1], size=shape[0])
    yield lk.mse, logits, logits[:, ::-1].copy()


def test_results_are_bit_identical_for_any_thread_count(monkeypatch):
    # More threads than most test machines have cores.
    monkeypatch.setattr(threads, "allowed_cpus", lambda: frozenset(range(7)))
    monkeypatch.setattr(threads, "_quota_threads", lambda: 7)
    for loss, *inputs in large_jobs():
        results = []
        for count in "1237":
            monkeypatch.setenv("OMP_NUM_THREADS", count)
            results.append(loss.value_and_grad(*inputs))
        for value, gradient in results[1:]:
            assert value == results[0][0]
            assert_array_equal(gradient, results[0][1])


def test_many_python_threads_at_once():
    jobs = list(large_jobs()) * 20
    with ThreadPoolExecutor(8) as pool:
        values = list(pool.map(lambda job: job[0].value_and_grad(*job[1:])[0], jobs))
    assert values == [loss(*inputs) for loss, *inputs in jobs[:4]] * 20


@on_linux
def test_forked_child():
    script = """
        expected = work()
        if os.fork() == 0:
            os._exit(work() != expected)
        print(os.wait()[1], work() == expected)
    """
    assert run(script) == ["0", "True"]


@on_linux
def test_fork_while_another_thread_compiles(tmp_path):
    script = """
        import signal, threading, time
        lk.mse([1.0], [0.0])
        threading.Thread(target=lk.cross_entropy.value_and_grad, args=([[1.0, 2.0]], [0])).start()
        time.sleep(0.1)
        if os.fork() == 0:
            signal.alarm(60)
            os._exit(lk.mae([1.0], [0.0]) != 1)
        print(os.wait()[1])
    """
    assert run(script, NUMBA_CACHE_DIR=str(tmp_path)) == ["0"]


@on_linux
def test_thread_limits_are_respected():
    script = """
        lk.mse(x[:9], x[:9])
        import scipy.linalg
        lk._cpu.threads._quota_threads = lambda: 2
        cpus, before = os.sched_getaffinity(0), thread_count()
        os.environ["OMP_NUM_THREADS"] = "1"
        work(); print(thread_count() - before)
        del os.environ["OMP_NUM_THREADS"]
        os.sched_setaffinity(0, {min(cpus)})
        work(); print(thread_count() - before)
        os.sched_setaffinity(0, sorted(cpus)[:2])
        work(); print(thread_count() - before == min(len(cpus), 2) - 1)
    """
    assert run(script) == ["0", "0", "True"]


def test_import_loads_no_compiler_or_framework():
    assert run("print(*{'numba', 'scipy', 'torch', 'duckdb'} & set(sys.modules))") == []


def test_a_later_process_compiles_nothing(tmp_path):
    script = """
        from numba.core.event import install_recorder
        with install_recorder("numba:run_pass") as passes:
            work(), lk.softmax(x)
        print(bool(passes.buffer))
    """
    assert [run(script, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)] == [["True"], ["False"]]


def test_install_with_nowhere_to_write(tmp_path):
    package = tmp_path / "losskit"
    shutil.copytree(Path(lk.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    # Permissions do not stop root, but a file in the place of each cache directory stops anyone.
    for module in package.rglob("__init__.py"):
        (module.parent / "__pycache__").touch()
    nowhere = str(package / "__pycache__" / "nowhere")
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], nowhere)
    location, value = run("print(lk.__file__, work())", PYTHONPATH=str(tmp_path), **places)
    assert Path(location).parent == package
    assert float(value) == pytest.approx(3, rel=1e-5)


@pytest.mark.parametrize("features", ["", "+avx,+avx2,+fma"], ids=["baseline", "AVX2"])
def test_processor_without_avx512(features):
    from llvmlite.binding import get_host_cpu_features

    if features and not get_host_cpu_features().get("avx2"):
        pytest.skip("this processor has no AVX2")
    tests = Path(__file__).parent
    arguments = ["-n0", "-q", "-p", "no:cacheprovider", str(tests / "test_known_cases.py")]
    arguments += [f"{tests / 'test_class_layouts.py'}::test_cross_entropy_in_place"]
    arguments += [f"{tests / 'test_contract.py'}::test_every_float16_survives_a_kernel"]
    arguments += [f"{tests / 'test_torch_values.py'}::test_every_bfloat16_survives_a_kernel"]
    arguments += [f"{tests / 'test_network.py'}::test_a_step_of_any_size_matches_numpy"]
    script = f"import pytest; sys.exit(pytest.main({arguments}))"
    assert "passed" in run(script, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES=features)


def test_a_damaged_cache_is_repaired(tmp_path):
    script = """
        from numba.core.event import install_recorder
        for loss in (lk.mse, lk.mae, lk.huber):
            with install_recorder("numba:run_pass") as passes:
                print(f"{loss([1.0], [3.0])}:{'compiled' if passes.buffer else 'loaded'}")
    """
    compiled = ["4.0:compiled", "2.0:compiled", "1.5:compiled"]
    assert run(script, NUMBA_CACHE_DIR=str(tmp_path)) == compiled
    cut, zeroed, _ = sorted(tmp_path.rglob("*.nbc"))
    cut.write_bytes(cut.read_bytes()[:100])
    # This still unpickles, since the zeros fall in the machine code.
    zeroed.write_bytes(zeroed.read_bytes()[:500] + bytes(500) + zeroed.read_bytes()[1000:])
    sorted(tmp_path.rglob("*.nbi"))[2].write_bytes(b"not a pickle")
    assert run(script, NUMBA_CACHE_DIR=str(tmp_path)) == compiled
    assert run(script, NUMBA_CACHE_DIR=str(tmp_path)) == ["4.0:loaded", "2.0:loaded", "1.5:loaded"]


@pytest.mark.parametrize("extra", ["torch", "transformers", "sklearn"])
def test_a_missing_extra_is_named(extra, monkeypatch):
    if extra == "transformers":
        pytest.importorskip("torch")
    monkeypatch.setitem(sys.modules, extra, None)
    monkeypatch.delitem(sys.modules, f"losskit.{extra}", raising=False)
    with pytest.raises(ModuleNotFoundError, match=rf'pip install "\.\[{extra}\]"'):
        __import__(f"losskit.{extra}")


def test_kernels_leave_the_threads_subnormals_as_they_were():
    logits = np.linspace(-120, 120, 1_000_000, dtype=np.float32)
    lk.sigmoid(logits), lk.softmax(logits)
    assert np.float32(1e-30) * np.float32(1e-10) > 0
    assert (lk.mae(np.full(1_000_000, 1e-40, np.float32), 0 * logits, reduction="none") > 0).all()


@pytest.mark.parametrize(
    "module", ["numba.core.decorators", "numba.np.arraymath"], ids=["importing", "compiling"]
)
def test_a_call_works_after_ctrl_c_in_the_first(module, tmp_path):
    script = f"""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        class Interrupt:
            def find_spec(self, name, *_):
                if name == "{module}":
                    sys.meta_path.remove(self)
                    signal.raise_signal(signal.SIGINT)
        sys.meta_path.insert(0, Interrupt())
        try:
            lk.mse([1.0], [3.0])
        except KeyboardInterrupt:
            print("interrupted")
        print(lk.mse([1.0], [3.0]), signal.getsignal(signal.SIGINT) is signal.default_int_handler)
    """
    assert run(script, NUMBA_CACHE_DIR=str(tmp_path)) == ["interrupted", "4.0", "True"]
