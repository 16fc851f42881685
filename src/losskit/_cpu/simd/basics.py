"""The vector width, and small operations that kernels' loops call."""

from typing import Any, TypeAlias

import numpy as np

from losskit._cpu.simd.bridge import lanewise
from losskit._cpu.simd.pointer import Pointer
from losskit._cpu.simd.processor import VECTOR_BYTES
from losskit._cpu.simd.vector import at_most

# The float type that a kernel computes in.
FloatType: TypeAlias = np.dtype[Any]


@lanewise
def lane_count(precision: FloatType) -> int:
    return VECTOR_BYTES // precision.itemsize


@lanewise
def smaller(a: Any, b: Any) -> Any:
    """`min`, which Numba would spend time compiling."""
    return at_most(a, b)


@lanewise
def read(array: Pointer, index: Any) -> Any:
    return (array + index).load()


@lanewise
def write(array: Pointer, index: Any, number: Any) -> None:
    (array + index).store(number)
