from losskit._definition.domains import PROBABILITIES, YES_OR_NO
from losskit._definition.options import Fraction
from losskit._expr.extras import weighted, with_derivative
from losskit._expr.graph import Expr, Operand, is_constant
from losskit._loss import pointwise_loss
from losskit.ops import log, log1p, maximum, where


def floored(probability: Expr, floor: Operand) -> Expr:
    """At least `floor`, for the value and the derivatives: a clipped gradient would be 0."""
    if is_constant(floor, 0):
        return probability
    return with_derivative(maximum(probability, floor), probability, 1.0)


def log_gradient(target: Operand, probability: Expr) -> Expr:
    """That of -target * ln(probability). 1 / probability alone can overflow."""
    # abs() keeps the sign at a probability of -0.0.
    return where(target == 0, 0.0, -target / abs(probability))


@pointwise_loss(prediction=PROBABILITIES, target=YES_OR_NO, output=None)
def binary_cross_entropy(
    prediction: Expr, target: Expr, *, floor: Fraction = 0.0
) -> tuple[Expr, Expr]:
    """Binary cross-entropy of probabilities p, -target ln(p) - (1 - target) ln(1 - p).

    Probability 0 on what happened costs `inf`. If you have logits,
    `binary_cross_entropy_with_logits` keeps digits that a probability near 1 has lost.

    >>> round(binary_cross_entropy([0.9, 0.2], [1, 0]), 4)
    0.1643

    Args:
        prediction: The probability of yes.
        target: 1 for yes, 0 for no, or a probability, in the prediction's shape.
        floor: Raises both p and 1 - p to at least this much, for the value and the gradient.
    """
    yes, no = floored(prediction, floor), floored(1 - prediction, floor)
    # ln(1 - p) would round a small p away.
    log_of_no = log1p(-prediction)
    if not is_constant(floor, 0):
        log_of_no = where(1 - prediction < floor, log(with_derivative(floor, no, 1.0)), log_of_no)
    value = 0 - weighted(target, log(yes)) - weighted(1 - target, log_of_no)
    return value, log_gradient(target, yes) + weighted(1 - target, 1 / no)
