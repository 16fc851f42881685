"""Look up PyTorch's private names, which any release may drop."""

import warnings
from pkgutil import resolve_name
from typing import Any

import torch


def probe(*names: str) -> list[Any]:
    """The objects with these names, each "module:attribute". Call it once for each.

    If one is gone, this warns and gives None for all. The caller then takes a slower route.
    """
    found = []
    for name in names:
        try:
            found.append(resolve_name(name))
        except (AttributeError, ImportError):
            warnings.warn(
                f"PyTorch {torch.__version__} has no {name.replace(':', '.')}, so losskit takes a "
                "slower route. A newer losskit may not need it.",
                stacklevel=2,
            )
            return [None] * len(names)
    return found
