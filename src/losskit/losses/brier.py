from losskit._definition.classwise import RowLoss
from losskit._definition.domains import DISTRIBUTIONS
from losskit._definition.options import Axis
from losskit._expr.graph import Expr
from losskit._loss import class_loss
from losskit._rows.reductions import IS_LABEL, ONE_HOT, row_sum
from losskit._rows.softmax import Softmax
from losskit.ops import where


@class_loss(target=DISTRIBUTIONS, short_name="mse")
def brier(prediction: Expr, target: Expr, *, axis: Axis = -1) -> RowLoss:
    """The squared error of softmax(prediction), summed over the classes: a classifier's "mse".

    Args:
        prediction: Logits.
        target: Class indices.
        axis: The axis of the classes.
    """
    assert target is ONE_HOT
    softmax = Softmax(prediction)
    p, scale = softmax.probability, softmax.top_probability / softmax.unit
    wrong = where(IS_LABEL, 0.0, softmax.exponential)
    miss, wrong_squares = row_sum(wrong) * scale, row_sum(wrong**2) * scale**2
    error = where(IS_LABEL, -miss, p)
    # The error less its mean under the probabilities.
    excess = error - (wrong_squares - (1 - miss) * miss)
    squares = wrong_squares + (1 - miss) ** 2
    hessian = 2 * p * ((1 - 2 * p) * (excess + p) + p * squares)
    return RowLoss(miss**2 + wrong_squares, 2 * p * excess, hessian)
