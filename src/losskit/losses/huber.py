from losskit._definition.options import Distance
from losskit._expr.graph import Expr
from losskit._loss import pointwise_loss
from losskit.ops import clip, where


@pointwise_loss()
def huber(prediction: Expr, target: Expr, *, delta: Distance = 1.0) -> tuple[Expr, Expr]:
    """Huber's loss: error^2 / 2 within `delta` of the target, delta (|error| - delta / 2) beyond.

    >>> huber([0.5, 10.0], [0.0, 0.0], reduction="none")
    array([0.125, 9.5  ])

    Args:
        prediction: Numbers.
        target: Numbers, in the prediction's shape.
        delta: The error at which the parabola turns into a straight line.
    """
    error = prediction - target
    value = where(abs(error) <= delta, 0.5 * error * error, delta * (abs(error) - delta / 2))
    return value, clip(error, -delta, delta)
