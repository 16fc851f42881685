"""Check weights, and turn their total into a mean."""

import math

import numpy as np
from numpy.typing import ArrayLike

from losskit import _checks
from losskit._cpu import launch
from losskit._cpu.launch import Array
from losskit._formulas.count import WEIGHT
from losskit._numpy.arrays import arranged, as_array, entry, memory_order

# Beyond this, a weighted sum could leave float64 although its mean does not.
_EXTREME_DIVISOR = 1e250


def checked_weights(name: str, given: ArrayLike, samples: _checks.Shape) -> tuple[Array, float]:
    """Weights with an axis for each of `samples`, and their total once broadcast to that shape."""
    weights = as_array(name, given)
    shape = _checks.broadcast_shape(name, weights.shape, samples)
    total = launch.pointwise(WEIGHT, np.float64, arranged(weights, memory_order(weights)))
    if math.isnan(total):
        position = tuple(np.argwhere(~np.isfinite(weights) | (weights < 0))[0])
        raise ValueError(
            f"{entry(name, position)} is {weights[position]}, but weights must be finite and not "
            "negative: use 0 to leave something out"
        )
    return weights.reshape(shape), total * (math.prod(samples) // max(weights.size, 1))


def divisor_of_mean(total_weight: float, normalizer: float | None) -> float:
    if normalizer == 0 and total_weight > 0:
        raise ValueError("normalizer is 0, but some samples count: pass the whole batch's weight")
    divisor = total_weight if normalizer is None else normalizer
    if divisor and not 1 / _EXTREME_DIVISOR <= divisor <= _EXTREME_DIVISOR:
        name = "the weights' total" if normalizer is None else "normalizer"
        raise ValueError(
            f"{name} is {divisor:g}, too near the ends of float64: rescale the weights"
        )
    return divisor
