"""Losses for predicting numbers."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from losskit import _checks
from losskit._checks import Reduction, Scalar
from losskit._cpu.launch import Array
from losskit._formulas.huber import HUBER
from losskit._formulas.mae import MAE
from losskit._formulas.mse import MSE
from losskit._numpy.loss import with_gradient
from losskit._numpy.pointwise import evaluate


def _mse_and_grad(
    prediction: ArrayLike,
    target: ArrayLike,
    *,
    weight: ArrayLike | None = None,
    reduction: Reduction = "mean",
    normalizer: Scalar | None = None,
    out: Array | None = None,
) -> tuple[Any, Array]:
    return evaluate(
        MSE, prediction, target, weight, reduction, normalizer, (), with_gradient=True, out=out
    )


@with_gradient(_mse_and_grad)
def mse(
    prediction: ArrayLike,
    target: ArrayLike,
    *,
    weight: ArrayLike | None = None,
    reduction: Reduction = "mean",
    normalizer: Scalar | None = None,
) -> Any:
    """Mean squared error, (prediction - target)^2.

    >>> mse([1.0, 4.0], [1.0, 2.0])
    2.0
    """
    return evaluate(MSE, prediction, target, weight, reduction, normalizer)


def _mae_and_grad(
    prediction: ArrayLike,
    target: ArrayLike,
    *,
    weight: ArrayLike | None = None,
    reduction: Reduction = "mean",
    normalizer: Scalar | None = None,
    out: Array | None = None,
) -> tuple[Any, Array]:
    return evaluate(
        MAE, prediction, target, weight, reduction, normalizer, (), with_gradient=True, out=out
    )


@with_gradient(_mae_and_grad)
def mae(
    prediction: ArrayLike,
    target: ArrayLike,
    *,
    weight: ArrayLike | None = None,
    reduction: Reduction = "mean",
    normalizer: Scalar | None = None,
) -> Any:
    """Mean absolute error, |prediction - target|. Its gradient at a perfect prediction is 0.

    >>> mae([1.0, 4.0], [1.0, 2.0])
    1.0
    """
    return evaluate(MAE, prediction, target, weight, reduction, normalizer)


def _huber_and_grad(
    prediction: ArrayLike,
    target: ArrayLike,
    *,
    weight: ArrayLike | None = None,
    reduction: Reduction = "mean",
    normalizer: Scalar | None = None,
    delta: Scalar = 1.0,
    out: Array | None = None,
) -> tuple[Any, Array]:
    options = (_checks.positive("delta", delta),)
    return evaluate(
        HUBER,
        prediction,
        target,
        weight,
        reduction,
        normalizer,
        options,
        with_gradient=True,
        out=out,
    )


@with_gradient(_huber_and_grad)
def huber(
    prediction: ArrayLike,
    target: ArrayLike,
    *,
    weight: ArrayLike | None = None,
    reduction: Reduction = "mean",
    normalizer: Scalar | None = None,
    delta: Scalar = 1.0,
) -> Any:
    """Huber loss: error^2 / 2 within `delta` of the target, and a line of slope `delta` beyond.

    >>> huber([0.5, 10.0], [0.0, 0.0], reduction="none")
    array([0.125, 9.5  ])
    """
    options = (_checks.positive("delta", delta),)
    return evaluate(HUBER, prediction, target, weight, reduction, normalizer, options)
