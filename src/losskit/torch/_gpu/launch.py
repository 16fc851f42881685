"""Launch a Triton kernel again and again, with other tensors of the same types."""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import Any

import torch
import triton
from torch import Tensor

# Triton compiles apart for addresses that are multiples of this.
_ALIGNMENT = 16


def compile_and_launch(kernel: Any, programs: int, *arguments: Any, **options: Any) -> Any:
    """Returns the compiled kernel."""
    with torch.cuda.device(arguments[0].get_device()):
        return kernel[(programs,)](*arguments, **options, enable_fp_fusion=True)


class Launcher:
    """A kernel, with all of its arguments but the leading tensors.

    Triton looks at every argument to find the compiled kernel, which takes longer than a launch.
    """

    def __init__(self, kernel: Any, programs: int, fixed: Sequence[Any], **options: Any) -> None:
        self._kernel, self._programs, self._fixed, self._options = kernel, programs, fixed, options
        # From the first launch with aligned tensors.
        self._launch: Any = None
        self._driver: Any = None
        self._device = -1

    def __call__(self, tensors: Sequence[Tensor | None]) -> None:
        addresses = [None if tensor is None else tensor.data_ptr() for tensor in tensors]
        is_aligned = not reduce(or_, filter(None, addresses)) % _ALIGNMENT
        if is_aligned and self._launch and self._driver.get_current_device() == self._device:
            stream = self._driver.get_current_stream(self._device)
            self._launch(*addresses, *self._fixed, stream=stream)
            return
        arguments: Any = *tensors, *self._fixed
        compiled = compile_and_launch(self._kernel, self._programs, *arguments, **self._options)
        if is_aligned and compiled is not None:
            self._driver, self._device = triton.runtime.driver.active, arguments[0].get_device()
            self._launch = compiled[self._programs, 1, 1]
