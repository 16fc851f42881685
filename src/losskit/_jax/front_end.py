"""`losskit`'s losses and activations for JAX's arrays.

Arrays that lie whole in the host's memory go to the NumPy functions, which refuse bad values and
compile nothing for a new shape. Everything else is traced.
"""

from collections.abc import Mapping
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import Tracer

from losskit._definition.base import Definition
from losskit._jax.dtypes import available, loss_dtype
from losskit._numpy import activations, classwise, pointwise
from losskit._numpy.arrays import as_array
from losskit._types import Form


def evaluate(
    loss: Definition,
    form: Form,
    prediction: Any,
    target: Any,
    weight: Any,
    reduction: str,
    normalizer: Any,
    out: Any,
    keywords: Mapping[str, Any],
) -> Any:
    arguments = prediction, target, weight, reduction, normalizer
    arrays = [given for given in (*arguments, *keywords.values()) if isinstance(given, Array)]
    keywords = {name: _as_number_if_known(value) for name, value in keywords.items()}

    def in_numpy() -> Any:
        front_end: Any = classwise if loss.has_classes else pointwise
        return front_end.evaluate(loss, form, *arguments, out, keywords)

    if out is not None:
        if any(isinstance(array, Tracer) for array in arrays) or isinstance(out, Array):
            raise TypeError("out is for NumPy arrays: leave it out, and a new array is returned")
        return in_numpy()
    is_readable = all(map(_is_on_host, arrays))
    if is_readable and len(set().union(*(array.devices() for array in arrays))) == 1:
        found, like = in_numpy(), as_array("prediction", prediction)
        results = [_beside(arrays, each, like) for each in ([found] if form == "value" else found)]
    else:
        results = list(_traced().evaluate(loss, form, *arguments, keywords))
        if is_readable and not isinstance(results[0], Tracer) and jnp.isnan(results[0]).any():
            # This raises if a bad value is the cause.
            in_numpy()
    return results[0] if form == "value" else tuple(results)


def activation(name: str, logits: Array, axis: int = -1) -> Array:
    if not (_is_on_host(logits) and len(logits.devices()) == 1):
        return _traced().activation(name, logits, axis)
    array = as_array("logits", logits)
    result = getattr(activations, name)(array, *([] if name == "sigmoid" else [axis]))
    return _beside([logits], result, array)


def _traced() -> ModuleType:
    """It needs a recent JAX, which arrays on the host do not."""
    from losskit._jax import traced

    return traced


def _as_number_if_known(option: Any) -> Any:
    is_known = isinstance(option, Array) and _is_on_host(option)
    return option.item() if is_known and not option.ndim else option


def _is_on_host(array: Array) -> bool:
    if isinstance(array, Tracer) or not array.is_fully_addressable:
        return False
    return all(device.platform == "cpu" for device in array.devices())


def _beside(arrays: list[Array], result: Any, prediction: Any) -> Array:
    """NumPy's result, on the one device of `arrays`. It is committed there if any of them is."""
    dtype = loss_dtype(prediction) if type(result) is float else available(result.dtype)
    with np.errstate(over="ignore"):
        result = np.asarray(result, dtype)
    (device,) = arrays[0].devices()
    if any(array.committed for array in arrays):
        return jax.device_put(result, device)
    with jax.default_device(device):
        return jax.device_put(result)
