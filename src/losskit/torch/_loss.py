"""One description of a call, which every route to a result takes."""

import math
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor

# Input, target, weight, parameter and normalizer, of which the last three may be None. The weight
# belongs to samples or elements. The parameter holds class weights, or `pos_weight`.
Tensors: TypeAlias = tuple[Tensor, Tensor, Any, Any, Any]

HALF_TYPES = (torch.bfloat16, torch.float16)


class Loss(NamedTuple):
    """A public function's name, and its arguments other than tensors."""

    name: str
    reduction: str
    ignore_index: int = -100
    label_smoothing: float = 0.0
    z_loss: float = 0.0
    softcap: float | None = None
    delta: float = 1.0
    alpha: float | None = None
    gamma: float = 2.0


def loss_dtype(input: Tensor, target: Tensor) -> torch.dtype:
    return torch.float64 if torch.float64 in (input.dtype, target.dtype) else torch.float32


def wide_dtype(device: torch.device) -> torch.dtype:
    """For what has one number a token. Apple's GPUs have no float64."""
    return torch.float32 if device.type == "mps" else torch.float64


@cache
def rounding_of(dtype: torch.dtype) -> tuple[float, float, float]:
    """The relative and absolute rounding of a kernel's gradient, and the type's largest number."""
    info = torch.finfo(dtype)
    # Kernels work in at least float32, and may flush its subnormals.
    tiny = info.tiny * info.eps if dtype == torch.float16 else info.tiny
    return info.eps + 2 * torch.finfo(torch.promote_types(dtype, torch.float32)).eps, tiny, info.max


def largest_rescaling(dtype: torch.dtype) -> float:
    """A float16 gradient may have underflowed, and scaling it up would not bring it back."""
    return 2.0 if dtype == torch.float16 else math.inf


def class_axis(input: Tensor) -> int:
    return 1 if input.ndim > 1 else 0


def sample_shape(loss: Loss, input: Tensor) -> tuple[int, ...]:
    """The shape of the unreduced losses."""
    shape, axis = tuple(input.shape), class_axis(input)
    return shape[:axis] + shape[axis + 1 :] if loss.name == "cross_entropy" else shape


def mean_is_weighted(loss: Loss) -> bool:
    """Whether a mean divides by the total weight. PyTorch's other losses divide by the count."""
    return loss.name in ("cross_entropy", "mse_loss", "l1_loss")
