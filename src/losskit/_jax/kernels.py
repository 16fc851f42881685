# mypy: allow-untyped-calls
"""A job as a call of our CPU kernels, which XLA makes without the interpreter."""

import ctypes
import warnings
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from losskit._call import Call
from losskit._cpu import launch, xla
from losskit._definition.classwise import ClassLoss, RowSpec
from losskit._expr.functions import function
from losskit._expr.graph import walk
from losskit._expr.program import Bound
from losskit._jax import operators
from losskit._jax.job import ActivationJob, Job, LossJob, Operands, Results
from losskit._jax.namespace import PLAIN
from losskit._numpy.class_axis import geometry_of
from losskit._rows.programs import activation
from losskit._types import Precision

# XLA runs a program of under 1,000 operations at once, and hands a larger one to another thread,
# which takes longer than a small loss. It counts a kernel as nothing.
_FEWEST_OPERATIONS = 800
_FEWEST_ASYNCHRONOUS = 1 << 19
# The operations that check and apply an element's weight.
_WEIGHT_OPERATIONS = 10
# XLA launches a loop for each reduction, which a kernel saves. It counts as this many operations.
_REDUCTION_OPERATIONS = 150

# The shape and type of an array that a kernel is to write, or None if it is not wanted.
Wanted = Any


def serve(job: Job, operands: Operands) -> bool:
    """Whether a kernel can run the job, and faster than operators."""
    if isinstance(job, ActivationJob):
        bound = _bound_activation(job.name)
    else:
        bound = job.call.bind("loss", _rows(job.call, operands))
    size, steps = operands.prediction.size, len(walk(bound.program.kernel_outputs))
    steps += 0 if operands.weight is None else _WEIGHT_OPERATIONS
    operations = size * steps + getattr(bound.program, "reduction_count", 0) * _REDUCTION_OPERATIONS
    return operations >= _FEWEST_OPERATIONS and size > 0 and not operands.options


def results(job: Job, operands: Operands, types: Sequence[Wanted]) -> Results | None:
    """None if this JAX does not accept our kernels."""
    if not _accepts_handlers():
        return None
    if isinstance(job, ActivationJob):
        return _activation(job, operands.prediction, *types)
    return _loss(job, operands, *types)


@cache
def warn_of_fallback(cause: object) -> None:
    warnings.warn(
        f"JAX {jax.__version__} cannot call losskit's kernels ({cause}), so losskit takes a slower "
        "route. A newer losskit may not need it.",
        stacklevel=2,
    )


def _bound_activation(name: Any) -> Bound[Any]:
    return function(name) if name == "sigmoid" else activation(name)


def _rows(call: Call, operands: Operands) -> RowSpec | None:
    prediction, target = operands[:2]
    if target is None or not call.definition.has_classes:
        return None
    epsilons = map(PLAIN.epsilon, (prediction, target))
    return ClassLoss.rows(prediction.shape[call.axis], target.shape != prediction.shape, *epsilons)


def _activation(job: ActivationJob, logits: Array, result: Wanted) -> Results:
    bound = _bound_activation(job.name)
    if job.name == "sigmoid":
        return _run(bound, job.precision, None, [logits, *[None] * 3], [result, None])[1:]
    counts = geometry_of(logits.shape, job.axis, None).counts
    wanted = [result, None] if job.name == "logsumexp" else [None, result]
    return _run(bound, job.precision, counts, [logits, *[None] * 4], wanted)[1:]


def _loss(job: LossJob, operands: Operands, first: Wanted, second: Wanted = None) -> Results:
    call, form, precision = job
    prediction, target, weight, parameter, _, _ = operators.with_nan_if_refused(
        PLAIN, call, operands
    )
    assert target is not None
    divisor = operators.divisor(PLAIN, call, operands) if call.reduction == "mean" else 1
    if call.reduction == "mean" and operands.normalizer is None:
        # A bad weight shows in the divisor, so the weights need no copy.
        weight = operands.weight

    inputs, counts, rows = [prediction, target, weight, parameter], None, _rows(call, operands)
    if rows is not None:
        _, _, samples, _, _, counts = geometry_of(prediction.shape, call.axis, None)
        inputs = [
            prediction,
            *((target, None) if rows.is_labelled else (None, target)),
            None if weight is None else jnp.broadcast_to(weight, samples),
            None if parameter is None else PLAIN.to_float(parameter, precision),
        ]

    def run(program: Any, *wanted: Wanted) -> Results:
        bound = call.bind(program, rows)
        return _run(bound, precision, counts, inputs, wanted, divisor, call.ignore_index)

    if form == "grad_and_hessian":
        if counts is None:
            return run("hessian", first, second)[1:]
        return run("loss", None, first)[1], run("hessian", None, second)[1]
    return run("loss", first, second)[1:] if call.reduction == "none" else run("loss", None, second)


def _run(
    bound: Bound[Any],
    precision: Precision,
    counts: tuple[int, int, int] | None,
    inputs: Sequence[Array | None],
    wanted: Sequence[Wanted],
    divisor: Array | int = 1,
    ignore_index: int | None = None,
) -> Results:
    """The total over the divisor, and then the arrays that are wanted."""
    prepare = partial(launch.prepare_pointwise, bound, precision)
    if counts is not None:
        prepare = partial(
            launch.prepare_classwise, bound, precision, counts, ignore_index=ignore_index
        )
    call = xla.custom_call(prepare, inputs, wanted, divisor, precision)
    _register(call.name, call.address)
    types = [jax.ShapeDtypeStruct(*result) for result in call.results]
    arguments = [*call.arguments, *_ballast(call.arguments[1])]
    return tuple(jax.ffi.ffi_call(call.name, types)(*arguments)[:-1])


def _ballast(prediction: Array) -> list[Array]:
    """An unread argument, whose operations make XLA run a large kernel asynchronously.

    Run at once, it would block its caller, whose heap can fault the result's pages in every time.
    """
    if prediction.size < _FEWEST_ASYNCHRONOUS:
        return []
    return [-prediction.reshape(-1)[: 2 * _FEWEST_OPERATIONS].astype("float32")]


@cache
def _register(name: str, address: int) -> None:
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(ctypes.c_void_p(address)), platform="cpu")


@cache
def _accepts_handlers() -> bool:
    """XLA asks each handler for the version of the interface that it was written for."""
    try:
        _register(*xla.idle_handler())
    except (RuntimeError, AttributeError, TypeError) as error:
        warn_of_fallback(error)
        return False
    return True
