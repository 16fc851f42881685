"""The row programs that are no loss."""

import math
from functools import cache
from typing import Literal, TypeAlias

from losskit._expr.extras import weighted
from losskit._expr.graph import Level, leaf
from losskit._expr.program import Bound, option
from losskit._rows.program import RowProgram
from losskit._rows.reductions import PREDICTION, at_label, row_sum
from losskit._rows.softmax import Softmax
from losskit.ops import log1p, where

Activation: TypeAlias = Literal["softmax", "log_softmax", "logsumexp"]


@cache
def activation(name: Activation) -> Bound[RowProgram]:
    softmax = Softmax(PREDICTION)
    if name == "logsumexp":
        # Where the largest logit is infinite, that is the limit.
        return Bound(RowProgram([softmax.max + log1p(softmax.unchecked_rest)]))
    if name == "log_softmax":
        return Bound(RowProgram(per_class=softmax.log_probability))
    total = where(softmax.is_valid, row_sum(softmax.exponential), math.nan)
    # A reciprocal would be quicker, but could lift a certain class above 1.
    return Bound(RowProgram(per_class=softmax.exponential / total))


@cache
def activation_gradient(name: Activation) -> Bound[RowProgram]:
    """The logits' gradient. The output's is the target, or for "logsumexp" the samples' weight."""
    softmax, upstream = Softmax(PREDICTION), leaf("input", "target", Level.CLASS)
    if name == "logsumexp":
        return activation("softmax")
    if name == "log_softmax":
        return Bound(RowProgram(per_class=softmax.derivatives(upstream, upstream)[0]))
    # The factor that turns exponentials into probabilities can wait until their sums are made.
    gradient, _ = softmax.derivatives(upstream * softmax.exponential, upstream)
    return Bound(RowProgram(per_class=gradient * (softmax.top_probability / softmax.unit)))


def token_statistics(softcap: float | None) -> Bound[RowProgram]:
    """Reports the label's log-probability, the entropy and the top class."""
    program = _token_statistics(softcap is not None)
    return Bound(program, program.uniforms({"softcap": softcap or 0.0}))


@cache
def _token_statistics(is_capped: bool) -> RowProgram:
    softmax = Softmax(PREDICTION, option("softcap") if is_capped else None)
    mean_shift = row_sum(weighted(softmax.exponential, softmax.shifted)) / softmax.unit
    entropy = softmax.log_of_sum - mean_shift * softmax.top_probability
    return RowProgram([at_label(softmax.log_probability), entropy, softmax.top_class])
