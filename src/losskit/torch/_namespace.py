"""PyTorch's operators, as the fallback of `losskit._arrays` takes them."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from losskit._types import Precision
from losskit.torch import _context
from losskit.torch._tensors import epsilon_of, wide_dtype


class _Skipping(torch.autograd.Function):
    """Shows the backward pass each sample's `grad_output`, as the gradient of the second output."""

    generate_vmap_rule = True

    @staticmethod
    def forward(prediction: Tensor, axis: int | None) -> tuple[Tensor, Tensor]:
        return prediction.clone(), _zeros_for_samples(prediction, axis)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, int | None], output: object) -> None:
        ctx.axis = inputs[1]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, upstream: Tensor) -> tuple[Tensor, None]:
        # A finite gradient stays, since it has a derivative in `upstream`.
        return torch.where((upstream == 0) & gradient.isnan(), 0.0, gradient), None

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, _axis: None) -> tuple[Tensor, Tensor]:
        return tangent.clone(), _zeros_for_samples(tangent, ctx.axis)


def _zeros_for_samples(like: Tensor, axis: int | None) -> Tensor:
    return torch.zeros_like(like if axis is None else like.narrow(axis, 0, 1))


class _Torch:
    xp: Any = torch
    is_differentiated = True

    def stop_gradient(self, values: Tensor) -> Tensor:
        return values.detach()

    def abs(self, values: Tensor) -> Tensor:
        return values.abs()

    def constant(self, number: float, like: Tensor) -> Tensor:
        if like.is_nested:
            return torch.full((), number, dtype=like.dtype, device=like.device)
        return like.new_full((), number)

    def to_float(self, values: Tensor, precision: Precision) -> Tensor:
        return values.to(torch.float32 if precision is np.float32 else wide_dtype(values.device))

    def to_index(self, values: Tensor) -> Tensor:
        return values.long()

    def epsilon(self, values: Tensor) -> float:
        return epsilon_of(values.dtype)

    def indices(self, length: int, like: Tensor) -> Tensor:
        # Unlike `arange`, this gives the subclass of `like`, which some need their operands to be.
        return like.new_ones(length, dtype=torch.int64).cumsum(0) - 1

    def expand_dims(self, values: Tensor, axis: int) -> Tensor:
        return values.unsqueeze(axis)

    def sum(self, values: Tensor, axis: int) -> Tensor:
        return values.sum(axis, keepdim=True)

    def argmax(self, values: Tensor, axis: int) -> Tensor:
        return values.detach().argmax(axis, keepdim=True)

    def take(self, values: Tensor, indices: Tensor, axis: int) -> Tensor:
        return values.gather(axis, indices)

    def look_up(self, vector: Tensor, indices: Tensor) -> Tensor:
        return vector[indices]

    def divide(self, numerator: Tensor | float, denominator: Tensor) -> Tensor:
        return numerator / denominator

    def log(self, values: Tensor) -> Tensor:
        return values.log()

    def may_vary(self, values: Tensor) -> bool:
        return values.requires_grad or _context.is_transformed() or _context.is_exported()

    def with_skipping(self, prediction: Tensor, axis: int | None) -> tuple[Tensor, Tensor | float]:
        # A recorded program may hold nothing of ours.
        if not prediction.requires_grad or prediction.is_nested or _context.is_exported():
            return prediction, 0.0
        return _Skipping.apply(prediction, axis)


TORCH = _Torch()
