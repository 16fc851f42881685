"""Tensors as the CPU's kernels see them, and where gradients go."""

import ctypes
import mmap
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from losskit._cpu.storage import BFLOAT16
from losskit._types import Array

NUMPY_TYPE: dict[torch.dtype, np.dtype[Any]] = {
    torch.bfloat16: BFLOAT16,
    **{
        getattr(torch, name): np.dtype(name)
        for name in "float16 float32 float64 bool uint8 int8 int16 int32 int64".split()  # noqa: SIM905
    },
}
CPU = torch.device("cpu")

_HUGE_PAGE = 2 << 20
_LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None


def stand_in(dtype: torch.dtype, shape: Sequence[int]) -> Array:
    """An array that describes a tensor to `launch`, and takes no memory."""
    return np.broadcast_to(np.empty((), NUMPY_TYPE[dtype]), shape)


def on_huge_pages(fresh: Tensor) -> Tensor:
    """Ask for huge pages, as NumPy does. Faulting in small ones can take longer than a kernel."""
    if fresh.nbytes >= 2 * _HUGE_PAGE and _LIBC is not None:
        start = fresh.data_ptr() & -mmap.PAGESIZE
        size = fresh.data_ptr() + fresh.nbytes - start
        _LIBC.madvise(ctypes.c_void_p(start), ctypes.c_size_t(size), mmap.MADV_HUGEPAGE)
    return fresh
