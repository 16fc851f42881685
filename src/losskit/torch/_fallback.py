"""The losses in PyTorch's own operators, for whatever has no kernel, such as second derivatives."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from losskit._arrays import mean
from losskit._arrays.losses import Evaluation
from losskit._call import Call
from losskit.torch._definitions import precision_of
from losskit.torch._flat import flat, unflat
from losskit.torch._layout import beside
from losskit.torch._namespace import TORCH
from losskit.torch._tensors import Tensors, loss_dtype


def evaluate(call: Call, tensors: Tensors) -> Tensor:
    return _result("value", *tensors, *flat(call))


def derivative(call: Call, tensors: Tensors, order: int) -> Tensor:
    """The gradient or the Hessian's diagonal, without a backward pass."""
    return _result(order, *tensors, *flat(call))


# The compiler records the operators that this runs, and not the Python that chooses them.
@torch.compiler.allow_in_graph
def _result(wanted: str | int, input: Tensor, target: Tensor, *others: Any) -> Tensor:
    (weight, parameter, normalizer), call = others[:3], unflat(*others[3:])
    if normalizer is not None:
        normalizer = beside(input, normalizer).reshape(())
        normalizer = mean.within(TORCH, TORCH.to_float(normalizer, np.float64))
    elif weight is not None and call.definition.has_classes and call.reduction == "mean":
        weight = mean.within(TORCH, weight)
    precision = precision_of(call, input.dtype, target.dtype)
    evaluation = Evaluation(TORCH, call, precision, input, target, weight, parameter, normalizer)
    if isinstance(wanted, str):
        return evaluation.value().to(loss_dtype(input, target))
    dtype = input.dtype if input.is_floating_point() else loss_dtype(input, target)
    return evaluation.derivative(wanted).to(dtype)


def gradients(
    formula: Callable[..., Tensor], tensors: Sequence[Any], wanted: Sequence[bool], upstream: Tensor
) -> list[Tensor | None]:
    """The wanted tensors' gradients, which are themselves differentiable if grad mode is on."""
    differentiable = torch.is_grad_enabled()
    with torch.enable_grad():
        # Through views, so that a target made from the input does not count towards the input.
        views: Any = [t.view_as(t) if want else t for t, want in zip(tensors, wanted, strict=True)]
        sources = [view for view, want in zip(views, wanted, strict=True) if want]
        value = formula(*views)
    found = torch.autograd.grad(
        value, sources, upstream, create_graph=differentiable, materialize_grads=True
    )
    results = map(_in_graph_of, sources, found) if differentiable else iter(found)
    return [next(results) if want else None for want in wanted]


def _in_graph_of(source: Tensor, gradient: Tensor) -> Tensor:
    """A piecewise linear loss has a constant gradient, whose derivative is 0 and no error."""
    if gradient.requires_grad:
        return gradient
    return torch.where(torch.zeros_like(source, dtype=torch.bool), source, gradient)
