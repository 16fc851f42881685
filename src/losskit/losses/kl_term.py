from losskit._definition.options import Flag
from losskit._expr.extras import weighted
from losskit._expr.graph import Expr
from losskit._loss import pointwise_loss
from losskit.ops import exp, log, where


@pointwise_loss(output=None)
def kl_term(prediction: Expr, target: Expr, *, log_target: Flag = False) -> tuple[Expr, Expr]:
    """One class's part in KL(target || prediction), which is 0 where the target's probability is.

    Args:
        prediction: Log-probabilities.
        target: Probabilities, in the prediction's shape.
        log_target: Whether the target holds log-probabilities too.
    """
    if log_target:
        return weighted(exp(target), target - prediction), -exp(target)
    # The derivative in a target of 0 is -inf. A teacher's softmax would turn that into NaN.
    return weighted(target, log(where(target == 0, 1.0, target)) - prediction), -target
