import math

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

import losskit as lk

RANDOM = np.random.default_rng(0)
LOGITS, LABELS = 3 * RANDOM.standard_normal((50, 4)), RANDOM.integers(4, size=50)


def test_two_class_softmax_is_the_binary_loss():
    logit, yes = LOGITS[:, 0], LABELS % 2
    pair = np.stack([np.zeros(50), logit], axis=1)
    value, gradient = lk.cross_entropy.value_and_grad(pair, yes, label_smoothing=0.2)
    expected = lk.binary_cross_entropy_with_logits.value_and_grad(logit, yes, label_smoothing=0.2)
    assert value == pytest.approx(expected[0], rel=1e-13)
    assert_allclose(gradient[:, 1], expected[1], rtol=1e-11)


def test_indices_and_their_one_hot_form_have_the_same_mean():
    options = {"class_weight": [0, 1, 2, 5], "label_smoothing": 0.1, "z_loss": 0.01}
    options["weight"] = np.arange(50)
    by_index = lk.cross_entropy.value_and_grad(LOGITS, LABELS, **options)
    one_hot = lk.cross_entropy.value_and_grad(LOGITS, np.eye(4)[LABELS], **options)
    for result, expected in zip(one_hot, by_index, strict=True):
        assert_allclose(result, expected, rtol=1e-11)


@pytest.mark.parametrize("skip", [{"ignore_index": 2}, {"class_weight": [1, 1, 0, 1]}])
def test_a_skipped_class_may_hold_rubbish(skip):
    kept = LABELS != 2
    logits = np.where(kept[:, None], LOGITS, nan)
    value, gradient = lk.cross_entropy.value_and_grad(logits, LABELS, **skip)
    expected = lk.cross_entropy.value_and_grad(LOGITS[kept], LABELS[kept])
    assert value == pytest.approx(expected[0])
    assert_allclose(gradient[kept], expected[1])
    assert not gradient[~kept].any()


def test_parts_of_a_batch_add_up_under_its_normalizer():
    parts = [lk.cross_entropy(LOGITS[s], LABELS[s], normalizer=50) for s in (np.s_[:7], np.s_[7:])]
    assert sum(parts) == pytest.approx(lk.cross_entropy(LOGITS, LABELS))
    assert math.isnan(lk.cross_entropy([[1, 2]], [9], ignore_index=9, normalizer=0))


def test_pos_weight_for_each_column():
    target, weights = LOGITS[::-1] > 0, [0.0, 1.0, 2.0, 7.0]
    loss = lk.binary_cross_entropy_with_logits
    columns = [loss(LOGITS[:, n], target[:, n], pos_weight=w) for n, w in enumerate(weights)]
    assert loss(LOGITS, target, pos_weight=weights) == pytest.approx(np.mean(columns))


def test_floor_holds_for_value_and_gradient():
    for target in ([1, 0], np.eye(2)[::-1]):
        losses, gradient = lk.cross_entropy_with_probs.value_and_grad(
            [[1, 0], [0.5, 0.5]], target, floor=0.01, reduction="none"
        )
        assert_allclose(losses, [math.log(100), math.log(2)])
        assert_allclose(gradient, [[0, -100], [-2, 0]])


def test_a_masked_class_that_is_wanted_costs_infinity():
    value, gradient = lk.cross_entropy.value_and_grad([[0, -inf]], [1])
    assert (value, gradient.tolist()) == (inf, [[1, -1]])
    assert lk.cross_entropy([[0, -inf]], [0], label_smoothing=0.1) == inf
    assert lk.cross_entropy_with_probs([[1, 0]], [[0.5, 0.5]]) == inf


@pytest.mark.parametrize("options", [{}, {"softcap": 5.0}])
def test_infinite_and_wholly_masked_rows_are_nan(options):
    logits = [[0, inf], [-inf, -inf]]
    for result in lk.cross_entropy.value_and_grad(logits, [0, 0], reduction="none", **options):
        assert np.isnan(result).all()


@pytest.mark.parametrize("gamma", [0.0, 0.5, 2.0, 30.0])
def test_focal_loss_at_infinite_logits(gamma):
    losses, gradient = lk.focal_loss_with_logits.value_and_grad(
        [inf, -inf, inf, -inf], [1, 0, 0, 1], gamma=gamma, reduction="none"
    )
    assert_array_equal(losses, [0, 0, inf, inf])
    assert_array_equal(gradient, [0, 0, 1, -1])


def test_focal_loss_keeps_a_nan_that_alpha_weighs_at_zero():
    assert math.isnan(lk.focal_loss_with_logits([nan], [0], alpha=1.0))


def test_a_subnormal_probability_that_is_right():
    row = np.float32([[1, 1e-42]])
    assert_array_equal(lk.cross_entropy_with_probs.value_and_grad(row, row)[1], -1)


def test_weights_beyond_float32_in_a_sum():
    error = np.float32([0, 1e-10])
    gradient = lk.mse.value_and_grad(error, 0 * error, weight=1e40, reduction="sum")[1]
    assert_allclose(gradient, [0, 2e30], rtol=1e-6)


def test_activations_at_special_values():
    logits = np.array([[0, -inf], [-inf, -inf], [inf, 0], [inf, nan], [-inf, nan]])
    assert_array_equal(lk.logsumexp(logits), [0, -inf, inf, nan, nan])
    assert_array_equal(lk.softmax(logits), [[1, 0], *[[nan, nan]] * 4])
    assert_array_equal(lk.log_softmax(logits), [[0, -inf], *[[nan, nan]] * 4])
    assert_array_equal(lk.sigmoid([-inf, inf, nan]), [0, 1, nan])


def test_activations_of_empty_and_single_inputs():
    assert_array_equal(lk.logsumexp(np.ones((2, 0))), [-inf, -inf])
    assert lk.softmax(np.ones((0, 3))).shape == (0, 3)
    assert isinstance(lk.logsumexp([1, 2]), float)
    assert isinstance(lk.sigmoid(0), float)
