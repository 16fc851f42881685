"""`losskit`'s own losses for tensors, under its conventions and not PyTorch's."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from losskit._arrays import mean
from losskit._call import Call
from losskit._definition.base import Definition
from losskit._numpy.arrays import as_array
from losskit._numpy.weights import checked_parameter, checked_weights
from losskit._types import Form
from losskit.torch import _context, _fallback, _routes, _rules
from losskit.torch._activations import activation as activation
from losskit.torch._arguments import as_normalizer
from losskit.torch._cpu.arrays import are_like_arrays, as_numpy, evaluate_as_numpy
from losskit.torch._guards import with_snapshot
from losskit.torch._namespace import TORCH
from losskit.torch._tensors import Tensors, wide_dtype


def evaluate(
    loss: Definition,
    form: Form,
    prediction: Tensor,
    target: Any,
    weight: Any,
    reduction: str,
    normalizer: Any,
    out: object,
    keywords: Mapping[str, Any],
) -> Any:
    if out is not None:
        raise TypeError("out is for NumPy arrays: leave it out, and a new tensor is returned")
    _rules.refuse_complex(prediction=prediction, target=target)
    check = loss.checked if torch.compiler.is_compiling() else loss.checked_once
    options, parameter, axis, ignore_index = check(keywords)
    call = with_snapshot(Call(loss, options, reduction, axis, ignore_index))
    target = _as_tensor("target", target, prediction)
    if weight is not None:
        weight = _checked_array("weight", _as_tensor("weight", weight, prediction))
    if parameter is not None:
        parameter = _as_tensor(call.parameter.name, parameter, prediction)
        parameter = _checked_array(call.parameter.name, parameter, call)
    tensors = prediction, target, weight, parameter, as_normalizer(normalizer)
    if form == "value":
        return _value(call, tensors)
    if are_like_arrays(*tensors) and not _needs_gradient(tensors):
        first, second = evaluate_as_numpy(call, form, tensors)
        return torch.as_tensor(first, dtype=_dtype_of(first, prediction)), torch.from_numpy(second)
    value = _value(call, tensors)
    gradient = _fallback.derivative(call, tensors, 1)
    if form == "value_and_grad":
        return value, gradient
    return gradient, _fallback.derivative(call, tensors, 2)


def _value(call: Call, tensors: Tensors) -> Tensor:
    """As for arrays, a float64 target widens the arithmetic but not the result."""
    value, prediction = _routes.evaluate(call, tensors), tensors[0]
    is_narrow = prediction.is_floating_point() and prediction.dtype != torch.float64
    return value.float() if is_narrow else value


def _needs_gradient(tensors: Tensors) -> bool:
    return torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors)


def _dtype_of(result: object, prediction: Tensor) -> torch.dtype | None:
    is_reduced = isinstance(result, float)
    return torch.promote_types(prediction.dtype, torch.float32) if is_reduced else None


def _as_tensor(name: str, given: Any, prediction: Tensor) -> Tensor:
    if isinstance(given, Tensor):
        return given
    if torch.compiler.is_compiling():
        return torch.as_tensor(given, device=prediction.device)
    tensor = torch.from_numpy(np.array(as_array(name, given)))
    dtype = wide_dtype(prediction.device) if tensor.dtype == torch.float64 else tensor.dtype
    return tensor.to(prediction.device, dtype)


def _checked_array(name: str, values: Tensor, call: Call | None = None) -> Tensor:
    """Weights, or an option's array. Where a look would cost a wait, a bad value turns NaN."""
    if _context.is_exported() or not (_context.can_read(values) and _context.is_ordinary(values)):
        limits = () if call is None else call.parameter.rule.array_range or ()
        return mean.within(TORCH, values, *limits)
    with _rules.raising():
        if call is None:
            checked_weights(name, as_numpy(values), tuple(values.shape))
        else:
            checked_parameter(call.parameter, as_numpy(values), tuple(values.shape))
    return values
