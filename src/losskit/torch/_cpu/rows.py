"""Run a row program on a contiguous chunk of logits, in place."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from losskit._call import Call
from losskit._cpu import launch
from losskit._expr.program import Bound
from losskit._rows.program import RowProgram
from losskit.torch._cpu.memory import stand_in
from losskit.torch._cpu.teams import team_for
from losskit.torch._definitions import precision_of

# float32 holds class numbers up to this.
_MOST_FLOAT32_CLASSES = 2**24


def run(
    bound: Bound[RowProgram],
    call: Call,
    logits: Tensor,
    targets: tuple[Tensor, Any, Any],
    outputs: tuple[Tensor, Tensor | None],
    place: tuple[int, int, int] | None,
) -> None:
    """`outputs` are the reports and the gradient. `place` is as `Shard` in `_cpu/classwise`."""
    (tokens, classes), (labels, weights, class_weight) = logits.shape, targets
    precision = precision_of(call, logits.dtype, labels.dtype)
    if (classes if place is None else place[1]) > _MOST_FLOAT32_CLASSES:
        precision = np.float64
    if class_weight is not None:
        dtype = torch.float32 if precision is np.float32 else torch.float64
        class_weight = class_weight.to(dtype).contiguous()
    tensors = logits, labels, None, weights, class_weight, *outputs
    arrays = tuple(None if t is None else stand_in(t.dtype, t.shape) for t in tensors)
    job = bound, precision, (tokens, classes, 1), arrays
    prepared = launch.prepare_classwise(*job, call.ignore_index, team_for, place)
    prepared(1.0, 1.0, *(None if t is None else t.data_ptr() for t in tensors))
