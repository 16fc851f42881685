"""What is particular to the Triton kernels. The other PyTorch tests run on them too."""

import math
import sys
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from backends import HAS_GPU, needs_triton, triton_for_cpu_tensors
from reference import assert_within, losses_and_gradient
from test_known_cases import CASES
from test_linear_head import chunks_of, fused, inputs, results, whole
from torch.testing import assert_close
from torch_cases import PLAIN, WITH_OPTIONS, Case, in_float64, ramp, value_and_gradient

import losskit as lk
import losskit.torch as lt
from losskit.torch import _context

pytestmark = needs_triton
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="there is no CUDA device")
DEVICE = "cuda" if HAS_GPU else "cpu"


@pytest.fixture(autouse=True)
def _on_triton():
    with nullcontext() if HAS_GPU else triton_for_cpu_tensors():
        yield


def on_device(*tensors):
    return [tensor.detach().to(DEVICE) for tensor in tensors]


def assert_exact(case, x, target, rtol=1e-5):
    value, gradient = value_and_gradient(case.ours, *on_device(x, target))
    exact, slope = value_and_gradient(case.theirs, *in_float64(x, target))
    assert_close(value.cpu().double(), exact, rtol=1e-6, atol=0)
    rounding = torch.finfo(x.dtype).eps / 2 * (x.dtype != torch.float32)
    # Where a soft target cancels, the bound is relative to that.
    atol = 1e-30 if not case.options and not case.soft else 1e-6 * slope.abs().max()
    assert_close(gradient.cpu().double(), slope, rtol=rtol + rounding, atol=atol)


# Several rows to a program, a row with unaligned ends, several blocks, and too many for one pass.
@pytest.mark.parametrize("classes", [1, 2, 33, 1000, 1031, 4096, 9001, 140_001])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_rows_of_every_length(classes, dtype):
    x, labels = PLAIN[0].inputs(dtype, (5, classes))
    # Labels at both ends fall into a row's edge.
    labels[2], labels[3] = 0, classes - 1
    assert_exact(PLAIN[0], x, labels, rtol=1e-6 if dtype == torch.float32 else 1e-5)


@pytest.mark.parametrize("case", WITH_OPTIONS[:3], ids=str)
@pytest.mark.parametrize("shape", [(4, 2500), (3, 21, 150)], ids=str)
def test_options_on_long_rows_and_on_images(case, shape):
    assert_exact(case, *case.inputs(torch.float32, shape))


@pytest.mark.parametrize("offset", [0, 1000, -3e4])
def test_rising_and_confident_rows(offset):
    """Rising logits move a lane's top at every step."""
    x = torch.linspace(-60, 0, 30_000).repeat(2, 1)
    x[1, 777] = 25
    x, labels = x + offset, torch.tensor([5, 777])
    losses, gradient = value_and_gradient(PLAIN[0].ours, *on_device(x, labels), "none")
    exponentials = (x.double() - x.double().amax(1, keepdim=True)).exp()
    others = exponentials.scatter(1, labels[:, None], 0).sum(1)
    slope = exponentials / exponentials.sum(1, keepdim=True)
    slope[[0, 1], labels] = -others / exponentials.sum(1)
    exact = (others / exponentials[[0, 1], labels]).log1p()
    assert_close(in_float64(losses, gradient), [exact, slope], rtol=1e-5, atol=1e-37)


LOGITS = torch.tensor([0, 1e-20, 1e-6, 0.3, 1, 5, 17, 40, 80, 100]).repeat(2)
LOGITS[10:] *= -1


@pytest.mark.parametrize("answer", [0.0, 1.0])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("binary_cross_entropy_with_logits", {}),
        ("focal_loss_with_logits", {"gamma": 2.0, "alpha": 0.25}),
        ("focal_loss_with_logits", {"gamma": 0.7, "alpha": 0.25}),
    ],
)
def test_pointwise_accuracy(name, options, answer):
    target = torch.full_like(LOGITS, answer)
    loss = lt.sigmoid_focal_loss if options else lt.binary_cross_entropy_with_logits
    ours = value_and_gradient(
        partial(loss, reduction="none", **options), *on_device(LOGITS, target)
    )
    exact = losses_and_gradient(name, LOGITS.numpy(), target.numpy(), options)
    for actual, expected in zip(ours, exact, strict=True):
        assert_within(actual.cpu().numpy(), expected, 1e-5)


@pytest.mark.parametrize(
    "options",
    [{"label_smoothing": 0.1}, {"softcap": 30.0}, {"softcap": 30.0, "z_loss": 0.1}],
    ids=str,
)
def test_sums_follow_a_rising_maximum_in_half_precision(options):
    """Rounding leaves ties at each maximum on the way."""
    x = torch.linspace(-20, 20, 6001).bfloat16().repeat(3, 1)
    x[2] = x[2].flip(0)
    if "softcap" in options:
        x[0, :2100] = -math.inf
    labels = torch.tensor([6000, 3000, 0])
    loss = partial(lt.cross_entropy, reduction="none", **options)
    losses, gradient = value_and_gradient(loss, *on_device(x, labels))
    exact = lk.cross_entropy.value_and_grad(
        x.double().numpy(), labels.numpy(), reduction="none", **options
    )
    assert_close(losses.cpu().double(), torch.tensor(exact[0]), rtol=1e-5, atol=0)
    assert_close(gradient.cpu().double(), torch.tensor(exact[1]), rtol=2**-8 + 1e-4, atol=1e-9)


@pytest.mark.parametrize("repeats", [1, 700])
@pytest.mark.parametrize("options", [{}, {"label_smoothing": 0.1}, {"softcap": 9.0}], ids=str)
def test_special_rows(options, repeats):
    lowest, inf = torch.finfo().min, math.inf
    x = torch.tensor(
        [[0, 1, math.nan], [0, inf, 1], [-inf] * 3, [0, 1, 2], [0, 1, 2], [lowest] * 3]
    ).repeat(1, repeats)
    labels = torch.tensor([0, 0, 0, 3 * repeats, -(2**40), 1])
    loss = partial(lt.cross_entropy, reduction="none", **options)
    losses, gradient = value_and_gradient(loss, *on_device(x, labels))
    assert losses[:5].isnan().all()
    assert gradient[:5].isnan().all()
    assert losses[5].item() == pytest.approx(math.log(3 * repeats))


TORCH_NAMES = {
    "mse": "mse_loss",
    "binary_cross_entropy_with_logits": "binary_cross_entropy_with_logits",
    "cross_entropy": "cross_entropy",
}
KNOWN = [
    case
    for case in CASES
    if case["function"] in TORCH_NAMES and "value" in case and case["dtype"].startswith("float")
    if case["options"].keys()
    <= {"reduction", "label_smoothing", "z_loss", "softcap", "ignore_index"}
]


@pytest.mark.parametrize("case", KNOWN, ids=lambda case: case["name"])
def test_known_cases(case):
    x = torch.tensor(case["prediction"], dtype=getattr(torch, case["dtype"]))
    target = torch.tensor(np.array(case["target"]))
    target = target.to(x.dtype) if target.shape == x.shape else target
    loss = partial(getattr(lt, TORCH_NAMES[case["function"]]), **case["options"])
    bound = 1e-12 if x.dtype == torch.float64 else 1e-6
    value, gradient = value_and_gradient(loss, *on_device(x, target))
    assert_within(value.cpu().numpy(), case["value"], bound)
    assert_within(gradient.cpu().numpy(), case["grad"], bound)


def test_an_expected_grad_output_leaves_the_saved_gradient_as_it_is():
    x, labels = on_device(*PLAIN[0].inputs(torch.float32))
    for is_known in (False, True):
        value = lt.cross_entropy(x.requires_grad_(), labels)
        value.grad_fn.saved_gradient.gradient.fill_(7)
        (gradient,) = torch.autograd.grad(-0.123 * value, x)
        assert (gradient == 7).all() == is_known


def test_a_head_that_cannot_drop_tokens_still_skips_them(monkeypatch):
    (x, *rest), target = inputs((9,), dtype=torch.float32)
    x = torch.where(target[:, None] == -100, math.nan, x)
    layer, target = [t.requires_grad_() for t in on_device(x, *rest)], target.to(DEVICE)

    def everything():
        return results(fused, layer, target), lt.linear_token_stats(*layer[:2], target)

    expected = everything()
    monkeypatch.setattr(_context, "is_capturing", lambda _tensor: True)
    assert (target == -100).any()
    assert_close(everything(), expected)


@pytest.mark.parametrize("fault", [AssertionError("no libcuda"), None])
def test_a_triton_that_is_broken_or_old_is_not_used(monkeypatch, fault):
    driver = Mock(**{"active.get_current_target.side_effect": fault})
    fake = SimpleNamespace(__version__="3.9.0" if fault else "3.5.1", runtime=Mock(driver=driver))
    monkeypatch.setitem(sys.modules, "triton", fake)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _device: (9, 0))
    with pytest.warns(UserWarning, match="no libcuda") if fault else nullcontext():
        assert not _context._probe.__wrapped__(0)


def test_weights_that_broadcast_around_an_axis():
    case = Case("binary_cross_entropy_with_logits", {"weight": lambda _: ramp(3, 1, 5, 1)})
    assert_exact(case, *case.inputs(torch.float32, (3, 4, 5, 70)))


@needs_gpu
def test_cuda_tensors_reach_triton():
    x = torch.zeros(2, 3, device="cuda", requires_grad=True)
    assert _context.backend_of(x) == "triton"
    assert "FusedOnDevice" in lt.mse_loss(x, x.detach()).grad_fn.name()


def head_loss(x, labels):
    return lt.linear_cross_entropy(x, x.new_ones(41, 41).triu(), labels, normalizer=3)


@needs_gpu
@pytest.mark.parametrize("case", [*PLAIN, WITH_OPTIONS[0], None], ids=str)
def test_a_cuda_graph_replays_without_the_host(case):
    x, target = on_device(*(case or PLAIN[0]).inputs(torch.float32, (64, 41)))
    step = partial(value_and_gradient, case.ours if case else head_loss, x, target)
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()
    torch.cuda.current_stream().wait_stream(stream)
    # Capture fails on any wait for the device.
    with torch.cuda.graph(graph):
        captured = step()
    x.mul_(0.5)
    graph.replay()
    assert_close(captured, step())


@needs_gpu
@pytest.mark.parametrize("case", [PLAIN[0], PLAIN[5]], ids=str)
def test_offsets_past_32_bits_and_repeatable_sums(case):
    if torch.cuda.mem_get_info()[0] < 30 << 30:
        pytest.skip("needs 30 GiB of free GPU memory")
    x, target = on_device(*case.inputs(torch.bfloat16, (8, 50_257)))
    many = [t.repeat(5400, *[1] * (t.ndim - 1)) for t in (x, target)]
    small, large = (value_and_gradient(case.ours, *pair, "sum") for pair in ((x, target), many))
    assert_close(large[0], 5400 * small[0])
    assert_close(large[1][-8:], small[1])
    assert torch.equal(case.ours(*many, "sum"), case.ours(*many, "sum"))


@needs_gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("wrap", [lambda f: f, torch.compile], ids=["eager", "compiled"])
@pytest.mark.filterwarnings("ignore")
def test_the_head_with_the_gpus_own_products(dtype, wrap):
    layer, target = inputs((4, 150), 64, 5001, dtype)
    exact = results(whole, [t.detach().double().requires_grad_() for t in layer], target, 3.0)
    layer = [t.requires_grad_() for t in on_device(*layer)]
    found = results(wrap(fused), layer, target.cuda(), 3.0, options=chunks_of(100))
    for ours, theirs in zip(found, exact, strict=True):
        assert (ours.cpu() - theirs).norm() <= max(torch.finfo(dtype).eps, 1e-5) * theirs.norm()
