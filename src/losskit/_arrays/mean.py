"""Weigh and reduce the samples' losses, on a framework's arrays. Nothing here reads a value."""

import math
from typing import Any

import numpy as np

from losskit._arrays.interpreter import Interpreter
from losskit._arrays.namespace import Namespace, Values
from losskit._call import Call
from losskit._definition.classwise import ClassLoss, RowSpec


def within(ns: Namespace, values: Values, low: float = 0.0, high: float = math.inf) -> Values:
    """Weights or options, with NaN in the place of any that would be refused."""
    is_valid = (values >= low) & (values <= high) & ns.xp.isfinite(values)
    return values * ns.xp.where(is_valid, 1.0, math.nan)


def read_labels(ns: Namespace, call: Call, labels: Values, classes: int) -> tuple[Values, ...]:
    """Indices that are safe to use, which labels are no class, and which samples are ignored."""
    labels = labels if ns.epsilon(labels) else ns.to_index(labels)
    is_class = (labels >= 0) & (labels < classes)
    if ns.epsilon(labels):
        is_class = is_class & (labels % 1 == 0)
    indices = ns.to_index(ns.xp.where(is_class, labels, 0))
    return indices, ~is_class, False if call.ignore_index is None else labels == call.ignore_index


def rows_for(call: Call, classes: Any, is_labelled: bool, *epsilons: float) -> RowSpec:
    """While a program is being recorded, `classes` stays a symbol unless its value is needed."""
    if not isinstance(classes, int):
        needed = call.bind("loss", RowSpec(1, is_labelled)).program.options
        classes = int(classes) if needed & {"classes", "prediction", "target"} else 1
    return ClassLoss.rows(classes, is_labelled, *epsilons)


def either(a: Values, b: Values) -> Values:
    """`a | b`, where False stands for a condition that never holds."""
    return b if a is False else a if b is False else a | b


def total_count(
    ns: Namespace, call: Call, shape: Any, target: Values, weight: Values, parameter: Values
) -> Values:
    """What a mean divides by, for predictions of the given shape."""
    is_labelled = call.definition.has_classes and target.shape != shape
    source, samples = call.divisor_source(weight is not None, is_labelled), call.sample_shape(shape)
    if source == "samples":
        return ns.to_float(ns.constant(1, target), np.float64) * math.prod(samples)
    weights = 1.0 if weight is None else ns.to_float(weight, np.float64)
    if source == "weights":
        return ns.xp.broadcast_to(weights, samples).sum()

    axis = call.axis % len(shape)
    inputs = {"parameter": None if parameter is None else ns.to_float(parameter, np.float64)}
    is_ignored = False
    if is_labelled:
        indices, _, is_ignored = read_labels(ns, call, target, shape[axis])
        like = ns.to_float(inputs.setdefault("labels", ns.expand_dims(indices, axis)), np.float64)
    else:
        like = inputs["target"] = ns.to_float(target, np.float64)
    bound = call.bind("count", rows_for(call, shape[axis], is_labelled, 0.0, 0.0))
    interpreter = Interpreter(ns, bound, inputs, like, axis)
    counts = interpreter(interpreter.outputs[0])
    counts = (counts.squeeze(axis) if counts.ndim else counts) * weights
    if is_ignored is not False:
        counts = ns.xp.where(is_ignored, 0.0, counts)
    return ns.xp.broadcast_to(counts, samples).sum()


def inverse(ns: Namespace, divisor: Values) -> tuple[Values, Values]:
    """1 / divisor, and whether the mean is over nothing. That one is NaN, with a gradient of 0."""
    is_empty = divisor == 0
    scale = 1 / ns.xp.where(is_empty, 1.0, divisor)
    # A divisor too large for its type would otherwise give a mean of 0.
    return ns.xp.where(is_empty, 0.0, ns.xp.where(scale == 0, math.nan, scale)), is_empty


def unless_empty(ns: Namespace, mean: Values, is_empty: Values) -> Values:
    return mean if is_empty is False else ns.xp.where(is_empty, math.nan, mean)
