"""The Triton kernels run any definition: losskit's own losses, and a user's."""

import math
from contextlib import nullcontext

import mpmath
import numpy as np
import pytest
import torch
from backends import HAS_GPU, needs_triton, triton_for_cpu_tensors
from torch.testing import assert_close

import losskit as lk
from losskit import ops

pytestmark = needs_triton
DEVICE = "cuda" if HAS_GPU else "cpu"


def on_triton(loss, x, target, verified=False, **options):
    """The value and the gradient of its sum, for arrays."""
    x = torch.tensor(x, device=DEVICE, requires_grad=True)
    with nullcontext() if HAS_GPU else triton_for_cpu_tensors(verified=verified):
        value = loss(x, torch.tensor(target, device=DEVICE), **options)
        assert "FusedOnDevice" in value.grad_fn.name()
        (gradient,) = torch.autograd.grad(value.sum(), x)
    return value.detach().cpu().numpy(), gradient.cpu().numpy()


def assert_as_on_the_cpu(loss, x, target, verified=False, **options):
    found = on_triton(loss, x, target, verified, **options)
    for ours, exact in zip(found, loss.value_and_grad(x, target, **options), strict=True):
        np.testing.assert_allclose(ours, exact, rtol=1e-11, atol=1e-14)


def draw(domain, shape, random, axis=-1):
    low = max(domain.low, -3)
    values = random.uniform(low, min(domain.high, low + 6), shape)
    if domain.has_only_ends:
        return values.round()
    return values / values.sum(axis, keepdims=True) if domain.is_distribution else values


LOSSES = [name for name in lk.__all__ if hasattr(getattr(lk, name), "definition")]


@pytest.mark.parametrize("name", LOSSES)
def test_every_loss_passes_its_check_and_agrees_with_the_cpu(name):
    loss, random = getattr(lk, name), np.random.default_rng(0)
    x, target = (
        draw(d, (3, 7), random) for d in (loss.definition.prediction, loss.definition.target)
    )
    assert_as_on_the_cpu(loss, x, target, verified=True)


@pytest.mark.parametrize("name", [n for n in LOSSES if getattr(lk, n).definition.has_classes])
@pytest.mark.parametrize(("shape", "axis"), [((2, 1501), -1), ((11, 2, 3), 0)], ids=str)
def test_class_losses_over_several_blocks(name, shape, axis):
    loss, random = getattr(lk, name), np.random.default_rng(0)
    x = draw(loss.definition.prediction, shape, random, axis)
    target = draw(loss.definition.target, shape, random, axis)
    if loss.definition.target.is_distribution:
        target = target.argmax(axis).astype(float)
    weight = random.uniform(size=x.sum(axis).shape)
    assert_as_on_the_cpu(loss, x, target, axis=axis, weight=weight)


@pytest.mark.parametrize("samples", [3, 300])
@pytest.mark.parametrize("is_soft", [False, True])
def test_a_mean_over_class_weights_in_one_program_and_in_several(samples, is_soft):
    random = np.random.default_rng(0)
    x, target = random.normal(size=(samples, 4)), random.dirichlet(np.ones(4), samples)
    options = {"class_weight": [1e-200, 3e-200, 0, 2e-200]} | (
        {} if is_soft else {"ignore_index": 1}
    )
    assert_as_on_the_cpu(
        lk.cross_entropy, x, target if is_soft else np.arange(samples) % 4, **options
    )


@pytest.mark.parametrize("options", [{}, {"beta": 0.5, "temperature": 2.0}], ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_divergence_keeps_its_digits_near_agreement(dtype, options):
    random = torch.Generator().manual_seed(0)
    teacher = 3 * torch.randn(2, 1100, generator=random)
    x, teacher = (
        (teacher + 1e-3 * torch.randn(2, 1100, generator=random)).to(dtype),
        teacher.to(dtype),
    )
    with nullcontext() if HAS_GPU else triton_for_cpu_tensors():
        found = lk.kl_divergence(x.to(DEVICE), teacher.to(DEVICE), reduction="none", **options)
    exact = lk.kl_divergence(
        x.double().numpy(), teacher.double().numpy(), reduction="none", **options
    )
    np.testing.assert_allclose(found.cpu(), exact, rtol=1e-5)


EVEN = [[0.5, 0.5]] * 2


@pytest.mark.parametrize(
    ("loss", "x", "target"),
    [
        (lk.cross_entropy, EVEN, [-100, 1]),
        (lk.cross_entropy, EVEN, [0.5, 1.0]),
        (lk.cross_entropy, EVEN, [math.nan, 1.0]),
        (lk.cross_entropy, EVEN, [[0.5, 0.6], [0.5, 0.5]]),
        (lk.cross_entropy, EVEN, [[-0.5, 1.5], [0.5, 0.5]]),
        (lk.cross_entropy_with_probs, EVEN, [2, 1]),
        (lk.cross_entropy_with_probs, [[0.5, 0.6], [0.5, 0.5]], [0, 1]),
        (lk.binary_cross_entropy, [1.5, 0.5], [1.0, 1.0]),
        (lk.binary_cross_entropy_with_logits, [0.0, 0.0], [2.0, 1.0]),
    ],
)
def test_a_refused_value_spoils_only_its_own_sample(loss, x, target):
    losses, gradient = on_triton(loss, x, target, reduction="none")
    assert losses == pytest.approx([math.nan, math.log(2)], nan_ok=True)
    value, of_mean = on_triton(loss, x, target, weight=[1.0, 1.0])
    assert math.isnan(value)
    assert np.isnan(gradient[0]).all()
    np.testing.assert_allclose(of_mean, gradient / 2)
    assert np.isfinite(gradient[1]).all()


@pytest.mark.parametrize("weight", [None, [2.0]])
def test_a_float64_mean_fits_although_its_sum_does_not(weight):
    x = np.full(3000, 1e154)
    assert on_triton(lk.mse, x, 0 * x, weight=weight)[0] == pytest.approx(1e308)
    logits = np.tile([1e308, 0], (300, 1))
    value, _ = on_triton(lk.cross_entropy, logits, np.ones(300, int), weight=weight)
    assert value == pytest.approx(1e308)


@lk.custom_loss
def steep(prediction, target):
    return ops.where(target > 0, ops.exp(5 * prediction), -ops.log(prediction))


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_users_loss_passes_its_check_although_the_sample_overflows_or_gives_nan(dtype):
    x, target = np.array([0, 1], dtype), np.array([1, 0], dtype)
    value, gradient = on_triton(steep, x, target, verified=True, reduction="sum")
    assert (value, *gradient) == (1, 5, -1)


def real_power(x, exponent):
    return mpmath.power(x, exponent) if x > 0 or exponent.is_integer() else mpmath.nan


EXACT = {
    "exp": mpmath.exp,
    "expm1": mpmath.expm1,
    "log": lambda x: mpmath.log(x) if x > 0 else mpmath.nan,
    "log1p": lambda x: mpmath.log1p(x) if x >= -1 else mpmath.nan,
    "sqrt": lambda x: mpmath.sqrt(x) if x > 0 else mpmath.nan,
    "tanh": mpmath.tanh,
    "sigmoid": lambda x: 1 / (1 + mpmath.exp(-x)),
    "softplus": lambda x: mpmath.log1p(mpmath.exp(x)),
}


@lk.custom_loss
def operation(prediction, target, *, name="", exponent=1.0):
    return getattr(ops, name)(prediction) if name else prediction**exponent


@pytest.mark.parametrize(("dtype", "bound"), [(np.float32, 1e-6), (np.float64, 1e-12)])
@pytest.mark.parametrize("which", [*EXACT, 0.7, 15.3, -2.6, 3.0, -4.0])
def test_operations_over_the_whole_number_line(which, dtype, bound):
    info = np.finfo(dtype)
    sizes = np.geomspace(float(info.tiny) / 1000, float(info.max) / 2, 60)
    sizes = [*sizes, *np.linspace(0.01, 3, 40), *np.linspace(5, 88.7, 20), 1, 709.7]
    x = np.array([*sizes, *np.negative(sizes), 0, math.inf, -math.inf, math.nan], dtype)
    options = {"name": which} if which in EXACT else {"exponent": which}
    found, _ = on_triton(operation, x, 0 * x[:1].repeat(len(x)), reduction="none", **options)

    function = EXACT.get(which) or (lambda x: real_power(x, which))
    # mpmath would take long over e^(1e300).
    limit = 1e4 if which in ("exp", "expm1", "tanh", "sigmoid") else math.inf
    limits = -1e4 if which == "softplus" else -limit, limit
    with mpmath.workprec(100):
        exact = [
            float(function(mpmath.mpf(float(each)))) for each in x[:-4].astype(float).clip(*limits)
        ]
    with np.errstate(all="ignore"):
        exact = np.array([*exact, *operation.definition.formula(x[-4:], 0, **options)]).astype(
            dtype
        )
    assert_close(found, exact, rtol=bound, atol=float(info.tiny), equal_nan=True)
