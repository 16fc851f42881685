import math

from losskit._definition.domains import COUNTS
from losskit._expr.extras import series, weighted
from losskit._expr.graph import Expr
from losskit._loss import pointwise_loss
from losskit.losses._deviance import NEAR, log_error
from losskit.ops import exp, where


@pointwise_loss(target=COUNTS, output="exp", measure="deviance")
def poisson_loss(prediction: Expr, target: Expr) -> tuple[Expr, Expr, Expr]:
    """Half the Poisson deviance, target ln(target / mean) - target + mean, of mean = e^prediction.

    That is the negative log-likelihood, less its value at a perfect prediction.

    >>> poisson_loss([0.0, 0.0], [1, 0], reduction="none")
    array([0., 1.])

    Args:
        prediction: The logarithm of the mean.
        target: Counts or rates of 0 or more, in the prediction's shape.
    """
    mean, error = exp(prediction), log_error(prediction, target)
    is_near, near = abs(error) < NEAR, series("exp_remainder", error)
    far = where(mean == math.inf, mean, mean - weighted(target, 1 + error))
    gradient = where(is_near, target * (error + near), mean - target)
    return where(is_near, target * near, far), gradient, mean
