"""The kernels as operators, for `torch.compile` and dispatch modes, and their derivatives."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from losskit.torch import _context, _stock
from losskit.torch._kernels import gradient_of_input, new_value, value_of
from losskit.torch._loss import Loss, Tensors

_SCHEMA_TYPES = {
    str: "str",
    int: "int",
    int | None: "int?",
    float: "float",
    float | None: "float?",
    torch.dtype: "ScalarType",
}


def schema_of(settings: type) -> str:
    """A named tuple's fields as an operator's arguments."""
    return ", ".join(
        f"{_SCHEMA_TYPES[kind]} {name}" for name, kind in settings.__annotations__.items()
    )


_ARGUMENTS = (
    "Tensor input, Tensor target, Tensor? weight, Tensor? parameter, Tensor? normalizer, "
    + schema_of(Loss)
)


def _unpacked(arguments: Any) -> tuple[Loss, Tensors]:
    return Loss(*arguments[5:]), tuple(arguments[:5])


@torch.library.custom_op("losskit::loss", mutates_args=(), schema=f"({_ARGUMENTS}) -> Tensor")
def value(*arguments: Any) -> Tensor:
    return value_of(*_unpacked(arguments))


@value.register_fake
def _(*arguments: Any) -> Tensor:
    loss, (input, target, *_) = _unpacked(arguments)
    return new_value(loss, input, target)


@torch.library.custom_op(
    "losskit::gradient", mutates_args=(), schema=f"(Tensor upstream, {_ARGUMENTS}) -> Tensor"
)
def gradient(upstream: Tensor, *arguments: Any) -> Tensor:
    """Has no derivative of its own: `gradients` takes that from PyTorch's formula."""
    return gradient_of_input(*_unpacked(arguments), upstream)


@gradient.register_fake
def _(_upstream: Tensor, input: Tensor, *_arguments: Any) -> Tensor:
    return torch.empty_like(input)


def gradients(
    loss: Loss, tensors: Tensors, wanted: Sequence[bool], upstream: Tensor
) -> list[Tensor | None]:
    """The input's gradient comes from a kernel, and any other from PyTorch's formula."""

    def formula(*given: Any) -> Tensor:
        return _stock.evaluate(loss, given)

    is_watched = _context.is_watched()
    is_plain = is_watched or all(t is None or _context.kind_of(t) for t in (*tensors, upstream))
    if _context.is_transformed() or not is_plain or not wanted[0]:
        return _stock.gradients(formula, tensors, wanted, upstream)

    with torch.no_grad():
        if is_watched:
            exact = gradient(upstream, *tensors, *loss)
        else:
            exact = gradient_of_input(loss, tensors, upstream)
    wanted = torch.is_grad_enabled(), *wanted[1:]
    if not any(wanted):
        return [exact, None, None, None, None]
    stock, *others = _stock.gradients(formula, tensors, wanted, upstream)
    return [exact if stock is None else _WithDerivativesOf.apply(exact, stock), *others]


class _WithDerivativesOf(torch.autograd.Function):
    """A kernel's values, with a formula's derivatives."""

    @staticmethod
    def forward(ctx: Any, exact: Tensor, _formula: Tensor) -> Tensor:
        return exact.detach()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[None, Tensor]:
        return None, upstream


def _remember(ctx: Any, inputs: Any, output: Tensor) -> None:
    ctx.loss, tensors = _unpacked(inputs)
    ctx.save_for_backward(*tensors)


def _backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
    found = gradients(ctx.loss, ctx.saved_tensors, ctx.needs_input_grad[:5], upstream)
    return *found, *[None] * len(ctx.loss)


value.register_autograd(_backward, setup_context=_remember)
