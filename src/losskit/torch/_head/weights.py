"""How much each token counts."""

import math
from typing import Any

import torch
from torch import Tensor

from losskit import _checks
from losskit._numpy.weights import divisor_of_mean
from losskit.torch import _context, _rules
from losskit.torch._layout import beside
from losskit.torch._loss import Loss, wide_dtype


def counted(labels: Tensor, sample_weight: Any, ignore_index: int) -> Tensor:
    """Each token's sample weight, or 0 if it is ignored."""
    counts, dtype = labels != ignore_index, wide_dtype(labels.device)
    if sample_weight is None:
        return counts.to(dtype)
    return torch.where(counts, sample_weight.to(dtype), 0)


def with_class_weights(weights: Tensor, labels: Tensor, class_weight: Any) -> Tensor:
    """Each token's part in a mean's divisor."""
    if class_weight is None:
        return weights
    return weights * class_weight[labels.clamp(0, len(class_weight) - 1)]


def balanced(
    loss: Loss, labels: Tensor | None, weights: Tensor, class_weight: Any
) -> tuple[Tensor, Any]:
    """Sample and class weights that give the same losses, with the class weights' size moved out.

    Kernels multiply by class weights in float32, where tiny or huge ones would leave its range,
    and by sample weights in float64. `labels` is None for soft targets.
    """
    if class_weight is None:
        return weights, None
    class_weight = class_weight.to(weights.dtype)
    if labels is not None and not loss.label_smoothing:
        known = labels.long().clamp(0, len(class_weight) - 1)
        # A label that is no class keeps its weight, so that it is still refused.
        return weights * torch.where(
            (labels == known) & (weights != 0), class_weight[known], 1
        ), None
    unit = power_of_two_above(class_weight.abs().max())
    return weights * unit, class_weight / unit


def power_of_two_above(size: Tensor) -> Tensor:
    """Or 1 where there is none."""
    power = torch.exp2(size.log2().ceil())
    return torch.where(power.isfinite() & (power > 0), power, 1)


def total_weight(
    labels: Tensor, sample_weight: Any, class_weight: Any, ignore_index: int
) -> Tensor:
    """What a mean divides by."""
    weights = counted(labels, for_a_mean(sample_weight), ignore_index)
    return with_class_weights(weights, labels, class_weight).sum()


def for_a_mean(weight: Any) -> Any:
    """Refuse weights that are negative or infinite. Where that needs a wait, they turn NaN."""
    if weight is None:
        return None
    if _context.can_read(weight):
        _rules.refuse_weights_of_a_mean(weight)
        return weight
    return torch.where((weight >= 0) & (weight < math.inf), weight, math.nan)


def token_weights(
    loss: Loss, classes: int, labels: Tensor, sample_weight: Any, class_weight: Any, normalizer: Any
) -> tuple[Tensor, Tensor | None]:
    """What multiplies each token's loss, and for a mean whether that is over nothing."""
    weights = counted(labels, sample_weight, loss.ignore_index)
    if _context.can_read(labels):
        _rules.refuse_bad_labels(labels * (weights != 0), classes, loss.ignore_index)
    if loss.reduction != "mean":
        return weights, None

    if normalizer is None:
        divisor = total_weight(labels, sample_weight, class_weight, loss.ignore_index)
    else:
        normalizer = normalizer if _context.can_read(normalizer) else for_a_mean(normalizer)
        divisor = beside(weights, normalizer).reshape(()).to(weights.dtype)
    if _context.can_read(labels) and normalizer is not None:
        with _rules.raising():
            given = _checks.number("normalizer", normalizer.item())
            divisor_of_mean(
                with_class_weights(weights, labels, class_weight).sum().abs().item(), given
            )
    is_empty = divisor == 0
    return weights * torch.where(is_empty, 0, 1 / divisor), is_empty
