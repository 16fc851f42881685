"""The types of results."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


def available(dtype: Any) -> np.dtype[Any]:
    """The type itself, or its 32-bit kind unless `jax_enable_x64` is set."""
    return np.dtype(jax.dtypes.canonicalize_dtype(dtype))


def is_float(values: Array) -> bool:
    return bool(jnp.issubdtype(values.dtype, jnp.floating))


def loss_dtype(prediction: Array) -> np.dtype[Any]:
    is_narrow = is_float(prediction) and prediction.dtype.itemsize < 8
    return available(np.float32 if is_narrow else np.float64)


def gradient_dtype(prediction: Array) -> np.dtype[Any]:
    return prediction.dtype if is_float(prediction) else available(np.float64)
