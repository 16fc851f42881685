"""Whether a kernel may take a call. Kernels use raw addresses, which no tracer or transform sees.

PyTorch has no public names for most of this. Where a private one is gone, the answer is the
cautious one.
"""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.torch_version import TorchVersion

from losskit.torch._private import probe

_has_transforms, _count_modes, _is_key_included, _PRE_DISPATCH, _keys_of, _KeySet, *_others = probe(
    "torch:_C._are_functorch_transforms_active",
    "torch:_C._len_torch_dispatch_stack",
    "torch:_C._dispatch_tls_is_dispatch_key_included",
    "torch:_C.DispatchKey.PreDispatch",
    "torch:_C._dispatch_keys",
    "torch:_C.DispatchKeySet",
    "torch:_C.DispatchKeySet.add",
    "torch:_C.DispatchKeySet.raw_repr",
    "torch.autograd.forward_ad:_current_level",
    "torch:_C.DispatchKey.ADInplaceOrView",
    *(
        f"torch:_C.DispatchKey.{layer}{device}"
        for device in ("CPU", "CUDA")
        for layer in ("", "Autocast", "Autograd")
    ),
)
# Without all of those, no call is known to be safe for a kernel.
IS_BLIND = _has_transforms is None
(_saved_tensors_hooks,) = probe("torch:_C._autograd._top_saved_tensors_default_hooks")
(_is_batched,) = probe("torch:_C._functorch.is_legacy_batchedtensor")
# `torch.jit` is deprecated. Once this goes, nothing can trace.
_is_tracing = getattr(getattr(torch, "jit", None), "is_tracing", bool)


def is_transformed() -> bool:
    """Whether `torch.func` or forward-mode differentiation may be at work."""
    return IS_BLIND or _has_transforms() or forward_ad._current_level >= 0


def is_exported() -> bool:
    """Whether a program is being recorded, to run where losskit may be absent."""
    return _is_exporting() or _is_tracing()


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
        IS_BLIND
        or torch.compiler.is_compiling()
        or _count_modes() > 0
        or _is_key_included(_PRE_DISPATCH)
    )


def saved_tensors_are_managed() -> bool:
    """Whether something, such as checkpointing, may drop or move what a forward pass keeps."""
    return _saved_tensors_hooks is None or _saved_tensors_hooks(False) is not None


@contextmanager
def own_autograd() -> Iterator[None]:
    """Record a graph apart from the caller's, even inside an operator or a checkpoint."""
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda saved: saved),
    ):
        yield


def kind_of(tensor: Any) -> Any:
    """All that a kernel depends on, or None unless `tensor` is ordinary memory of a CPU or CUDA."""
    if type(tensor) in _READABLE_TYPES and (keys := _keys_of(tensor).raw_repr()) in _PLAIN_KEYS:
        return keys, tensor.dtype, tensor.shape, tensor.stride(), tensor.get_device()
    return None


PLAIN_TYPES = (Tensor, torch.nn.Parameter)
_READABLE_TYPES = () if IS_BLIND else PLAIN_TYPES


def is_ordinary(tensor: Tensor) -> bool:
    """Whether `tensor` is ordinary memory, on any device."""
    if tensor.is_cpu or tensor.is_cuda:
        return kind_of(tensor) is not None
    return looks_ordinary(tensor) and _is_batched is not None and not _is_batched(tensor)


def looks_ordinary(tensor: Tensor) -> bool:
    """As far as `torch.compile` can tell, whether `tensor` is ordinary memory."""
    return type(tensor) in PLAIN_TYPES and tensor.layout == torch.strided and not tensor.is_meta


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
    if os.environ.get("LOSSKIT_DISABLE_TRITON", "") not in ("", "0"):
        return False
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


def _plain_keys() -> Iterator[int]:
    """Any other key marks a tensor as sparse, nested, batched, lazily negated or the like."""
    key = type(_PRE_DISPATCH)
    for device in ("CPU", "CUDA"):
        inference = _KeySet(getattr(key, device)).add(getattr(key, f"Autocast{device}"))
        yield inference.raw_repr()
        yield inference.add(key.ADInplaceOrView).add(getattr(key, f"Autograd{device}")).raw_repr()


_PLAIN_KEYS = frozenset(() if IS_BLIND else _plain_keys())
