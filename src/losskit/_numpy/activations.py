"""Turn logits into probabilities. Results have the input's float type, or else float64.

PyTorch tensors and JAX arrays give their own kind, which can be differentiated.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from losskit._cpu import launch
from losskit._expr.functions import chained, function
from losskit._frameworks import front_end_of
from losskit._numpy.arrays import (
    FLOAT_TYPE,
    arranged,
    as_array,
    memory_order,
    precision_for,
    restored,
)
from losskit._numpy.class_axis import geometry_of
from losskit._rows.programs import Activation, activation, activation_gradient
from losskit._types import Array


def sigmoid(logits: ArrayLike) -> Any:
    """1 / (1 + e^-logit) for each element, without overflow.

    >>> sigmoid([-1000.0, 0.0, 1000.0])
    array([0. , 0.5, 1. ])

    Args:
        logits: Numbers, in any shape.
    """
    if front_end := front_end_of(logits):
        return front_end.activation("sigmoid", logits)
    logits = as_array("logits", logits)
    axes, float_type = memory_order(logits), FLOAT_TYPE[logits.dtype]
    logits = arranged(logits, axes)
    result = np.empty(logits.shape, float_type)
    launch.pointwise(function("sigmoid"), precision_for(float_type), logits, losses=result)
    return restored(result, axes)[()]


def softmax(logits: ArrayLike, axis: int = -1) -> Any:
    """e^logit / sum(e^logit) along `axis`. A logit of `-inf` gets probability 0.

    >>> softmax([1000.0, 1000.0, -np.inf])
    array([0.5, 0.5, 0. ])

    Args:
        logits: Numbers, in any shape.
        axis: The axis of the classes.
    """
    return _along_classes("softmax", logits, axis)


def log_softmax(logits: ArrayLike, axis: int = -1) -> Any:
    """The logarithm of `softmax`, exact where the probability rounds to 0 or 1.

    >>> log_softmax([40.0, 0.0])
    array([-4.24835426e-18, -4.00000000e+01])

    Args:
        logits: Numbers, in any shape.
        axis: The axis of the classes.
    """
    return _along_classes("log_softmax", logits, axis)


def logsumexp(logits: ArrayLike, axis: int = -1) -> Any:
    """ln(sum(e^logit)) along `axis`, without overflow. A sum over nothing gives `-inf`.

    >>> logsumexp([[1000.0, 1000.0]])
    array([1000.69314718])

    Args:
        logits: Numbers, in any shape.
        axis: The axis of the classes.
    """
    return _along_classes("logsumexp", logits, axis)


def gradient_of(name: Any, logits: Array, axis: int, upstream: Array) -> Array:
    """The gradient of float logits, from that of an activation's output."""
    axes, precision = memory_order(logits), precision_for(logits.dtype)
    given = arranged(logits, axes)
    gradient = np.empty_like(given)
    if name == "sigmoid":
        launch.pointwise(chained(name), precision, given, arranged(upstream, axes), losses=gradient)
    elif logits.size:
        geometry = geometry_of(logits.shape, axis, axes)
        if name == "logsumexp":
            targets: launch.Targets = (
                None,
                None,
                arranged(upstream, geometry.sample_axes),
                None,
                None,
            )
        else:
            targets = None, arranged(upstream, axes), None, None, None
        job = activation_gradient(name), precision, geometry.counts, given, targets
        launch.classwise(*job, per_class=gradient)
    return restored(gradient, axes)


def _along_classes(name: Activation, logits: ArrayLike, axis: int) -> Any:
    if front_end := front_end_of(logits):
        return front_end.activation(name, logits, axis)
    logits = as_array("logits", logits)
    axes, float_type = memory_order(logits), FLOAT_TYPE[logits.dtype]
    geometry = geometry_of(logits.shape, axis, axes)
    logits = arranged(logits, axes)
    job = activation(name), precision_for(float_type), geometry.counts, logits
    if name != "logsumexp":
        result = np.empty(logits.shape, float_type)
        if logits.size:
            launch.classwise(*job, per_class=result)
        return restored(result, axes)
    result = np.empty(geometry.arranged_sample_shape, float_type)
    if logits.size:
        launch.classwise(*job, per_sample=result)
    else:
        result.fill(-np.inf)
    return restored(result, geometry.sample_axes)[()]
