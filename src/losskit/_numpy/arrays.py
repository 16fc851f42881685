"""Turn what users pass into arrays that the kernels can read and write."""

from decimal import Decimal
from functools import cache
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from losskit._cpu.launch import gathered
from losskit._types import Array, Precision

Axes: TypeAlias = tuple[int, ...] | None

FLOAT32, FLOAT64 = map(np.dtype, (np.float32, np.float64))
# The type of the gradient, for each type that kernels read.
FLOAT_TYPE: dict[np.dtype[Any], np.dtype[Any]] = {
    np.dtype(code): np.dtype(code) if code in "efd" else FLOAT64 for code in "?bBhHiIlLqQefd"
}
_FEWEST_GATHERED = 1 << 14


def as_array(name: str, given: ArrayLike) -> Array:
    if type(given) is np.ndarray and given.dtype in FLOAT_TYPE:
        return given
    if hasattr(given, "mask") and isinstance(given, np.ma.MaskedArray):
        raise TypeError(
            f"{name} is a masked array, whose mask would be lost: pass {name}.filled(0), "
            "and give masked samples a weight of 0"
        )
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise ValueError(f"{name} is no rectangular array of numbers: {error}") from None
    if array.dtype in FLOAT_TYPE:
        return array
    if array.dtype.name == "bfloat16":
        # ml_dtypes defines this type, and losskit need not import it.
        FLOAT_TYPE[array.dtype] = array.dtype
        return array
    if array.dtype.kind == "V" and np.can_cast(array.dtype, FLOAT32):
        return array.astype(FLOAT32)
    if array.dtype.kind in "iuf":
        native = array.dtype.newbyteorder("=")
        return array.astype(native if native in FLOAT_TYPE else FLOAT64)
    if array.dtype.kind not in "OUST":
        raise TypeError(f"{name} holds {array.dtype} values, but must hold real numbers")
    return _from_objects(name, np.asarray(given, object))


def _from_objects(name: str, items: Array) -> Array:
    kinds = set(map(type, items.flat))
    if strange := {kind for kind in kinds if not issubclass(kind, Real | Decimal | np.bool_)}:
        position, item = next(pair for pair in np.ndenumerate(items) if type(pair[1]) in strange)
        hints = {"target": ": number the classes from 0"} if isinstance(item, str) else {}
        hints["class_weight"] = ": pass a list with one weight for each class, in order"
        raise TypeError(
            f"{entry(name, position)} is {item!r}, which is no number{hints.get(name, '')}"
        )
    try:
        return items.astype(FLOAT64)
    except OverflowError:
        raise ValueError(f"{name} holds a number too large for float64") from None


def entry(name: str, position: tuple[Any, ...]) -> str:
    return f"{name}[{', '.join(map(str, position))}]" if position else name


def precision_for(float_type: np.dtype[Any]) -> Precision:
    return np.float64 if float_type.itemsize == 8 else np.float32


@cache
def fits_float32(dtype: np.dtype[Any]) -> bool:
    return bool(np.can_cast(dtype, FLOAT32))


def epsilon_of(dtype: np.dtype[Any]) -> float:
    """0 for whole numbers."""
    if dtype.kind == "f":
        return float(np.finfo(dtype).eps)
    return 2.0**-7 if dtype.kind == "V" else 0.0


def loss_type(float_type: np.dtype[Any]) -> np.dtype[Any]:
    """Losses overflow float16 far too easily."""
    return FLOAT64 if float_type.itemsize == 8 else FLOAT32


def memory_order(array: Array) -> Axes:
    """The transposition that makes `array` C-contiguous, if it needs one and there is one."""
    if array.flags.c_contiguous:
        return None
    axes = tuple(sorted(range(array.ndim), key=lambda axis: -array.strides[axis]))
    return axes if array.transpose(axes).flags.c_contiguous else None


def arranged(array: Array, axes: Axes) -> Array:
    """`array` transposed and C-contiguous, copied only if it has to be."""
    if axes is not None:
        array = array.transpose(axes)
    if array.flags.c_contiguous:
        return array
    is_sliced = array.ndim == 2 and array.strides[1] == array.itemsize >= 4 and array.flags.aligned
    return gathered(array) if is_sliced and array.size >= _FEWEST_GATHERED else array.copy()


def restored(array: Array, axes: Axes) -> Array:
    return array if axes is None else array.transpose(np.argsort(axes))


def gradient_in(out: Any, axes: Axes, prediction: Array, *other_inputs: Array | None) -> Array:
    """Where the kernel writes a gradient that is bound for `out`: there itself, if that is safe.

    The inputs are arranged already.
    """
    shape, dtype = restored(prediction, axes).shape, FLOAT_TYPE[prediction.dtype]
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    if out.dtype != dtype:
        raise TypeError(f"out holds {out.dtype}, but the gradient is {dtype}")
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape}, but the gradient has shape {shape}")
    if not out.flags.writeable:
        raise ValueError("out is read-only: pass a writable array, or leave it out")

    view: Array = np.asarray(out if axes is None else out.transpose(axes))
    in_place = view.__array_interface__["data"][0] == prediction.__array_interface__["data"][0]
    inputs = other_inputs if in_place and dtype == prediction.dtype else (prediction, *other_inputs)
    overlaps = any(array is not None and np.may_share_memory(view, array) for array in inputs)
    return view if view.flags.c_contiguous and not overlaps else np.empty(view.shape, dtype)


def delivered(gradient: Array, axes: Axes, out: Array | None) -> Array:
    """The gradient as the caller gets it."""
    if out is None:
        return restored(gradient, axes)
    if not np.may_share_memory(gradient, out):
        out[...] = restored(gradient, axes)
    return out
