"""What the kernels compile to, for GPUs that need not be there."""

import json
import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from backends import HAS_GPU, needs_triton

pytestmark = needs_triton


def output_of(script, *arguments):
    command = [sys.executable, Path(__file__).with_name(script), *map(str, arguments)]
    return json.loads(subprocess.check_output(command, env=os.environ | {"TRITON_INTERPRET": "0"}))


@pytest.mark.skipif(HAS_GPU or not shutil.which("cc"), reason="needs a C compiler, and no card")
def test_a_repeated_launch_gives_the_driver_what_triton_would():
    looked_up, first, second, looked_up_again, _ = output_of("fake_cuda.py")
    assert looked_up == looked_up_again == "compiled"
    assert first == second
    assert struct.pack("f", 0.9).hex() in first


def assert_streams(name, kernels):
    assert any(kernel["wide loads"] for kernel in kernels), name
    assert any(kernel["wide stores"] for kernel in kernels), name
    assert not any(kernel["spills in loops"] for kernel in kernels), name
    assert not any(kernel["barriers in loops"] for kernel in kernels), name


# One test, so that one process does the compiling.
def test_compiled_code():
    calls = output_of("gpu_code.py", 90)
    for name, kernels in calls.items():
        assert kernels, name
        assert not any(kernel["atomics"] for kernel in kernels), name
        if not name.startswith(("odd", "sharded statistics")):
            assert_streams(name, kernels)

    for name in ("32000 classes", "50257 classes", "262144 classes", "smoothing", "softcap"):
        assert calls[name][-1]["reads"] == 2, name
    assert calls["every option"][-1]["reads"] == 2
    # A wide load holds 8 logits.
    assert calls["softcap"][-1]["instructions for a wide load"] / 8 < 45
    assert calls["32000 classes"][-1]["instructions for a wide load"] / 8 < 25
    # What is left scales a block's total.
    assert calls["focal 1.5"][-1]["float64"] == calls["focal 2.0"][-1]["float64"] < 8

    # Two kernels: the count and the loss, or the head's loss and its statistics.
    for name, kinds in (("a pointwise loss", 1), ("cross-entropy", 2), ("the head", 2)):
        assert len({kernel["hash"] for kernel in calls[f"sizes of {name}"]}) == kinds, name

    older = output_of("gpu_code.py", 80, "softcap", "1000 classes", "50257 classes", "custom")
    for name, kernels in older.items():
        assert_streams(name, kernels)
        # Triton's disk cache has to find them, whatever else a process has generated.
        assert [kernel["source"] for kernel in kernels] == [k["source"] for k in calls[name]]
    assert calls["softcap"][-1]["source"] != calls["smoothing"][-1]["source"]
