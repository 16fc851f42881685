"""Send a call to a kernel, to an operator that compilers can see, or to PyTorch's own."""

from typing import Any

import torch
from torch import Tensor
from torch.overrides import handle_torch_function

from losskit._call import Call
from losskit.torch import _context, _fallback, _operators, _rules
from losskit.torch._autograd import fused_loss, fused_on_device
from losskit.torch._definitions import CROSS_ENTROPY
from losskit.torch._flat import flat, unflat
from losskit.torch._head import sharding
from losskit.torch._kernels import has_kernel, kernel_for
from losskit.torch._tensors import Tensors


def evaluate(call: Call, tensors: Tensors) -> Tensor:
    if _context.is_transformed() or _context.is_exported():
        return _without_kernel(call, tensors)
    if _context.is_watched():
        if has_kernel(tensors):
            return _operators.value(*tensors, *flat(call))
        return _without_kernel(call, tensors)
    if (kernel := kernel_for(call, tensors)) is None:
        return _without_kernel(call, tensors)
    try:
        if torch.is_grad_enabled():
            for tensor in tensors:
                if tensor is not None and tensor.requires_grad:
                    return (fused_on_device if kernel.is_on_device else fused_loss)(
                        kernel, *_savable(tensors) if kernel.reads_inference else tensors
                    )
        return kernel.run(tensors, None)[0]
    except _rules.NeedsFallback:
        return _without_kernel(call, tensors)


def _savable(tensors: Tensors) -> list[Any]:
    return [t.clone() if t is not None and t.is_inference() else t for t in tensors]


def _without_kernel(call: Call, tensors: Tensors) -> Tensor:
    input, target = tensors[:2]
    if any(map(_is_proxy, tensors)):
        return handle_torch_function(recorded_loss, tensors, *tensors, *flat(call))
    if (
        call.definition is CROSS_ENTROPY
        and sharding.is_distributed(input)
        and sharding.is_sharded_on(input, call.axis)
        and not target.is_floating_point()
    ):
        return sharding.cross_entropy(call, tensors)
    if _is_jagged(input) and call.reduction != "none" and not call.definition.has_classes:
        # A ragged length is only a symbol, so the elements are counted without it.
        values: Any = tuple(t.contiguous().values() if _is_jagged(t) else t for t in tensors)
        return evaluate(call, values)
    if not any(map(_is_jagged, tensors)):
        _rules.check(call, tensors)
    value = _fallback.evaluate(call, tensors)
    if _can_read(tensors) and value.isnan().any():
        _rules.refuse_values(call, tensors)
    return value


def _is_jagged(given: object) -> bool:
    return isinstance(given, Tensor) and given.layout == torch.jagged


def _is_proxy(given: Any) -> bool:
    """True of what only acts as a tensor, such as `torch.fx`'s stand-in, which has no shape yet."""
    return not isinstance(given, Tensor) and hasattr(given, "__torch_function__")


def recorded_loss(*arguments: Any) -> Tensor:
    """What `torch.fx` records in the place of a loss."""
    call, tensors = unflat(*arguments[5:]), arguments[:5]
    return evaluate(call._replace(axis=0) if tensors[0].ndim == 1 else call, tensors)


def _can_read(tensors: Tensors) -> bool:
    """Subclasses that handle operators themselves may hold no values, or only some."""
    if _context.is_exported() or not _context.can_read(tensors[0]):
        return False
    plain = Tensor.__torch_dispatch__
    return all(
        t is None or (type(t).__torch_dispatch__ is plain and not t.is_nested) for t in tensors
    )
