from losskit._definition.options import Fractions
from losskit._expr.extras import weighted
from losskit._expr.graph import Expr
from losskit._loss import pointwise_loss
from losskit.ops import where


@pointwise_loss(measure="pinball_loss")
def quantile_loss(prediction: Expr, target: Expr, *, quantile: Fractions = 0.5) -> Expr:
    """The pinball loss: |error| times `quantile` below the target, and 1 - `quantile` above it.

    It is lowest at that quantile of the target. Its gradient at a perfect prediction is 0.

    >>> quantile_loss([1.0, 3.0], [2.0, 2.0], quantile=0.75, reduction="none")
    array([0.75, 0.25])

    Args:
        prediction: Numbers.
        target: Numbers, in the prediction's shape.
        quantile: From 0 to 1. A number, or an array that broadcasts, such as one for each column.
    """
    error = prediction - target
    return weighted(where(error > 0, 1 - quantile, quantile), abs(error))
