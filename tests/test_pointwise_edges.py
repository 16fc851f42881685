"""The quantile, log-cosh, Poisson, Tweedie and hinge losses where plain formulas fail."""

import math

import numpy as np
import pytest
import reference
from losses import each_precision
from numpy.testing import assert_allclose, assert_array_equal
from reference import BOUND, assert_within

import losskit as lk

INF = math.inf
POWERS = [1.0, 1 + 1e-12, 1.0001, 1.5, 1.9, 2 - 1e-12, 2.0]
SIZES = np.concatenate([np.geomspace(1e-9, 0.5, 9), [0.74, 0.76, 0.99, 1.01, 2, 9, 35]])
ERRORS = np.concatenate([-SIZES, SIZES])


def by_kernels(loss, x, target, **options):
    first, second = loss.grad_and_hessian(x, target, **options)
    losses, gradient = loss.value_and_grad(x, target, reduction="none", **options)
    assert_array_equal(first, gradient)
    return losses, gradient, second


def by_autograd(loss, x, target, **options):
    """Under a transform, PyTorch differentiates the value itself."""
    torch = pytest.importorskip("torch")

    def losses(x):
        return loss(x, torch.tensor(target), reduction="none", **options)

    gradient = torch.func.grad(lambda x: losses(x).sum())
    hessian = torch.func.grad(lambda x: gradient(x).sum())
    x = torch.tensor(x)
    return torch.func.vjp(losses, x)[0].numpy(), gradient(x).numpy(), hessian(x).numpy()


each_route = pytest.mark.parametrize("results", [by_kernels, by_autograd])


@each_route
@each_precision
def test_log_cosh_from_tiny_errors_to_large_ones(results, dtype):
    x, target = ERRORS.astype(dtype), np.zeros(len(ERRORS), dtype)
    expected = reference.derivatives("log_cosh", x, target, {})
    for actual, exact in zip(results(lk.log_cosh, x, target), expected, strict=True):
        assert_within(actual, exact, BOUND[dtype] / 10)


@pytest.mark.parametrize("power", POWERS)
@each_route
@each_precision
def test_deviance_from_near_misses_to_far_ones(power, results, dtype):
    amounts = np.repeat([1, 0.003, 7, 1e4, 1e-12, 1e9], len(ERRORS))
    x = (np.log(amounts) + np.tile(ERRORS, 6)).astype(dtype)
    target = amounts.astype(dtype)
    if power < 2:
        x, target = np.append(x, x[: len(ERRORS)]), np.append(target, 0 * x[: len(ERRORS)])
    losses, gradient, hessian = reference.derivatives("tweedie_loss", x, target, {"power": power})
    # What moving the prediction by the rounding of ln(target) would change.
    rounding = np.finfo(dtype).eps * np.abs(np.log(np.where(target == 0, 1, target), dtype=float))
    slack = rounding * (np.abs(gradient) + rounding * hessian), rounding * hessian, 0
    actual = results(lk.tweedie_loss, x, target, power=power)
    assert (actual[0] >= 0).all()
    for result, exact, more in zip(actual, (losses, gradient, hessian), slack, strict=True):
        assert_within(result, exact, BOUND[dtype], np.abs(exact) + more / BOUND[dtype])


@each_precision
def test_a_deviance_is_never_negative(dtype):
    target = np.exp(np.random.default_rng(0).uniform(-20, 20, 10_000)).astype(dtype)
    for power in POWERS:
        assert lk.tweedie_loss(np.log(target), target, power=power, reduction="none").min() >= 0


@pytest.mark.parametrize("power", [1.0, 1.3, 2.0])
def test_half_of_scikit_learns_deviance(power):
    from sklearn.metrics import mean_tweedie_deviance

    mean, target = np.random.default_rng(0).gamma(2, size=(2, 50))
    expected = mean_tweedie_deviance(target, mean, power=power) / 2
    assert lk.tweedie_loss(np.log(mean), target, power=power) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("loss", "options", "x", "target", "losses", "gradient"),
    [
        (lk.log_cosh, {}, [-INF, INF, 0], [1, 1, 0], [INF, INF, 0], [-1, 1, 0]),
        (lk.quantile_loss, {"quantile": 1.0}, [-INF, INF, 1], [1, 1, 1], [INF, 0, 0], [-1, 0, 0]),
        (lk.hinge_loss, {}, [-INF, INF, 1], [1, 1, 1], [INF, 0, 0], [-1, 0, 0]),
        (lk.hinge_loss, {"squared": True}, [-INF, INF], [0, 0], [0, INF], [0, INF]),
        (lk.poisson_loss, {}, [-INF, -INF, INF, INF, 1e4], [0, 2, 0, 2, 2],
         [0, INF, INF, INF, INF], [0, -2, INF, INF, INF]),
        (lk.tweedie_loss, {"power": 1.2}, [-INF, -INF, INF, INF, 1e4, 0], [0, 2, 0, 2, 2, INF],
         [0, INF, INF, INF, INF, INF], [0, -INF, INF, INF, INF, -INF]),
        (lk.tweedie_loss, {"power": 2.0}, [-INF, INF, -1e4], [2, 2, 2], [INF] * 3, [-INF, 1, -INF]),
    ],
)  # fmt: skip
@each_route
def test_limits(results, loss, options, x, target, losses, gradient):
    actual = results(loss, np.float32(x), np.float32(target), **options)
    assert_array_equal(actual[:2], [losses, gradient])
    assert results is by_autograd or (actual[2] >= 0).all()


@each_route
def test_curvature_at_a_perfect_prediction(results):
    zero, one = np.zeros(1), np.ones(1)
    assert_allclose(results(lk.log_cosh, one, one), [zero, zero, one], rtol=1e-15)
    for power in (1.0, 1.2, 1.5, 2.0):
        actual = results(lk.tweedie_loss, zero, one, power=power)
        assert_allclose(actual, [zero, zero, one], rtol=1e-15)


def test_a_tiny_amount_keeps_a_huge_exponential_finite():
    x, target = np.float32([-100]), np.float32([1e-20])
    for power in (1.99, 2.0):
        expected = reference.derivatives("tweedie_loss", x, target, {"power": power})
        assert_within(by_kernels(lk.tweedie_loss, x, target, power=power), expected, 1e-5)


@each_route
def test_one_quantile_a_column(results):
    x, target = np.random.default_rng(0).standard_normal((2, 50, 3))
    quantiles = [0.05, 0.5, 0.999]
    together = results(lk.quantile_loss, x, target, quantile=quantiles)
    for n, quantile in enumerate(quantiles):
        alone = by_kernels(lk.quantile_loss, x[:, n], target[:, n], quantile=quantile)
        assert_allclose(np.array(together)[..., n], alone, rtol=1e-15)


@pytest.mark.parametrize(
    ("loss", "target", "options", "message"),
    [
        (lk.poisson_loss, [1, -2], {}, r"target\[1\] is -2, outside \[0, inf\]: pass the counts"),
        (lk.tweedie_loss, [0, -2], {}, r"target\[1\] is -2, outside \[0, inf\]"),
        (lk.tweedie_loss, [1, 0], {"power": 2}, r"target\[1\] is 0, outside \(0, inf\]: the gamma"),
        (lk.tweedie_loss, [1, 1], {"power": 0}, "power is 0.0, but must be from 1 to 2"),
        (lk.hinge_loss, [1, -1], {}, r"target\[1\] is -1, outside \{0, 1\}: use 0 for no"),
        (lk.hinge_loss, [1, 0.5], {}, r"target\[1\] is 0.5, outside \{0, 1\}"),
        (lk.quantile_loss, [1, 1], {"quantile": 90}, "quantile is 90.0, but must be from 0 to 1"),
        (lk.quantile_loss, [1, 1], {"quantile": [0.1, 90]}, r"quantile\[1\] is 90.0, but must"),
    ],
)
def test_refusals(loss, target, options, message):
    for function in (loss, loss.value_and_grad, loss.grad_and_hessian):
        with pytest.raises(ValueError, match=message):
            function([0.0, 0.0], target, **options)


@pytest.mark.parametrize("name", ["quantile_loss", "poisson_loss", "tweedie_loss", "hinge_loss"])
def test_a_nan_target_spoils_its_own_sample(name):
    results = by_kernels(getattr(lk, name), np.float32([9, 9]), np.float32([1, math.nan]))
    assert_array_equal(np.isnan(results), [[False, True]] * 3)


@pytest.mark.parametrize("loss", [lk.log_cosh, lk.poisson_loss, lk.tweedie_loss], ids=str)
def test_inside_a_custom_loss(loss):
    custom = lk.custom_loss(lambda prediction, target: loss.formula(prediction, target))
    x, target = np.meshgrid([-3.0, -0.5, 0, 0.5, 3], [0.0, 1, 2])
    expected = loss.grad_and_hessian(x, target)
    assert_allclose(custom.grad_and_hessian(x, target), expected, rtol=1e-12)
