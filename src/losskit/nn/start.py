"""Start a network at the best constant, for losses whose answers can lie far from 0."""

import numpy as np

from losskit._types import Array
from losskit.nn.network import Network
from losskit.nn.objectives import Objective

# Enough to narrow the targets' range past float32's precision.
_HALVINGS = 40
# Under a log link, the search goes down to the largest target over e to this power.
_LOG_RANGE = 30.0
# Random last weights at full size add noise to the start, and at 0 they starve the hidden layers.
_FIRST_WEIGHTS = 0.1


def best_constant(objective: Objective, targets: Array, weights: Array | None = None) -> Array:
    """For each column, the last layer's value with the least loss, by bisection of the gradient."""
    targets = targets.astype(np.float64)
    low, high = targets.min(axis=0), targets.max(axis=0)
    if objective.loss.definition.output == "exp":
        # Zeros alone have no best logarithm.
        low, high = -_LOG_RANGE * (high > 0), np.log(np.where(high > 0, high, 1))
        low += high
    guess, weight = np.empty_like(targets), None if weights is None else weights[:, None]
    for _ in range(_HALVINGS):
        guess[...] = middle = low / 2 + high / 2
        objective.loss.value_and_grad(guess, targets, weight=weight, out=guess, **objective.options)
        is_high = guess.sum(axis=0) >= 0
        low, high = np.where(is_high, low, middle), np.where(is_high, middle, high)
    return np.asarray(high)


def start_at(network: Network, constant: Array) -> None:
    """Predict about `constant` for every row."""
    network.weights[-1][...] *= _FIRST_WEIGHTS
    network.biases[-1][...] = constant
