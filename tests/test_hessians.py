"""`grad_and_hessian`, against second differences in mpmath."""

import numpy as np
import pytest
from losses import check_hessian, each_loss, each_loss_and_option, each_precision
from numpy.testing import assert_allclose, assert_array_equal

import losskit as lk


@each_loss_and_option
@each_precision
def test_against_mpmath(loss, dtype):
    def hessian(x, target):
        gradient, second = getattr(lk, loss.name).grad_and_hessian(x, target, **loss.options)
        assert gradient.dtype == second.dtype == dtype
        expected = loss.value_and_grad(x, target, reduction="none")[1]
        assert_allclose(gradient, expected, rtol=1e-6, atol=1e-37)
        return second

    check_hessian(loss, dtype, [hessian])


def test_the_binary_loss_at_0_and_far_from_it():
    logits = np.float32([0, 0, 20, -80])
    gradient, hessian = lk.binary_cross_entropy_with_logits.grad_and_hessian(logits, [1, 0, 1, 1])
    assert_allclose(gradient, [-0.5, 0.5, -2.0611536e-9, -1], rtol=1e-6)
    assert_allclose(hessian, [0.25, 0.25, 2.0611536e-9, 1.8048514e-35], rtol=1e-6)


@each_loss
def test_weights_multiply_both_and_0_skips(loss):
    prediction, target = loss.inputs(9)
    function, weight = getattr(lk, loss.name).grad_and_hessian, np.arange(9.0)
    plain = function(prediction, target, **loss.options)
    prediction[0] = np.nan
    weighted = function(prediction, target, weight=weight, **loss.options)
    for result, unweighted in zip(weighted, plain, strict=True):
        assert_allclose(result.T, unweighted.T * weight, rtol=1e-13)


@each_loss
def test_a_nan_spoils_its_own_sample_only(loss):
    prediction, target = loss.inputs(9)
    prediction[3] = np.nan
    for result in getattr(lk, loss.name).grad_and_hessian(prediction, target, **loss.options):
        assert_array_equal(np.isnan(result).reshape(9, -1).all(1), np.arange(9) == 3)


def test_errors():
    with pytest.raises(ValueError, match=r"target\[1\] is 2"):
        lk.binary_cross_entropy_with_logits.grad_and_hessian([0, 0], [1, 2])
    with pytest.raises(ValueError, match=r"target\[0\] is 2"):
        lk.cross_entropy.grad_and_hessian([[0, 0]], [2])
    with pytest.raises(TypeError, match="weighted sum"):
        lk.mse.grad_and_hessian([0], [1], reduction="mean")
