"""The parts of a softmax, from which every class loss is made."""

import math

from losskit._expr.extras import is_finite
from losskit._expr.graph import Expr, Level, Operand, apply, is_constant
from losskit._rows.reductions import CLASS_INDEX, IS_LABEL, at_label, row_max, row_sum
from losskit.ops import log1p, tanh, where


def soft_capped(logits: Expr, cap: Operand | None) -> Expr:
    """cap * tanh(logits / cap). A masked logit stays masked."""
    if cap is None:
        return logits
    return where(logits == -math.inf, -math.inf, cap * tanh(logits * (1 / cap)))


class Softmax:
    """The top class is summed apart from the others.

    However little they add to it, that amount keeps its digits, and with it the loss and the
    derivatives of a confident prediction. Only what a program uses is computed.
    """

    def __init__(
        self, logits: Expr, cap: Operand | None = None, temperature: Operand = 1.0
    ) -> None:
        self.logits, self.scale = logits, 1 / temperature
        self.top = top = row_max(logits)
        # Of tied classes, a back end may mark all or only the first.
        self.is_top = is_top = apply("is_max", logits, top)
        self.is_valid = is_finite(top)
        capped, largest = soft_capped(logits, cap), soft_capped(top, cap)
        self.max = largest * self.scale
        self.shifted = where(is_top, 0.0, (capped - largest) * self.scale)
        if not is_constant(temperature, 1):
            # Dividing before the subtraction would round a common offset into the differences.
            capped, largest = (capped - largest) * self.scale, largest - largest

        # unit * e^shifted. Each back end picks the unit, and the arguments, that serve it best.
        origin = apply("exp_origin", largest)
        self.exponential: Expr = apply("shifted_exp", capped, origin, self.shifted)
        self.unit: Expr = apply("exp_unit", origin)

        # The sum of e^shifted, less 1. It is finite even if the largest logit is not.
        others = row_sum(where(is_top, 0.0, self.exponential)) / self.unit
        self.unchecked_rest = others + (row_sum(is_top) - 1)
        # The same, but NaN for a sample with +inf, or with every class masked.
        self.rest = rest = where(self.is_valid, self.unchecked_rest, math.nan)
        self.log_of_sum = log1p(rest)
        self.logsumexp = self.max + self.log_of_sum
        self.log_probability = self.shifted - self.log_of_sum

        self.top_probability = 1 / (1 + rest)
        self.probability = self.times_probability(1.0)
        # Whether a class has more than half, so that 1 - probability would cancel.
        self.is_dominant = logits == where(rest < 1, top, math.nan)
        self.complement = where(self.is_dominant, rest * self.top_probability, 1 - self.probability)
        self.top_class = first_max(logits)

    def times_probability(self, factor: Operand) -> Expr:
        """For a factor of the whole sample, with one multiplication for each class."""
        return self.exponential * (factor * self.top_probability / self.unit)

    def derivatives(self, first: Expr, second: Expr) -> tuple[Expr, Expr]:
        """The gradient and the Hessian's diagonal of sum(f(ln p)), from f' and f''.

        If those two are a sample's own values, the sum has only the label's term.
        """
        p, miss = self.probability, self.complement
        if first.level < Level.CLASS:
            total = first
            gradient = where(IS_LABEL, first * at_label(miss), self.times_probability(-first))
            curvature = second * where(IS_LABEL, miss, p) * where(IS_LABEL, miss, p)
        else:
            top, others = self._top_and_others(first)
            total, of_top = top + others, (top * self.rest - others) * self.top_probability
            gradient = where(self.is_dominant, of_top, first - self.times_probability(total))
            top, others = self._top_and_others(second)
            of_rest = where(self.is_dominant, others, top + others - second)
            curvature = second * miss * miss + of_rest * p * p
        return gradient, curvature - self.times_probability(total) * miss

    def _top_and_others(self, terms: Expr) -> tuple[Expr, Expr]:
        return row_sum(where(self.is_top, terms, 0.0)), row_sum(where(self.is_top, 0.0, terms))


def first_max(values: Expr) -> Expr:
    """The index of the first class with the largest value."""
    return -row_max(where(values == row_max(values), -CLASS_INDEX, -math.inf))
