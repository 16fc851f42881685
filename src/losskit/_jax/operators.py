"""A job in JAX's own operators."""

import jax
from jax import Array

from losskit._arrays import activations, mean
from losskit._arrays.losses import Evaluation
from losskit._arrays.namespace import Namespace
from losskit._call import Call
from losskit._jax.dtypes import gradient_dtype, loss_dtype
from losskit._jax.job import ActivationJob, Job, LossJob, Operands, Results
from losskit._jax.namespace import DIFFERENTIABLE, PLAIN

ORDERS = {"value": (0,), "value_and_grad": (0, 1), "grad_and_hessian": (1, 2)}


def results(job: Job, operands: Operands) -> Results:
    """By the formulas that kernels use. These are not for JAX to differentiate."""
    if isinstance(job, ActivationJob):
        return (activation(PLAIN, job, operands.prediction),)
    evaluation, dtype = _evaluation(PLAIN, job, operands), loss_dtype(operands.prediction)
    found = (evaluation.derivative(n) if n else evaluation.value() for n in ORDERS[job.form])
    return tuple(result.astype(dtype) for result in found)


def activation(ns: Namespace, job: ActivationJob, logits: Array) -> Array:
    result = activations.evaluate(ns, job.name, ns.to_float(logits, job.precision), job.axis)
    return result.astype(gradient_dtype(logits))


def differentiable(job: LossJob, order: int, operands: Operands) -> Array:
    """The value, the gradient or the Hessian's diagonal, whose derivatives JAX gets right."""
    prediction = operands.prediction
    if order == 1:

        def total(x: Array) -> Array:
            return differentiable(job, 0, operands._replace(prediction=x)).sum()

        result = jax.grad(total)(prediction.astype(gradient_dtype(prediction)))
    else:
        evaluation = _evaluation(DIFFERENTIABLE, job, operands)
        result = evaluation.derivative(order) if order else evaluation.value()
    return result.astype(loss_dtype(prediction))


def with_nan_if_refused(ns: Namespace, call: Call, operands: Operands) -> Operands:
    """NaN stands in for each weight or entry of an option that NumPy's front end would refuse."""
    _, _, weight, parameter, normalizer, _ = operands

    def within(values: Array | None, *limits: float) -> Array | None:
        if values is None:
            return None
        return mean.within(ns, values.astype(loss_dtype(values)), *limits)

    limits = () if parameter is None else call.parameter.rule.array_range or ()
    return operands._replace(
        weight=within(weight), parameter=within(parameter, *limits), normalizer=within(normalizer)
    )


def divisor(ns: Namespace, call: Call, operands: Operands) -> Array:
    prediction, target, weight, parameter, normalizer, _ = with_nan_if_refused(ns, call, operands)
    if normalizer is not None:
        return normalizer
    return mean.total_count(ns, call, prediction.shape, target, weight, parameter)


def _evaluation(ns: Namespace, job: LossJob, operands: Operands) -> Evaluation:
    return Evaluation(ns, job.call, job.precision, *with_nan_if_refused(ns, job.call, operands))
