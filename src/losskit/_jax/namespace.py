# mypy: allow-untyped-calls
"""JAX's operators, as the fallback of `losskit._arrays` takes them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from losskit._jax.dtypes import available, is_float
from losskit._jax.product import times
from losskit._types import Precision


@contextmanager
def numpy_rules() -> Iterator[None]:
    """A program may forbid implicit broadcasts and promotions, but means its own."""
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield


@dataclass
class _Jax:
    is_differentiated: bool
    xp: Any = jnp

    def stop_gradient(self, values: Array) -> Array:
        return lax.stop_gradient(values) if self.is_differentiated else values

    def abs(self, values: Array) -> Array:
        return values * jnp.sign(values) if self.is_differentiated else jnp.abs(values)

    def constant(self, number: float, like: Array) -> Array:
        return jnp.full((), number, like.dtype)

    def to_float(self, values: Array, precision: Precision) -> Array:
        return values.astype(available(precision))

    def to_index(self, values: Array) -> Array:
        return values.astype(available(np.int64))

    def epsilon(self, values: Array) -> float:
        return float(jnp.finfo(values.dtype).eps) if is_float(values) else 0.0

    def indices(self, length: int, like: Array) -> Array:
        return lax.iota(np.int32, length)

    def expand_dims(self, values: Array, axis: int) -> Array:
        return jnp.expand_dims(values, axis)

    def sum(self, values: Array, axis: int) -> Array:
        return values.sum(axis, keepdims=True)

    def argmax(self, values: Array, axis: int) -> Array:
        # XLA vectorises these two reductions, but not its own argmax.
        values = lax.stop_gradient(values)
        is_below = values < values.max(axis, keepdims=True)
        positions = jnp.where(is_below, values.shape[axis], _positions(values, axis))
        return positions.min(axis, keepdims=True)

    def take(self, values: Array, indices: Array, axis: int) -> Array:
        # A gather would stop fusion, and could not cross the shards of the class axis.
        return self.sum(jnp.where(_positions(values, axis) == indices, values, 0), axis)

    def look_up(self, vector: Array, indices: Array) -> Array:
        if not (sharding := jax.typeof(indices).sharding).mesh.explicit_axes:
            return vector[indices]
        return vector.at[indices].get(out_sharding=sharding)

    def divide(self, numerator: Array | float, denominator: Array) -> Array:
        if not self.is_differentiated:
            return numerator / denominator
        return _quotient(numerator, denominator)

    def log(self, values: Array) -> Array:
        return _logarithm(values) if self.is_differentiated else jnp.log(values)

    def may_vary(self, values: Array) -> bool:
        return self.is_differentiated

    def with_skipping(self, prediction: Array, axis: int | None) -> tuple[Array, float]:
        """`derivatives.py` sees to that."""
        return prediction, 0.0


@jax.custom_jvp
def _quotient(numerator: Array | float, denominator: Array) -> Array:
    return numerator / denominator


@_quotient.defjvp
def _quotient_with_tangent(arguments: Any, tangents: Any) -> tuple[Array, Array]:
    quotient = _quotient(*arguments)
    return quotient, (tangents[0] - quotient * tangents[1]) * _quotient(1.0, arguments[1])


@jax.custom_jvp
def _logarithm(values: Array) -> Array:
    return jnp.log(values)


_logarithm.defjvps(lambda tangent, _, values: times(tangent, _quotient(1.0, values)))


def _positions(values: Array, axis: int) -> Array:
    shape = [length if n == axis else 1 for n, length in enumerate(values.shape)]
    return lax.broadcasted_iota(np.int32, shape, axis)


DIFFERENTIABLE, PLAIN = _Jax(True), _Jax(False)
