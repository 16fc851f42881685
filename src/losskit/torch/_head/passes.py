"""One pass over the tokens: three products if it makes gradients, and one if it does not."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from losskit.torch._head import rows
from losskit.torch._head.call import HeadCall, Operands
from losskit.torch._head.chunks import Chunks
from losskit.torch._head.gradients import Gradients
from losskit.torch._head.weights import balanced, power_of_two_above, token_weights

# float16 gradients of logits are lifted to about this size, far from both ends of its range.
_FLOAT16_GRADIENT = 2.0**10
# Other types need no loss scale while the largest weight is within this factor of 1.
_ORDINARY_WEIGHT = 2.0**30


class Result(NamedTuple):
    value: Tensor
    gradients: Any
    # The gradients still have to be multiplied by this.
    unit: Tensor


@torch.compiler.disable
def cross_entropy(
    call: HeadCall, operands: Operands, wanted: Sequence[bool], upstream: Tensor | None = None
) -> Result:
    """The loss, and the wanted gradients of its sum. `upstream` weighs unreduced losses."""
    loss, head, _ = call
    labels = operands.labels
    weights, is_empty = token_weights(loss, _classes(call, operands), *operands[3:])
    if upstream is not None:
        weights = torch.where(weights == 0, 0, weights * upstream)
    weights, class_weight = balanced(loss, labels, weights, operands.class_weight)
    unit = _unit(head.dtype, weights)
    weights, losses = weights / unit, torch.zeros_like(weights)

    with torch.autocast(labels.device.type, enabled=False):
        kernel = rows.kernel_for("loss", call, operands.linear_weight, class_weight)
        chunks = Chunks(call, operands[:3], weights != 0, kernel is not None)
        gradients = Gradients(call, operands, chunks, wanted) if any(wanted) else None
        for chunk in chunks:
            targets = labels[chunk.tokens].contiguous(), weights[chunk.tokens], class_weight
            losses[chunk.tokens], label_gradients = rows.cross_entropy(
                kernel, call, chunk.logits, targets, gradients is not None
            )
            if gradients is not None:
                gradients.add(chunk, targets[0], label_gradients)

    value = unit * (losses if loss.reduction == "none" else losses.sum())
    if is_empty is not None:
        value = torch.where(is_empty, math.nan, value)
    return Result(value.to(value_dtype(head.dtype)), gradients, unit * head.logit_scale)


@torch.compiler.disable
def statistics(call: HeadCall, operands: Operands) -> list[Tensor]:
    """Log-probabilities, entropies and top classes. Ignored tokens have 0, 0 and -1."""
    labels, dtype = operands.labels, value_dtype(call.head.dtype)
    weights, _ = token_weights(call.loss, _classes(call, operands), *operands[3:])
    results = [labels.new_empty(len(labels), dtype=kind) for kind in (dtype, dtype, torch.int64)]
    with torch.autocast(labels.device.type, enabled=False):
        kernel = rows.kernel_for("statistics", call, operands.linear_weight, None)
        for chunk in Chunks(call, operands[:3], weights != 0, kernel is not None):
            own_labels = labels[chunk.tokens].contiguous()
            parts = rows.statistics(kernel, call, chunk.logits, own_labels)
            # A token with no top class, as when all its logits are NaN, predicts nothing.
            parts[2] = parts[2].nan_to_num(-1, -1)
            for result, part in zip(results, parts, strict=True):
                result[chunk.tokens] = part.to(result.dtype)
    # A CUDA graph has kept the ignored tokens.
    return [torch.where(weights != 0, *pair) for pair in zip(results, (0, 0, -1), strict=True)]


def value_dtype(dtype: torch.dtype) -> torch.dtype:
    return torch.promote_types(dtype, torch.float32)


def _classes(call: HeadCall, operands: Operands) -> int:
    return len(operands.linear_weight) if call.shard is None else call.shard.all_classes


def _unit(dtype: torch.dtype, weights: Tensor) -> Tensor:
    """The inverse of a loss scale that keeps the logits' gradient within the range of `dtype`."""
    if not len(weights):
        return weights.new_ones(())
    largest = weights.abs().max()
    if dtype == torch.float16:
        return power_of_two_above(largest / _FLOAT16_GRADIENT)
    if weights.is_cpu and 1 / _ORDINARY_WEIGHT < largest.item() < _ORDINARY_WEIGHT:
        # This spares `scaled` a pass over each gradient.
        return weights.new_ones(())
    return power_of_two_above(largest)
