"""How much each token counts."""

from typing import Any

import torch
from torch import Tensor

from losskit import _checks
from losskit._arrays import mean
from losskit._call import Call, checked_divisor
from losskit._definition.options import ARRAY
from losskit.torch import _context, _rules
from losskit.torch._flat import flat, unflat
from losskit.torch._layout import beside
from losskit.torch._namespace import TORCH
from losskit.torch._tensors import wide_dtype


def counted(labels: Tensor, sample_weight: Any, ignore_index: int) -> Tensor:
    """Each token's sample weight, or 0 if it is ignored."""
    counts, dtype = labels != ignore_index, wide_dtype(labels.device)
    if sample_weight is None:
        return counts.to(dtype)
    return torch.where(counts, sample_weight.to(dtype), 0)


def weighing(loss: Call, class_weight: Tensor | None) -> Call:
    """The same cross-entropy, with or without class weights."""
    return loss.with_option("class_weight", None if class_weight is None else ARRAY)


def balanced(
    loss: Call, labels: Tensor | None, weights: Tensor, class_weight: Any
) -> tuple[Tensor, Any]:
    """Sample and class weights that give the same losses, with the class weights' size moved out.

    Kernels multiply by class weights in float32, where tiny or huge ones would leave its range,
    and by sample weights in float64. `labels` is None for soft targets.
    """
    if class_weight is None:
        return weights, None
    class_weight = class_weight.to(weights.dtype)
    if labels is not None and not loss.option("label_smoothing"):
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


def total_weight(loss: Call, labels: Tensor, sample_weight: Any, class_weight: Any) -> Tensor:
    """What a mean divides by."""
    return _total_count(labels, for_a_mean(sample_weight), class_weight, *flat(loss))


@torch.compiler.allow_in_graph
def _total_count(labels: Tensor, sample_weight: Any, class_weight: Any, *loss: Any) -> Tensor:
    # Without class weights, every class counts alike.
    shape = *labels.shape, 1 if class_weight is None else len(class_weight)
    call = unflat(*loss)._replace(axis=-1)
    return mean.total_count(TORCH, call, shape, labels, sample_weight, class_weight)


def for_a_mean(weight: Any) -> Any:
    """Refuse weights that are negative or infinite. On a GPU they give NaN, to avoid a sync."""
    if weight is None:
        return None
    if _context.can_read(weight):
        _rules.refuse_weights_of_a_mean(weight)
        return weight
    return mean.within(TORCH, weight)


def token_weights(
    loss: Call, classes: int, labels: Tensor, sample_weight: Any, class_weight: Any, normalizer: Any
) -> tuple[Tensor, Tensor | None]:
    """What multiplies each token's loss, and for a mean whether that is over nothing."""
    weights = counted(labels, sample_weight, loss.ignored_label)
    if _context.can_read(labels):
        _rules.refuse_bad_labels(labels * (weights != 0), classes, loss.ignored_label)
    if loss.reduction != "mean":
        return weights, None

    if normalizer is None:
        divisor = total_weight(loss, labels, sample_weight, class_weight)
    else:
        normalizer = normalizer if _context.can_read(normalizer) else for_a_mean(normalizer)
        divisor = beside(weights, normalizer).reshape(()).to(weights.dtype)
    if _context.can_read(labels) and normalizer is not None:
        with _rules.raising():
            given = _checks.number("normalizer", normalizer.item())
            sizes = None if sample_weight is None else sample_weight.abs()
            checked_divisor(
                0 if given else total_weight(loss, labels, sizes, class_weight).item(), given
            )
    scale, is_empty = mean.inverse(TORCH, divisor)
    return weights * scale, is_empty
