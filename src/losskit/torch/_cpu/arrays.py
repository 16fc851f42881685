"""Hand CPU tensors to the NumPy front end, for its results or for its words on bad values."""

from typing import Any

import torch
from torch import Tensor

from losskit._call import Call
from losskit._definition.options import ARRAY
from losskit._numpy import classwise, pointwise
from losskit._types import Array, Form
from losskit.torch import _context
from losskit.torch._tensors import Tensors


def are_like_arrays(first: Tensor, *others: Tensor | None) -> bool:
    """Whether the NumPy functions can read these, and give results of the first one's type."""
    if _context.is_exported() or not _context.can_read(first):
        return False
    are_plain = all(t is None or (t.is_cpu and _context.is_ordinary(t)) for t in (first, *others))
    return are_plain and first.dtype in (torch.float16, torch.float32, torch.float64)


def as_numpy(tensor: Tensor) -> Array:
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


def evaluate_as_numpy(call: Call, form: Form, tensors: Tensors) -> Any:
    input, target, weight, parameter, normalizer = (
        t if t is None else as_numpy(t) for t in tensors
    )
    loss: Any = call.definition
    keywords = {"axis": call.axis, "ignore_index": call.ignore_index}
    keywords = {name: value for name, value in keywords.items() if name in loss.keywords}
    for keyword, value in zip(loss.options, call.options, strict=True):
        keywords[keyword.name] = parameter if value == ARRAY else value  # type: ignore[assignment]
    normalizer = None if normalizer is None else normalizer.item()
    evaluate = (classwise if loss.has_classes else pointwise).evaluate
    return evaluate(loss, form, input, target, weight, call.reduction, normalizer, None, keywords)
