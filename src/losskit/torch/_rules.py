"""What the PyTorch functions refuse, and how they say so."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from losskit import _checks
from losskit._numpy.arrays import entry
from losskit._numpy.refusals import refuse_label
from losskit.torch._layout import is_freed
from losskit.torch._loss import Loss, Tensors, class_axis, sample_shape

_TENSOR_NAMES = "input", "target", "weight", "pos_weight", "normalizer"
_CLASS_TENSOR_NAMES = "input", "target", "sample_weight", "weight", "normalizer"


class InputError(ValueError, RuntimeError):
    """PyTorch raises either of these, and a handler written for it keeps working."""


class ClassIndexError(InputError, IndexError):
    pass


class NeedsStock(InputError):
    """The kernel cannot take this call, though PyTorch's own operators can."""


@contextmanager
def raising(kind: type[InputError] = InputError) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise kind(*error.args) from None


def kernel_options(loss: Loss) -> tuple[_checks.Options, bool]:
    """The checked options as kernels take them, and whether they need float64."""
    if loss.name == "cross_entropy":
        return _checks.cross_entropy_options(loss.label_smoothing, loss.z_loss, loss.softcap)
    if loss.name == "sigmoid_focal_loss":
        return _checks.focal_options(loss.gamma, loss.alpha)
    if loss.name == "huber_loss":
        return (_checks.positive("delta", min(loss.delta, sys.float_info.max)),), False
    return (None, None) if loss.name == "binary_cross_entropy_with_logits" else (), False


def check(loss: Loss, tensors: Tensors) -> None:
    """Check all that can be checked without reading a tensor."""
    input, target, weight, parameter, normalizer = tensors
    names = _TENSOR_NAMES if loss.name != "cross_entropy" else _CLASS_TENSOR_NAMES
    check_tensors(names, tensors, optional=names[2:])
    with raising():
        check_options(loss, normalizer)
        if loss.name == "cross_entropy":
            _check_classes(loss, input, target, parameter)
        else:
            _checks.same_shape(tuple(input.shape), tuple(target.shape), "input")
            if parameter is not None:
                _checks.broadcast_shape("pos_weight", tuple(parameter.shape), tuple(input.shape))
        if weight is not None:
            _checks.broadcast_shape(names[2], tuple(weight.shape), sample_shape(loss, input))


def check_tensors(names: Sequence[str], given: Sequence[Any], optional: Sequence[str]) -> None:
    for name, tensor in zip(names, given, strict=True):
        if not isinstance(tensor, Tensor) and (tensor is not None or name not in optional):
            raise TypeError(f"{name} must be a tensor, not {type(tensor).__name__}")


def fixed(name: str, option: Any) -> Any:
    if isinstance(option, Tensor) and option.requires_grad:
        raise TypeError(f"{name} must be a fixed number, since it gets no gradient")
    return option


def check_options(loss: Loss, normalizer: Tensor | None) -> None:
    _checks.reduction_and_normalizer(loss.reduction, None if normalizer is None else 1.0)
    kernel_options(loss)
    if normalizer is not None and normalizer.numel() != 1:
        raise ValueError(f"normalizer has shape {tuple(normalizer.shape)}: pass one number")


def _check_classes(loss: Loss, input: Tensor, target: Tensor, weight: Tensor | None) -> None:
    shape = tuple(input.shape)
    classes = shape[_checks.class_axis(class_axis(input), shape)]
    if classes > _checks.MOST_INDEXED_CLASSES:
        raise ValueError(f"input has {classes:,} classes, but they are numbered with 31 bits")
    cure = "the classes belong on axis 1, so pass input.movedim(-1, 1) if they are last"
    labelled = _checks.target_is_labels(shape, tuple(target.shape), sample_shape(loss, input), cure)
    if labelled:
        check_labels(target)
    if not labelled and not target.is_floating_point():
        raise ValueError(
            f"target has the input's shape, so it holds probabilities, but its type is "
            f"{target.dtype}: use .float()"
        )
    if not labelled and loss.ignore_index >= 0:
        raise ValueError("ignore_index needs class indices: use a sample_weight of 0")
    check_class_weight(weight, classes)


def check_labels(target: Tensor) -> None:
    if target.is_floating_point() or target.dtype == torch.bool:
        raise ValueError(
            f"target holds {target.dtype}, but class indices are integers: use .long()"
        )


def check_class_weight(weight: Tensor | None, classes: int) -> None:
    if weight is not None and weight.shape != (classes,):
        raise ValueError(
            f"weight has shape {tuple(weight.shape)}, but needs one number for each of the "
            f"{classes} classes: weights of samples go in sample_weight"
        )


def refuse_freed(tensors: Tensors) -> None:
    for tensor in tensors:
        if tensor is not None and is_freed(tensor):
            raise InputError("a tensor's storage has been freed")


def refuse_bad_labels(labels: Tensor, classes: int, ignore_index: int) -> None:
    labels = labels.long()
    if position := _first((labels != ignore_index) & ((labels < 0) | (labels >= classes))):
        with raising(ClassIndexError):
            refuse_label(labels.cpu().numpy(), position[0], classes)


def refuse_non_probabilities(input: Tensor, target: Tensor) -> None:
    for name, tensor, cure in (
        ("input", input, "for logits, use binary_cross_entropy_with_logits"),
        ("target", target, "use 0 for no and 1 for yes"),
    ):
        _refuse_first(name, tensor, ~((tensor >= 0) & (tensor <= 1)), f"outside [0, 1]: {cure}")


def refuse_focal_targets(targets: Tensor) -> None:
    reason = "outside [0, 1], which a compiled call allows only with gamma=2"
    _refuse_first("targets", targets, (targets < 0) | (targets > 1), reason, NeedsStock)


def refuse_weights_of_a_mean(weight: Tensor) -> None:
    reason = "but a mean needs finite weights that are not negative: pass normalizer=, or use a sum"
    _refuse_first("sample_weight", weight, ~weight.isfinite() | (weight < 0), reason)


def _refuse_first(
    name: str, tensor: Tensor, bad: Tensor, reason: str, kind: type[InputError] = InputError
) -> None:
    if position := _first(bad):
        raise kind(f"{entry(name, position[0])} is {tensor[position[0]].item():g}, {reason}")


def _first(marks: Tensor) -> list[tuple[int, ...]]:
    """The first marked position, if there is one."""
    if not marks.any():
        return []
    index = marks.flatten().to(torch.uint8).argmax()
    return [tuple(map(int, torch.unravel_index(index, marks.shape)))]
