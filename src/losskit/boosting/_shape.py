"""Find out, by trying a loss, where it is lowest and whether Newton's steps suit it."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from losskit._types import Array
from losskit.boosting._margins import Batch, MarginLoss

Link: TypeAlias = Literal["identity", "log", "logit"]

_AMOUNTS = np.array([[0.3], [0.7], [2.0], [50.0]])
_NO_AND_YES = np.array([[0.0], [1.0]])
_ERRORS = np.outer([-1, 1], np.geomspace(1e-3, 1e9, 49)).ravel()
_LOGITS = np.linspace(-12, 12, 97)
_ROUNDING = 1e-6


class Shape(NamedTuple):
    # The function of the target at which the loss is lowest, if it is one of these.
    link: Link | None
    # Whether the true Hessian serves.
    is_curved: bool
    # The Hessian, if it is the same everywhere.
    constant_hessian: float | None = None
    # For a piecewise linear loss of a score: the gradient's largest size.
    steepest: float | None = None


def shape_of(loss: MarginLoss, assumed: Link | None = None) -> Shape:
    """`assumed` is the link of a loss that turns out to have none of the usual ones."""
    if loss.has_classes:
        return Shape("logit", _has_positive_class_hessian(loss))
    if name := loss.array_option:
        loss = MarginLoss(
            loss.function, loss.options | {name: np.mean(np.asarray(loss.options[name]))}
        )
    link = _link_of(loss) or assumed
    if link == "identity":
        return _shape_of_error_loss(loss)
    gradient, hessian = _derivatives(loss, _LOGITS, _AMOUNTS if link == "log" else _NO_AND_YES)
    steepest = None if hessian.any() else float(abs(gradient).max())
    return Shape(link, _is_positive(gradient, hessian), steepest=steepest)


def _link_of(loss: MarginLoss) -> Link | None:
    definition = loss.function.definition
    if definition.target.is_probability:
        return "logit" if definition.output == "sigmoid" else None
    if _is_lowest_at(loss, _AMOUNTS):
        return "identity"
    return "log" if _is_lowest_at(loss, np.log(_AMOUNTS)) else None


def _derivatives(loss: MarginLoss, margins: Array, targets: Array) -> tuple[Array, Array]:
    margins, targets = np.broadcast_arrays(margins, targets)
    return loss.derivatives(Batch(margins, targets, None))


def _is_lowest_at(loss: MarginLoss, margins: Array) -> bool:
    """A formula may have no value at some of the targets, which then say nothing."""
    below, above = (_derivatives(loss, margins + step, _AMOUNTS)[0] for step in (-1e-3, 1e-3))
    return not (np.isnan(below + above).all() or (below > 0).any() or (above < 0).any())


def _is_positive(gradient: Array, hessian: Array) -> bool:
    return not ((hessian <= 0) & (gradient != 0)).any()


def _shape_of_error_loss(loss: MarginLoss) -> Shape:
    """Unless the loss grows at least as the square does, Newton's step overshoots the target."""
    gradient, hessian = _derivatives(loss, _AMOUNTS + _ERRORS, _AMOUNTS)
    if hessian.min() == hessian.max() > 0:
        return Shape("identity", True, float(hessian.min()))
    return Shape("identity", not (hessian < gradient / _ERRORS * (1 - _ROUNDING)).any())


def _has_positive_class_hessian(loss: MarginLoss) -> bool:
    logits = np.zeros((len(_LOGITS), 3))
    logits[:, 0] = _LOGITS
    takes_labels = loss.function.definition.target.is_distribution
    targets = np.zeros(len(logits), int) if takes_labels else np.zeros_like(logits)
    if "class_weight" in loss.options:
        loss = MarginLoss(loss.function, loss.options | {"class_weight": None})
    return _is_positive(*loss.derivatives(Batch(logits, targets, None)))
