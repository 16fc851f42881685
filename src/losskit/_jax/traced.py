"""Check a call's shapes and options, and hand it to JAX. A bad value gives NaN."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from losskit import _checks
from losskit._arrays.lowering import OPTION
from losskit._call import Call
from losskit._definition.base import Definition
from losskit._definition.options import ARRAY
from losskit._jax import options, primitive
from losskit._jax.dtypes import available, gradient_dtype, is_float, loss_dtype
from losskit._jax.job import ActivationJob, Job, LossJob, Operands, Results
from losskit._jax.namespace import numpy_rules
from losskit._jax.product import times
from losskit._numpy.arrays import as_array
from losskit._numpy.weights import checked_class_weights
from losskit._types import Form


@numpy_rules()
def evaluate(
    loss: Definition,
    form: Form,
    prediction: Any,
    target: Any,
    weight: Any,
    reduction: str,
    normalizer: Any,
    keywords: Mapping[str, Any],
) -> Results:
    prediction, target = _as_jax("prediction", prediction), _as_jax("target", target)
    if isinstance(normalizer, Array) and not normalizer.ndim:
        _checks.reduction_and_normalizer(reduction, 1.0)
    else:
        normalizer = _checks.reduction_and_normalizer(reduction, normalizer)
    given = None if normalizer is None else jnp.asarray(normalizer)
    operands = Operands(prediction, target, weight, normalizer=given)
    traced = {
        name: value.astype(loss_dtype(prediction))
        for name, value in keywords.items()
        if isinstance(value, Array) and not value.ndim and name in loss.keywords
    }

    def run(fixed: Mapping[str, Any], traced: Mapping[str, Array]) -> Results:
        return _run(loss, form, reduction, operands, fixed, traced)

    special_cases = [
        (n, value) for n in traced for value in options.special_cases(loss.keywords[n])
    ]
    return _by_cases(run, keywords, traced, special_cases)


@numpy_rules()
def activation(name: str, logits: Array, axis: int) -> Array:
    logits = _as_jax("logits", logits)
    axis = 0 if name == "sigmoid" else _checks.class_axis(axis, logits.shape)
    job = ActivationJob(name, axis, loss_dtype(logits).type)
    return _results(job, Operands(logits))[0]


def _by_cases(
    run: Any,
    fixed: Mapping[str, Any],
    traced: Mapping[str, Array],
    special_cases: list[tuple[str, float]],
) -> Results:
    """A loss may have another formula at some values of an option, as Tweedie's has at 1 and 2."""
    if not special_cases:
        return run(fixed, traced)
    (name, value), *rest = special_cases

    def special() -> Results:
        others = {n: option for n, option in traced.items() if n != name}
        found = _by_cases(run, {**fixed, name: value}, others, [c for c in rest if c[0] != name])
        # That formula does not hold the option, so a derivative in it is NaN, not a false 0.
        zero = times(traced[name] - lax.stop_gradient(traced[name]), traced[name] * math.nan)
        return tuple(result + zero.astype(result.dtype) for result in found)

    return lax.cond(traced[name] == value, special, partial(_by_cases, run, fixed, traced, rest))


def _run(
    loss: Definition,
    form: Form,
    reduction: str,
    operands: Operands,
    keywords: Mapping[str, Any],
    traced: Mapping[str, Array],
) -> Results:
    stand_ins = {name: options.stand_in(loss.keywords[name]) for name in traced}
    checked, parameter, axis, ignore_index = loss.checked({**keywords, **stand_ins})
    inputs = {OPTION + name: value for name, value in traced.items()}
    if len(traced) == 1 and parameter is None and not loss.has_classes:
        # As the option that is an array, it can reach a kernel.
        checked = tuple(
            ARRAY if keyword.name in traced else value
            for keyword, value in zip(loss.options, checked, strict=True)
        )
        _, parameter = inputs.popitem()
    elif traced:
        loss = options.with_inputs(loss, tuple(traced))
    call = Call(loss.snapshot(checked), checked, reduction, axis, ignore_index)
    call, operands = _with_shapes_checked(
        call, operands._replace(parameter=parameter, options=inputs or None)
    )

    prediction, target = operands[:2]
    assert target is not None
    is_labelled = target.shape != prediction.shape
    # Without float64, integer targets become float32 as they do everywhere in JAX.
    has_float64 = available(np.float64) == np.float64
    is_rounded = has_float64 and not (is_labelled or jnp.can_cast(target.dtype, np.float32))
    is_rounded = is_rounded and call.rounds_targets(not is_float(target))
    is_narrow = is_float(prediction) and prediction.dtype.itemsize < 8
    found = _results(LossJob(call, form, call.precision(is_narrow and not is_rounded)), operands)
    for name, value in traced.items():
        factor = jnp.where(options.is_valid(loss.keywords[name], value), 1.0, math.nan)
        found = tuple(result * factor for result in found)
    return found


def _with_shapes_checked(call: Call, operands: Operands) -> tuple[Call, Operands]:
    """The class axis is then counted from the front."""
    prediction, target, weight, parameter, _, _ = operands
    assert target is not None
    shape, has_classes = prediction.shape, call.definition.has_classes
    if has_classes:
        call.is_labelled(shape, target.shape)
        call = call._replace(axis=call.axis % len(shape))
    else:
        _checks.same_shape(shape, target.shape)

    def broadcastable(name: str, given: Any) -> Array:
        array = _as_jax(name, given)
        return array.reshape(_checks.broadcast_shape(name, array.shape, call.sample_shape(shape)))

    if weight is not None:
        weight = broadcastable("weight", weight)
    if parameter is not None and has_classes:
        parameter = _as_jax(call.parameter.name, parameter)
        if parameter.shape != (shape[call.axis],):
            checked_class_weights(np.empty(parameter.shape), shape[call.axis])
    elif parameter is not None:
        parameter = broadcastable(call.parameter.name, parameter)
    return call, operands._replace(weight=weight, parameter=parameter)


def _as_jax(name: str, given: Any) -> Array:
    if not isinstance(given, Array):
        given = as_array(name, given)
        if given.dtype.kind in "iu" and (given.astype(available(given.dtype)) != given).any():
            # JAX would wrap these around.
            given = given.astype(np.float64)
        return jnp.asarray(given)
    if not (is_float(given) or jnp.issubdtype(given.dtype, jnp.integer) or given.dtype == bool):
        raise TypeError(f"{name} holds {given.dtype} values, but must hold real numbers")
    # Kernels read no 8-bit floats or 4-bit integers.
    is_packed = given.dtype.itemsize == 1 and given.dtype not in (bool, np.int8, np.uint8)
    return given.astype(np.float32) if is_packed else given


@partial(jax.jit, static_argnums=0, inline=True)
def _results(job: Job, operands: Operands) -> Results:
    prediction = operands.prediction
    if jax.typeof(prediction).sharding.mesh.manual_axes:
        # Inside `shard_map`, the gradient varies over the devices wherever any operand does.
        for array in jax.tree.leaves(operands):
            prediction *= lax.full_like(array, 1, prediction.dtype, shape=())
    found = primitive.bind(job, operands._replace(prediction=prediction))
    values = 0 if isinstance(job, ActivationJob) or job.form == "grad_and_hessian" else 1
    return *found[:values], *(each.astype(gradient_dtype(prediction)) for each in found[values:])
