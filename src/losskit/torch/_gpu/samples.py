"""The small, generated calls on which `verification.py` compares kernels with the fallback.

A sample has the real call's types and options, and takes the same compiled kernels. Its values
come from the loss's domains.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from losskit._call import Call
from losskit._definition.domains import Domain
from losskit._gpu.tiles import shape_for
from losskit._types import Shape
from losskit.torch import _fallback, _kernels
from losskit.torch._definitions import precision_of, program_for
from losskit.torch._gpu.classwise import ClassKernel
from losskit.torch._gpu.kernel import GpuKernel
from losskit.torch._gpu.pointwise import PointwiseKernel
from losskit.torch._gpu.verification import Comparisons, Variant, is_sound
from losskit.torch._layout import ClassLayout
from losskit.torch._tensors import Tensors, loss_dtype

# A sample has a few rows of about this many classes at most, or of fewer if they are an image's.
_MOST_CLASSES, _MOST_IMAGE_CLASSES = 1 << 19, 1 << 9
# Kernels depend on a size's remainder by this.
_ALIGNMENT = 8
# The length of the interval from which values come, where a domain allows it.
_SPAN = 8.0
_POINTWISE_SHAPE = 47, 101


def checked_kernel(call: Call, tensors: Tensors) -> GpuKernel | None:
    """None unless this kind of kernel has passed its check."""
    input, target = tensors[:2]
    family = ClassKernel if call.definition.has_classes else PointwiseKernel
    if family is ClassKernel:
        _, classes, inner = ClassLayout(call, tensors).counts
        shapes, cut = _class_shapes(classes, inner, input.itemsize, target.shape != input.shape)
        small = call._replace(axis=1)
    else:
        shape, small = _POINTWISE_SHAPE, call
        is_whole = [t is None or t.shape == input.shape for t in tensors[:4]]
        shapes = [*(shape if each else shape[1:] for each in is_whole), ()]
        cut = tuple(is_whole)
    program = program_for(call, input, target).program
    variant = _variant(call.definition.name, call, tensors, (program, cut))

    def compare() -> Comparisons:
        sample = _sample(small, tensors, shapes)
        value, gradient = _kernels.fallback_with_gradient(small, _widened(sample))
        kernel = family(small, sample, None)
        # A second launch takes a shorter way.
        for _ in range(2):
            yield kernel.run(sample, None)[0], value
        if family is ClassKernel and call.reduction == "mean":
            # So does a lone program.
            few: Any = *(t if t is None else t[-1:].clone() for t in sample[:3]), *sample[3:]
            exact = _fallback.evaluate(small, _widened(few))
            yield family(small, few, None).run(few, None)[0], exact
        if call.reduction != "none":
            expected = torch.full((), 2, dtype=torch.float64, device=input.device)
            upstream = torch.full((), 3, dtype=loss_dtype(input, target), device=input.device)
            found, saved = kernel.run(sample, expected)
            assert saved is not None
            yield found, value
            yield saved.gradient, 2 * gradient
            yield kernel.revised(sample, saved, upstream, remember=False), 3 * gradient
            yield kernel.gradient(sample, upstream), 3 * gradient

    return family(call, tensors, variant) if is_sound(variant, input, compare) else None


def checked_rows(
    name: str,
    call: Call,
    tensors: Tensors,
    kernel: Callable[[Tensors], Sequence[Tensor]],
    fallback: Callable[[Tensors], Sequence[Tensor]],
) -> Variant | None:
    """The same for a row kernel of the head. `tensors` give only types and a number of classes."""
    logits, labels = tensors[:2]
    shapes, cut = _class_shapes(logits.shape[1], 1, logits.itemsize, True)
    variant = _variant(name, call, tensors, (program_for(call, logits, labels).program, cut))

    def compare() -> Comparisons:
        sample = _sample(call, tensors, shapes)
        exact = fallback(_widened(sample))
        return zip(kernel(sample), exact, strict=True)

    return variant if is_sound(variant, logits, compare) else None


def _class_shapes(
    classes: int, inner: int, itemsize: int, is_labelled: bool
) -> tuple[list[Shape], object]:
    """Those of a sample that takes several programs, and how its kernels are cut."""
    cut, most = shape_for(classes, inner, itemsize, is_labelled), _MOST_CLASSES
    samples: Shape = (cut.rows + 2,)
    if inner > 1:
        samples, most = (2, 2 * _ALIGNMENT + inner % _ALIGNMENT), _MOST_IMAGE_CLASSES
    classes = min(classes, most + classes % _ALIGNMENT)
    shape = samples[0], classes, *samples[1:]
    return [shape, samples if is_labelled else shape, samples, (classes,), ()], cut


def _variant(name: str, call: Call, tensors: Tensors, kernel: object) -> Variant:
    # The options' values do not count, since a schedule may change them at every step.
    details = (
        *(kernel, call.reduction, call.ignore_index is None),
        precision_of(call, tensors[0].dtype, tensors[1].dtype),
        *(None if t is None else (t.dtype, t.is_cpu) for t in tensors),
    )
    return Variant(name.removeprefix("losskit.torch."), tensors[0].device, details)


def _sample(call: Call, tensors: Tensors, shapes: Sequence[Shape]) -> Any:
    random, loss = torch.Generator().manual_seed(0), call.definition
    input, target, weight, parameter, normalizer = (
        torch.rand(shape, generator=random, dtype=torch.float64, device="cpu") for shape in shapes
    )
    input = _within(loss.prediction, input)
    if target.shape == input.shape:
        target = _within(loss.target, target)
        if not tensors[1].is_floating_point():
            target = _whole(loss.target, target)
    else:
        target = _labels(target, input.shape[1], tensors[1].dtype, call.ignore_index)
    weight += 1
    weight.view(-1)[0] = 0
    if tensors[3] is not None:
        low, high = call.parameter.rule.array_range or (0, 1)
        # Any option can take a positive fraction, and whole numbers need 1.
        parameter = _within(Domain(max(low, 0), min(high, 1)), parameter)
        parameter = parameter if tensors[3].is_floating_point() else parameter.ceil()
    values = input, target, weight, parameter, 1 + normalizer
    return tuple(
        None if like is None else each.to(like.device, like.dtype)
        for each, like in zip(values, tensors, strict=True)
    )


def _within(domain: Domain, fractions: Tensor) -> Tensor:
    """Values away from the domain's ends, unless it has no others."""
    if domain.has_only_ends:
        return domain.low + (domain.high - domain.low) * fractions.round()
    low = min(-_SPAN / 2, domain.high - _SPAN) if domain.low == -math.inf else domain.low
    values = low + min(domain.high - low, _SPAN) * (0.05 + 0.9 * fractions)
    return values / values.sum(1, keepdim=True) if domain.is_distribution else values


def _whole(domain: Domain, values: Tensor) -> Tensor:
    """Such as any integer type holds."""
    if domain.is_distribution:
        return torch.zeros_like(values).scatter_(1, values.argmax(1, keepdim=True), 1)
    return values.round() if domain.is_probability else values.abs().ceil()


def _labels(fractions: Tensor, classes: int, dtype: torch.dtype, ignored: int | None) -> Tensor:
    # Every type but bool holds these exactly.
    labels = (fractions * min(classes, 2 if dtype == torch.bool else 127)).long()
    if ignored is not None and torch.tensor(ignored, device="cpu").to(dtype).item() == ignored:
        labels[1].view(-1)[0] = ignored
    return labels


def _widened(sample: Tensors) -> Any:
    """Copies on the CPU, so that the reference does not rest on the device that is in doubt."""
    return tuple(
        None
        if t is None
        else t.to("cpu", torch.float64 if t.is_floating_point() else t.dtype, copy=True)
        for t in sample
    )
