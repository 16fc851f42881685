"""How a call's tensors lie in memory, and the order in which kernels of any device read them."""

import math
from typing import Any

import torch
from torch import Tensor

from losskit._call import Call
from losskit._numpy.class_axis import geometry_of
from losskit.torch._tensors import Tensors, loss_dtype, wide_dtype


class Layout:
    """For a pointwise loss. Kernels go through the input as it lies in memory."""

    def __init__(self, call: Call, tensors: Tensors) -> None:
        input, target = tensors[:2]
        strides = torch.empty_like(input, device="meta").stride()
        # The axes, from the outermost in memory to the innermost.
        self.order = tuple(sorted(range(input.ndim), key=lambda axis: -strides[axis]))
        self.is_dense = in_order(input, self.order).is_contiguous()
        self.sample_shape, self.sample_order = call.sample_shape(input.shape), self.order
        self.is_labelled = False
        self.samples = math.prod(self.sample_shape)
        self.loss_dtype, self.device = loss_dtype(input, target), input.device

    def views(self, target: Tensor, weight: Any, parameter: Any) -> list[Any]:
        spread = (None if t is None else _without_repeats(t) for t in (weight, parameter))
        return [None if t is None else in_order(t, self.order) for t in (target, *spread)]

    def new_losses(self) -> Tensor:
        shape, order = self.sample_shape, self.sample_order
        return torch.empty_permuted(shape, order, dtype=self.loss_dtype, device=self.device)

    def delivered(self, losses: Tensor) -> Tensor:
        return losses


class ClassLayout(Layout):
    def __init__(self, call: Call, tensors: Tensors) -> None:
        super().__init__(call, tensors)
        input, target = tensors[:2]
        geometry = geometry_of(tuple(input.shape), call.axis, self.order)
        self.counts, self.sample_order = geometry.counts, geometry.sample_axes or ()
        self.is_labelled = target.shape != input.shape

    def views(self, target: Tensor, weight: Any, parameter: Any) -> list[Any]:
        if weight is not None:
            weight = weight.expand(self.sample_shape).permute(self.sample_order)
        order = self.sample_order if self.is_labelled else self.order
        return [in_order(target, order), weight, parameter]

    def delivered(self, losses: Tensor) -> Tensor:
        return losses.contiguous()


def in_order(tensor: Tensor, order: tuple[int, ...]) -> Tensor:
    """A view with an axis for each of `order`, and in that order."""
    return tensor[(None,) * (len(order) - tensor.ndim)].permute(order)


def _without_repeats(tensor: Tensor) -> Tensor:
    """Undo `expand`."""
    shape = [
        length if step else 1 for length, step in zip(tensor.shape, tensor.stride(), strict=True)
    ]
    return tensor.as_strided(shape, tensor.stride())


def is_freed(tensor: Tensor) -> bool:
    """FSDP and offloading shrink a storage to nothing, and leave its tensors as they are."""
    return tensor.data_ptr() == tensor.storage_offset() * tensor.itemsize


def beside(tensor: Tensor, number: Tensor) -> Tensor:
    """One number on the device of `tensor`. Copying it from the CPU would make the host wait."""
    if number.is_cpu and not tensor.is_cpu:
        return tensor.new_full((), number.item(), dtype=wide_dtype(tensor.device))
    return number
