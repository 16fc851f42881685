"""Turn the arguments of PyTorch's functions into those of a `Call`."""

import operator
import warnings
from typing import Any

import torch
from torch import Tensor

from losskit import _checks
from losskit._call import Call
from losskit._definition.base import Definition
from losskit._definition.options import ARRAY, Options
from losskit.torch import _definitions, _rules


def reduction_of(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    """Translate the spellings that PyTorch has deprecated, and warn as it does."""
    if size_average is None and reduce is None:
        if reduction != "elementwise_mean":
            return reduction
        deprecated, reduction = "reduction='elementwise_mean' is", "mean"
    else:
        deprecated = "size_average and reduce are"
        reduction = "mean" if size_average is None or size_average else "sum"
        reduction = reduction if reduce is None or reduce else "none"
    if not torch.compiler.is_compiling():
        warnings.warn(f"{deprecated} deprecated: use reduction='{reduction}'", stacklevel=3)
    return reduction


def as_normalizer(given: Any) -> Tensor | None:
    if given is None or isinstance(given, Tensor):
        return given
    if torch.compiler.is_compiling():
        # This form does not compile anew for every value.
        return torch.ones((), dtype=torch.float64, device="cpu") * given
    with _rules.raising():
        given = _checks.number("normalizer", given)
    return torch.scalar_tensor(given, dtype=torch.float64, device="cpu")


def expanded_target(target: Tensor, input: Tensor) -> Tensor:
    """A target that broadcasts to the input's shape, such as one prior for all rows, at that shape.

    This is for the losses in which PyTorch broadcasts without a warning.
    """
    if not (isinstance(target, Tensor) and isinstance(input, Tensor)) or input.is_nested:
        return target
    if target.shape == input.shape or target.ndim > input.ndim:
        return target
    lengths = zip(target.shape, input.shape[input.ndim - target.ndim :], strict=True)
    return target.expand_as(input) if all(n == 1 or n == m for n, m in lengths) else target


def batch_normalizer(input: Tensor) -> Tensor | None:
    return as_normalizer(input.size(0)) if isinstance(input, Tensor) and input.ndim else None


def options_of(loss: Definition, **given: Any) -> Options:
    try:
        return (loss.checked if torch.compiler.is_compiling() else loss.checked_once)(given).options
    except ValueError as error:
        raise _rules.InputError(*error.args) from None


def class_call(
    reduction: str,
    ignore_index: int,
    class_weight: Tensor | None,
    smoothing: float,
    z_loss: float,
    softcap: float | None,
    axis: int = 1,
) -> Call:
    loss, ignore_index = _definitions.CROSS_ENTROPY, operator.index(ignore_index)
    options = loss.defaults.options
    if not (
        type(smoothing) is type(z_loss) is float and smoothing == z_loss == 0 and softcap is None
    ):
        options = options_of(loss, label_smoothing=smoothing, z_loss=z_loss, softcap=softcap)
    call = Call(loss, options, reduction, axis, ignore_index)
    return call if class_weight is None else call.with_option("class_weight", ARRAY)
