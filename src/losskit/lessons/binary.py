"""MSE and cross-entropy for yes/no predictions, followed back through the sigmoid."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit

import losskit as lk
from losskit._types import Array


class Chain(NamedTuple):
    """One loss's side of the chain rule, with an entry for each prediction."""

    loss: Array
    # With respect to the prediction.
    slope: Array
    # With respect to the logit.
    gradient: Array


class BinaryLesson(NamedTuple):
    predictions: Array
    targets: Array
    sigmoid_slope: Array
    mse: Chain
    cross_entropy: Chain

    @property
    def chains(self) -> dict[str, Chain]:
        return {"mse": self.mse, "cross_entropy": self.cross_entropy}


def binary_lesson(predictions: ArrayLike, targets: ArrayLike) -> BinaryLesson:
    """`predictions` are probabilities. There is one target, or one for each of them."""
    y = np.asarray(predictions, float)
    t = np.full(y.shape, targets, float)
    squares, square_slope = lk.mse.value_and_grad(y, t, reduction="none")
    entropy, entropy_slope = lk.binary_cross_entropy.value_and_grad(y, t, reduction="none")
    logits = logit(y)
    sigmoid_slope = lk.sigmoid(logits) * lk.sigmoid(-logits)
    # At 0 and 1 the chain rule's product is infinity times 0, but the logit's form has the limit.
    _, gradient = lk.binary_cross_entropy_with_logits.value_and_grad(logits, t, reduction="none")
    # On a soft target the two outcomes' pulls cancel, and their rounding must not pass for a pull.
    on_target = (y == t) & (sigmoid_slope > 0)
    entropy_slope[on_target] = gradient[on_target] = 0
    return BinaryLesson(
        y,
        t,
        sigmoid_slope,
        Chain(squares, square_slope, square_slope * sigmoid_slope),
        Chain(entropy, entropy_slope, gradient),
    )
