"""Whether a kernel may take a call. Kernels use raw addresses, which no tracer or transform sees.

PyTorch has no public names for most of this, so its private ones are kept together here.
"""

import warnings
from functools import cache
from typing import Any

import torch
from torch import _C, Tensor
from torch.autograd import forward_ad
from torch.torch_version import TorchVersion

_Key = _C.DispatchKey
_PRE_DISPATCH = _Key.PreDispatch


def is_transformed() -> bool:
    """Whether `torch.func` or forward-mode differentiation is at work."""
    return _C._are_functorch_transforms_active() or forward_ad._current_level >= 0


def is_exported() -> bool:
    """Whether a program is being recorded, to run where losskit may be absent."""
    return _is_exporting() or torch.jit.is_tracing()


@torch.compiler.assume_constant_result
def _is_exporting() -> bool:
    # Run rather than traced, since PyTorch 2.11 traces `is_exporting()` as always true.
    return torch.compiler.is_exporting()


def is_autocast(device: str) -> bool:
    return _has_autocast(device) and torch.is_autocast_enabled(device)


@torch.compiler.assume_constant_result
def _has_autocast(device: str) -> bool:
    return torch.amp.is_autocast_available(device)


def is_watched() -> bool:
    """Whether a compiler or a dispatch mode has to see each operator."""
    return (
        torch.compiler.is_compiling()
        or _C._len_torch_dispatch_stack() > 0
        or _C._dispatch_tls_is_dispatch_key_included(_PRE_DISPATCH)
    )


def saved_tensors_are_managed() -> bool:
    """Whether something, such as checkpointing, drops or moves what a forward pass keeps."""
    return _C._autograd._top_saved_tensors_default_hooks(False) is not None


def kind_of(tensor: Any) -> Any:
    """All that a kernel depends on, or None unless `tensor` is ordinary memory of a CPU or CUDA."""
    if (
        type(tensor) in PLAIN_TYPES
        and (keys := _C._dispatch_keys(tensor).raw_repr()) in _plain_keys()
    ):
        return keys, tensor.dtype, tensor.shape, tensor.stride(), tensor.get_device()
    return None


PLAIN_TYPES = (Tensor, torch.nn.Parameter)


def is_ordinary(tensor: Tensor) -> bool:
    """Whether `tensor` is ordinary memory, on any device."""
    if tensor.is_cpu or tensor.is_cuda:
        return kind_of(tensor) is not None
    is_wrapped = _C._functorch.is_legacy_batchedtensor(tensor) or tensor.is_meta
    return type(tensor) in PLAIN_TYPES and tensor.layout == torch.strided and not is_wrapped


def looks_ordinary(tensor: Tensor) -> bool:
    """As far as `torch.compile` can tell, whether a kernel can read `tensor`."""
    return (
        type(tensor) in PLAIN_TYPES
        and tensor.layout == torch.strided
        and backend_of(tensor) is not None
    )


def backend_of(tensor: Tensor) -> str | None:
    """Whose kernels serve this tensor's device."""
    if tensor.is_cpu:
        return "numba"
    return "triton" if tensor.is_cuda and _triton_works(tensor.device.index) else None


def is_capturing(tensor: Tensor) -> bool:
    return tensor.is_cuda and torch.cuda.is_current_stream_capturing()


def can_read(tensor: Tensor) -> bool:
    """Whether looking at values costs no wait for a device, and no break in a traced graph."""
    return not (is_watched() or is_transformed()) and backend_of(tensor) == "numba"


@torch.compiler.assume_constant_result
def _triton_works(device: int) -> bool:
    return _probe(device)


@cache
def _probe(device: int) -> bool:
    if torch.version.hip or torch.cuda.get_device_capability(device) < (8, 0):
        return False
    try:
        import triton

        if TorchVersion(triton.__version__) < "3.6":
            return False
        # This builds Triton's launcher, which needs a C compiler, Python's headers and libcuda.
        triton.runtime.driver.active.get_current_target()
    except ModuleNotFoundError:
        return False
    except Exception as error:
        message = f"Triton does not work here, so losskit uses PyTorch's operators: {error!r}"
        warnings.warn(message, stacklevel=1)
        return False
    return True


@cache
def _plain_keys() -> frozenset[int]:
    """Any other key marks a tensor as sparse, nested, batched, lazily negated or the like."""
    found = []
    for device in ("CPU", "CUDA"):
        inference = _C.DispatchKeySet(getattr(_Key, device)).add(getattr(_Key, f"Autocast{device}"))
        found += [
            inference,
            inference.add(_Key.ADInplaceOrView).add(getattr(_Key, f"Autograd{device}")),
        ]
    return frozenset(keys.raw_repr() for keys in found)
