import math

from losskit._definition.options import Flag, NonNegative
from losskit._expr.extras import weighted
from losskit._expr.graph import Expr
from losskit._loss import pointwise_loss
from losskit.losses.poisson_loss import poisson_loss
from losskit.ops import exp, log, where


@pointwise_loss(output=None)
def poisson_nll(
    prediction: Expr,
    target: Expr,
    *,
    log_input: Flag = True,
    full: Flag = False,
    eps: NonNegative = 1e-8,
) -> tuple[Expr, Expr]:
    """The negative log-likelihood of a Poisson count, mean - target ln(mean), as in PyTorch.

    Args:
        prediction: The logarithm of the mean, or without `log_input` the mean.
        target: Counts, in the prediction's shape.
        log_input: Which of the two the prediction is.
        full: Adds Stirling's approximation of ln(target!), for targets above 1.
        eps: Without `log_input`, this is added to the mean inside the logarithm.
    """
    if log_input:
        log_mean, mean = prediction, exp(prediction)
        value = where(mean == math.inf, mean, mean - weighted(target, log_mean))
        gradient = mean - target
    else:
        log_mean = log(prediction + eps)
        value, gradient = prediction - target * log_mean, 1 - target / (prediction + eps)
    if full:
        # For a large count, most of Stirling's term cancels the rest. The deviance is what is left.
        deviance = poisson_loss.formula(log_mean, target) - (0.0 if log_input else eps)
        value = where(target > 1, deviance + 0.5 * (log(target) + math.log(2 * math.pi)), value)
    return value, gradient
