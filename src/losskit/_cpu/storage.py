"""Number types that kernels read and write, but NumPy lacks."""

from typing import Any

import numpy as np

# Only a label for the bits: NumPy can do no arithmetic on it.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)])


def stored_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The bfloat16 of ml_dtypes, which JAX and TensorFlow give NumPy, is that same type."""
    return BFLOAT16 if dtype.name == "bfloat16" else dtype
