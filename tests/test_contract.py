"""What holds for every loss."""

import inspect
import math
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from losses import PLAIN, each_loss, each_loss_and_option, each_precision
from numpy.testing import assert_allclose, assert_array_equal

import losskit as lk


def assert_same(actual, expected, rtol=1e-13):
    for result, wanted in zip(actual, expected, strict=True):
        assert_allclose(result, wanted, rtol=rtol, atol=rtol * 1e-2)


@each_loss_and_option
def test_fused_equals_separate(loss):
    inputs = loss.inputs(77)
    value = loss(*inputs)
    assert type(value) is float
    assert value == loss.value_and_grad(*inputs)[0]


@each_loss_and_option
def test_a_repeated_kind_of_call_gives_what_a_checked_one_does(loss):
    for seed in range(2):
        for store in (np.asarray, np.asfortranarray, lambda array: array[::-1]):
            prediction, target = map(store, loss.inputs((5, 5), seed=seed))
            checked = loss.value_and_grad(prediction, target, out=np.empty(prediction.shape))
            assert_same(loss.value_and_grad(prediction, target), checked, rtol=0)
            assert loss(prediction, target) == checked[0]
    if not (loss.is_regression or loss.has_teacher):
        prediction, target = loss.inputs((5, 5))
        with pytest.raises(ValueError, match="target"):
            loss(prediction, target - 9)


@each_loss
def test_reductions_agree(loss):
    inputs = loss.inputs((7, 11))
    losses, gradient = loss.value_and_grad(*inputs, reduction="none")
    assert losses.shape == (7, 11)
    for divisor, options in ((77, {}), (1, {"reduction": "sum"}), (200, {"normalizer": 200})):
        expected = losses.sum() / divisor, gradient / divisor
        assert_same(loss.value_and_grad(*inputs, **options), expected)


@each_loss_and_option
def test_weights_act_as_repeats(loss):
    prediction, target = loss.inputs(50)
    counts = np.random.default_rng(1).integers(4, size=50)
    origin = np.arange(50).repeat(counts)
    value, repeated = loss.value_and_grad(prediction[origin], target[origin])
    gradient = np.zeros_like(prediction)
    np.add.at(gradient, origin, repeated)
    assert_same(loss.value_and_grad(prediction, target, weight=counts), (value, gradient))


@pytest.mark.parametrize("shape", [(), (67,), (35, 1), (3, 1, 1), (3, 1, 67), (1, 35, 67)])
@pytest.mark.parametrize("loss", [PLAIN[0], PLAIN[6]], ids=str)
def test_weights_broadcast(loss, shape):
    inputs, weight = loss.inputs((3, 35, 67)), np.random.default_rng(1).random(shape)
    expected = loss.value_and_grad(*inputs, weight=np.broadcast_to(weight, (3, 35, 67)).copy())
    assert_same(loss.value_and_grad(*inputs, weight=weight), expected)


@pytest.mark.parametrize("weight_type", ["bool", "int64", "float16", "float32", "float64"])
@each_precision
def test_broadcast_weights_of_every_type(weight_type, dtype):
    loss, weight = PLAIN[4], np.array([1, 0, 1])
    prediction, target = loss.inputs((2, 3), dtype)
    full, typed = np.tile(weight, (2, 1)), weight.astype(weight_type)
    expected = loss.value_and_grad(prediction, target, weight=full, pos_weight=full)
    actual = loss.value_and_grad(prediction, target, weight=typed, pos_weight=typed, out=prediction)
    assert_same(actual, expected)


@each_loss
@each_precision
def test_every_tail_length(loss, dtype):
    prediction, target = loss.inputs(70, dtype)
    losses, gradient = loss.value_and_grad(prediction, target, reduction="none")
    for length in range(1, 70):
        out = np.full_like(prediction, 7)
        part, _ = loss.value_and_grad(
            prediction[:length], target[:length], reduction="none", out=out[:length]
        )
        assert_array_equal(part, losses[:length])
        assert_array_equal(out[:length], gradient[:length])
        assert np.all(out[length:] == 7)


def unaligned(array):
    raw = np.zeros(array.nbytes + 1, np.uint8)
    copy = raw[1:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


STORAGE = [
    np.asfortranarray,
    np.ndarray.tolist,
    unaligned,
    lambda array: array.repeat(2, axis=0)[::2],
    lambda array: array[::-1].copy()[::-1],
    lambda array: np.moveaxis(np.moveaxis(array, 0, -1).copy(), -1, 0),
    lambda array: array.astype(array.dtype.newbyteorder()),
    lambda array: array.astype(np.longdouble),
    lambda array: array.astype(object),
    lambda array: np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape),
]


@each_loss
def test_every_way_to_store_an_array(loss):
    prediction, target = loss.inputs((6, 9))
    options = {"reduction": "none", "weight": np.arange(9.0)}
    expected = loss.value_and_grad(prediction, target, **options)
    for store in STORAGE:
        assert_same(loss.value_and_grad(store(prediction), target, **options), expected)
        assert_same(loss.value_and_grad(store(prediction), store(target), **options), expected)


@each_loss
def test_tables_and_memory_maps(loss, tmp_path):
    inputs = loss.inputs(20)

    def mapped(array):
        np.save(path := tmp_path / f"{id(array)}.npy", array)
        return np.load(path, mmap_mode="r")

    for store in (
        mapped,
        lambda array: pd.Series(array) if array.ndim == 1 else pd.DataFrame(array),
        lambda array: pl.Series(array) if array.ndim == 1 else pl.DataFrame(array),
    ):
        assert_same(loss.value_and_grad(*map(store, inputs)), loss.value_and_grad(*inputs))


@each_loss
def test_float16_is_computed_in_float32_and_rounded_once(loss):
    prediction, target = loss.inputs(200, "float16", spread=1)
    losses, gradient = loss.value_and_grad(prediction, target, reduction="none")
    assert (losses.dtype, gradient.dtype) == ("float32", "float16")
    if not (loss.has_classes and loss.takes_probabilities):
        expected = loss.value_and_grad(prediction.astype("f4"), target, reduction="none")
        assert_array_equal(losses, expected[0])
        assert_array_equal(gradient, expected[1].astype("f2"))


def test_every_float16_survives_a_kernel():
    halves = np.arange(2**16, dtype="u2").view("f2")
    gradient = lk.mse.value_and_grad(halves, np.zeros_like(halves), normalizer=2)[1]
    assert_array_equal(gradient, halves)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int32", "uint64", "float32"])
def test_whole_number_inputs(dtype):
    numbers, labels = np.array([[1, 0, 1], [0, 0, 1]]), np.array([1, 0])
    for loss, target in (
        (lk.binary_cross_entropy_with_logits, 1 - numbers),
        (lk.cross_entropy, labels),
    ):
        actual = loss.value_and_grad(numbers.astype(dtype), target.astype(dtype))
        assert actual[1].dtype == (dtype if dtype == "float32" else "float64")
        assert_same(actual, loss.value_and_grad(numbers.astype(float), target), 1e-6)


@each_loss
def test_out(loss):
    prediction, target = loss.inputs((6, 9))
    expected = loss.value_and_grad(prediction, target)
    in_place, fortran = prediction.copy(), np.asfortranarray(prediction)
    shifted = np.concatenate([prediction, prediction[:1]])
    for given, out in [
        (in_place, in_place),
        (prediction, fortran.copy("F")),
        (fortran, fortran),
        (shifted[:-1], shifted[1:]),
    ]:
        result = loss.value_and_grad(given, target, out=out)
        assert result[1] is out
        assert_same(result, expected)
    assert_array_equal(prediction, loss.inputs((6, 9))[0])


@each_loss
def test_a_nan_spoils_its_own_sample_only(loss):
    prediction, target = loss.inputs(40)
    prediction.reshape(40, -1)[3, -1] = np.nan
    losses, gradient = loss.value_and_grad(prediction, target, reduction="none")
    assert_array_equal(np.isnan(losses), np.arange(40) == 3)
    assert np.isnan(gradient[3]).all()
    assert np.isfinite(np.delete(gradient, 3, 0)).all()
    assert math.isnan(loss(prediction, target))


@each_loss
def test_zero_weight_skips_rubbish(loss):
    prediction, target = loss.inputs(40)
    weight = (np.arange(40) >= 3).astype(int)
    expected = loss.value_and_grad(prediction, target, weight=weight)
    prediction[0], prediction[1], target[2] = np.nan, np.inf, -7
    assert_same(loss.value_and_grad(prediction, target, weight=weight), expected, rtol=0)


@each_loss
def test_a_mean_over_nothing(loss):
    for samples, options in ((0, {}), ((3, 0), {}), (4, {"weight": np.zeros(4, int)})):
        prediction, target = loss.inputs(samples)
        value, gradient = loss.value_and_grad(prediction, target, **options)
        assert math.isnan(value)
        assert_array_equal(gradient, np.zeros_like(prediction), strict=True)
        assert loss.value_and_grad(prediction, target, reduction="sum", **options)[0] == 0


@each_loss
def test_a_single_sample_needs_no_batch_axis(loss):
    prediction, target = loss.inputs(1)
    value, gradient = loss.value_and_grad(prediction, target)
    assert_same(loss.value_and_grad(prediction[0], target[0]), (value, gradient[0]))


@each_loss
def test_no_full_size_temporaries(loss):
    prediction, target = loss.inputs(400_000, "float32")
    loss.value_and_grad(prediction, target)
    tracemalloc.start()
    loss.value_and_grad(prediction, target)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * prediction.nbytes


@each_loss
def test_both_forms_are_plain_functions_with_the_same_arguments(loss):
    function = getattr(lk, loss.name)
    parameters = dict(inspect.signature(function.value_and_grad).parameters)
    del parameters["out"]
    assert parameters == inspect.signature(function).parameters
    assert pickle.loads(pickle.dumps(function.value_and_grad)) is function.value_and_grad
