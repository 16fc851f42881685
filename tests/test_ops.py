"""Each function of `losskit.ops`, with two derivatives, swept over the whole number line."""

import mpmath
import numpy as np
import pytest
from losses import each_precision
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_within

import losskit as lk
from losskit import ops

mp = mpmath.MPContext()
mp.prec = 160


def sigmoid(x):
    return 1 / (1 + mp.exp(-x))


def bump(x):
    return sigmoid(x) * sigmoid(-x)


def power(exponent):
    def exact(x):
        n = mp.mpf(exponent)
        return x**n, n * x ** (n - 1), n * (n - 1) * x ** (n - 2)

    return exact


# The function, the lowest argument that it takes, and its exact value and derivatives.
SWEPT = {
    "exp": (ops.exp, None, lambda x: [mp.exp(x)] * 3),
    "expm1": (ops.expm1, None, lambda x: (mp.expm1(x), mp.exp(x), mp.exp(x))),
    "log": (ops.log, 0, lambda x: (mp.log(x), 1 / x, -1 / x**2)),
    "log1p": (ops.log1p, -1, lambda x: (mp.log1p(x), 1 / (1 + x), -1 / (1 + x) ** 2)),
    "sqrt": (ops.sqrt, 0, power(0.5)),
    "tanh": (
        ops.tanh,
        None,
        lambda x: (mp.tanh(x), 4 * bump(2 * x), -8 * bump(2 * x) * mp.tanh(x)),
    ),
    "sigmoid": (ops.sigmoid, None, lambda x: (sigmoid(x), bump(x), -bump(x) * mp.tanh(x / 2))),
    "softplus": (ops.softplus, None, lambda x: (mp.log1p(mp.exp(x)), sigmoid(x), bump(x))),
    "cube": (lambda x: x**3, None, power(3)),
    "power 1.5": (lambda x: x**1.5, 0, power(1.5)),
    "power 2.7": (lambda x: x**2.7, 0, power(2.7)),
    "power -0.3": (lambda x: x**-0.3, 0, power(-0.3)),
    "power of 10": (lambda x: 10**x, None, lambda x: [10**x * mp.log(10) ** n for n in range(3)]),
}


def as_loss(name):
    return lk.custom_loss(lambda x, _: SWEPT[name][0](x))


def number_line(dtype):
    info, random = np.finfo(dtype), np.random.default_rng(0)
    ends = np.log(info.smallest_subnormal, dtype=float), np.log(info.max, dtype=float)
    sizes = np.exp(random.uniform(*ends, 250))
    near_overflow = ends[1] + random.uniform(-2, 1, 30)
    sizes = [*sizes, *random.uniform(0, ends[1], 100), *random.uniform(0, 3, 100), *near_overflow]
    sizes += [info.max, info.smallest_subnormal, 1 - info.eps]
    return np.concatenate([sizes, np.negative(sizes)]).astype(dtype)


def exact_results(name, x):
    # Far beyond the range of floats, exponentials only have to be huge or tiny.
    is_exponential = SWEPT[name][1] is None and name != "cube"
    limited = np.clip(x, -1e4, 1e4) if is_exponential else x
    exact = np.array([[float(y) for y in SWEPT[name][2](mp.mpf(float(v)))] for v in limited]).T
    if name == "softplus":
        exact[0] = np.where(x > 1e4, x, exact[0])
    with np.errstate(over="ignore"):
        rounded = exact.astype(x.dtype)
    return np.where(np.isinf(rounded), rounded, exact)


@pytest.mark.parametrize("name", SWEPT)
@each_precision
def test_the_whole_number_line(name, dtype):
    x, lowest = number_line(dtype), SWEPT[name][1]
    x = x if lowest is None else x[x > lowest]
    loss, exact = as_loss(name), exact_results(name, x)
    value, gradient = loss.value_and_grad(x, x, reduction="none")
    # A power's relative error is the absolute error of its logarithm.
    bound = (
        {"float32": 1e-5, "float64": 1e-12}[dtype] if "power" in name else 8 * np.finfo(dtype).eps
    )
    assert_within(value, exact[0], bound)
    # A derivative can leave the type's range on its way, within a small factor of either end.
    largest, smallest = np.finfo(dtype).max / 100, np.finfo(dtype).smallest_normal * 100
    for found, expected in zip((gradient, loss.grad_and_hessian(x, x)[1]), exact[1:], strict=True):
        is_safe = (np.abs(exact).max(0) < largest) & (np.abs(x) > smallest)
        assert_within(found[is_safe], expected[is_safe], 2 * bound)


@pytest.mark.parametrize("name", SWEPT)
@each_precision
def test_special_values_are_numpys(name, dtype):
    x = np.array([np.nan, np.inf, -np.inf, 0, -1, -2.5], dtype)
    with np.errstate(all="ignore"):
        expected = SWEPT[name][0](x)
    value, gradient = as_loss(name).value_and_grad(x, np.zeros_like(x), reduction="none")
    # A fractional power of -inf is NaN, as of any negative number.
    expected[2] = np.nan if SWEPT[name][1] == 0 else expected[2]
    assert_allclose(value, expected, rtol=1e-6)
    assert np.isnan(gradient[np.isnan(value)]).all()


def test_a_power_that_is_an_option():
    loss = lk.custom_loss(lambda x, _, *, exponent=1.0: x**exponent)
    x = np.array([-2.0, 0, 0.5, 3, np.inf])
    for exponent in (0.0, 2.0, 3.0, -1.0, 0.5):
        with np.errstate(all="ignore"):
            assert_allclose(
                loss(x, x, exponent=exponent, reduction="none"), x**exponent, rtol=1e-14
            )
    assert_array_equal(loss.grad_and_hessian(x[:2], x[:2], exponent=2), [[-4, 0], [2, 2]])


@pytest.mark.parametrize(
    ("formula", "values", "gradient"),
    [
        (lambda x, _: ops.abs(x), [1, 0, 2], [-1, 0, 1]),
        (lambda x, t: ops.maximum(x, t), [0, 0, 2], [0, 0.5, 1]),
        (lambda x, _: ops.minimum(0, x), [-1, 0, 0], [1, 0.5, 0]),
        (lambda x, _: ops.clip(x, 0, 1), [0, 0, 1], [0, 1, 0]),
        (lambda x, _: ops.where(x > 0, 1.0, 3.0), [3, 3, 1], [0, 0, 0]),
        (lambda x, _: (x >= 0) * x + ~(x < 1) * 1, [0, 0, 3], [0, 1, 1]),
        (lambda x, _: ops.where(x > 0, ops.sqrt(2 * x), 0), [0, 0, 2], [0, 0, 0.5]),
        (lambda x, _: ops.sqrt(ops.maximum(2 * x - 3, 0)), [0, 0, 1], [0, 0, 1]),
    ],
)
def test_choices_pass_nan_on_and_ignore_the_other_side(formula, values, gradient):
    x = np.array([-1, 0, 2, np.nan])
    found = lk.custom_loss(formula).value_and_grad(x, np.zeros(4), reduction="none")
    assert_array_equal(found, [[*values, np.nan], [*gradient, np.nan]])
