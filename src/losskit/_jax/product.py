# mypy: allow-untyped-calls
"""A product in which a tangent or cotangent of 0 gives 0, even beside NaN or an infinity.

So a sample that the caller masks out afterwards leaves no NaN in the gradient. A `where` on a
tangent is not linear to JAX, which could not transpose it, so this is a primitive.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

_product = Primitive("losskit_product")


def times(tangent: Array, derivative: Array) -> Array:
    """Both have one shape."""
    # This gives the tangent the derivative's type and sharding, and XLA removes it.
    return _product.bind(tangent.astype(derivative.dtype) * jnp.ones_like(derivative), derivative)


def _compute(tangent: Array, derivative: Array) -> Array:
    return jnp.where(tangent == 0, 0, derivative) * tangent


def _batched(axis: Any, arrays: tuple[Array, Array], dims: tuple[Any, Any]) -> tuple[Array, Any]:
    if dims[0] is None and dims[1] is None:
        return _product.bind(*arrays), None
    tangent, derivative = (
        array[None] if dim is None else jnp.moveaxis(array, dim, 0)
        for array, dim in zip(arrays, dims, strict=True)
    )
    return times(tangent, derivative * jnp.ones_like(tangent)), 0


_product.def_impl(_compute)
_product.def_abstract_eval(lambda tangent, derivative: tangent)
mlir.register_lowering(_product, mlir.lower_fun(_compute, multiple_results=False))
ad.defbilinear(
    _product,
    lambda cotangent, _tangent, derivative: times(cotangent, derivative),
    lambda cotangent, tangent, _derivative: times(tangent, cotangent),
)
batching.fancy_primitive_batchers[_product] = _batched
