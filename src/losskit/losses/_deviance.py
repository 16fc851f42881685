"""What the Poisson and Tweedie losses share."""

import math

from losskit._expr.graph import Expr, Operand
from losskit.ops import log, where

# Within this log error a deviance's terms cancel, so it comes from its Taylor series.
NEAR = 1.0
# That many terms keep 13 digits there, in the second derivative too.
_HIGHEST_ORDER = 17


def log_error(prediction: Expr, target: Expr) -> Expr:
    """ln(mean / target), which is +inf for a target of 0."""
    return where(target == 0, math.inf, prediction - log(target))


def near_deviance(error: Expr, power: Operand) -> Expr:
    """Half the deviance over target^(2 - power), for a log error within `NEAR`."""
    *coefficients, total = (
        ((2 - power) ** (order - 1) - (1 - power) ** (order - 1)) / math.factorial(order)
        for order in range(2, _HIGHEST_ORDER + 1)
    )
    for coefficient in reversed(coefficients):
        total = total * error + coefficient
    return total * error * error
