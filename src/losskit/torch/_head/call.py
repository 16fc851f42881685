"""One description of a call of the linear head."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from losskit._call import Call


class Head(NamedTuple):
    """What a call says besides its loss and its tensors."""

    # The type in which products are taken: autocast's, or the input's.
    dtype: torch.dtype
    logit_scale: float
    working_memory: int | None
    chunk_tokens: int | None


class Operands(NamedTuple):
    """Tokens lie along one axis. Gradients exist for the first three. Most may be None."""

    input: Tensor
    linear_weight: Tensor
    linear_bias: Any
    labels: Tensor
    sample_weight: Any
    class_weight: Any
    normalizer: Any


class Shard(NamedTuple):
    """This process's part of the classes, when a group of them shares a vocabulary."""

    group: Any
    first_class: int
    all_classes: int
    widest: int


class HeadCall(NamedTuple):
    loss: Call
    head: Head
    shard: Shard | None = None
