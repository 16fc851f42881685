import math

import numpy as np
import pytest
import reference
from losses import CLASSES, each_loss, each_loss_and_option, each_precision, term_sizes
from reference import BOUND, assert_within, mp

import losskit as lk


def check_against_mpmath(loss, prediction, target, bound):
    shares = np.eye(CLASSES)[target] if target.ndim < prediction.ndim else target
    losses, gradient = reference.losses_and_gradient(loss.name, prediction, shares, loss.options)
    # Where a soft target is subtracted, the bound is relative to the larger operand.
    smoothing, scale = loss.options.get("label_smoothing", 0), term_sizes(loss, prediction, target)
    if loss.name == "cross_entropy" and (loss.soft or smoothing or "z_loss" in loss.options):
        scale = (shares + smoothing / CLASSES) * loss.options.get("class_weight", 1)
        scale = (
            scale + np.abs(gradient) + 100 * loss.options.get("z_loss", 0) * lk.softmax(prediction)
        )
    elif not loss.has_classes and (loss.soft or smoothing):
        scale = loss.options.get("pos_weight", 1) * (target + smoothing / 2)
        scale = scale / prediction.astype(float) if loss.takes_probabilities else scale
    actual = loss.value_and_grad(prediction, target, reduction="none")
    bound *= loss.extra_rounding
    assert_within(actual[0], losses, bound)
    assert_within(actual[1], gradient, bound, scale)


@each_loss_and_option
@each_precision
def test_ordinary_inputs(loss, dtype):
    bound = 1e-6 if dtype == "float32" else BOUND[dtype]
    check_against_mpmath(loss, *loss.inputs(40, dtype), bound)


@each_loss_and_option
@each_precision
def test_confident_inputs(loss, dtype):
    spread = {"float32": 25, "float64": 150}[dtype] / (2 if loss.takes_probabilities else 1)
    check_against_mpmath(loss, *loss.inputs(40, dtype, spread), BOUND[dtype])


@each_loss
def test_gradient_matches_finite_differences_of_the_value(loss):
    prediction, target = loss.inputs(9, spread=1)
    direction = np.random.default_rng(1).standard_normal(prediction.shape) * 1e-7
    change = loss(prediction + direction, target) - loss(prediction - direction, target)
    gradient = loss.value_and_grad(prediction, target)[1]
    assert change / 2 == pytest.approx(np.vdot(gradient, direction), rel=1e-6, abs=0)


# Offsets on both sides of the size at which the kernels begin to subtract the maximum.
@pytest.mark.parametrize("offset", [-1e7, -1501, -221, -150, 77.7, 219, 225, 1499, 3e4, 1e8, 1e30])
@each_precision
def test_common_offset(offset, dtype):
    random = np.random.default_rng(2)
    logits = (offset + 20 * random.standard_normal((12, CLASSES))).astype(dtype)
    labels = random.integers(CLASSES, size=12)
    exactly_centred = logits.astype(float) - logits.max(1, keepdims=True)
    expected = reference.losses_and_gradient(
        "cross_entropy", exactly_centred, np.eye(5)[labels], {}
    )
    actual = lk.cross_entropy.value_and_grad(logits, labels, reduction="none")
    for result, exact in zip(actual, expected, strict=True):
        assert_within(result, exact, BOUND[dtype])


@each_precision
def test_activations(dtype):
    logits = (30 * np.random.default_rng(3).standard_normal((30, CLASSES))).astype(dtype)
    rows = [reference.exact(row) for row in logits]
    totals = [mp.log(sum(map(mp.exp, row))) for row in rows]
    logs = [[x - total for x in row] for row, total in zip(rows, totals, strict=True)]
    bound = BOUND[dtype] / 10
    assert_within(lk.logsumexp(logits), totals, bound)
    assert_within(lk.log_softmax(logits), logs, bound)
    assert_within(lk.softmax(logits), [[mp.exp(x) for x in row] for row in logs], bound)
    assert_within(lk.sigmoid(logits), [[1 / (1 + mp.exp(-x)) for x in row] for row in rows], bound)


def test_probabilities_from_the_smallest_subnormal_up():
    p = np.geomspace(1e-45, 0.999, 20_000).astype("f4")
    for target, expected in ((1, -np.log(p, dtype=float)), (0, -np.log1p(-p.astype(float)))):
        actual = lk.binary_cross_entropy(p, np.full_like(p, target), reduction="none")
        assert_within(actual, expected, 4e-7)


def test_a_confident_one_hot_target_is_as_exact_as_its_index():
    logits = np.array([[30, 0, -5], [1, 50, 2]], "f4")
    by_index = lk.cross_entropy.value_and_grad(logits, [0, 1], reduction="none")
    one_hot = lk.cross_entropy.value_and_grad(logits, np.eye(3)[:2], reduction="none")
    for result, expected in zip(one_hot, by_index, strict=True):
        assert_within(result, expected, 1e-6)


def test_many_terms_that_each_underflow_still_count():
    logits = np.full((1, 200_000), -90, "f4")
    logits[0, 7] = 0
    assert lk.cross_entropy(logits, [7]) == pytest.approx(199_999 * math.exp(-90), rel=1e-5, abs=0)


def test_a_float64_target_is_not_rounded_to_the_predictions_type():
    assert lk.mse(np.float32([1]), [1 + 2**-30]) == 2**-60
    assert lk.mse(np.float32([2**24]), np.int32([2**24 + 1])) == 1


def test_options_and_weights_beyond_float32():
    zero, one = np.zeros(1, "f4"), np.ones(1, "f4")
    assert lk.binary_cross_entropy(zero, one, floor=1e-300) == pytest.approx(300 * math.log(10))
    assert lk.mse.value_and_grad(zero, one, weight=[1e-200]) == (1, -2)
    gradient = lk.cross_entropy.value_and_grad(
        np.zeros((1, 2), "f4"), [0], class_weight=[1e-60, 1]
    )[1]
    assert_within(gradient, [[-0.5, 0.5]], 1e-6)


def test_float16_mean_over_70_000_rows():
    assert lk.cross_entropy(np.zeros((70_000, 4), "f2"), np.zeros(70_000, int)) == pytest.approx(
        math.log(4), rel=1e-6
    )


@pytest.mark.parametrize(
    ("shape", "axis"), [((5, 262_144), 1), ((1, 262_144), 1), ((262_144, 2), 0)]
)
def test_262_144_equal_logits(shape, axis):
    labels = np.ones(shape[1 - axis], int)
    losses, gradient = lk.cross_entropy.value_and_grad(
        np.full(shape, 0.3, "f4"), labels, axis=axis, reduction="none"
    )
    expected = np.full(shape, 2.0**-18)
    np.moveaxis(expected, axis, 0)[1] -= 1
    assert_within(losses, np.full(labels.shape, 18 * math.log(2)), 1e-6)
    assert_within(gradient, expected, 1e-6)


def test_mse_over_ten_million_rows():
    prediction = np.full(10**7, 0.1, "f4")
    expected = float(prediction[0]) ** 2
    assert lk.mse(prediction, np.zeros_like(prediction)) == pytest.approx(expected, rel=1e-7)


def test_a_mean_is_finite_although_its_sum_is_not():
    errors, zeros = np.full(1000, 1e153), np.zeros(1000)
    for weight in (None, np.full(1000, 1e6)):
        assert lk.mse(errors, zeros, weight=weight) == pytest.approx(1e306, rel=1e-12)
    logits = np.stack([zeros, errors**2], 1)
    assert lk.cross_entropy(logits, zeros) == pytest.approx(1e306, rel=1e-12)


@pytest.mark.parametrize("start", [1_800_000_000_000_000_000, -(2**63), 2**63 - 101])
def test_64_bit_integers_keep_their_difference(start):
    times = np.array([start, start + 100])
    assert lk.mae.value_and_grad(times[1:], times[:1]) == (100, 1)
    assert lk.huber(times, times[::-1]) == 99.5
    assert lk.mae([float(start)], times[1:]) == abs(int(float(start)) - int(times[1]))


def test_bfloat16_arrays():
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    logits, target = np.array([[20, 0]], bfloat16), np.array([[1, 0]], bfloat16)
    value, gradient = lk.cross_entropy.value_and_grad(logits, target, weight=target[0, :1])
    assert value == pytest.approx(math.exp(-20), rel=1e-6)
    np.testing.assert_array_equal(gradient, np.array([[-value, value]], bfloat16), strict=True)
    assert lk.mse(logits, target) == 180.5
    assert lk.softmax(logits).dtype == lk.sigmoid(logits).dtype == bfloat16
