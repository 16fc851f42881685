# mypy: allow-untyped-calls
"""A job as one primitive, which becomes a kernel or operators when JAX compiles the program.

Only then is it known on which devices the program runs, whether it is being exported, and how large
the job is under `vmap`.
"""

from contextlib import nullcontext
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.tree_util import PyTreeDef

from losskit._jax import batches, derivatives, kernels, operators
from losskit._jax.dtypes import gradient_dtype, loss_dtype
from losskit._jax.job import ActivationJob, Job, Operands, Results
from losskit._jax.namespace import numpy_rules

_job = Primitive("losskit")
_job.multiple_results = True


def bind(job: Job, operands: Operands) -> Results:
    arrays, tree = jax.tree.flatten(operands)
    return tuple(_job.bind(*arrays, job=job, tree=tree))


def _result_types(*types: Any, job: Job, tree: PyTreeDef) -> list[Any]:
    if not all(each.sharding.mesh.empty for each in types):
        # Only the operators know how the results are sharded.
        return jax.make_jaxpr(partial(_in_operators, job=job, tree=tree))(*types).out_avals
    prediction = types[0]
    shape = prediction.shape
    if isinstance(job, ActivationJob):
        if job.name == "logsumexp":
            shape = shape[: job.axis] + shape[job.axis + 1 :]
        return [ShapedArray(shape, gradient_dtype(prediction))]
    value = job.call.sample_shape(shape) if job.call.reduction == "none" else ()
    shapes = {"value": [value], "value_and_grad": [value, shape], "grad_and_hessian": [shape] * 2}
    return [ShapedArray(each, loss_dtype(prediction)) for each in shapes[job.form]]


def _in_operators(*arrays: Array, job: Job, tree: PyTreeDef) -> Results:
    with numpy_rules():
        return operators.results(job, tree.unflatten(map(jnp.asarray, arrays)))


def _lowered(context: Any, *values: Any, job: Job, tree: PyTreeDef, platform: str) -> Any:
    types = context.avals_out

    def compute(*arrays: Array) -> list[Array]:
        operands, found = tree.unflatten(arrays), None
        if platform == "cpu" and _runs_here_alone(context) and kernels.serve(job, operands):
            found = kernels.results(job, operands, types)
        found = found or operators.results(job, operands)
        return [result.astype(kind.dtype) for result, kind in zip(found, types, strict=True)]

    # An option may need float64 although the program has none.
    is_widened = job.precision is np.float64 and platform != "other"
    with numpy_rules(), jax.enable_x64(True) if is_widened else nullcontext():
        return mlir.lower_fun(compute)(context, *values)


def _runs_here_alone(context: Any) -> bool:
    """A kernel would gather a sharded array, and an exported program may hold nothing of ours."""
    try:
        module = context.module_context
        is_whole = isinstance(module.axis_context, mlir.ShardingContext)
        is_whole = is_whole and module.axis_context.num_devices == 1
        return is_whole and not module.lowering_parameters.for_export
    except AttributeError as error:
        kernels.warn_of_fallback(error)
        return False


def _with_tangents(
    arrays: list[Array], tangents: list[Any], *, job: Job, tree: PyTreeDef
) -> tuple[Results, Results]:
    """`jax.custom_jvp` would lose its rule for second derivatives under `jax.checkpoint`."""
    tangents = [t if isinstance(t, ad.Zero) else jnp.asarray(t) for t in tangents]
    operands = tree.unflatten(map(jnp.asarray, arrays))
    with numpy_rules():
        return derivatives.with_tangents(bind, job, operands, tree.unflatten(tangents))


def _batched(
    axis: Any, arrays: list[Array], dims: list[int | None], *, job: Job, tree: PyTreeDef
) -> tuple[Results, list[int | None]]:
    if all(dim is None for dim in dims):
        found = _job.bind(*arrays, job=job, tree=tree)
        return found, [None] * len(found)
    with numpy_rules():
        found = batches.results(bind, job, tree.unflatten(arrays), tree.unflatten(dims))
    return found, [0] * len(found)


_job.def_impl(_in_operators)
_job.def_abstract_eval(_result_types)
ad.primitive_jvps[_job] = _with_tangents
batching.fancy_primitive_batchers[_job] = _batched
mlir.register_lowering(_job, partial(_lowered, platform="other"))
for _platform in ("cpu", "gpu"):
    mlir.register_lowering(_job, partial(_lowered, platform=_platform), _platform)
