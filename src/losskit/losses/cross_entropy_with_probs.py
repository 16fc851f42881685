from losskit._definition.classwise import RowLoss
from losskit._definition.domains import DISTRIBUTIONS, PREDICTED_DISTRIBUTIONS
from losskit._definition.options import Axis, Fraction
from losskit._expr.graph import Expr
from losskit._loss import class_loss
from losskit._rows.reductions import IS_LABEL, ONE_HOT, at_label, expectation
from losskit.losses.binary_cross_entropy import floored, log_gradient
from losskit.ops import log, where


@class_loss(prediction=PREDICTED_DISTRIBUTIONS, target=DISTRIBUTIONS, output=None)
def cross_entropy_with_probs(
    prediction: Expr, target: Expr, *, axis: Axis = -1, floor: Fraction = 0.0
) -> RowLoss:
    """Cross-entropy of probabilities, -sum(target * ln(prediction)).

    Probability 0 on what happened costs `inf`.

    >>> round(cross_entropy_with_probs([[0.85, 0.1, 0.05]], [0]), 4)
    0.1625

    Args:
        prediction: Probabilities, which add up to 1 along `axis`.
        target: Class indices, in the prediction's shape without `axis`, or distributions.
        axis: The axis of the classes.
        floor: Raises each probability to at least this much, for the value and the gradient.
    """
    probability = floored(prediction, floor)
    gradient = log_gradient(target, probability)
    derivatives = gradient, log_gradient(gradient, probability)
    if target is ONE_HOT:
        derivatives = tuple(where(IS_LABEL, at_label(each), 0.0) for each in derivatives)  # type: ignore[assignment]
    return RowLoss(0 - expectation(target, log(probability)), *derivatives)
