"""What a kernel stores when it writes a saved gradient again."""

import math
from functools import cache
from typing import Any

import torch

from losskit._expr.extras import is_finite
from losskit._expr.graph import Level, leaf
from losskit._expr.program import Program
from losskit._gpu.pointwise import pointwise_function
from losskit.ops import where
from losskit.torch._cpu.screens import disagrees
from losskit.torch._tensors import largest_rescaling, rounding_of


@cache
def revision_function(dtype: torch.dtype) -> Any:
    """The recomputed gradient, or the saved one rescaled where the inputs have changed since."""
    names = "prediction", "target", "parameter"
    recomputed, saved, ratio = (leaf("input", name, Level.SAMPLE) for name in names)
    rescaled = where(abs(ratio) > largest_rescaling(dtype), math.nan, saved * ratio)
    has_changed = disagrees(recomputed, saved, ratio, *rounding_of(dtype))
    is_comparable = (ratio != 0) & is_finite(ratio)
    return pointwise_function(Program([where(has_changed & is_comparable, rescaled, recomputed)]))
