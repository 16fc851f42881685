"""JAX's own operators against mpmath. test_jax_kernels.py holds the CPU's kernels to NumPy's."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from jax_cases import RUNS_ALL, in_operators, run, strictly  # noqa: F401
from losses import (
    CLASSES,
    PLAIN,
    WITH_OPTIONS,
    Loss,
    check_hessian,
    each_precision,
    hard_inputs,
)
from reference import BOUND, assert_within, mp
from test_accuracy import check_against_mpmath

import losskit as lk

pytestmark = pytest.mark.usefixtures("in_operators")
EVERY_ROW = PLAIN + WITH_OPTIONS
FEW_ROWS = [Loss("binary_cross_entropy_with_logits"), Loss("cross_entropy")]


def cases(**rows):
    """Each type's rows, or every row for every type."""
    pairs = [(loss, dtype) for dtype in rows for loss in (EVERY_ROW if RUNS_ALL else rows[dtype])]
    return pytest.mark.parametrize(("loss", "dtype"), pairs, ids=str)


def by_grad(loss, x, target):
    losses, pull_back = jax.vjp(lambda x: loss(x, target, reduction="none"), x)
    return losses, *pull_back(jnp.ones_like(losses))


def one_sample(loss):
    return partial(loss, reduction="sum")


def by_jvp(loss, x, target):
    return jax.vmap(one_sample(loss))(x, target), jax.vmap(jax.jacfwd(one_sample(loss)))(x, target)


def by_scan(loss, x, target):
    def each(x):
        return jax.lax.scan(lambda _, sample: (None, one_sample(loss)(*sample)), None, (x, target))[
            1
        ]

    return each(x), jax.grad(lambda x: each(x).sum())(x)


def check(loss, results, inputs, bound, monkeypatch):
    monkeypatch.setattr(loss, "value_and_grad", lambda *_, **__: results, False)
    check_against_mpmath(loss, *inputs, bound)


@cases(float32=[loss for loss in PLAIN if not loss.soft], float64=FEW_ROWS[:1])
def test_values_and_two_derivatives(loss, dtype, monkeypatch):
    def derivatives(x, target):
        hessians = jax.vmap(jax.hessian(one_sample(loss)))(x, target)
        diagonal = jnp.diagonal(hessians, axis1=1, axis2=2) if loss.has_classes else hessians
        by_formula = getattr(lk, loss.name).grad_and_hessian(x, target, **loss.options)[1]
        return *by_grad(loss, x, target), diagonal, by_formula

    inputs = hard_inputs(loss, dtype)
    with jax.enable_x64(dtype == "float64"):
        results = run(derivatives, *inputs)
    assert {str(result.dtype) for result in results} == {dtype}
    check(loss, results[:2], inputs, BOUND[dtype], monkeypatch)
    check_hessian(loss, dtype, [lambda *_: results[2], lambda *_: results[3]])


@cases(float32=FEW_ROWS, float64=[])
@pytest.mark.parametrize("route", [by_jvp, by_scan])
def test_other_transformations(loss, dtype, route, monkeypatch):
    inputs = hard_inputs(loss, dtype)
    with jax.enable_x64(dtype == "float64"):
        check(loss, run(partial(route, loss), *inputs), inputs, BOUND[dtype], monkeypatch)


@cases(float32=FEW_ROWS, float64=EVERY_ROW)
def test_ordinary_inputs(loss, dtype, monkeypatch):
    inputs, bound = loss.inputs(40 if RUNS_ALL else 8, dtype), max(BOUND[dtype] / 10, 1e-12)
    with jax.enable_x64(dtype == "float64"):
        check(loss, run(partial(by_grad, loss), *inputs), inputs, bound, monkeypatch)


@cases(bfloat16=FEW_ROWS)
def test_bfloat16_is_computed_in_float32_and_rounded_once(loss, dtype, monkeypatch):
    prediction, target = loss.inputs(8, "float32", 1 if loss.takes_probabilities else 8)
    prediction = prediction.astype(jnp.bfloat16)
    value, gradient = run(jax.value_and_grad(lambda x, t: 3 * loss(x, t)), prediction, target)
    assert (value.dtype, gradient.dtype) == ("float32", dtype)
    shares = np.eye(CLASSES)[target] if target.ndim < prediction.ndim else target
    losses, exact = reference.losses_and_gradient(loss.name, prediction, shares, loss.options)
    scale = 3 * loss(prediction, target) / losses.sum()
    assert loss(prediction, target) == pytest.approx(value / 3, rel=1e-5)
    assert_within(gradient.astype("f4"), scale * exact, 2**-8, 1e-4 * abs(scale * exact).max())


@each_precision
def test_activations_and_their_derivatives(dtype):
    logits = (20 * np.random.default_rng(3).standard_normal((6, CLASSES))).astype(dtype)
    logits[0] = 0
    functions = lk.logsumexp, lk.log_softmax, lk.softmax, lk.sigmoid

    def results(x):
        of_logsumexp = jax.grad(lambda x: lk.logsumexp(x).sum())(x)
        own = [jnp.diagonal(jax.vmap(jax.jacrev(f))(x), axis1=1, axis2=2) for f in functions[1:]]
        return [function(x) for function in functions], [of_logsumexp, *own]

    with jax.enable_x64(dtype == "float64"):
        values, derivatives = run(results, logits)
    x = np.array([reference.exact(row) for row in logits])
    exp, log = np.vectorize(mp.exp), np.vectorize(mp.log)
    totals = log(exp(x).sum(1))
    p, s = exp(x - totals[:, None]), 1 / (1 + exp(-x))
    expected = totals, log(p), p, s, p, 1 - p, p * (1 - p), s * (1 - s)
    for result, exact in zip(values + derivatives, expected, strict=True):
        assert_within(result, exact, BOUND[dtype])


def test_logits_that_xla_computes_in_several_fusions():
    x, labels = hard_inputs(Loss("cross_entropy"), "float32")

    def results(x, scale):
        logits = x * scale + 0.3
        return logits, by_grad(lk.cross_entropy, logits, labels)

    logits, found = jax.jit(results)(x, 1.1)
    expected = lk.cross_entropy.value_and_grad(np.asarray(logits), labels, reduction="none")
    for result, exact in zip(found, expected, strict=True):
        assert_within(result, exact, 3e-5)


def test_long_sums_without_float64():
    def results(tenths, huge, logits):
        return lk.mse(tenths, 0 * tenths), lk.mse(huge, 0 * huge), lk.cross_entropy(logits, 7)

    arrays = np.full(10**6, 0.1, "f4"), np.full(1000, 1e19, "f4"), np.full(2**18, 0.3, "f4")
    assert_within(np.array(run(results, *arrays)), [0.01, 1e38, 18 * np.log(2)], 1e-6)


def test_an_option_beyond_float32_without_float64():
    zero = np.zeros(1, "f4")
    value = run(lambda p: lk.binary_cross_entropy(p, 1 - p, floor=1e-300), zero)
    assert value.dtype == "float32"
    assert value == pytest.approx(300 * np.log(10))
