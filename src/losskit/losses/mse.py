from losskit._expr.graph import Expr
from losskit._loss import pointwise_loss


@pointwise_loss()
def mse(prediction: Expr, target: Expr) -> Expr:
    """The mean squared error, (prediction - target)^2.

    >>> mse([1.0, 4.0], [1.0, 2.0])
    2.0

    Args:
        prediction: Numbers.
        target: Numbers, in the prediction's shape.
    """
    return (prediction - target) ** 2
