"""The row programs that find what scoring needs to know of each sample, in five reports.

They keep subnormal results, since a tiny probability that the caller gave has to keep its effect.
"""

import math
from functools import cache

from losskit._expr.extras import is_finite, weighted
from losskit._expr.graph import Expr
from losskit._expr.program import option
from losskit._rows.program import RowProgram
from losskit._rows.reductions import IS_LABEL, PREDICTION, at_label, row_max, row_sum
from losskit._rows.softmax import Softmax, first_max
from losskit.ops import exp, log, log1p, where

_TOP = row_max(PREDICTION)


def _distance(are_logits: bool) -> Expr:
    """How far a logit is below the largest."""
    return _TOP - PREDICTION if are_logits else -log(PREDICTION / _TOP)


@cache
def scores(are_logits: bool) -> RowProgram:
    """The loss, the top probability, the top class, the Brier score, and whether the sum is off.

    Probabilities are renormalised. The option `slack` says how far from 1 their sum may be without
    being counted. The total is that of the last report, which is NaN for an invalid sample.
    """
    softmax = Softmax(PREDICTION)
    exponential, unit, rest = softmax.exponential, softmax.unit, softmax.rest
    if not are_logits:
        # They are the exponentials of their logits already.
        exponential, unit = where(PREDICTION < 0, math.nan, PREDICTION), _TOP
        others = row_sum(where(softmax.is_top, 0.0, exponential)) / _TOP
        rest = where(is_finite(_TOP), others + (row_sum(softmax.is_top) - 1), math.nan)
    confidence, wrong = 1 / (1 + rest), where(IS_LABEL, 0.0, exponential)
    brier = (row_sum(wrong) ** 2 + row_sum(wrong**2)) * (confidence / unit) ** 2
    loss = at_label(_distance(are_logits)) + log1p(rest)
    is_off = not are_logits and abs(_TOP * (1 + rest) - 1) > option("slack")
    reports = loss, confidence, first_max(PREDICTION), brier, is_off + (rest - rest)
    return RowProgram(reports, keeps_subnormals=True)


@cache
def tempered(are_logits: bool) -> RowProgram:
    """The loss of the logits times the option `factor`, and the parts of its derivatives in that.

    Those are the label's distance from the largest logit, and the mean, variance and third central
    moment of the distances under the softmax. An infinite loss gives zeros.
    """
    distance, factor = _distance(are_logits), option("factor")
    moments = [exp(-abs(factor * distance))]
    for _ in range(3):
        moments.append(weighted(moments[-1], distance))
    total, *sums = map(row_sum, moments)
    mean, second, third = (each / total for each in sums)
    variance, of_label = second - mean**2, at_label(distance)
    skew = third - mean * (3 * variance + mean**2)
    reports = of_label * factor + log(total), of_label, mean, variance, skew
    return RowProgram(reports, skipped=of_label == math.inf, keeps_subnormals=True)
