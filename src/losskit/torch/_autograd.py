"""The losses' backward pass.

A reduced loss saves its gradient during the forward pass, which spares reading the input again.
That needs `grad_output` in advance, so the last one is expected again: it is 1, or a loss scale or
coefficient that rarely changes. If another comes, the kernel runs again. So a gradient is rounded
once, after scaling, and does not depend on what was expected.

PyTorch's cross-entropy lets its input be overwritten before the backward pass. Only then is the
saved gradient rescaled. Autograd misses writes through `.data` or NumPy: see `_revision.py`.
"""

from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from losskit._call import Call
from losskit.torch import _context, _rules
from losskit.torch._cpu.kernel import CpuKernel
from losskit.torch._layout import beside, is_freed
from losskit.torch._operators import gradients
from losskit.torch._revision import rescaled, revised
from losskit.torch._tensors import Tensors

# An expected `grad_output` stays within this factor of 1, so that a saved gradient can be rescaled.
_LARGEST_EXPECTED = 2.0**40
# By the loss's name, for shapes that expect none of their own yet.
_latest_upstream: dict[str, float] = {}


def _saves_gradient(call: Call, input: Tensor) -> bool:
    is_reduced = call.reduction != "none"
    return is_reduced and input.requires_grad and not _context.saved_tensors_are_managed()


class FusedLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kernel: CpuKernel, *tensors: Any) -> Tensor:
        call, expected = kernel.call, None
        if _saves_gradient(call, tensors[0]):
            expected = kernel.expected or _latest_upstream.get(call.definition.key, 1.0)
        value, ctx.saved_gradient = kernel.run(tensors, expected)
        ctx.kernel, ctx.expected = kernel, expected
        ctx.save_for_backward(*tensors)
        return value

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        kernel, wanted = ctx.kernel, ctx.needs_input_grad[1:]
        # It is handed out once, since whoever gets it may write to it.
        saved, ctx.saved_gradient = ctx.saved_gradient, None
        if saved is None or not _is_usual(wanted, upstream):
            del saved
            return None, *gradients(kernel.call, ctx.saved_tensors, wanted, upstream)
        if saved.dtype == torch.float16:
            # Raises if autograd has seen a write, since float16 cannot always be rescaled.
            _rules.refuse_freed(ctx.saved_tensors)
        if (scale := upstream.item()) != ctx.expected:
            saved = _revised(ctx, saved, scale)
        return None, saved, None, None, None, None


def _revised(ctx: Any, saved: Tensor, scale: float) -> Tensor:
    """The gradient for a `grad_output` that was not expected."""
    kernel, ratio = ctx.kernel, scale / ctx.expected
    if scale == 0:
        return saved.zero_()
    if 1 / _LARGEST_EXPECTED < abs(scale) < _LARGEST_EXPECTED:
        kernel.expected = _latest_upstream[kernel.call.definition.key] = scale
    if tensors := _intact_tensors(ctx):
        return revised(kernel, tensors, saved, scale, ratio)
    return rescaled(saved, ratio)


class FusedOnDevice(torch.autograd.Function):
    """The same for a GPU, where the kernel does the comparing, since the host reads no tensor."""

    @staticmethod
    def forward(ctx: Any, kernel: Any, *tensors: Any) -> Tensor:
        expected = kernel.expected() if _saves_gradient(kernel.call, tensors[0]) else None
        value, ctx.saved_gradient = kernel.run(tensors, expected)
        ctx.kernel = kernel
        ctx.save_for_backward(*tensors)
        return value

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        kernel, wanted = ctx.kernel, ctx.needs_input_grad[1:]
        saved, ctx.saved_gradient = ctx.saved_gradient, None
        if saved is not None and _is_usual(wanted, upstream):
            tensors = _intact_tensors(ctx)
            if saved.gradient.dtype != torch.float16 and not tensors:
                upstream = beside(saved.gradient, upstream)
                gradient = saved.gradient.mul_(upstream / saved.expected)
                return None, gradient.masked_fill_(upstream == 0, 0), None, None, None, None
            with suppress(_rules.NeedsFallback):
                gradient = kernel.revised(tensors or ctx.saved_tensors, saved, upstream)
                return None, gradient, None, None, None, None
        del saved
        return None, *gradients(kernel.call, ctx.saved_tensors, wanted, upstream)


# `Function.apply` may first spend a microsecond on `torch.func`, which never comes this way.
fused_loss, fused_on_device = (
    getattr(super(torch.autograd.Function, function), "apply", function.apply)
    for function in (FusedLoss, FusedOnDevice)
)


def _intact_tensors(ctx: Any) -> Tensors | None:
    """The saved tensors, unless autograd can tell that one has changed."""
    try:
        tensors: Tensors = ctx.saved_tensors
    except RuntimeError:
        return None
    for tensor in tensors:
        if tensor is not None and is_freed(tensor):
            return None
    return tensors


def _is_usual(wanted: tuple[bool, ...], upstream: Tensor) -> bool:
    """Whether just the input's gradient is wanted, as plain numbers."""
    if torch.is_grad_enabled() or _context.is_watched() or any(wanted[1:]):
        return False
    return not _context.is_transformed() and _context.kind_of(upstream) is not None
