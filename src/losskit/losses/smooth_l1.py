from losskit._definition.options import Distance
from losskit._expr.graph import Expr
from losskit._loss import pointwise_loss
from losskit.ops import where


@pointwise_loss()
def smooth_l1(prediction: Expr, target: Expr, *, beta: Distance = 1.0) -> Expr:
    """Huber's loss over its `delta`: error^2 / (2 beta) within `beta`, |error| - beta / 2 beyond.

    Args:
        prediction: Numbers.
        target: Numbers, in the prediction's shape.
        beta: The error at which the parabola turns into a straight line.
    """
    error = prediction - target
    return where(abs(error) < beta, error * (0.5 / beta) * error, abs(error) - beta / 2)
