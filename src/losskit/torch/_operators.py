"""The kernels as operators, for `torch.compile` and dispatch modes, and their derivatives."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from losskit._call import Call
from losskit.torch import _context, _fallback
from losskit.torch._flat import CALL_FIELDS, CALL_SCHEMA, flat, unflat
from losskit.torch._kernels import gradient_of_input, new_value, value_of
from losskit.torch._tensors import Tensors

_TENSORS = "Tensor input, Tensor target, Tensor? weight, Tensor? parameter, Tensor? normalizer"
_ARGUMENTS = f"{_TENSORS}, {CALL_SCHEMA}"


def _unpacked(arguments: Any) -> tuple[Call, Tensors]:
    return unflat(*arguments[5:]), tuple(arguments[:5])


@torch.library.custom_op("losskit::loss", mutates_args=(), schema=f"({_ARGUMENTS}) -> Tensor")
def value(*arguments: Any) -> Tensor:
    return value_of(*_unpacked(arguments))


@value.register_fake
def _(*arguments: Any) -> Tensor:
    call, (input, target, *_) = _unpacked(arguments)
    return new_value(call, input, target)


@torch.library.custom_op(
    "losskit::gradient", mutates_args=(), schema=f"(Tensor upstream, {_ARGUMENTS}) -> Tensor"
)
def gradient(upstream: Tensor, *arguments: Any) -> Tensor:
    """Has no derivative of its own: `gradients` takes that from the fallback."""
    return gradient_of_input(*_unpacked(arguments), upstream)


@gradient.register_fake
def _(_upstream: Tensor, input: Tensor, *_arguments: Any) -> Tensor:
    return torch.empty_like(input)


def gradients(
    call: Call, tensors: Tensors, wanted: Sequence[bool], upstream: Tensor
) -> list[Tensor | None]:
    """The input's gradient comes from a kernel, and any other from the fallback."""

    def formula(*given: Any) -> Tensor:
        return _fallback.evaluate(call, given)

    is_watched = _context.is_watched()
    is_plain = is_watched or all(t is None or _context.kind_of(t) for t in (*tensors, upstream))
    if _context.is_transformed() or not is_plain or not wanted[0]:
        return _fallback.gradients(formula, tensors, wanted, upstream)

    with torch.no_grad():
        if is_watched:
            exact = gradient(upstream, *tensors, *flat(call))
        else:
            exact = gradient_of_input(call, tensors, upstream)
    wanted = torch.is_grad_enabled(), *wanted[1:]
    if not any(wanted):
        return [exact, None, None, None, None]
    formula_gradient, *others = _fallback.gradients(formula, tensors, wanted, upstream)
    return [
        exact if formula_gradient is None else _WithDerivativesOf.apply(exact, formula_gradient),
        *others,
    ]


class _WithDerivativesOf(torch.autograd.Function):
    """A kernel's values, with a formula's derivatives."""

    @staticmethod
    def forward(ctx: Any, exact: Tensor, _formula: Tensor) -> Tensor:
        return exact.detach()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[None, Tensor]:
        return None, upstream


def _remember(ctx: Any, inputs: Any, output: Tensor) -> None:
    ctx.call, tensors = _unpacked(inputs)
    ctx.save_for_backward(*tensors)


def _backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
    found = gradients(ctx.call, ctx.saved_tensors, ctx.needs_input_grad[:5], upstream)
    return *found, *[None] * CALL_FIELDS


value.register_autograd(_backward, setup_context=_remember)
