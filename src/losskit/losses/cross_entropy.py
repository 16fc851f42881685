"""With `mass` for each class's smoothed and weighted target:

    loss     = sum(mass * (max - logit)) + sum(mass) * ln(1 + rest)
    gradient = sum(mass) * probability - mass

No term of the loss is negative, so nothing cancels. The gradient cancels only at a confident top
class, which gets a formula of its own.
"""

from collections.abc import Callable
from typing import Annotated, TypeAlias

from losskit import _checks
from losskit._definition.classwise import RowLoss
from losskit._definition.domains import DISTRIBUTIONS
from losskit._definition.options import Axis, ClassWeights, Fraction, IgnoreIndex, NonNegative, Rule
from losskit._expr.derivatives import derivative
from losskit._expr.extras import weighted
from losskit._expr.graph import Expr, Operand, is_constant
from losskit._loss import class_loss
from losskit._rows.reductions import CLASSES, IS_LABEL, ONE_HOT, at_label, expectation, row_sum
from losskit._rows.softmax import Softmax, soft_capped
from losskit.ops import where

# A capped logit's absolute error is its probability's relative error.
SoftCap: TypeAlias = Annotated[float | None, Rule(_checks.positive, largest_in_float32=128)]


@class_loss(target=DISTRIBUTIONS, output="softmax")
def cross_entropy(
    prediction: Expr,
    target: Expr,
    *,
    axis: Axis = -1,
    class_weight: ClassWeights = None,
    ignore_index: IgnoreIndex = None,
    label_smoothing: Fraction = 0.0,
    z_loss: NonNegative = 0.0,
    softcap: SoftCap = None,
) -> RowLoss:
    """Cross-entropy of logits, -sum(target * ln(softmax(prediction))).

    >>> round(cross_entropy([[2.0, 1.0, 0.1, -1.0]], [0]), 4)
    0.4493

    Args:
        prediction: Logits. One of `-inf` masks its class.
        target: Class indices, in the prediction's shape without `axis`, or distributions.
        axis: The axis of the classes.
        class_weight: One weight for each class.
        ignore_index: Samples with this class index are skipped.
        label_smoothing: Spreads this fraction of each target evenly over the classes.
        z_loss: Adds this multiple of logsumexp(prediction)^2.
        softcap: First turns each logit into softcap * tanh(logit / softcap).
    """
    softmax, is_labelled = Softmax(prediction, softcap), target is ONE_HOT
    weight = 1.0 if class_weight is None else class_weight
    count = 1.0 if class_weight is None else expectation(target, class_weight)
    # Of a label's mass, only the part that smoothing spreads takes a sum over all classes.
    spread = weighted(weighted(label_smoothing, 1 / CLASSES), weight)
    own = (1 - label_smoothing) * weight
    mass = target * own + spread

    def total(term: Callable[[Operand], Operand]) -> Expr:
        return at_label(term(own)) + row_sum(term(spread)) if is_labelled else row_sum(term(mass))

    top_mass = total(lambda mass: where(softmax.is_top, mass, 0.0))
    other_mass = total(lambda mass: where(softmax.is_top, 0.0, mass))
    all_mass = count if is_labelled and is_constant(spread, 0) else top_mass + other_mass
    z_weight = weighted(z_loss, count)
    value = all_mass * softmax.log_of_sum - total(lambda mass: weighted(mass, softmax.shifted))
    value += weighted(z_weight, softmax.logsumexp**2)

    z_gradient = weighted(z_weight, 2 * softmax.logsumexp)
    pull = softmax.times_probability(all_mass + z_gradient)
    of_top = (other_mass - top_mass * softmax.rest + z_gradient) * softmax.top_probability
    gradient = where(softmax.is_dominant, of_top, pull - mass)
    if is_labelled:
        gradient = where(IS_LABEL, at_label(gradient), pull - spread)
    hessian = pull * softmax.complement + weighted(z_weight, 2 * softmax.probability**2)

    inner = derivative(soft_capped(prediction, softcap), prediction)
    hessian = hessian * inner * inner + weighted(derivative(inner, prediction), gradient)
    skipped = class_weight is not None and all_mass == 0
    return RowLoss(value, gradient * inner, hessian, count, skipped)
