"""The gradient and the positive Hessian from which a booster grows its next tree."""

import math
from typing import Literal, TypeAlias

import numpy as np

from losskit._types import Array
from losskit.boosting._margins import Batch, MarginLoss
from losskit.boosting._shape import Shape
from losskit.losses.poisson_loss import poisson_loss

Library: TypeAlias = Literal["xgboost", "lightgbm"]

# Both libraries damp their Poisson objective's steps by e to this power.
POISSON_DAMPING = 0.7
# XGBoost's own floor.
_LEAST_HESSIAN = 1e-16
# Under a stand-in, no row asks for a longer step than this in a logit or a score.
_LONGEST_STEP = 2.0
# Below this mean, XGBoost's default `min_child_weight` would forbid most splits.
_LEAST_MEAN_HESSIAN = 0.01
# The typical error is taken from about this many rows.
_SAMPLED_ROWS = 4096
# That of the 0.999 quantile.
_MOST_ASYMMETRY = 1000


def newton_terms(
    loss: MarginLoss, shape: Shape, batch: Batch, library: Library
) -> tuple[Array, Array]:
    gradient, hessian = loss.derivatives(batch)
    if shape.link == "identity":
        if not shape.is_curved:
            hessian = _secant(loss, batch, gradient)
        mean = shape.constant_hessian or _mean(hessian, batch.weights)
        is_exact = shape.is_curved and not shape.constant_hessian and mean >= _LEAST_MEAN_HESSIAN
        if mean > 0 and not is_exact:
            # The libraries' penalties are meant for a Hessian of 1, whatever the target's unit.
            gradient /= mean
            hessian /= mean
    elif shape.steepest:
        # Rows without a gradient count too, or no split would gain at the start.
        hessian[...] = 1 if batch.weights is None else batch.weights
        hessian *= shape.steepest / _LONGEST_STEP
    elif not shape.is_curved:
        np.maximum(hessian, abs(gradient) / _LONGEST_STEP, out=hessian)
    if (damping := _damping(loss, batch, library)) != 1:
        hessian *= damping
    _refuse_non_finite(loss, batch, gradient, hessian)
    return gradient, np.maximum(hessian, _LEAST_HESSIAN, out=hessian)


def _damping(loss: MarginLoss, batch: Batch, library: Library) -> float:
    """What the library's own objective multiplies the Hessian by."""
    if loss.has_classes and batch.margins.ndim == 2:
        classes = batch.margins.shape[1]
        return 2.0 if library == "xgboost" else classes / (classes - 1)
    return math.exp(POISSON_DAMPING) if loss.function is poisson_loss else 1.0


def _secant(loss: MarginLoss, batch: Batch, gradient: Array) -> Array:
    """The gradient's mean slope from the row's margin to its mirror image about the target.

    For the pinball loss that is 1 / (2 |error|), the curvature of the parabola that touches it at
    both points. Near the target it would be huge and hold a whole leaf still, so an error counts as
    at least half the typical one.
    """
    error = batch.margins - batch.targets
    distance = np.maximum(abs(error), _typical_error(error, batch.weights) / 2)
    np.copysign(distance, error, out=error)
    own, mirrored = (
        abs(loss.derivatives(batch._replace(margins=margins))[0])
        for margins in (batch.targets + error, batch.targets - error)
    )
    # A loss that levels off, such as Cauchy's, can be steeper at the row than further out.
    np.fmax(own, abs(gradient), out=own)
    # On the other side a loss may explode, or have no value.
    mirrored = np.minimum(np.where(np.isnan(mirrored), own, mirrored), _MOST_ASYMMETRY * own)
    return (own + mirrored) / (2 * distance)


def _typical_error(error: Array, weights: Array | None) -> Array:
    """For each column, the weighted median size of the errors that are not 0."""
    rows = slice(None, None, max(len(error) // _SAMPLED_ROWS, 1) | 1)
    sizes = abs(error[rows])
    counts = (sizes > 0) * (1.0 if weights is None else weights[rows])
    counts += ~counts.any(0) * 1.0
    median = np.quantile(sizes, 0.5, axis=0, weights=counts, method="inverted_cdf")
    return np.where(median > 0, median, 1).astype(error.dtype)


def _mean(hessian: Array, weights: Array | None) -> float:
    """Of the rows' Hessians before they were weighted."""
    mean_weight = 1.0 if weights is None else float(weights.mean())
    return float(hessian.mean()) / mean_weight if mean_weight else 0.0


def _refuse_non_finite(loss: MarginLoss, batch: Batch, gradient: Array, hessian: Array) -> None:
    """Both libraries would go on, and grow useless trees."""
    if np.isfinite(gradient).all() and np.isfinite(hessian).all():
        return
    row = np.argwhere(~np.isfinite(gradient) | ~np.isfinite(hessian))[0, 0]
    raise ValueError(
        f"{loss.function.__name__} has no finite derivatives in row {row}, whose margin is "
        f"{batch.margins[row]} and target {batch.targets[row]}: a booster needs them at any margin"
    )
