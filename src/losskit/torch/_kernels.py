"""Find the kernel for a call. All checks and choices are made once for each kind of call."""

from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from losskit._call import Call
from losskit.torch import _context, _fallback, _rules
from losskit.torch._cpu.classwise import class_kernel
from losskit.torch._cpu.memory import NUMPY_TYPE
from losskit.torch._cpu.pointwise import PointwiseKernel
from losskit.torch._layout import beside
from losskit.torch._tensors import Tensors, loss_dtype

_MOST_KINDS = 1024
_known: dict[Any, Any] = {}


def has_kernel(tensors: Tensors) -> bool:
    """As far as `torch.compile` can tell."""
    for tensor in tensors:
        if tensor is not None and not (
            _context.looks_ordinary(tensor)
            and _context.backend_of(tensor) is not None
            and tensor.dtype in NUMPY_TYPE
        ):
            return False
    input, normalizer = tensors[0], tensors[4]
    for tensor in tensors[1:4] if normalizer is None or normalizer.is_cpu else tensors[1:]:
        if tensor is not None and tensor.device != input.device:
            return False
    return input.is_floating_point()


def kernel_for(call: Call, tensors: Tensors) -> Any:
    """A kernel of `_cpu` or `_gpu`, or None."""
    kinds = [() if tensor is None else _context.kind_of(tensor) for tensor in tensors]
    if None in kinds:
        return None
    key = (call, *kinds)
    try:
        return _known[key]
    except KeyError:
        pass
    _rules.check(call, tensors)
    kernel = _new_kernel(call, tensors) if has_kernel(tensors) and tensors[0].numel() else None
    if kernel is None and _context.is_capturing(tensors[0]):
        # A kernel cannot be checked during capture, but may be afterwards.
        return None
    if len(_known) >= _MOST_KINDS:
        _known.clear()
    _known[key] = kernel
    return kernel


def _new_kernel(call: Call, tensors: Tensors) -> Any:
    if _context.backend_of(tensors[0]) == "numba":
        return (class_kernel if call.definition.has_classes else PointwiseKernel)(call, tensors)
    from losskit.torch._gpu.samples import checked_kernel

    return checked_kernel(call, tensors)


def value_of(call: Call, tensors: Tensors) -> Tensor:
    """For tensors of which `has_kernel` holds. It may still turn out that none can run."""
    if (kernel := kernel_for(call, tensors)) is not None:
        if not kernel.is_on_device:
            return kernel.run(tensors, None)[0]
        with suppress(_rules.NeedsFallback):
            return kernel.run(tensors, None)[0]
    return new_value(call, *tensors[:2]).copy_(_fallback.evaluate(call, tensors))


def new_value(call: Call, input: Tensor, target: Tensor) -> Tensor:
    """An empty result, laid out as a kernel's is."""
    dtype = loss_dtype(input, target)
    if call.reduction == "none" and not call.definition.has_classes:
        return torch.empty_like(input, dtype=dtype)
    return input.new_empty(
        call.sample_shape(input.shape) if call.reduction == "none" else (), dtype=dtype
    )


def gradient_of_input(call: Call, tensors: Tensors, upstream: Tensor) -> Tensor:
    """For tensors that have a kernel, and an upstream gradient in ordinary memory."""
    input, target, weight, parameter, normalizer = tensors
    if not input.numel():
        return torch.empty_like(input)
    if not any(upstream.stride()):
        scale = upstream.as_strided((), ())
    else:
        scale = upstream.new_ones(())
        weight = upstream if weight is None else torch.where(weight == 0, 0, upstream * weight)
    if call.reduction == "none":
        call = call._replace(reduction="sum")
    tensors = input, target, weight, parameter, normalizer
    if (kernel := kernel_for(call, tensors)) is not None:
        if not kernel.is_on_device:
            return kernel.gradient(tensors, scale)
        with suppress(_rules.NeedsFallback):
            return kernel.gradient(tensors, scale)
    scale = beside(input, scale)
    gradient = fallback_with_gradient(call, tensors, scale)[1]
    return torch.empty_like(input).copy_(gradient).masked_fill_(scale == 0, 0)


def fallback_with_gradient(
    call: Call, tensors: Tensors, upstream: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """What a kernel would give, by PyTorch's operators: the loss, and the gradient of its sum."""
    with _context.own_autograd():
        input, *others = (
            None if t is None else (t.clone() if t.is_inference() else t).detach() for t in tensors
        )
        value = _fallback.evaluate(call, (input.requires_grad_(), *others))  # type: ignore[arg-type, union-attr]
        total = value.sum() if upstream is None else value.sum() * upstream.detach()
        return value.detach(), torch.autograd.grad(total, input)[0]  # type: ignore[arg-type]
