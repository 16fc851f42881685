from losskit._expr.graph import Expr
from losskit._loss import pointwise_loss


@pointwise_loss()
def mae(prediction: Expr, target: Expr) -> Expr:
    """The mean absolute error, |prediction - target|. Its gradient at a perfect prediction is 0.

    >>> mae([1.0, 4.0], [1.0, 2.0])
    1.0

    Args:
        prediction: Numbers.
        target: Numbers, in the prediction's shape.
    """
    return abs(prediction - target)
