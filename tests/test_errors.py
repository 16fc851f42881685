import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import losskit as lk

ROWS, PAIR = np.zeros((2, 3)), [0.5, 0.5]
bce, bce_logits = lk.binary_cross_entropy, lk.binary_cross_entropy_with_logits
ce, ce_probs = lk.cross_entropy, lk.cross_entropy_with_probs

BAD_VALUES = [
    (lk.mse, [[0], [1]], [0, 1], {}, "target.reshape(prediction.shape)"),
    (lk.mse, [[0], [1, 2]], [0, 1], {}, "prediction is no rectangular array"),
    (lk.mse, PAIR, PAIR, {"weight": [1, -2]}, "weight[1] is -2"),
    (lk.mse, PAIR, PAIR, {"weight": [np.nan, 1]}, "weight[0] is nan"),
    (lk.mse, ROWS, ROWS, {"weight": PAIR}, "pass weight[:, None]"),
    (lk.mse, PAIR, PAIR, {"reduction": "avg"}, "reduction is 'avg'"),
    (lk.mse, PAIR, PAIR, {"reduction": "sum", "normalizer": 2}, "leave out one"),
    (lk.mse, PAIR, PAIR, {"normalizer": 0}, "normalizer is 0"),
    (lk.mse, PAIR, PAIR, {"normalizer": -1}, "normalizer is -1.0"),
    (lk.huber, PAIR, PAIR, {"delta": 0}, "delta is 0"),
    (lk.huber, PAIR, PAIR, {"delta": np.nan}, "delta is nan"),
    (bce, [0.5, 1.5], PAIR, {}, "prediction[1] is 1.5, outside [0, 1]: for logits"),
    (bce_logits, PAIR, [1, -1], {}, "target[1] is -1"),
    (bce_logits, np.float32(PAIR), [1, 1 + 1e-12], {}, "target[1] is 1.000000000001"),
    (bce_logits, ROWS.T, np.array([[0, 0, 5], [4, 0, 0]]).T, {}, "target[0, 1] is 4"),
    (bce_logits, PAIR, PAIR, {"pos_weight": [1, -1]}, "pos_weight[1] is -1"),
    (bce_logits, PAIR, PAIR, {"label_smoothing": 2}, "from 0 to 1"),
    (ce, ROWS, [1, 3], {}, "target[1] is 3, but the prediction has classes 0 to 2"),
    (ce, ROWS, [-100, 0], {}, "pass ignore_index=-100"),
    (ce, ROWS, [0, 2**32], {}, "target[1] is 4294967296"),
    (ce, ROWS, np.uint64([0, 2**64 - 1]), {"ignore_index": -1}, "target[1] is 1844"),
    (ce, [[0], [0]], [0, 1], {}, "use binary_cross_entropy_with_logits"),
    (lk.mse, PAIR, PAIR, {"weight": 1e-310}, "rescale the weights"),
    (ce, ROWS, [0.5, 1], {}, "target[0] is 0.5"),
    (ce, ROWS, [0, np.nan], {}, "target[1] is nan"),
    (ce, ROWS, [[0], [1]], {}, "target.reshape((2,))"),
    (ce, ROWS, [0, 1, 1], {}, "axis="),
    (ce, ROWS, [0, 1], {"axis": 2}, "axis is 2"),
    (ce, ROWS, [[1, 0, 0], [1, 1, 0]], {}, "target[1, :] adds up to 2"),
    (ce, ROWS, [[1, 0, 0], [0.5, 1, -0.5]], {}, "target[1, 2] is -0.5"),
    (ce, ROWS, np.eye(3)[:2], {"ignore_index": 0}, "ignore_index needs class indices"),
    (ce, ROWS, [0, 1], {"class_weight": PAIR}, "each of the 3 classes"),
    (ce, ROWS, [0, 1], {"class_weight": [1, 1, -1]}, "class_weight[2] is -1"),
    (ce, ROWS, [0, 7], {"class_weight": [1, 1, 1]}, "target[1] is 7"),
    (ce, ROWS, [0, 7], {"class_weight": [0, 1, 1]}, "target[1] is 7"),
    (ce, ROWS, [[1, 0, 0], [0, 0, 0]], {"class_weight": [1, 1, 1], "reduction": "sum"}, "up to 0"),
    (ce, np.zeros((2, 0)), [0, 0], {}, "no classes"),
    (ce_probs, [[0.5, 0.2], [0.5, 0.2]], [0, 1], {"axis": 0}, "prediction[:, 1] adds up to 0.4"),
    (ce_probs, [[2.0, -1.0]], [0], {}, "prediction[0, 0] is 2.0"),
]
BAD_TYPES = [
    (ce, ROWS, ["Note", "Coral"], {}, "target[0] is 'Note'"),
    (lk.mse, [1, None], PAIR, {}, "prediction[1] is None"),
    (lk.mse, [1j, 0], PAIR, {}, "complex128"),
    (lk.mse, np.ma.masked_invalid([1, np.nan]), PAIR, {}, "masked array"),
    (lk.huber, PAIR, PAIR, {"delta": "1"}, "delta must be a single number"),
    (ce, ROWS, [0, 1], {"axis": 1.0}, "axis must be an integer"),
]


@pytest.mark.parametrize(
    ("error", "case"),
    [(ValueError, case) for case in BAD_VALUES] + [(TypeError, case) for case in BAD_TYPES],
    ids=lambda item: item[-1] if isinstance(item, tuple) else "",
)
def test_the_message_names_the_cause(error, case):
    loss, prediction, target, options, message = case
    with pytest.raises(error, match=re.escape(message)):
        loss(prediction, target, **options)


@pytest.mark.parametrize(("loss", "target"), [(ce, [0, 3]), (bce_logits, [[0, 0, 0], [0, 0, 2]])])
def test_a_refused_call_leaves_out_untouched(loss, target):
    logits = np.ones((2, 3))
    with pytest.raises(ValueError, match="target"):
        loss.value_and_grad(logits, target, out=logits)
    assert_array_equal(logits, 1)


@pytest.mark.parametrize(
    "out", [[0.0, 0.0], np.zeros(3), np.zeros(2, "f4"), np.frombuffer(bytes(16))], ids=repr
)
def test_unsuitable_out(out):
    with pytest.raises((TypeError, ValueError), match=r"^out "):
        lk.mse.value_and_grad(PAIR, PAIR, out=out)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_rounding_is_no_reason_to_refuse_a_row(dtype):
    rows = lk.softmax(4 * np.random.default_rng(0).standard_normal((20, 50_000))).astype(dtype)
    assert np.isfinite(ce_probs(rows, rows.argmax(1)))
