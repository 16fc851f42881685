"""Type names that the whole package shares."""

from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
Scalar: TypeAlias = float | np.floating[Any] | np.integer[Any]
Reduction: TypeAlias = Literal["mean", "sum", "none"]
# The float type that a kernel computes in.
Precision: TypeAlias = type[np.floating[Any]]
# What a call of a loss returns.
Form: TypeAlias = Literal["value", "value_and_grad", "grad_and_hessian"]
