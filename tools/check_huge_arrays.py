"""Check that offsets past 2^31 elements work in every layout. Needs 10 GB of memory."""

import math

import numpy as np

import losskit as lk

SIZE = 2**31 + 2**21
zeros = np.zeros(SIZE, np.float16)

for shape, axis in [((-1, 16), 1), ((-1, 1024), 1), ((16, -1), 0), ((2, -1), 1), ((-1, 64), 0)]:
    logits = np.zeros(SIZE, np.float16).reshape(shape)
    logits[-1, -1] = 20
    classes = logits.shape[axis]
    labels = np.zeros(logits.shape[1 - axis], np.uint8)
    losses, _ = lk.cross_entropy.value_and_grad(
        logits, labels, axis=axis, reduction="none", out=logits
    )
    total = math.exp(20) + classes - 1
    assert math.isclose(losses[0], math.log(classes), rel_tol=1e-6)
    assert math.isclose(losses[-1], math.log(total), rel_tol=1e-6)
    assert math.isclose(logits[-1, -1], math.exp(20) / total, rel_tol=1e-3)
    print("cross_entropy", logits.shape, "is right")
    del logits, losses

prediction = np.zeros(SIZE, np.float16)
prediction[-1] = 3
value, _ = lk.mse.value_and_grad(prediction, zeros, reduction="sum", out=prediction)
assert (value, prediction[-1]) == (9, 6)
print("mse", prediction.shape, "is right")
