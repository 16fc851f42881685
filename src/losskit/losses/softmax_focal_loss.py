import math

from losskit._definition.classwise import RowLoss
from losskit._definition.domains import DISTRIBUTIONS
from losskit._definition.options import Axis, ClassWeights, Exponent, IgnoreIndex
from losskit._expr.extras import is_finite, stop_gradient, tiny_power, weighted
from losskit._expr.graph import Expr
from losskit._loss import class_loss
from losskit._rows.reductions import ONE_HOT, at_label, expectation, row_sum
from losskit._rows.softmax import Softmax
from losskit.ops import where


@class_loss(target=DISTRIBUTIONS, output="softmax", short_name="focal")
def softmax_focal_loss(
    prediction: Expr,
    target: Expr,
    *,
    gamma: Exponent = 2.0,
    axis: Axis = -1,
    class_weight: ClassWeights = None,
    ignore_index: IgnoreIndex = None,
) -> RowLoss:
    """Focal loss for many classes: -sum(target * (1 - p)^gamma * ln(p)), of the softmax p.

    >>> round(softmax_focal_loss([[2.0, 1.0, 0.1, -1.0]], [0]), 4)
    0.0589

    Args:
        prediction: Logits. One of `-inf` masks its class.
        target: Class indices, in the prediction's shape without `axis`, or distributions.
        gamma: How quickly easy samples fade, so that hard ones lead. 0 is plain cross-entropy.
        axis: The axis of the classes.
        class_weight: One weight for each class.
        ignore_index: Samples with this class index are skipped.
    """
    softmax, is_labelled = Softmax(prediction), target is ONE_HOT
    weight = 1.0 if class_weight is None else class_weight
    count = 1.0 if class_weight is None else expectation(target, class_weight)
    mass = count if is_labelled else target * weight
    parts = softmax.probability, softmax.complement, 0 - softmax.log_probability
    p, miss, entropy = map(at_label, parts) if is_labelled else parts

    focus = tiny_power(miss, gamma)
    # At a masked class the focus is flat, and 0 times infinity must not reach the gradient.
    terms = where(entropy == math.inf, stop_gradient(focus) * entropy, focus * entropy)
    value = mass * terms if is_labelled else row_sum(weighted(mass, terms))

    # The derivatives in ln(p). `ratio` goes from 0 to 1 as p does.
    p_entropy = weighted(p, entropy)
    ratio = where(miss == 0, 1.0, p_entropy / miss)
    first = -mass * focus * (1 + gamma * ratio)
    # It is infinite only where no logit moves p.
    second = mass * gamma * focus / miss * (p * (2 + (gamma - 1) * ratio) - p_entropy)
    derivatives = softmax.derivatives(first, where(is_finite(second), second, 0.0))
    return RowLoss(value, *derivatives, count, class_weight is not None and count == 0)
