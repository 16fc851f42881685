"""Large calls on a CPU reach the kernels, and give what the NumPy functions give."""

import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax_cases import RUNS_ALL, calls_a_kernel, run, strictly  # noqa: F401
from losses import CLASS_WEIGHT, PLAIN, WITH_OPTIONS, Loss
from numpy.testing import assert_allclose

import losskit as lk
from losskit._jax import kernels

BCE, CE = Loss("binary_cross_entropy_with_logits"), Loss("cross_entropy")


def assert_close(actual, expected, rtol=1e-6):
    def check(result, exact):
        assert_allclose(np.float64(result), np.float64(exact), rtol=rtol, atol=1e-37)

    jax.tree.map(check, actual, expected)


def check(function, *arguments, rtol=1e-6):
    assert calls_a_kernel(function, *arguments)
    assert_close(run(function, *arguments), function(*arguments), rtol)


@pytest.mark.parametrize("loss", PLAIN + WITH_OPTIONS if RUNS_ALL else [BCE, CE], ids=str)
def test_value_and_grad_on_several_threads(loss):
    x, target = loss.inputs(300_001, "float32", 10)
    assert calls_a_kernel(jax.grad(loss), x, target)
    assert_close(run(jax.value_and_grad(loss), x, target), loss.value_and_grad(x, target))


def test_a_custom_loss_that_is_defined_again():
    x, target = np.ones(1000, "f4"), np.zeros(1000, "f4")
    for _ in range(2):
        check(lk.custom_loss(lambda prediction, target: 2 * (prediction - target)), x, target)


def test_small_calls_need_no_kernel():
    assert not calls_a_kernel(jax.grad(BCE), *BCE.inputs(8, "float32"))


def test_pointwise_weights_and_options_in_float64():
    def results(x, target, weight):
        options = {"weight": weight, "pos_weight": [1.0, 2, 3], "label_smoothing": 0.1}
        return lk.binary_cross_entropy_with_logits.grad_and_hessian(x, target, **options)

    with jax.enable_x64():
        check(results, *BCE.inputs((500, 3)), np.arange(500.0)[:, None], rtol=1e-13)


def test_class_weights_ignored_labels_and_bfloat16():
    x, labels = CE.inputs((10, 100), "float32")
    x, weight = np.moveaxis(x, 2, 1).astype(jnp.bfloat16), np.arange(100, dtype="f4")
    options = {"axis": 1, "class_weight": CLASS_WEIGHT, "ignore_index": 2}
    loss = partial(lk.cross_entropy.value_and_grad, weight=weight, **options)
    check(loss, x, labels, rtol=2**-7)
    assert np.isnan(run(partial(loss, weight=weight - 1), x, labels)[0])


def test_bad_labels_give_nan():
    x, labels = CE.inputs(1000, "float32")
    labels[3] = 5
    value, gradient = run(jax.value_and_grad(lk.cross_entropy), x, labels)
    assert np.isnan(value)
    assert np.flatnonzero(np.isnan(gradient).any(1)).tolist() == [3]


def test_examples_under_vmap_make_one_call():
    x, labels = CE.inputs((30, 40), "float32")
    each = jax.vmap(jax.vmap(jax.value_and_grad(partial(lk.cross_entropy, reduction="sum"))))
    assert calls_a_kernel(each, x, labels)
    assert_close(run(each, x, labels), lk.cross_entropy.value_and_grad(x, labels, reduction="none"))


def test_derivatives_of_a_kernels_gradient():
    x, target = BCE.inputs(2000, "float32", 10)

    def derivative(function):
        return jax.grad(lambda x: function(x).sum())

    first = derivative(lambda x: BCE(x, target))
    assert calls_a_kernel(first, x)
    second, third = run(lambda x: (derivative(first)(x), derivative(derivative(first))(x)), x)
    hessian = lk.sigmoid(x) * lk.sigmoid(-x) / len(x)
    assert_allclose(second, hessian, rtol=1e-5)
    assert_allclose(third / hessian, -np.tanh(x / 2), atol=1e-5)


def test_activations():
    logits = 30 * np.random.default_rng(0).standard_normal((2, 200_000), "f4")
    check(lambda x: (lk.sigmoid(x), lk.logsumexp(x)), logits)


def test_subnormal_inputs_count_on_every_thread():
    p = np.full(500_000, 1e-42, "f4")
    assert run(lk.binary_cross_entropy, p, np.ones_like(p)) == pytest.approx(-math.log(p[0]))


def test_calls_from_many_threads_and_in_a_loop():
    x, target = map(jnp.asarray, BCE.inputs(300_001, "float32"))
    loss = jax.jit(jax.value_and_grad(BCE))
    steps = jax.jit(lambda shifts: jax.lax.map(lambda shift: loss(x + shift, target)[0], shifts))
    with ThreadPoolExecutor(4) as pool:
        values = np.array([*pool.map(steps, np.zeros((8, 10), "f4"))])
    assert (values == loss(x, target)[0]).all()


def test_an_exported_program_needs_no_losskit(tmp_path):
    x, labels = CE.inputs(1000, "float32")
    free_batch = jax.export.symbolic_args_specs((x, labels), ("n, _", "n"))
    for name, arguments in (("fixed", (x, labels)), ("free", free_batch)):
        exported = jax.export.export(jax.jit(lk.cross_entropy), platforms=["cpu", "cuda", "tpu"])
        (tmp_path / name).write_bytes(exported(*arguments).serialize(vjp_order=1))
    script = """if True:
        import pathlib, sys, jax, numpy as np
        for name in ("fixed", "free"):
            loss = jax.export.deserialize(pathlib.Path(name).read_bytes()).call
            x, labels = np.zeros((1000, 5), "f4"), np.zeros(1000, int)
            value, gradient = jax.value_and_grad(loss)(x, labels)
            assert np.allclose([value, gradient[0, 0]], [np.log(5), -0.0008])
        assert "losskit" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_operators_stand_in_if_xla_refuses_the_kernels(monkeypatch):
    def refuse(*_):
        raise RuntimeError("another version")

    monkeypatch.setattr(kernels, "_register", refuse)
    monkeypatch.setattr(kernels, "_accepts_handlers", kernels._accepts_handlers.__wrapped__)
    x, target = BCE.inputs(1001, "float32")
    with pytest.warns(UserWarning, match="another version.*slower"):
        assert_close(run(BCE, x, target), BCE(x, target))
