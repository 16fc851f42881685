"""The private names of PyTorch that deferred logits need. Without them a model keeps its loss."""

from losskit.torch import _context
from losskit.torch._private import probe

(
    make_wrapper_subclass,
    without_subclasses,
    COMPOSITE,
    TO_COPY,
    return_and_correct_aliasing,
    tree_map_only,
    *_operator_methods,
) = probe(
    "torch:Tensor._make_wrapper_subclass",
    "torch:_C.DisableTorchFunctionSubclass",
    "torch:_C.DispatchKey.CompositeImplicitAutograd",
    "torch:ops.aten._to_copy.default",
    "torch.utils._python_dispatch:return_and_correct_aliasing",
    "torch.utils._pytree:tree_map_only",
    "torch:ops.aten.clone.default.has_kernel_for_dispatch_key",
    "torch:ops.aten.clone.default.decompose",
)
CAN_DEFER = make_wrapper_subclass is not None and not _context.IS_BLIND
