"""The linear head's backward pass, in eager mode and as operators for `torch.compile`.

A reduced loss makes its gradients in the forward pass, and scales them afterwards. Unreduced
losses need their upstream gradient first, and so make their logits a second time.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from losskit.torch import _context, _fallback
from losskit.torch._flat import CALL_FIELDS, CALL_SCHEMA, flat, schema_of, unflat
from losskit.torch._head import passes
from losskit.torch._head.call import Head, HeadCall, Operands
from losskit.torch._tensors import wide_dtype

_NOTHING = False, False, False


def logits_of(head: Head, input: Tensor, weight: Tensor, bias: Any) -> Tensor:
    """All of them, for what the chunks cannot serve."""
    layer = (None if t is None else t.to(head.dtype) for t in (input, weight, bias))
    logits = functional.linear(*layer)  # type: ignore[arg-type]
    return logits if head.logit_scale == 1 else logits * head.logit_scale


def unfused(call: HeadCall, operands: Any) -> Tensor:
    if call.shard is not None:
        raise NotImplementedError("a head that is sharded by class needs plain tensors beside it")
    input, weight, bias, labels, sample_weight, *_ = operands
    counts = labels != call.loss.ignored_label
    if sample_weight is not None:
        # A learned weight of 0 still gets its token's loss as a gradient, if there is one.
        is_needed = input.isfinite().all(1) if sample_weight.requires_grad else False
        counts = counts & ((sample_weight != 0) | is_needed)
    # A skipped token's NaN would reach the weight's gradient through the matmul.
    input = torch.where(counts[:, None], input, 0)
    tensors: Any = logits_of(call.head, input, weight, bias), *operands[3:]
    return _fallback.evaluate(call.loss, tensors)


def _is_usual(upstream: Tensor) -> bool:
    """Whether the gradients are plain numbers, with no derivative or batch of their own."""
    is_plain = _context.is_watched() or _context.is_ordinary(upstream)
    return is_plain and not torch.is_grad_enabled() and not _context.is_transformed()


def _unfused_gradients(
    call: HeadCall, operands: Any, wanted: Sequence[bool], upstream: Tensor
) -> Any:
    if call.shard is not None:
        raise NotImplementedError("a head that is sharded by class has only first derivatives")

    def formula(input: Tensor, *others: Any) -> Tensor:
        if _context.is_ordinary(upstream):
            # A `grad_output` of 0 skips NaN. Other tokens stay, since it has a derivative too.
            is_void = (upstream == 0) & ~input.isfinite().all(1)
            input = torch.where(is_void[:, None], 0, input)
        return unfused(call, (input, *others))

    all_wanted = [*wanted, *[False] * (len(operands) - 3)]
    return _fallback.gradients(formula, operands, all_wanted, upstream)[:3]


class FusedHead(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: HeadCall, *tensors: Any) -> Tensor:
        # Checkpointing runs this twice, and means to keep nothing in between.
        is_early = call.loss.reduction != "none" and not _context.saved_tensors_are_managed()
        wanted = ctx.needs_input_grad[1:4] if is_early else _NOTHING
        value, ctx.gradients, ctx.unit = passes.cross_entropy(call, Operands(*tensors), wanted)
        ctx.call = call
        ctx.save_for_backward(*tensors)
        return value

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        call, wanted = ctx.call, ctx.needs_input_grad[1:4]
        gradients, unit, ctx.gradients = ctx.gradients, ctx.unit, None
        if not _is_usual(upstream):
            found = _unfused_gradients(call, ctx.saved_tensors, wanted, upstream)
        elif _context.is_watched() and call.shard is None:
            found = _late_gradients(call, ctx.saved_tensors, wanted, upstream)
        else:
            each = upstream if call.loss.reduction == "none" else None
            if gradients is None:
                operands = Operands(*ctx.saved_tensors)
                _, gradients, unit = passes.cross_entropy(call, operands, wanted, each)
            found = gradients.finish(unit * upstream if each is None else unit)
        return None, *found, None, None, None, None


_TENSORS = ", ".join(
    f"Tensor{'?' * (kind is not Tensor)} {name}" for name, kind in Operands.__annotations__.items()
)
_SETTINGS = f"{schema_of(Head)}, {CALL_SCHEMA}"
_RESULTS = ", ".join(["Tensor"] * 5)
_HEAD_START = len(Operands._fields)
_LOSS_START = _HEAD_START + len(Head._fields)


def _unpacked(arguments: Any) -> tuple[HeadCall, Operands]:
    head, loss = Head(*arguments[_HEAD_START:_LOSS_START]), unflat(*arguments[_LOSS_START:])
    return HeadCall(loss, head), Operands(*arguments[:_HEAD_START])


@torch.library.custom_op(
    "losskit::linear_cross_entropy",
    mutates_args=(),
    schema=f"(bool[] wanted, Tensor? upstream, {_TENSORS}, {_SETTINGS}) -> ({_RESULTS})",
)
def _one_pass(wanted: Sequence[bool], upstream: Tensor | None, *arguments: Any) -> Any:
    """The loss, the gradients' unit, and the three gradients, empty where unwanted."""
    value, gradients, unit = passes.cross_entropy(*_unpacked(arguments), wanted, upstream)
    totals = [None] * 3 if gradients is None else gradients.unrounded()
    return value, unit, *(value.new_empty(0) if total is None else total for total in totals)


@_one_pass.register_fake
def _(wanted: Sequence[bool], _upstream: Tensor | None, *arguments: Any) -> Any:
    call, operands = _unpacked(arguments)
    input, dtype = operands.input, passes.value_dtype(call.head.dtype)
    shapes = [t.shape if want else (0,) for t, want in zip(operands[:3], wanted, strict=True)]
    return (
        input.new_empty(input.shape[:1] if call.loss.reduction == "none" else (), dtype=dtype),
        input.new_empty((), dtype=wide_dtype(input.device)),
        *(input.new_empty(shape, dtype=dtype) for shape in shapes),
    )


def _scaled(totals: Any, scale: Tensor, operands: Any, wanted: Sequence[bool]) -> list[Any]:
    return [
        torch.where(scale == 0, 0, total * scale).to(operand.dtype) if want else None
        for total, operand, want in zip(totals, operands[:3], wanted, strict=True)
    ]


def _late_gradients(call: HeadCall, operands: Any, wanted: Sequence[bool], upstream: Tensor) -> Any:
    each = upstream if call.loss.reduction == "none" else None
    _, unit, *totals = _one_pass(wanted, each, *operands, *call.head, *flat(call.loss))
    return _scaled(totals, unit * upstream if each is None else unit, operands, wanted)


def _remember(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.call, operands = _unpacked(inputs[2:])
    ctx.is_early = any(inputs[0])
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*output[1:], *operands)


def _backward(ctx: Any, upstream: Tensor, *_others: Any) -> tuple[Any, ...]:
    call, wanted, saved = ctx.call, ctx.needs_input_grad[2:5], ctx.saved_tensors
    unit, totals, operands = saved[0], saved[1:4], saved[4:]
    if not _is_usual(upstream):
        found = _unfused_gradients(call, operands, wanted, upstream)
    elif ctx.is_early:
        found = _scaled(totals, unit * upstream, operands, wanted)
    else:
        found = _late_gradients(call, operands, wanted, upstream)
    return None, None, *found, *[None] * (_LOSS_START + CALL_FIELDS - 3)


_one_pass.register_autograd(_backward, setup_context=_remember)


def cross_entropy(call: HeadCall, operands: Operands) -> Tensor:
    wanted = [t is not None and t.requires_grad and torch.is_grad_enabled() for t in operands[:3]]
    if _context.is_watched() and call.shard is None:
        early = [want and call.loss.reduction != "none" for want in wanted]
        return _one_pass(early, None, *operands, *call.head, *flat(call.loss))[0]
    if any(wanted):
        return FusedHead.apply(call, *operands)
    return passes.cross_entropy(call, operands, _NOTHING).value


@torch.library.custom_op(
    "losskit::linear_token_stats",
    mutates_args=(),
    schema=f"({_TENSORS}, {_SETTINGS}) -> (Tensor, Tensor, Tensor)",
)
def statistics(*arguments: Any) -> Any:
    return tuple(passes.statistics(*_unpacked(arguments)))


@statistics.register_fake
def _(*arguments: Any) -> Any:
    call, operands = _unpacked(arguments)
    dtypes = *[passes.value_dtype(call.head.dtype)] * 2, torch.int64
    return tuple(operands.labels.new_empty(operands.labels.shape, dtype=dtype) for dtype in dtypes)
