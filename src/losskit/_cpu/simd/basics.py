"""The vector width, and small operations that kernels' loops call."""

from typing import Any, TypeAlias

import numpy as np
from numba.core.registry import cpu_target

from losskit._cpu.simd.bridge import lanewise
from losskit._cpu.simd.pointer import Pointer
from losskit._cpu.simd.vector import Vector
from losskit._formulas.ops import at_most

# The float type that a kernel computes in.
FloatType: TypeAlias = np.dtype[Any]

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
# One register with AVX-512 or AVX2, and two of SSE's or Arm's.
VECTOR_BYTES = 64 if "+avx512f" in _FEATURES else 32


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


def with_nan(value: Vector, source: Vector) -> Vector:
    """`value`, or NaN where `source` is NaN or infinite."""
    return value + (source - source)
