import math

from losskit._definition.domains import YES_OR_NO
from losskit._definition.options import Exponent, OptionalFraction
from losskit._expr.extras import stop_gradient, tiny_power, weighted
from losskit._expr.graph import Expr
from losskit._loss import pointwise_loss
from losskit.losses.binary_cross_entropy_with_logits import binary_cross_entropy_with_logits
from losskit.ops import sigmoid, where


@pointwise_loss(target=YES_OR_NO, output="sigmoid")
def focal_loss_with_logits(
    prediction: Expr, target: Expr, *, gamma: Exponent = 2.0, alpha: OptionalFraction = None
) -> Expr:
    """Focal loss: the binary cross-entropy of logits, times (probability of a miss)^gamma.

    >>> round(focal_loss_with_logits([0.0], [1]), 4)
    0.1733

    Args:
        prediction: Logits.
        target: 1 for yes, 0 for no, or a probability, in the prediction's shape.
        gamma: How quickly easy samples fade, so that rare ones lead. 0 is plain cross-entropy.
        alpha: Weighs yes by alpha and no by 1 - alpha, and leaves a mean's divisor alone.
    """
    entropy = binary_cross_entropy_with_logits.formula(prediction, target)
    miss = target * sigmoid(-prediction) + (1 - target) * sigmoid(prediction)
    focus = tiny_power(miss, gamma)
    # At an infinite logit the focus is flat, and 0 times infinity must not reach the gradient.
    value = where(entropy == math.inf, stop_gradient(focus) * entropy, focus * entropy)
    return value if alpha is None else weighted(alpha * target + (1 - alpha) * (1 - target), value)
