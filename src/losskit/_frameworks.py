"""Find the front end for another framework's array, without importing any framework."""

import sys
from types import ModuleType


def front_end_of(array: object) -> ModuleType | None:
    """A module with `evaluate` and `activation`, or None for anything that NumPy takes."""
    # An array of a framework can only exist once that is imported.
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(array, torch.Tensor):
        from losskit.torch import _any_loss

        return _any_loss
    return None
