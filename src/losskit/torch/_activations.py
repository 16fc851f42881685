"""`losskit`'s activations for tensors."""

from typing import Any

import torch
from torch import Tensor

from losskit._arrays import activations
from losskit._numpy import activations as for_arrays
from losskit.torch import _fallback, _rules
from losskit.torch._cpu.arrays import are_like_arrays, as_numpy
from losskit.torch._namespace import TORCH
from losskit.torch._tensors import wide_dtype


def activation(name: str, logits: Tensor, axis: int = -1) -> Tensor:
    _rules.refuse_complex(logits=logits)
    return (_ByKernel.apply if are_like_arrays(logits) else _in_operators)(name, logits, axis)


class _ByKernel(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, name: str, logits: Tensor, axis: int) -> Tensor:
        ctx.name, ctx.axis = name, axis
        ctx.save_for_backward(logits)
        arguments = (as_numpy(logits),) if name == "sigmoid" else (as_numpy(logits), axis)
        return torch.as_tensor(getattr(for_arrays, name)(*arguments), device="cpu")

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[None, Tensor | None, None]:
        name, (logits,), axis = ctx.name, ctx.saved_tensors, ctx.axis
        if torch.is_grad_enabled() or not are_like_arrays(logits, upstream):
            found = _fallback.gradients(
                lambda x: _in_operators(name, x, axis), [logits], [True], upstream
            )
            return None, found[0], None
        gradient = for_arrays.gradient_of(name, as_numpy(logits), axis, as_numpy(upstream))
        return None, torch.from_numpy(gradient), None


@torch.compiler.allow_in_graph
def _in_operators(name: str, logits: Tensor, axis: int) -> Tensor:
    dtype = logits.dtype if logits.is_floating_point() else wide_dtype(logits.device)
    wide = logits.to(torch.promote_types(dtype, torch.float32))
    return activations.evaluate(TORCH, name, wide, axis).to(dtype)
