from losskit._definition.domains import PROBABILITIES, YES_OR_NO
from losskit._expr.extras import with_derivative
from losskit._expr.graph import Expr
from losskit._loss import pointwise_loss
from losskit.ops import clip, log, log1p, where

_LOWEST_LOGARITHM = -100.0
# What PyTorch divides by at a probability of 0 or 1.
_CERTAIN_VARIANCE = 1e-12
# This leaves a float32 gradient room to be weighted and scaled without overflow.
_SMALLEST_VARIANCE = 1e-30


@pointwise_loss(prediction=PROBABILITIES, target=YES_OR_NO, output=None)
def bounded_binary_cross_entropy(prediction: Expr, target: Expr) -> tuple[Expr, Expr]:
    """Binary cross-entropy of probabilities that stays finite, as PyTorch's does.

    Args:
        prediction: The probability of yes.
        target: 1 for yes, 0 for no, or a probability, in the prediction's shape.
    """
    p, variance = prediction, prediction * (1 - prediction)
    is_extreme = variance < _SMALLEST_VARIANCE
    variance = where(variance == 0, _CERTAIN_VARIANCE, clip(variance, _SMALLEST_VARIANCE, None))

    def bounded(logarithm: Expr, derivative: Expr) -> Expr:
        logarithm = clip(logarithm, _LOWEST_LOGARITHM, None)
        return where(is_extreme, with_derivative(logarithm, p, derivative), logarithm)

    log_yes, log_no = bounded(log(p), (1 - p) / variance), bounded(log1p(-p), -p / variance)
    return 0 - target * log_yes - (1 - target) * log_no, (p - target) / variance
