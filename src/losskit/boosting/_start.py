"""The constant margins with the least loss."""

import math
from typing import Any

import numpy as np
from scipy import optimize

from losskit._types import Array
from losskit.boosting._margins import Batch, MarginLoss
from losskit.boosting._shape import Link

# Where the loss falls for ever, as it does for a single class, a logit or logarithm stops here.
_FURTHEST_LOGIT = 30.0
_SAMPLED_ROWS = 10_000
_MOST_DOUBLINGS = 200


def best_constant(loss: MarginLoss, link: Link | None, batch: Batch) -> Array:
    """In the shape of one row of `batch.margins`, which serves as scratch space."""
    if loss.has_classes:
        return _best_logits(loss, batch)
    if batch.margins.ndim == 1:
        return np.array(_best_margin(loss, link, batch))
    columns = (loss.column(batch, index) for index in range(batch.margins.shape[1]))
    return np.array([_best_margin(own_loss, link, own) for own_loss, own in columns])


def _best_margin(loss: MarginLoss, link: Link | None, batch: Batch) -> float:
    """Walk downhill from the best of some guesses, until the gradient changes sign."""

    def gradient(margin: float) -> float:
        batch.margins[...] = margin
        return float(loss.mean_and_gradient(batch)[1].sum())

    here, step = _best_guess(loss, link, batch)
    direction = -np.sign(gradient(here))
    for _ in range(_MOST_DOUBLINGS if direction else 0):
        there = here + direction * step
        if math.isnan(slope := gradient(there)):
            step /= 4
        elif slope * direction >= 0:
            return optimize.brentq(gradient, here, there, xtol=step * 1e-9, maxiter=500)
        elif link != "identity" and abs(there) >= _FURTHEST_LOGIT and not np.ptp(batch.targets):
            return math.copysign(_FURTHEST_LOGIT, there)
        else:
            here, step = there, 2 * step
    return here


def _best_guess(loss: MarginLoss, link: Link | None, batch: Batch) -> tuple[float, float]:
    """Also a first step. A loss that is not convex has other valleys, which this keeps out of."""
    if loss.array_option is None:
        rows = slice(None, None, max(len(batch.margins) // _SAMPLED_ROWS, 1) | 1)
        weights = None if batch.weights is None else batch.weights[rows]
        if weights is None or weights.any():
            batch = Batch(batch.margins[rows].copy(), batch.targets[rows].copy(), weights)
    guesses, step = np.linspace(-8, 8, 17), 1.0
    if link == "identity":
        guesses = np.unique(np.nanquantile(batch.targets, np.linspace(0, 1, 33)))
        step = float(np.median(np.diff(guesses))) if len(guesses) > 1 else abs(guesses[0]) or 1.0

    def mean(margin: float) -> float:
        batch.margins[...] = margin
        return loss.mean(batch)

    means = np.array([*map(mean, guesses)])
    if not np.isfinite(means).any():
        raise ValueError(f"{loss.function.__name__} has no finite mean: are all targets finite?")
    return float(guesses[np.nanargmin(means)]), step


def _best_logits(loss: MarginLoss, batch: Batch) -> Array:
    margins, targets, weights = batch
    guess = np.zeros(margins.shape[1:])
    # This refuses bad labels before they are counted.
    loss.mean(batch)
    if targets.ndim == 1:
        # One row for each label will do, with the total weight of its kind.
        targets, kinds = np.unique(targets, return_inverse=True)
        weights = np.bincount(kinds, weights)
        batch = Batch(np.empty((len(targets), *guess.shape)), targets, weights)

    def mean_and_gradient(logits: Array) -> tuple[float, Array]:
        batch.margins[...] = logits
        value, gradient = loss.mean_and_gradient(batch)
        return value, gradient.sum(0).reshape(logits.shape)

    settings: dict[str, Any] = {
        "bounds": [(-_FURTHEST_LOGIT, _FURTHEST_LOGIT)] * guess.size,
        "options": {"ftol": 0, "gtol": 1e-12, "maxiter": 200},
    }
    found = optimize.minimize(mean_and_gradient, guess.ravel(), jac=True, **settings)
    return found.x.reshape(guess.shape)
