"""Check weights, and the option that is an array."""

import math

import numpy as np
from numpy.typing import ArrayLike

from losskit import _checks
from losskit._cpu import launch
from losskit._definition.options import WEIGHTS, Keyword
from losskit._expr.functions import function
from losskit._numpy.arrays import arranged, as_array, entry, memory_order
from losskit._types import Array, Shape


def checked_weights(name: str, given: ArrayLike, samples: Shape) -> tuple[Array, float]:
    """Weights with an axis for each of `samples`, and their total once broadcast to that shape."""
    weights = as_array(name, given)
    shape = _checks.broadcast_shape(name, weights.shape, samples)
    total = launch.pointwise(
        function("valid_weight"), np.float64, arranged(weights, memory_order(weights))
    )
    if math.isnan(total):
        position = tuple(np.argwhere(~np.isfinite(weights) | (weights < 0))[0])
        raise ValueError(
            f"{entry(name, position)} is {weights[position]}, but weights must be finite and not "
            "negative: use 0 to leave something out"
        )
    return weights.reshape(shape), total * (math.prod(samples) // max(weights.size, 1))


def checked_parameter(keyword: Keyword, given: ArrayLike, samples: Shape) -> tuple[Array, float]:
    """An option's array with an axis for each of `samples`, and the size that a float must hold."""
    name, (low, high) = keyword.name, keyword.rule.array_range or WEIGHTS
    if (low, high) == WEIGHTS:
        return checked_weights(name, given, samples)
    values = as_array(name, given)
    shape = _checks.broadcast_shape(name, values.shape, samples)
    ends = (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)
    if values.size and not low <= ends[0] <= ends[1] <= high:
        position = tuple(np.argwhere(~((values >= low) & (values <= high)))[0])
        allowed = f"from {low:g} to {high:g}" if math.isfinite(high) else "a number"
        raise ValueError(f"{entry(name, position)} is {values[position]}, but must be {allowed}")
    return values.reshape(shape), max(map(abs, ends))


def checked_class_weights(given: ArrayLike, classes: int) -> tuple[Array, float]:
    """And their total."""
    weights = as_array("class_weight", given)
    if weights.shape != (classes,):
        raise ValueError(
            f"class_weight has shape {weights.shape}, but needs one number for each of the "
            f"{classes} classes"
        )
    return checked_weights("class_weight", weights, (classes,))
