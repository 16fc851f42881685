"""Evaluate a class loss on a user's arrays."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from losskit import _checks
from losskit._call import Call, checked_divisor
from losskit._cpu import launch
from losskit._cpu.launch import Targets
from losskit._definition.classwise import ClassLoss, RowSpec
from losskit._numpy import repeats
from losskit._numpy.arrays import (
    FLOAT_TYPE,
    Axes,
    arranged,
    as_array,
    delivered,
    epsilon_of,
    fits_float32,
    gradient_in,
    loss_type,
    memory_order,
    restored,
)
from losskit._numpy.class_axis import Geometry, geometry_of
from losskit._numpy.refusals import first_nan, refuse_distribution, refuse_label
from losskit._numpy.weights import checked_class_weights, checked_weights
from losskit._types import Array, Form, Precision, Shape


def evaluate(
    loss: ClassLoss,
    form: Form,
    prediction: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike | None,
    reduction: str,
    normalizer: Any,
    out: Array | None,
    keywords: Mapping[str, Any],
) -> Any:
    prediction, target = as_array("prediction", prediction), as_array("target", target)
    options, class_weights, axis, ignore_index = (
        loss.checked_once(keywords) if keywords else loss.defaults
    )
    kind = None
    is_plain = weight is normalizer is out is class_weights is ignore_index is None
    if is_plain and form != "grad_and_hessian" and type(reduction) is str:
        kind = loss, options, axis, form, reduction
        if (result := repeats.repeat(kind, prediction, target)) is not None:
            return result

    if reduction != "mean" or normalizer is not None:
        normalizer = _checks.reduction_and_normalizer(reduction, normalizer)
    call, axes = Call(loss, options, reduction, axis, ignore_index), memory_order(prediction)
    geometry, rows = _described(
        call, prediction.shape, prediction.dtype, axes, target.shape, target.dtype
    )
    _, _, sample_shape, sample_axes, arranged_shape, counts = geometry
    (samples, classes, _), is_labelled = counts, rows.is_labelled
    float_type = FLOAT_TYPE[prediction.dtype]

    predictions, weights = arranged(prediction, axes), None
    labels = arranged(target, sample_axes) if is_labelled else None
    soft_targets = None if is_labelled else arranged(target, axes)
    divisor: float = samples
    magnitudes = []
    if weight is not None:
        weights, divisor = checked_weights("weight", weight, sample_shape)
        if weights.shape != sample_shape:
            weights = np.broadcast_to(weights, sample_shape)
        weights, magnitudes = arranged(weights, sample_axes), [divisor]
    if class_weights is not None:
        class_weights, total = checked_class_weights(class_weights, classes)
        magnitudes += [total, float(class_weights[class_weights > 0].min(initial=1))]
    is_rounded = not (is_labelled or fits_float32(target.dtype)) and call.rounds_targets(False)
    precision = call.precision(float_type.itemsize < 8 and not is_rounded, magnitudes)
    if class_weights is not None:
        class_weights = np.ascontiguousarray(class_weights, precision)
    targets = labels, soft_targets, weights, class_weights, ignore_index

    losses = np.empty(arranged_shape, loss_type(float_type)) if reduction == "none" else None
    gradient = None
    if out is not None:
        gradient = gradient_in(out, axes, predictions, labels, soft_targets, weights)
    elif form != "value":
        gradient = np.empty(predictions.shape, float_type)
    is_uneven = call.divisor_source(weight is not None, is_labelled) == "counts"
    is_counted = out is not None or (is_uneven and reduction == "mean" and not normalizer)
    if is_counted:
        total_count = _total_count(call, rows, precision, geometry, predictions, targets)
        divisor = total_count if is_uneven else divisor
    divisor = float(checked_divisor(divisor, normalizer)) if reduction == "mean" else 1.0

    arrays = predictions, *targets[:4], losses, gradient
    run = launch.prepare_classwise(
        loss.bind(options, "loss", rows), precision, counts, arrays, ignore_index
    )
    if kind:
        repeats.record(
            kind, prediction, target, (losses, gradient), _rerun(run, divisor, is_labelled)
        )
    value: Any = run(divisor, 1.0, *arrays)
    if value != value and not is_counted:
        _total_count(call, rows, precision, geometry, predictions, targets)
    if form == "grad_and_hessian":
        assert gradient is not None
        program, hessian = loss.bind(options, "hessian", rows), np.empty_like(gradient)
        launch.classwise(program, precision, counts, predictions, targets, per_class=hessian)
        return restored(gradient, axes), restored(hessian, axes)
    value = value if losses is None else restored(losses, sample_axes)
    return value if gradient is None else (value, delivered(gradient, axes, out))


@lru_cache(maxsize=256)
def _described(
    call: Call,
    shape: Shape,
    dtype: np.dtype[Any],
    axes: Axes,
    target_shape: Shape,
    target_dtype: np.dtype[Any],
) -> tuple[Geometry, RowSpec]:
    geometry, is_labelled = (
        geometry_of(shape, call.axis, axes),
        call.is_labelled(shape, target_shape),
    )
    epsilons = epsilon_of(dtype), epsilon_of(target_dtype)
    return geometry, ClassLoss.rows(geometry.counts[1], is_labelled, *epsilons)


def _rerun(run: launch.Run, divisor: float, is_labelled: bool) -> repeats.Rerun:
    if is_labelled:
        return lambda x, t, losses, gradient: run(
            divisor, 1.0, x, t, None, None, None, losses, gradient
        )
    return lambda x, t, losses, gradient: run(
        divisor, 1.0, x, None, t, None, None, losses, gradient
    )


def _total_count(
    call: Call,
    rows: RowSpec,
    precision: Precision,
    geometry: Geometry,
    predictions: Array,
    targets: Targets,
) -> float:
    """The weight of the samples that count. Raises if a sample is refused."""
    loss: Any = call.definition
    bound = loss.bind(call.options, "count", rows)
    probabilities = predictions if "prediction" in bound.program.inputs else None
    job = bound, precision, geometry.counts, probabilities, targets
    if not math.isnan(total := launch.classwise(*job)):
        return total
    marks = np.empty(geometry.arranged_sample_shape)
    launch.classwise(*job, per_sample=marks)
    sample = first_nan(restored(marks, geometry.sample_axes))

    labels, soft_targets, *_ = targets
    if labels is not None:
        refuse_label(restored(labels, geometry.sample_axes), sample, geometry.counts[1])
    suspects = ("prediction", probabilities, loss.prediction), ("target", soft_targets, loss.target)
    # The kernel's float32 sum can fall just past a tolerance that NumPy's falls just within.
    for strictness in (1, 0):
        for (name, array, domain), tolerance in zip(suspects, rows.tolerances, strict=True):
            if array is not None:
                given = restored(array, geometry.axes)
                refuse_distribution(
                    name, given, sample, geometry.axis, strictness * tolerance, domain
                )
    raise AssertionError("a sample was refused for no reason")
