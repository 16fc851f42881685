from losskit._expr.graph import Expr
from losskit._loss import pointwise_loss
from losskit.ops import softplus


@pointwise_loss(output=None)
def soft_margin(prediction: Expr, target: Expr) -> Expr:
    """The logistic loss, ln(1 + e^(-target prediction)).

    Args:
        prediction: Logits.
        target: 1 for yes and -1 for no, in the prediction's shape.
    """
    return softplus(-(target * prediction))
