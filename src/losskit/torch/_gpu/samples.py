"""The small, generated calls on which `verification.py` compares kernels with the fallback.

A sample has the real call's types, options and kind of layout, and about its number of classes.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from losskit.torch import _kernels, _rules
from losskit.torch._formulas import precision_of
from losskit.torch._gpu.classwise import ClassKernel
from losskit.torch._gpu.kernel import Kernel
from losskit.torch._gpu.pointwise import PointwiseKernel
from losskit.torch._gpu.verification import Comparisons, Variant, is_sound
from losskit.torch._layout import ClassLayout
from losskit.torch._loss import Loss, Tensors, loss_dtype

# Compilers treat sizes that are multiples of this apart.
_ALIGNMENT = 16
# A sample has a few rows of at most this many classes, or of fewer if they are an image's.
_MOST_CLASSES, _MOST_IMAGE_CLASSES = 1 << 18, 1 << 12


def checked_kernel(loss: Loss, tensors: Tensors) -> Kernel | None:
    """None unless this kind of kernel has passed its check."""
    input, target, weight, parameter, _ = tensors
    family = ClassKernel if loss.name == "cross_entropy" else PointwiseKernel
    shapes: list[Any]
    if family is ClassKernel:
        _, classes, inner = ClassLayout(loss, tensors).counts
        shape = _class_shape(classes, inner)
        samples = shape[:1] + shape[2:]
        shapes = [shape, shape if target.shape == input.shape else samples, samples, shape[1:2], ()]
    else:
        shape = (48, 100) if input.numel() % _ALIGNMENT == 0 else (47, 101)
        given = input, target, weight, parameter
        shapes = [*(shape if t is None or t.shape == input.shape else shape[1:] for t in given), ()]
    variant = _variant(loss.name, loss, tensors, shapes)

    def compare() -> Comparisons:
        sample = _sample(loss, tensors, shapes)
        value, gradient = _kernels.fallback_with_gradient(loss, _widened(sample))
        kernel = family(loss, sample, None)
        yield kernel.run(sample, None)[0], value
        if loss.reduction != "none":
            expected = torch.full((), 2, dtype=torch.float32, device=input.device)
            upstream = torch.full((), 3, dtype=loss_dtype(input, target), device=input.device)
            found, saved = kernel.run(sample, expected)
            assert saved is not None
            yield found, value
            yield saved.gradient, 2 * gradient
            yield kernel.revised(sample, saved, upstream, remember=False), 3 * gradient
            yield kernel.gradient(sample, upstream), 3 * gradient

    return family(loss, tensors, variant) if is_sound(variant, input, compare) else None


def checked_rows(
    name: str,
    loss: Loss,
    tensors: Tensors,
    kernel: Callable[[Tensors], Sequence[Tensor]],
    fallback: Callable[[Tensors], Sequence[Tensor]],
) -> Variant | None:
    """The same for a row kernel of the head. `tensors` give only types and a number of classes."""
    shape = _class_shape(tensors[0].shape[1], 1)
    shapes = [shape, shape[:1], shape[:1], shape[1:], ()]
    variant = _variant(name, loss, tensors, shapes)

    def compare() -> Comparisons:
        sample = _sample(loss, tensors, shapes)
        exact = fallback(_widened(sample))
        return zip(kernel(sample), exact, strict=True)

    return variant if is_sound(variant, tensors[0], compare) else None


def _class_shape(classes: int, inner: int) -> tuple[int, ...]:
    """Numbers of classes within a factor of 2 share a sample, so that few checks are needed."""
    size = min(1 << (classes - 1).bit_length(), _MOST_IMAGE_CLASSES if inner > 1 else _MOST_CLASSES)
    size -= size >= _ALIGNMENT and classes % _ALIGNMENT > 0
    if inner > 1:
        return 2, size, _ALIGNMENT + (inner % _ALIGNMENT > 0)
    return 37 if size <= 4096 else 5, size


def _variant(name: str, loss: Loss, tensors: Tensors, shapes: Sequence[Any]) -> Variant:
    # Options count only as on or off, since a schedule may change their values at every step.
    details = (
        loss.reduction,
        *(option is None for option in _rules.kernel_options(loss)[0]),
        precision_of(loss, tensors[0].dtype, tensors[1].dtype),
        *(t if t is None else (t.dtype, t.is_cpu, s) for t, s in zip(tensors, shapes, strict=True)),
    )
    return Variant(name, tensors[0].device, details)


def _sample(loss: Loss, tensors: Tensors, shapes: Sequence[Any]) -> Any:
    random = torch.Generator().manual_seed(0)
    input, target, *weights = (
        torch.rand(shape, generator=random, dtype=torch.float64, device="cpu") for shape in shapes
    )
    input = 0.05 + 0.9 * input if loss.name == "binary_cross_entropy" else 8 * input - 4
    if target.shape != input.shape:
        limits = torch.iinfo(tensors[1].dtype)
        target = (target * min(input.shape[1], limits.max)).long()
        if limits.min <= loss.ignore_index <= limits.max:
            target[1].view(-1)[0] = loss.ignore_index
    elif loss.name == "cross_entropy":
        target /= target.sum(1, keepdim=True)
    elif not tensors[1].is_floating_point():
        target = target.round()
    weights = [1 + weight for weight in weights]
    weights[0].view(-1)[0] = 0
    return tuple(
        None if like is None else values.to(like.device, like.dtype)
        for values, like in zip((input, target, *weights), tensors, strict=True)
    )


def _widened(sample: Tensors) -> Any:
    """Copies on the CPU, so that the reference does not rest on the device that is in doubt."""
    return tuple(
        None
        if t is None
        else t.to("cpu", torch.float64 if t.is_floating_point() else t.dtype, copy=True)
        for t in sample
    )
