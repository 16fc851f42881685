"""Tell JAX how to differentiate a job, to any order and in any operand.

A loss's first derivative in the prediction comes from the same pass as its value. All others come
from differentiating the operators.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.interpreters.ad import Zero

from losskit._jax import operators
from losskit._jax.job import ActivationJob, Job, LossJob, Operands, Results, Run
from losskit._jax.namespace import DIFFERENTIABLE
from losskit._jax.product import times


def with_tangents(
    results: Run, job: Job, operands: Operands, tangents: Operands
) -> tuple[Results, Results]:
    """The tangent of an operand that does not vary is a `Zero`."""
    if isinstance(job, ActivationJob):
        activation = partial(operators.activation, DIFFERENTIABLE, job)
        return jax.jvp(lambda x: (activation(x),), (operands.prediction,), (tangents.prediction,))

    def tangent_of(order: int) -> Array:
        return _tangent(partial(operators.differentiable, job, order), operands, tangents)

    if job.form == "grad_and_hessian":
        return results(job, operands), (tangent_of(1), tangent_of(2))
    value, gradient = results(job._replace(form="value_and_grad"), operands)
    of_value = _tangent_of_value(job, operands, tangents, gradient)
    if job.form == "value":
        return (value,), (of_value,)
    return (value, gradient), (of_value, tangent_of(1))


def _tangent_of_value(
    job: LossJob, operands: Operands, tangents: Operands, gradient: Array
) -> Array:
    if not _varies(tangents.prediction):
        return _tangent(partial(operators.differentiable, job, 0), operands, tangents)
    call, tangent = job.call, times(tangents.prediction, gradient)
    if call.reduction != "none":
        tangent = tangent.sum()
    elif call.definition.has_classes:
        tangent = tangent.sum(call.axis)
    zero: Any = Zero(jax.typeof(tangents.prediction))
    others = tangents._replace(prediction=zero)
    if any(map(_varies, _leaves(others))):
        tangent += _tangent_of_value(job, operands, others, gradient)
    return tangent


def _leaves(tangents: Operands) -> list[Any]:
    return jax.tree.leaves(tangents, lambda tangent: isinstance(tangent, Zero))


def _varies(tangent: Any) -> bool:
    return not isinstance(tangent, Zero) and tangent.dtype != jax.dtypes.float0


def _tangent(
    function: Callable[[Operands], Array], operands: Operands, tangents: Operands
) -> Array:
    """Operands that do not vary stay out, since their derivatives may be infinite."""
    arrays, tree = jax.tree.flatten(operands)
    varying = {n: t for n, t in enumerate(_leaves(tangents)) if _varies(t)}
    if not varying:
        return jnp.zeros_like(function(operands))

    def of_varying(changed: dict[int, Array]) -> Array:
        merged = [changed.get(n, array) for n, array in enumerate(arrays)]
        return function(jax.tree.unflatten(tree, merged))

    return jax.jvp(of_varying, ({n: arrays[n] for n in varying},), (varying,))[1]
