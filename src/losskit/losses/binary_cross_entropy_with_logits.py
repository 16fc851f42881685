from losskit._definition.domains import YES_OR_NO
from losskit._definition.options import Fraction, Weights
from losskit._expr.extras import weighted
from losskit._expr.graph import Expr
from losskit._loss import pointwise_loss
from losskit.ops import sigmoid, softplus


@pointwise_loss(target=YES_OR_NO, output="sigmoid")
def binary_cross_entropy_with_logits(
    prediction: Expr, target: Expr, *, pos_weight: Weights = None, label_smoothing: Fraction = 0.0
) -> tuple[Expr, Expr]:
    """Binary cross-entropy, -target ln(p) - (1 - target) ln(1 - p), of p = sigmoid(prediction).

    >>> f"{binary_cross_entropy_with_logits([40.0], [1]):.4g}"
    '4.248e-18'

    Args:
        prediction: Logits.
        target: 1 for yes, 0 for no, or a probability, in the prediction's shape.
        pos_weight: Multiplies the cost of a missed yes, and leaves a mean's divisor alone. A
            number, or an array that broadcasts.
        label_smoothing: Moves each target this fraction of the way to 0.5.
    """
    yes, no = (t * (1 - label_smoothing) + label_smoothing / 2 for t in (target, 1 - target))
    if pos_weight is not None:
        yes *= pos_weight
    value = weighted(yes, softplus(-prediction)) + weighted(no, softplus(prediction))
    # p - target, without the subtraction from 1 that loses a confident prediction.
    return value, no * sigmoid(prediction) - yes * sigmoid(-prediction)
