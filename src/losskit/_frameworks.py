"""Find the front end for another framework's array, without importing any framework."""

import sys
from types import ModuleType

import numpy as np

# `isinstance` is slow for JAX's arrays, and these are none.
_PLAIN = frozenset({np.ndarray, float, int, bool, str, list, type(None)})


def front_end_of(prediction: object, *others: object) -> ModuleType | None:
    """A module with `evaluate` and `activation`, or None for anything that NumPy takes.

    Any argument can choose JAX, whose tracers nothing else can read.
    """
    # An array of a framework can only exist once that is imported.
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(prediction, torch.Tensor):
        from losskit.torch import _any_loss

        return _any_loss
    if (jax := sys.modules.get("jax")) is not None:
        for given in (prediction, *others):
            if type(given) not in _PLAIN and isinstance(given, jax.Array):
                from losskit._jax import front_end

                return front_end
    return None
