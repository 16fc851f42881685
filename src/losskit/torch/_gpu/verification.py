"""Trust a GPU kernel only once it has matched a reference, and only while it keeps launching.

Nothing here knows how kernels are written. A `Variant` stands for whatever is compiled for one kind
of call.
"""

import warnings
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias

import torch
from torch import Tensor

from losskit.torch import _context, _rules

# A kernel's results, each with the float64 reference for it.
Comparisons: TypeAlias = Iterable[tuple[Tensor, Tensor]]

# Far above rounding, so that only a real fault fails.
_TOLERANCE = 1e-4
# Results below this may be lost to cancellation in the reference.
_NEGLIGIBLE = 1e-14


class Variant(NamedTuple):
    name: str
    device: torch.device
    details: tuple[object, ...]


_passed: set[Variant] = set()
_failed: set[Variant] = set()


def is_sound(variant: Variant, like: Tensor, compare: Callable[[], Comparisons]) -> bool:
    """The first call runs `compare`. That waits for the device, so never during graph capture."""
    if variant not in _passed and not _context.is_capturing(like):
        try:
            with guarded(variant), torch.no_grad():
                for found, exact in compare():
                    _assert_close(found, exact)
        except _rules.NeedsFallback:
            return False
        _passed.add(variant)
    return variant in _passed and variant not in _failed


class guarded:
    """Turn a kernel's failure into one warning, and `NeedsFallback` from then on.

    A class, since a generator would take a microsecond of each launch.
    """

    def __init__(self, variant: Variant | None) -> None:
        self._variant = variant

    def __enter__(self) -> None:
        if _failed and (variant := self._variant) in _failed:
            raise _rules.NeedsFallback(f"the kernel for {variant.name} has failed")

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if not isinstance(error, Exception) or (variant := self._variant) is None:
            return
        if isinstance(error, torch.OutOfMemoryError | _rules.InputError):
            return
        _failed.add(variant)
        warnings.warn(
            f"the Triton kernel for {variant.name} fails on {variant.device}, so losskit uses "
            f"PyTorch's operators for it. {type(error).__name__}: {error}",
            stacklevel=1,
        )
        raise _rules.NeedsFallback(f"the kernel for {variant.name} has failed") from error


def _assert_close(found: Tensor, exact: Tensor) -> None:
    rounding = torch.finfo(found.dtype)
    # An entry whose terms cancel is only as accurate as a typical one.
    typical = exact.nan_to_num(0, 0, 0).abs().mean().item()
    torch.testing.assert_close(
        found.cpu().double(),
        # What overflows the result's type has to be infinite.
        exact.to(found.dtype).double(),
        rtol=_TOLERANCE + rounding.eps,
        atol=_TOLERANCE * typical + rounding.tiny * rounding.eps + _NEGLIGIBLE,
        equal_nan=True,
    )
