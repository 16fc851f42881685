"""What the PyTorch functions refuse, and how they say so."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from losskit import _checks
from losskit._call import Call
from losskit._definition.domains import NUMBERS
from losskit._numpy.arrays import entry
from losskit._numpy.refusals import refuse_label
from losskit.torch._cpu.arrays import evaluate_as_numpy
from losskit.torch._layout import is_freed
from losskit.torch._tensors import Tensors


class InputError(ValueError, RuntimeError):
    """PyTorch raises either of these, and a handler written for it keeps working."""


class ClassIndexError(InputError, IndexError):
    pass


class NeedsFallback(InputError):
    """The kernel cannot take this call, though PyTorch's own operators can."""


@contextmanager
def raising(kind: type[InputError] = InputError) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise kind(*error.args) from None


def check(call: Call, tensors: Tensors) -> None:
    """Check all that can be checked without reading a tensor."""
    (input, target, weight, parameter, normalizer), loss = tensors, call.definition
    names = ["prediction", "target", "weight", "", "normalizer"]
    names[3] = "" if parameter is None else call.parameter.name
    if loss.is_drop_in:
        names[0] = "input"
        names[2:4] = ["sample_weight", "weight"] if loss.has_classes else names[2:4]
    check_tensors(names, tensors, optional=names[2:])
    shape = tuple(input.shape)
    with raising():
        check_reduction(call, normalizer)
        if loss.has_classes:
            _check_classes(call, shape, target)
            check_class_weight(parameter, shape[call.axis], names[3], names[2])
        else:
            _checks.same_shape(shape, tuple(target.shape), names[0])
            if parameter is not None:
                _checks.broadcast_shape(names[3], tuple(parameter.shape), shape)
        if weight is not None:
            _checks.broadcast_shape(names[2], tuple(weight.shape), call.sample_shape(shape))


def check_tensors(names: Sequence[str], given: Sequence[Any], optional: Sequence[str]) -> None:
    for name, tensor in zip(names, given, strict=True):
        if not isinstance(tensor, Tensor) and (tensor is not None or name not in optional):
            raise TypeError(f"{name} must be a tensor, not {type(tensor).__name__}")


def refuse_complex(**given: object) -> None:
    for name, tensor in given.items():
        if isinstance(tensor, Tensor) and tensor.is_complex():
            raise TypeError(f"{name} holds {tensor.dtype} values, but must hold real numbers")


def check_reduction(call: Call, normalizer: Tensor | None) -> None:
    _checks.reduction_and_normalizer(call.reduction, None if normalizer is None else 1.0)
    if normalizer is not None and normalizer.numel() != 1:
        raise ValueError(f"normalizer has shape {tuple(normalizer.shape)}: pass one number")


def _check_classes(call: Call, shape: tuple[int, ...], target: Tensor) -> None:
    if not call.definition.is_drop_in:
        call.is_labelled(shape, tuple(target.shape))
        return
    hint = "the classes belong on axis 1, so pass input.movedim(-1, 1) if they are last"
    labelled = call.is_labelled(shape, tuple(target.shape), hint)
    if labelled:
        check_labels(target)
    if not labelled and not target.is_floating_point():
        raise ValueError(
            f"target has the input's shape, so it holds probabilities, but its type is "
            f"{target.dtype}: use .float()"
        )
    if not labelled and call.ignore_index is not None and call.ignore_index >= 0:
        raise ValueError("ignore_index needs class indices: use a sample_weight of 0")


def check_labels(target: Tensor) -> None:
    if target.is_floating_point() or target.dtype == torch.bool:
        raise ValueError(
            f"target holds {target.dtype}, but class indices are integers: use .long()"
        )


def check_class_weight(
    weight: Tensor | None, classes: int, name: str = "weight", of_samples: str = "sample_weight"
) -> None:
    if weight is not None and weight.shape != (classes,):
        raise ValueError(
            f"{name} has shape {tuple(weight.shape)}, but needs one number for each of the "
            f"{classes} classes: weights of samples go in {of_samples}"
        )


def refuse_freed(tensors: Tensors) -> None:
    for tensor in tensors:
        if tensor is not None and is_freed(tensor):
            raise InputError("a tensor's storage has been freed")


def refuse_bad_labels(labels: Tensor, classes: int, ignore_index: int | None) -> None:
    labels = labels.long()
    if position := _first((labels != ignore_index) & ((labels < 0) | (labels >= classes))):
        with raising(ClassIndexError):
            refuse_label(labels.cpu().numpy(), position[0], classes)


def refuse_values(call: Call, tensors: Tensors) -> None:
    """Raise if bad input is the cause of a NaN."""
    (input, target, weight, *_), loss = tensors, call.definition
    if not loss.is_drop_in:
        with raising():
            evaluate_as_numpy(call, "value", tensors)
    elif loss.has_classes:
        if weight is not None and call.reduction == "mean" and tensors[4] is None:
            refuse_weights_of_a_mean(weight)
        if target.shape != input.shape:
            # A sample of weight 0 is skipped, whatever its label.
            labels = target if weight is None else target * (weight != 0)
            refuse_bad_labels(labels, input.shape[call.axis], call.ignore_index)
    elif loss.checks_target:
        for name, tensor, domain in (
            ("input", input, loss.prediction),
            ("target", target, loss.target),
        ):
            if domain != NUMBERS:
                # PyTorch refuses NaN too.
                is_bad = domain.excludes(tensor) | tensor.isnan()
                _refuse_first(name, tensor, is_bad, f"outside {domain}: {domain.hint}")


def refuse_weights_of_a_mean(weight: Tensor) -> None:
    reason = "but a mean needs finite weights that are not negative: pass normalizer=, or use a sum"
    _refuse_first("sample_weight", weight, ~weight.isfinite() | (weight < 0), reason)


def _refuse_first(name: str, tensor: Tensor, bad: Tensor, reason: str) -> None:
    if position := _first(bad):
        raise InputError(f"{entry(name, position[0])} is {tensor[position[0]].item():g}, {reason}")


def _first(marks: Tensor) -> list[tuple[int, ...]]:
    """The first marked position, if there is one."""
    if not marks.any():
        return []
    index = marks.flatten().to(torch.uint8).argmax()
    return [tuple(map(int, torch.unravel_index(index, marks.shape)))]
