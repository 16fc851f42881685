"""`losskit` on JAX's arrays: the same conventions as on NumPy's, however JAX transforms a call."""

import math
import re
import runpy
import subprocess
import sys
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax_cases import RUNS_ALL, in_operators, run, strictly  # noqa: F401
from losses import CLASS_WEIGHT, PLAIN, WITH_OPTIONS, Loss
from numpy.testing import assert_allclose, assert_array_equal

import losskit as lk
from losskit import ops

pytestmark = pytest.mark.usefixtures("in_operators")
BCE, CE = Loss("binary_cross_entropy_with_logits"), Loss("cross_entropy")
each_kind = pytest.mark.parametrize("loss", PLAIN if RUNS_ALL else [BCE, CE], ids=str)


def assert_close(actual, expected, rtol=1e-5):
    jax.tree.map(partial(assert_allclose, rtol=rtol, atol=rtol / 100), actual, expected)


@lk.custom_loss
def shortfall(prediction, target, *, penalty=4.0):
    error = prediction - target
    return ops.where(error < 0, penalty, 1.0) * ops.softplus(error) ** 2


def test_importing_losskit_imports_no_framework():
    script = "import sys, losskit; assert not {'jax', 'torch', 'numba'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", script], check=True)


@each_kind
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_concrete_arrays_give_numpys_results_as_jaxs(loss, dtype):
    x, target = loss.inputs(4, "float32")
    x = x.astype(jnp.dtype(dtype))
    results = loss.value_and_grad(jnp.asarray(x), target)
    assert all(isinstance(result, jax.Array) for result in results)
    assert [result.dtype for result in results] == ["float32", dtype]
    value, gradient = loss.value_and_grad(x, target)
    assert results[0] == np.float32(value)
    assert_array_equal(results[1], gradient)
    assert isinstance(loss(x, jnp.asarray(target)), jax.Array)
    assert isinstance(lk.sigmoid(jnp.asarray(x)), jax.Array)


def test_concrete_arrays_raise():
    with pytest.raises(
        ValueError, match=r"target\[0\] is 3, but the prediction has classes 0 to 2"
    ):
        lk.cross_entropy(jnp.zeros((1, 3)), jnp.array([3]))
    with pytest.raises(ValueError, match=r"weight\[1\] is -1"):
        lk.mse(jnp.zeros(2), [0, 0], weight=jnp.array([1.0, -1.0]))
    with pytest.raises(TypeError, match="out is for NumPy arrays"):
        lk.mse.value_and_grad(jnp.zeros(2), [0, 0], out=jnp.zeros(2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: lk.mse(x, x[0]), "one entry each"),
        (lambda x: lk.mse(x, x, weight=x[:, 0]), r"pass weight\[:, None\]"),
        (lambda x: lk.mse(x, x, reduction="max"), "must be one of"),
        (lambda x: lk.mse(x, x, reduction="sum", normalizer=x.sum()), "leave out one"),
        (lambda x: lk.mse(x, x, normalizer=x), "single number"),
        (lambda x: lk.mse(x, x * 1j), "real numbers"),
        (lambda x: lk.huber(x, x, delta=-1), "above 0"),
        (lambda x: lk.huber(x, x, delta=x), "single number"),
        (lambda x: lk.huber(x, x, dleta=x.sum()), "write delta="),
        (lambda x: lk.cross_entropy(x, x[0]), "which axis"),
        (lambda x: lk.cross_entropy(x, x, class_weight=x[:, 0]), "each of the 3 classes"),
        (lambda x: lk.cross_entropy(x, x[:, 0], ignore_index=x.argmax()), "static_argnames"),
        (lambda x: lk.softmax(x, axis=2), "does not have"),
    ],
)
def test_wrong_shapes_and_options_raise_under_tracing(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        jax.eval_shape(call, jnp.zeros((2, 3)))


def test_bad_values_give_nan_under_tracing():
    def results(x, minus_one):
        bad, good = jnp.array([0, -1]), jnp.array([0, 1])
        return [
            lk.cross_entropy.value_and_grad(x, bad),
            lk.cross_entropy.value_and_grad(x, jnp.array([0, 0.5])),
            lk.cross_entropy.value_and_grad(x, x + 0.7),
            lk.cross_entropy.value_and_grad(x, good, weight=bad),
            lk.cross_entropy.value_and_grad(x, good, class_weight=bad),
            lk.cross_entropy.value_and_grad(x, good, normalizer=minus_one),
            lk.cross_entropy.value_and_grad(x, good, label_smoothing=-2 * minus_one),
            lk.binary_cross_entropy_with_logits.value_and_grad(x[0], bad),
            lk.binary_cross_entropy_with_logits.value_and_grad(x[0], good, pos_weight=bad),
            lk.poisson_loss.value_and_grad(x[0], bad),
            lk.quantile_loss.value_and_grad(x[0], good, quantile=bad),
            lk.huber.value_and_grad(x[0], good, delta=minus_one + 1),
            lk.mse.value_and_grad(x[0], good, weight=bad, reduction="sum"),
        ]

    for value, gradient in run(results, np.zeros((2, 2), "f4"), -1.0):
        assert np.isnan(value)
        assert np.isnan(gradient[1]).all()


@each_kind
def test_weights_reductions_and_skipped_samples(loss):
    x, target = loss.inputs(4, "float32")
    x[0], weight = math.nan, np.float32([0, 1, 2, 3])
    variants = [{}, {"reduction": "sum"}, {"reduction": "none"}, {"normalizer": 7}]

    def results(x, weight):
        found = [loss.value_and_grad(x, target, weight=weight, **more) for more in variants]
        return [*found, loss.value_and_grad(x, target, weight=0 * weight)]

    with jax.numpy_dtype_promotion("strict"):
        assert_close(run(results, x, weight), results(x, weight))


def test_class_axis_weights_and_ignored_labels():
    random = np.random.default_rng(0)
    x, labels = random.standard_normal((2, 5, 3), "f4"), random.integers(-1, 4, size=(2, 3))
    labels[0, 0], x[1, 4] = -1, -math.inf
    options = {"axis": 1, "class_weight": CLASS_WEIGHT, "ignore_index": -1}
    found = run(jax.value_and_grad(partial(lk.cross_entropy, **options)), x, labels)
    assert_close(found, lk.cross_entropy.value_and_grad(x, labels, **options))


def test_samples_that_the_caller_masks_leave_no_nan():
    def masked(x, labels):
        return jnp.where(labels >= 0, lk.cross_entropy(x, labels, reduction="none"), 0).sum()

    gradient = run(jax.grad(masked), np.zeros((2, 2), "f4"), np.array([0, -100]))
    assert gradient.tolist() == [[-0.5, 0.5], [0, 0]]


def test_float16_gradients_survive_by_a_loss_scale():
    def scaled(x):
        return 2.0**15 * lk.mse(x, jnp.zeros(2), normalizer=2**30)

    assert run(jax.grad(scaled), np.float16([1, 3])).tolist() == [2.0**-14, 3 * 2.0**-14]


def test_integers():
    def results(x, target):
        return (
            lk.mae.value_and_grad(x, target),
            lk.softmax(x - x),
            lk.mae(1.0 * target, [2**40] * 2),
        )

    found = run(results, np.int32([2**30 + 1, 0]), np.int32([2**30, 3]))
    assert_close(found, ((2.0, np.array([0.5, -0.5])), np.array([0.5, 0.5]), 2.0**40 - 2**29))


def test_derivatives_in_everything_else():
    x, target = Loss("cross_entropy", soft=True).inputs(3)
    given = {"weight": np.array([1.0, 2, 3]), "class_weight": np.array(CLASS_WEIGHT)}
    given |= {"normalizer": np.array(2.0), "label_smoothing": np.array(0.1), "target": target}
    change = jax.tree.map(lambda a: np.cos(np.arange(a.size)).reshape(a.shape), given)
    change["target"] -= change["target"].mean(1, keepdims=True)

    def loss(arguments):
        return lk.cross_entropy(x, **arguments)

    with jax.enable_x64():
        gradients = run(jax.grad(loss), given)
    for name, gradient in gradients.items():
        up, down = (loss(given | {name: given[name] + h * change[name]}) for h in (1e-6, -1e-6))
        assert np.vdot(gradient, change[name]) == pytest.approx((up - down) / 2e-6, rel=1e-7)


def test_a_prediction_and_a_target_that_vary_together():
    def loss(x):
        return lk.mse(x**2, x)

    derivatives = jax.grad(loss), jax.hessian(loss), jax.grad(jax.grad(jax.grad(loss)))
    assert run(lambda x: [derivative(x) for derivative in derivatives], 2.0) == [12, 26, 36]
    assert jax.grad(loss)(2.0) == 12
    with jax.disable_jit():
        assert jax.grad(loss)(2.0) == 12


def test_hessians_through_scan_and_checkpoint():
    x, labels = CE.inputs(2, "float32")

    def total(x):
        step = jax.checkpoint(lambda sum, sample: (sum + lk.cross_entropy(*sample), None))
        return jax.lax.scan(step, 0.0, (x, labels))[0]

    hessian, p = run(jax.jacrev(jax.grad(total)), x), lk.softmax(x)
    assert_close(hessian[1, :, 1], np.diag(p[1]) - np.outer(p[1], p[1]))
    assert not hessian[0, :, 1].any()


def test_the_results_of_the_methods_can_be_differentiated():
    def results(x):
        first = jax.grad(lambda x: lk.poisson_loss.value_and_grad(x, 3.0)[1])(x)
        return first, *jax.jacfwd(lambda x: lk.poisson_loss.grad_and_hessian(x, 3.0))(x)

    assert_close(run(results, 0.5), (math.exp(0.5),) * 3)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("option", ["weight", "class_weight", "pos_weight"])
def test_vmap_is_a_loop(option, reduction):
    loss = BCE if option == "pos_weight" else CE
    x, target = loss.inputs((3, 5), "float32")
    values = np.float32([[1, 2, 3, 4, 5], [0, 0, 0, 0, 0], [0, 1, 1, 1, 9]])

    def one(x, values):
        return loss.value_and_grad(x, target[0], reduction=reduction, **{option: values})

    found = run(jax.vmap(one, (1, 0)), np.moveaxis(x, 0, 1), values)
    assert_close(found, tuple(map(np.array, zip(*map(one, x, values), strict=True))))


TRACED = [
    (Loss("tweedie_loss"), "power", [1.0, 1.3, 2.0]),
    (CE, "label_smoothing", [0.0, 0.1, 1.0]),
    (Loss("kl_divergence"), "beta", [0.0, 0.3, 1.0]),
]
if RUNS_ALL:
    TRACED += [
        (
            Loss(loss.name, soft=loss.soft),
            name,
            [value, default] if default is not None else [value],
        )
        for loss in WITH_OPTIONS
        for name, value in loss.options.items()
        if isinstance(value, float)
        for default in [getattr(lk, loss.name).definition.keywords[name].default]
    ]


@pytest.mark.parametrize(("loss", "name", "values"), TRACED, ids=str)
def test_traced_options(loss, name, values):
    x, target = loss.inputs(4, "float32")
    target = target + 1 if name == "power" else target

    def one(value):
        return loss.value_and_grad(x, target, **{name: value})

    found = run(partial(jax.lax.map, one), np.float32([*values, math.nan]))
    expected = [*map(one, values), (math.nan, x * math.nan)]
    assert_close(found, tuple(map(np.array, zip(*expected, strict=True))), 1e-4)


def test_a_derivative_at_a_special_value_of_an_option_is_nan_and_not_0():
    def gradient(power):
        return jax.grad(lambda power: lk.tweedie_loss([0.0], [3.0], power=power))(power)

    up, down = (lk.tweedie_loss([0.0], [3.0], power=1.5 + h) for h in (1e-6, -1e-6))
    found = run(partial(jax.lax.map, gradient), np.float32([1, 1.5]))
    assert_close(found, np.array([math.nan, (up - down) / 2e-6]), 1e-4)


def test_a_learned_temperature_beside_a_masked_class():
    student, teacher = Loss("kl_divergence").inputs(2)
    teacher[0, 1] = student[1, 2] = teacher[1, 2] = -math.inf

    def loss(temperature):
        return lk.kl_divergence(student, teacher, temperature=temperature)

    assert_close(run(jax.grad(loss), 2.0), (loss(2 + 1e-6) - loss(2 - 1e-6)) / 2e-6, 1e-4)


def test_a_custom_loss():
    x, target = np.float32([-30, 0.5, 30]), np.zeros(3, "f4")

    def results(x, penalty):
        loss = partial(shortfall, target=target, penalty=penalty, reduction="sum")
        return jax.grad(loss)(x), jnp.diag(jax.hessian(loss)(x))

    expected = shortfall.grad_and_hessian(x, target, penalty=9)
    for result, exact in zip(run(results, x, 9.0), expected, strict=True):
        assert_allclose(result, exact, rtol=1e-5)


def test_a_custom_loss_is_what_it_was_at_the_call():
    scale = [1.0]
    scaled = lk.custom_loss(lambda prediction, target: scale[0] * (prediction - target))

    def results(x):
        return [scaled(x, 0.0) for scale[0] in (2.0, 3.0)]

    assert run(results, 1.0) == [2, 3]


def test_empty_arrays():
    def results(x):
        return lk.mse(x, x), lk.cross_entropy(x.T, x[0], reduction="sum"), lk.logsumexp(x)

    assert_close(run(results, np.zeros((2, 0), "f4")), (math.nan, 0.0, np.full(2, -math.inf)))


def test_sharded_arrays():
    script = Path(__file__).with_name("jax_devices.py")
    subprocess.run([sys.executable, "-W", "error", script], check=True)


def test_flax_example(capsys):
    runpy.run_path(str(Path(__file__).parents[1] / "examples" / "flax_digits.py"))
    assert float(re.search(r"accuracy: ([\d.]+)%", capsys.readouterr().out)[1]) >= 95
