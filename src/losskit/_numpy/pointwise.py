"""Evaluate a pointwise loss on a user's arrays."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from losskit import _checks
from losskit._call import Call, checked_divisor
from losskit._cpu import launch
from losskit._definition.base import Definition
from losskit._definition.domains import NUMBERS
from losskit._numpy import repeats
from losskit._numpy.arrays import (
    FLOAT_TYPE,
    Axes,
    arranged,
    as_array,
    delivered,
    fits_float32,
    gradient_in,
    loss_type,
    memory_order,
    restored,
)
from losskit._numpy.refusals import first_nan, refuse_outside
from losskit._numpy.weights import checked_parameter, checked_weights
from losskit._types import Array, Form


def evaluate(
    loss: Definition,
    form: Form,
    prediction: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike | None,
    reduction: str,
    normalizer: Any,
    out: Array | None,
    keywords: Mapping[str, Any],
) -> Any:
    if not type(prediction) is type(target) is np.ndarray:
        prediction, target = as_array("prediction", prediction), as_array("target", target)
    arguments = loss.checked_once(keywords) if keywords or loss.is_custom else loss.defaults
    options, parameter, kind = arguments[0], arguments[1], None
    loss = loss.snapshot(options) if loss.is_custom else loss
    if weight is normalizer is out is parameter is None and type(reduction) is str:
        kind = loss, options, form, reduction
        if (result := repeats.repeat(kind, prediction, target)) is not None:
            return result

    prediction, target = as_array("prediction", prediction), as_array("target", target)
    shape = prediction.shape
    if target.shape != shape:
        _checks.same_shape(shape, target.shape)
    if reduction != "mean" or normalizer is not None:
        normalizer = _checks.reduction_and_normalizer(reduction, normalizer)

    call, axes = Call(loss, options, reduction), memory_order(prediction)
    predictions, targets, weights = arranged(prediction, axes), arranged(target, axes), None
    divisor: float = prediction.size
    magnitudes = []
    if weight is not None:
        weight, divisor = checked_weights("weight", weight, shape)
        weights, magnitudes = arranged(weight, axes), [divisor]
    if parameter is not None:
        parameter, largest = checked_parameter(call.parameter, parameter, shape)
        parameter, magnitudes = arranged(parameter, axes), [*magnitudes, largest]
    divisor = float(checked_divisor(divisor, normalizer)) if reduction == "mean" else 1.0

    float_type = FLOAT_TYPE[prediction.dtype]
    is_rounded = not fits_float32(target.dtype) and call.rounds_targets(target.dtype.kind != "f")
    precision = call.precision(float_type.itemsize < 8 and not is_rounded, magnitudes)
    first = gradient = None
    if form == "grad_and_hessian":
        first = np.empty(predictions.shape, float_type)
    elif reduction == "none":
        first = np.empty(predictions.shape, loss_type(float_type))
    if out is not None:
        gradient = gradient_in(out, axes, predictions, targets, weights, parameter)
        _refuse_outside_domain(call, predictions, targets, weights, axes)
    elif form != "value":
        gradient = np.empty(predictions.shape, float_type)

    arrays = predictions, targets, weights, parameter, first, gradient
    bound = loss.bind(options, "hessian" if form == "grad_and_hessian" else "loss")
    run = launch.prepare_pointwise(bound, precision, arrays)
    if kind:
        repeats.record(
            kind, prediction, target, (first, gradient),
            lambda x, t, first, second: run(divisor, 1.0, x, t, None, None, first, second),
        )  # fmt: skip
    value: Any = run(divisor, 1.0, *arrays)
    if value != value and out is None:
        _refuse_outside_domain(call, predictions, targets, weights, axes)
    value = value if first is None else restored(first, axes)
    return value if gradient is None else (value, delivered(gradient, axes, out))


def _refuse_outside_domain(
    call: Call, prediction: Array, target: Array, weight: Array | None, axes: Axes
) -> None:
    loss = call.definition
    if loss.prediction == loss.target == NUMBERS:
        return

    def count(marks: Array | None = None) -> float:
        program = loss.bind(call.options, "count")
        return launch.pointwise(program, np.float64, prediction, target, weight, marks)

    if math.isnan(count()):
        count(marks := np.empty(prediction.shape))
        position = first_nan(restored(marks, axes))
        refuse_outside("prediction", restored(prediction, axes), position, loss.prediction)
        refuse_outside("target", restored(target, axes), position, loss.target_domain(call.options))
