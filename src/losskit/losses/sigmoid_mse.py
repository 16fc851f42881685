from losskit._definition.domains import YES_OR_NO
from losskit._expr.graph import Expr
from losskit._loss import pointwise_loss
from losskit.ops import sigmoid


@pointwise_loss(target=YES_OR_NO, output="sigmoid", short_name="mse")
def sigmoid_mse(prediction: Expr, target: Expr) -> Expr:
    """(sigmoid(prediction) - target)^2: a yes-or-no classifier's "mse".

    It stalls on a confidently wrong prediction, since the sigmoid is flat there.

    Args:
        prediction: Logits.
        target: 1 for yes, 0 for no, or a probability, in the prediction's shape.
    """
    return ((1 - target) * sigmoid(prediction) - target * sigmoid(-prediction)) ** 2
