"""Rules for shapes and options, shared by every front end."""

import math
from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np

from losskit._types import Shape

# Kernels compare class numbers as 32-bit integers.
MOST_INDEXED_CLASSES = 2**31 - 1


def real(name: str, value: Any) -> float:
    if isinstance(value, float):
        return float(value)
    if getattr(value, "requires_grad", False):
        raise TypeError(f"{name} must be a fixed number, since it gets no gradient")
    scalar = value.item() if getattr(value, "shape", None) == () else value
    if not isinstance(scalar, Real) or isinstance(scalar, bool):
        raise TypeError(f"{name} must be a single number, not {type(value).__name__}")
    return float(scalar)


def number(name: str, value: Any, low: float = 0.0, high: float = math.inf) -> float:
    """`value` as a finite float from `low` to `high`."""
    value = value if type(value) is float else real(name, value)
    if low <= value <= high and -math.inf < value < math.inf:
        return value
    allowed = f"finite and at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
    raise ValueError(f"{name} is {value}, but must be {allowed}")


def positive(name: str, value: Any) -> float:
    value = value if type(value) is float else real(name, value)
    if not 0 < value < math.inf:
        raise ValueError(f"{name} is {value}, but must be finite and above 0")
    return value


def whole_number(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, (int, np.integer)):
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}")
    whole = int(value)
    if not -(2**63) <= whole < 2**63:
        raise ValueError(f"{name} is {whole}, which does not fit in 64 bits")
    return whole


def count(name: str, value: Any) -> int:
    if (whole := whole_number(name, value)) < 1:
        raise ValueError(f"{name} is {whole}, but must be at least 1")
    return whole


def choice(name: str, value: Any, allowed: Collection[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise ValueError(f"{name} is {value!r}, but must be one of {', '.join(map(repr, allowed))}")
    return value


def reduction_and_normalizer(reduction: Any, normalizer: Any) -> float | None:
    choice("reduction", reduction, ("mean", "sum", "none"))
    if normalizer is None:
        return None
    if reduction != "mean":
        raise ValueError(
            f"normalizer replaces the divisor of a mean, but reduction is {reduction!r}: "
            "leave out one of them"
        )
    return number("normalizer", normalizer)


def class_axis(axis: Any, shape: Shape) -> int:
    """The class axis, counted from the front."""
    if not shape:
        raise ValueError("a single number has no class axis: pass one number for each class")
    position = axis if type(axis) is int else whole_number("axis", axis)
    if not -len(shape) <= position < len(shape):
        raise ValueError(f"axis is {axis}, which an array of shape {shape} does not have")
    return position % len(shape)


def same_shape(prediction: Shape, target: Shape, name: str = "prediction") -> None:
    if prediction == target:
        return
    hint = "they need one entry each for every sample"
    if _squeezed(prediction) == _squeezed(target):
        hint = f"they never broadcast, so pass target.reshape({name}.shape)"
    elif not target:
        hint = f"they never broadcast, so repeat the target to fill {name}.shape"
    raise ValueError(f"{name} has shape {prediction} and target has shape {target}: {hint}")


def target_is_labels(
    prediction: Shape,
    target: Shape,
    samples: Shape,
    other_axis: str = "say with axis= which axis holds the classes",
) -> bool:
    """Whether a class loss's target holds class indices, as opposed to distributions."""
    if target == samples:
        return True
    if target == prediction:
        return False
    hint = ""
    if _squeezed(target) == _squeezed(samples):
        hint = f": pass target.reshape({samples})"
    elif any(target == prediction[:n] + prediction[n + 1 :] for n in range(len(prediction))):
        hint = f": {other_axis}"
    raise ValueError(
        f"target has shape {target}, but must have shape {samples} for class indices or the "
        f"prediction's shape {prediction} for distributions{hint}"
    )


def broadcast_shape(name: str, shape: Shape, samples: Shape) -> Shape:
    """`shape`, padded in front to the length of `samples`, to which it must broadcast."""
    padded = (1,) * (len(samples) - len(shape)) + shape
    if len(padded) == len(samples) and all(
        n in (1, m) for n, m in zip(padded, samples, strict=True)
    ):
        return padded
    hint = ""
    if shape == samples[: len(shape)]:
        index = [":"] * len(shape) + ["None"] * (len(samples) - len(shape))
        hint = f": pass {name}[{', '.join(index)}]"
    raise ValueError(
        f"{name} has shape {shape}, which does not broadcast to the losses' shape {samples}{hint}"
    )


def row_sum_tolerance(epsilon: float, classes: int) -> float:
    """How far rounding can take a row of probabilities from 1, given the epsilon of its type.

    That covers numbers printed to five places, the row's own type, a naive float32 sum where the
    row was normalised, and float16's underflow. It stays well short of any real mistake.
    """
    return min(1e-4 + 4 * epsilon + classes * 2.0**-25, 0.05) if epsilon else 0.0


def _squeezed(shape: Shape) -> Shape:
    return tuple(length for length in shape if length != 1)
