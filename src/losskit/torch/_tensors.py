"""The tensors of a call, and their types."""

import math
from functools import cache
from typing import Any, TypeAlias

import torch
from torch import Tensor

# Input, target, weight, parameter and normalizer, of which the last three may be None. The weight
# belongs to samples or elements. The parameter holds class weights, or the option that is an array.
Tensors: TypeAlias = tuple[Tensor, Tensor, Any, Any, Any]

HALF_TYPES = (torch.bfloat16, torch.float16)


def loss_dtype(input: Tensor, target: Tensor) -> torch.dtype:
    are_whole = not (input.is_floating_point() or target.is_floating_point())
    if are_whole or torch.float64 in (input.dtype, target.dtype):
        return wide_dtype(input.device)
    return torch.float32


def epsilon_of(dtype: torch.dtype) -> float:
    """0 for whole numbers."""
    return torch.finfo(dtype).eps if dtype.is_floating_point else 0.0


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
