"""A GPU kernel is checked on first use, and one that fails gives way to PyTorch's operators."""

from unittest.mock import Mock

import pytest
import torch
from backends import launch_on_copies, needs_triton, triton_for_cpu_tensors
from test_linear_head import OPTIONS, fused, inputs, results, whole
from torch.testing import assert_close
from torch_cases import PLAIN, WITH_OPTIONS, Case, each_loss_and_option, value_and_gradient

import losskit.torch as lt
from losskit.torch import _context

pytestmark = [needs_triton, pytest.mark.filterwarnings("ignore::DeprecationWarning")]


def fails_to_compile(*_arguments, **_constants):
    raise RuntimeError("ptxas fatal")


def miscomputes(kernel, programs, logits, *arguments, **constants):
    """Reads logits that are 1% too large."""
    launch_on_copies(kernel, programs, 1.01 * logits, *arguments, **constants)


def launches_of(step):
    """With the checks on. A kernel that failed one would warn, which is an error here."""
    launch = Mock(side_effect=launch_on_copies)
    with triton_for_cpu_tensors(launch, verified=True):
        counts = []
        for _ in range(2):
            step()
            counts.append(launch.call_count)
            launch.reset_mock()
    return counts


@each_loss_and_option
def test_sound_kernels_pass_and_are_checked_once(case):
    dtype = torch.float16 if case.options else torch.bfloat16
    first, second = launches_of(lambda: value_and_gradient(case.ours, *case.inputs(dtype)))
    assert first > second == 2


@pytest.mark.parametrize(
    "step",
    [
        lambda: PLAIN[0].ours(*PLAIN[0].inputs(torch.float16, (2, 50_257))),
        lambda: PLAIN[0].ours(*PLAIN[0].inputs(torch.float32, (2, 21, 3, 3)), "none"),
        lambda: lt.cross_entropy(torch.zeros(300), torch.tensor(1).byte(), normalizer=2),
        lambda: lt.cross_entropy(torch.zeros(2, 1), torch.zeros(2).long(), ignore_index=0),
        lambda: lt.cross_entropy(torch.zeros(1, 3), torch.zeros(1).long(), softcap=1e-3),
        lambda: lt.binary_cross_entropy(torch.rand(3), torch.ones(3).bool(), torch.ones(3).long()),
        lambda: results(fused, *inputs(dtype=torch.bfloat16), **OPTIONS),
        lambda: lt.linear_token_stats(*inputs(dtype=torch.float16)[0][:2], inputs()[1]),
    ],
)
def test_unusual_calls_raise_no_false_alarm(step):
    first, second = launches_of(step)
    assert first > second > 0


def test_a_schedule_of_options_needs_one_check():
    launch = Mock(side_effect=launch_on_copies)
    with triton_for_cpu_tensors(launch, verified=True):
        for step in range(1, 4):
            launch.reset_mock()
            case = Case("cross_entropy", {"label_smoothing": step / 10})
            case.ours(*case.inputs(shape=(3 + step, 4 + step)))
    assert launch.call_count == 1


def compiled(function):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend="aot_eager")


each_fault = pytest.mark.parametrize("fault", [fails_to_compile, miscomputes])
each_mode = pytest.mark.parametrize("wrap", [lambda f: f, compiled], ids=["eager", "compiled"])


@each_fault
@each_mode
@pytest.mark.parametrize("case", [WITH_OPTIONS[1], PLAIN[5]], ids=str)
def test_a_faulty_kernel_warns_once_and_is_replaced(case, wrap, fault):
    arguments, loss = case.inputs(shape=(4, 5, 3)), wrap(case.ours)
    with triton_for_cpu_tensors(fault, verified=True):
        for reduction in ("mean", "none"):
            expected = value_and_gradient(case.theirs, *arguments, reduction)
            with pytest.warns(UserWarning, match=f"kernel for {case.name} fails"):
                assert_close(value_and_gradient(loss, *arguments, reduction), expected)
            assert_close(value_and_gradient(loss, *arguments, reduction), expected)


@each_fault
@each_mode
def test_a_faulty_row_kernel_is_replaced(wrap, fault):
    layer, target = inputs()
    stats, expected = lt.linear_token_stats(*layer[:2], target), results(whole, layer, target)
    with triton_for_cpu_tensors(fault, verified=True):
        with pytest.warns(UserWarning, match="kernel for linear_cross_entropy fails"):
            assert_close(results(wrap(fused), layer, target), expected)
        with pytest.warns(UserWarning, match="kernel for linear_token_stats fails"):
            assert_close(wrap(lt.linear_token_stats)(*layer[:2], target), stats)
        assert_close(results(fused, layer, target), expected)


@pytest.mark.parametrize("when", ["forward", "backward", "head"])
def test_a_compile_error_after_the_check(when):
    """The real call may need code that the sample did not."""
    layer, target = inputs((6,))
    loss = (
        fused
        if when == "head"
        else lambda layer, t: lt.cross_entropy(layer[0] @ layer[1].T + layer[2], t)
    )
    launch = Mock(side_effect=launch_on_copies)
    with triton_for_cpu_tensors(launch, verified=True):
        value = loss(layer, target)
        launch.side_effect = fails_to_compile
        with pytest.warns(UserWarning, match="ptxas fatal") as caught:
            found = [
                value if when == "backward" else (value := loss(layer, target)),
                *torch.autograd.grad(value, layer),
            ]
        assert len(caught) == 1
        assert_close(found, results(whole, layer, target, 1.0))
        assert_close(results(loss, layer, target, 1.0), found)


def test_running_out_of_memory_is_no_fault_of_the_kernel():
    launch = Mock(side_effect=torch.OutOfMemoryError)
    with triton_for_cpu_tensors(launch, verified=True):
        with pytest.raises(torch.OutOfMemoryError):
            PLAIN[1].ours(*PLAIN[1].inputs())
        launch.side_effect = launch_on_copies
        assert "FusedOnDevice" in PLAIN[1].ours(*PLAIN[1].inputs()).grad_fn.name()


def test_nothing_is_checked_during_graph_capture(monkeypatch):
    def step():
        return value_and_gradient(PLAIN[0].ours, *PLAIN[0].inputs()), results(fused, *inputs())

    expected, launch = step(), Mock(side_effect=launch_on_copies)
    with triton_for_cpu_tensors(launch, verified=True):
        for is_capturing, uses_kernels in ((True, False), (False, True), (True, True)):
            monkeypatch.setattr(_context, "is_capturing", lambda _, answer=is_capturing: answer)
            launch.reset_mock()
            assert_close(step(), expected)
            assert launch.called == uses_kernels
    assert launch.call_count == 3


def test_the_check_leaves_the_callers_state_alone():
    x, labels = PLAIN[0].inputs(torch.float32)
    state = torch.get_rng_state()
    with torch.inference_mode(), torch.autocast("cpu"), torch.device("meta"):
        first, second = launches_of(lambda: lt.cross_entropy(x, labels))
    assert first > second == 1
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(("setting", "works"), [("1", False), ("0", True), ("", True)])
def test_the_switch(setting, works, monkeypatch):
    import triton

    monkeypatch.setenv("LOSSKIT_DISABLE_TRITON", setting)
    monkeypatch.setattr(triton.runtime, "driver", Mock())
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _device: (9, 0))
    assert _context._probe.__wrapped__(0) == works
