"""Turn a job under `vmap` into one larger job, which a kernel can run."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from losskit._arrays import mean
from losskit._jax import operators
from losskit._jax.job import ActivationJob, Job, Operands, Results, Run
from losskit._jax.namespace import DIFFERENTIABLE


def results(run: Run, job: Job, operands: Operands, dims: Any) -> Results:
    """`dims` holds each operand's batch axis, or None. The results have theirs in front."""
    if isinstance(job, ActivationJob):
        logits = jnp.moveaxis(operands.prediction, dims.prediction, 0)
        return run(job._replace(axis=job.axis + 1), Operands(logits))
    call, has_classes = job.call, job.call.definition.has_classes
    if jax.tree.leaves(dims.options) or (has_classes and dims.parameter is not None):
        # The examples differ in what one job has only one of.
        each = (partial(operators.differentiable, job, n) for n in operators.ORDERS[job.form])
        return tuple(jax.vmap(function, (dims,))(operands) for function in each)

    prediction, target = jax.vmap(lambda given: given[:2], (dims,))(operands)
    weight, parameter = _in_front(operands.weight, dims.weight), operands.parameter
    if not has_classes:
        parameter = _in_front(parameter, dims.parameter)
    is_empty = False
    if call.reduction == "mean":
        # Each example's divisor goes into its weights.
        divisors = jax.vmap(partial(operators.divisor, DIFFERENTIABLE, call), (dims,))(operands)
        scales, is_empty = mean.inverse(
            DIFFERENTIABLE, DIFFERENTIABLE.to_float(divisors, job.precision)
        )
        scales = scales.reshape(-1, *[1] * (prediction.ndim - 1 - has_classes))
        valid = operators.with_nan_if_refused(
            DIFFERENTIABLE, call, Operands(prediction, weight=weight)
        )
        weight = scales if valid.weight is None else valid.weight * scales

    unreduced = call._replace(axis=call.axis + has_classes)
    if job.form != "grad_and_hessian":
        unreduced = unreduced._replace(reduction="none")
    whole = Operands(prediction, target, weight, parameter, options=operands.options)
    first, *others = run(job._replace(call=unreduced), whole)
    if unreduced.reduction != call.reduction:
        first = mean.unless_empty(DIFFERENTIABLE, first.sum(tuple(range(1, first.ndim))), is_empty)
    return first, *others


def _in_front(array: Array | None, dim: int | None) -> Array | None:
    if array is None:
        return None
    return array[None] if dim is None else jnp.moveaxis(array, dim, 0)
