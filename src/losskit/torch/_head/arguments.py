"""Check the linear head's arguments, and lay its tokens along one axis."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from losskit import _checks
from losskit._call import Call
from losskit.torch import _context, _rules
from losskit.torch._head.call import Head, Operands

_Layer = tuple[Tensor, Tensor, Any]
_NAMES = "input", "linear_weight", "linear_bias", "target"


def ignored_label(ignore_index: int | None) -> int:
    return -100 if ignore_index is None else ignore_index


def checked_head(
    layer: _Layer, target: Tensor, logit_scale: float, working_memory: int | None, options: Any
) -> Head:
    _rules.check_tensors(_NAMES, (*layer, target), optional=("linear_bias",))
    input, weight, bias = layer
    with _rules.raising():
        if not input.ndim or weight.ndim < 2 or input.shape[-1] != weight.shape[-1]:
            raise ValueError(
                f"input has shape {tuple(input.shape)} and linear_weight {tuple(weight.shape)}, "
                "but they must be (..., width) and (classes, width)"
            )
        if bias is not None and bias.shape != weight.shape[:-1]:
            raise ValueError(
                f"linear_bias has shape {tuple(bias.shape)}, not {tuple(weight.shape[:-1])}"
            )
        if not weight.shape[0]:
            raise ValueError("linear_weight has no classes")
        chunk_tokens = None if options is None else options.batch_chunk_size
        return Head(
            _product_dtype(layer),
            _checks.number("logit_scale", logit_scale, low=-math.inf),
            None if working_memory is None else _checks.count("working_memory", working_memory),
            None if chunk_tokens is None else _checks.count("batch_chunk_size", chunk_tokens),
        )


def _product_dtype(layer: _Layer) -> torch.dtype:
    dtypes, device = [t.dtype for t in layer if t is not None], layer[0].device.type
    if _context.is_autocast(device):
        narrow = torch.get_autocast_dtype(device)
        dtypes = [narrow if d.is_floating_point and d != torch.float64 else d for d in dtypes]
    if any(dtype != dtypes[0] for dtype in dtypes) or not dtypes[0].is_floating_point:
        raise ValueError(
            f"input, linear_weight and linear_bias hold {', '.join(map(str, dtypes))}: "
            "give them one float type, or use torch.autocast"
        )
    return dtypes[0]


def shifted(target: Tensor, shift: int, ignored: int, sample_weight: Any) -> tuple[Tensor, Any]:
    """The label and the sample weight for each position of the input."""
    _rules.check_labels(target)
    labels, shape = target.long(), tuple(target.shape)
    if shift and (not isinstance(shift, int) or shift < 0 or not shape):
        raise ValueError(
            f"shift is {shift}, but must be a count of places along target's last axis"
        )
    places = min(int(shift), shape[-1]) if shift else 0
    if sample_weight is not None:
        if places and sample_weight.shape[-1:] == (shape[-1] - places,):
            sample_weight = functional.pad(sample_weight, (places, 0))
        _checks.broadcast_shape("sample_weight", tuple(sample_weight.shape), shape)
        sample_weight = sample_weight.expand(shape)
    if places:
        # Moving the targets saves a copy of the input.
        labels = functional.pad(labels[..., places:], (0, places), value=ignored)
        if sample_weight is not None:
            sample_weight = functional.pad(sample_weight[..., places:], (0, places))
    return labels, sample_weight


def flattened(
    loss: Call,
    layer: _Layer,
    target: Tensor,
    shift: int,
    sample_weight: Any,
    class_weight: Any,
    normalizer: Any,
) -> Operands:
    input, weight, bias = layer
    names = "sample_weight", "weight"
    _rules.check_tensors(names, (sample_weight, class_weight), optional=names)
    with _rules.raising():
        _rules.check_reduction(loss, normalizer)
        _rules.check_class_weight(class_weight, weight.shape[0])
        if target.shape != input.shape[:-1] or weight.ndim != 2:
            raise ValueError(
                f"target has shape {tuple(target.shape)}, but must have one class index for each "
                f"token of the input, {tuple(input.shape[:-1])}"
            )
        given = (*layer, target, sample_weight, class_weight)
        if len(devices := {str(t.device) for t in given if t is not None}) > 1:
            raise ValueError(
                f"the tensors are on {' and '.join(sorted(devices))}: move them to one"
            )
        labels, sample_weight = shifted(target, shift, loss.ignored_label, sample_weight)
    tokens = labels.numel()
    return Operands(
        input.reshape(tokens, input.shape[-1]),
        weight,
        bias,
        labels.reshape(tokens),
        None if sample_weight is None else sample_weight.reshape(tokens),
        class_weight,
        normalizer,
    )
