"""What the Poisson and Tweedie losses share."""

import math

from losskit._expr.graph import Expr
from losskit.ops import log, where

# Within this log error a deviance's terms cancel, so it comes from the series of e^x - 1 - x.
NEAR = 1.0


def log_error(prediction: Expr, target: Expr) -> Expr:
    """ln(mean / target), which is +inf for a target of 0."""
    return where(target == 0, math.inf, prediction - log(target))
