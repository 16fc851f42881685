"""The linear head's public functions."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, distributed

from losskit._arrays import mean
from losskit.torch import _arguments, _context, _rules
from losskit.torch._flat import flat
from losskit.torch._head import autograd, passes, rows, sharding
from losskit.torch._head.arguments import checked_head, flattened, ignored_label, shifted
from losskit.torch._head.call import HeadCall, Operands
from losskit.torch._head.weights import balanced, counted, total_weight, weighing
from losskit.torch._namespace import TORCH
from losskit.torch._routes import evaluate


class TokenStats(NamedTuple):
    log_probability: Tensor
    entropy: Tensor
    prediction: Tensor


def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    options: Any = None,
    z_loss: float = 0.0,
    softcap: float | None = None,
    logit_scale: float = 1.0,
    shift: int = False,
    sample_weight: Tensor | None = None,
    normalizer: float | Tensor | None = None,
    working_memory: int | None = None,
) -> Tensor:
    """`cross_entropy` of `logit_scale * linear(input, linear_weight, linear_bias)`, in chunks.

    `input` is (..., width) and `target` is (...). With `shift`, each position predicts the next
    target along the last axis. `working_memory` bounds the bytes that the chunks take. Of PyTorch's
    `options`, only `batch_chunk_size` has an effect.
    """
    reduction = _arguments.reduction_of(None, None, reduction)
    loss = _arguments.class_call(
        reduction, ignored_label(ignore_index), weight, label_smoothing, z_loss, softcap
    )
    layer, normalizer = (input, linear_weight, linear_bias), _arguments.as_normalizer(normalizer)
    head = checked_head(layer, target, logit_scale, working_memory, options)
    if linear_weight.ndim > 2 or target.is_floating_point():
        return _without_chunks(
            HeadCall(loss, head), layer, target, shift, sample_weight, weight, normalizer
        )

    operands = flattened(loss, layer, target, shift, sample_weight, weight, normalizer)
    call, operands = sharding.localized(HeadCall(loss, head), operands)
    try:
        if not _has_chunks(operands) or (weight is not None and weight.requires_grad):
            value = autograd.unfused(call, operands)
        elif any(t is not None and t.requires_grad for t in (sample_weight, normalizer)):
            value = _with_learned_weights(call, operands)
        else:
            value = autograd.cross_entropy(call, operands)
    except _rules.ClassIndexError:
        # Name the place in the caller's shape, and not among the flattened tokens.
        _rules.refuse_bad_labels(target, len(linear_weight), loss.ignored_label)
        raise
    return _shaped(value, target, shift) if reduction == "none" else value


def linear_token_stats(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    ignore_index: int | None = None,
    softcap: float | None = None,
    logit_scale: float = 1.0,
    shift: int = False,
    working_memory: int | None = None,
) -> TokenStats:
    """Each target's log-probability, and each token's entropy and top class, with no gradient.

    The arguments are those of `linear_cross_entropy`. An ignored token gets 0, 0 and -1.
    """
    loss = _arguments.class_call("none", ignored_label(ignore_index), None, 0.0, 0.0, softcap)
    layer = input, linear_weight, linear_bias
    head = checked_head(layer, target, logit_scale, working_memory, None)
    with torch.no_grad():
        operands = flattened(loss, layer, target, shift, None, None, None)
        call, operands = sharding.localized(HeadCall(loss, head), operands)
        if call.shard is not None:
            stats = passes.statistics(call, operands)
        elif _has_chunks(operands):
            stats = autograd.statistics(*operands, *head, *flat(loss))
        else:
            labels, logits = operands.labels, autograd.logits_of(head, *operands[:3])
            counts = labels != loss.ignored_label
            found = rows.fallback_statistics(loss, logits, labels * counts)
            stats = [torch.where(counts, *pair) for pair in zip(found, (0, 0, -1), strict=True)]
    return TokenStats(*(_shaped(values, target, shift) for values in stats))


def global_normalizer(
    target: Tensor,
    *,
    weight: Tensor | None = None,
    ignore_index: int | None = None,
    shift: int = False,
    sample_weight: Tensor | None = None,
    group: Any = None,
) -> Tensor:
    """The `normalizer` with which data-parallel ranks' averaged gradients are the global mean's.

    That is the total weight of all ranks' targets, over the number of ranks. Every rank of `group`
    has to call it, even one with no tokens.
    """
    ignored = ignored_label(ignore_index)
    loss = _arguments.class_call("mean", ignored, weight, 0.0, 0.0, None)
    with _rules.raising():
        _rules.check_tensors(["target"], [target], optional=())
        labels, sample_weight = shifted(target, shift, ignored, sample_weight)
    total = total_weight(loss, labels, sample_weight, weight).detach()
    if not (distributed.is_available() and distributed.is_initialized()):
        return total
    distributed.all_reduce(total, group=group)
    return total / distributed.get_world_size(group)


def _has_chunks(operands: Operands) -> bool:
    if _context.is_transformed() or _context.is_exported():
        return False
    if _context.is_watched():
        return all(t is None or _context.looks_ordinary(t) for t in operands)
    return all(t is None or _context.is_ordinary(t) for t in operands)


def _shaped(values: Tensor, target: Tensor, shift: int) -> Tensor:
    values = values.reshape(target.shape)
    return values[..., :-shift].contiguous() if shift else values


def _with_learned_weights(call: HeadCall, operands: Operands) -> Tensor:
    """Their gradients need each token's loss, so the weighing is left to autograd."""
    _, _, _, labels, sample_weight, class_weight, normalizer = operands
    if sample_weight is not None:
        # A token of weight 0 has a gradient for that weight, unless it cannot be evaluated.
        is_void = (sample_weight == 0) & ~operands.input.isfinite().all(1)
        labels = torch.where(is_void, call.loss.ignored_label, labels)
    weights = counted(labels, sample_weight, call.loss.ignored_label)
    sizes, balanced_weight = balanced(call.loss, labels, torch.ones_like(weights), class_weight)
    labels = torch.where(sizes == 0, call.loss.ignored_label, labels)
    losses = autograd.cross_entropy(
        call._replace(loss=weighing(call.loss, balanced_weight)._replace(reduction="none")),
        Operands(*operands[:3], labels, None, balanced_weight, None),
    )
    weighted = losses * (weights * sizes)
    if call.loss.reduction != "mean":
        return (weighted if call.loss.reduction == "none" else weighted.sum()).to(losses.dtype)
    if normalizer is None:
        normalizer = total_weight(call.loss, labels, sample_weight, class_weight)
    scale, is_empty = mean.inverse(TORCH, normalizer.reshape(()))
    return mean.unless_empty(TORCH, weighted.sum() * scale, is_empty).to(losses.dtype)


def _without_chunks(
    call: HeadCall, layer: Any, target: Tensor, shift: int, *weights: Any
) -> Tensor:
    """PyTorch's rarer forms: soft targets, which are as large as logits, and maps of classes."""
    input, weight, bias = layer
    if shift:
        raise _rules.InputError("shift needs class indices, and a linear_weight with two axes")
    bias = None if bias is None else bias.flatten()
    logits = autograd.logits_of(call.head, input, weight.flatten(0, -2), bias)
    if weight.ndim > 2:
        logits = logits.unflatten(-1, weight.shape[:-1])
    elif logits.ndim > 2 and target.shape == logits.shape:
        logits, target = logits.movedim(-1, 1), target.movedim(-1, 1)
    return evaluate(call.loss._replace(axis=min(logits.ndim - 1, 1)), (logits, target, *weights))  # type: ignore[arg-type]
