"""The values that a loss takes as predictions and targets."""

import math
from typing import Any, NamedTuple


class Domain(NamedTuple):
    """An interval. NaN is never refused: it makes its own sample's loss NaN."""

    low: float = -math.inf
    high: float = math.inf
    # What to do about a value outside it.
    hint: str = ""
    # Whether each sample's classes have to add up to 1.
    is_distribution: bool = False
    excludes_low: bool = False
    # Whether nothing between the two ends belongs to it.
    has_only_ends: bool = False

    def __str__(self) -> str:
        brackets = "{}" if self.has_only_ends else "(]" if self.excludes_low else "[]"
        return f"{brackets[0]}{self.low:g}, {self.high:g}{brackets[1]}"

    @property
    def is_probability(self) -> bool:
        return (self.low, self.high) == (0, 1)

    def excludes(self, values: Any) -> Any:
        """For a traced value, or an array of any framework."""
        if self.has_only_ends:
            return (values != self.low) & (values != self.high) & (values == values)
        if self.low == -math.inf and self.high == math.inf:
            return False
        is_below = values <= self.low if self.excludes_low else values < self.low
        return is_below if self.high == math.inf else is_below | (values > self.high)


NUMBERS = Domain()
PROBABILITIES = Domain(0.0, 1.0, "for logits, use binary_cross_entropy_with_logits")
YES_OR_NO = Domain(
    0.0, 1.0, "use 0 for no and 1 for yes, or cross_entropy for more than two classes"
)
ZERO_OR_ONE = Domain(0.0, 1.0, "use 0 for no and 1 for yes", has_only_ends=True)
COUNTS = Domain(0.0, hint="pass the counts or amounts themselves, not scaled or as logarithms")
POSITIVE_AMOUNTS = Domain(
    0.0,
    hint="the gamma loss needs amounts above 0, so use a power below 2 if some are 0",
    excludes_low=True,
)
PREDICTED_DISTRIBUTIONS = Domain(
    0.0, 1.0, "for logits use cross_entropy, and otherwise check axis=", is_distribution=True
)
# Or class indices, if the target has no class axis.
DISTRIBUTIONS = Domain(
    0.0, 1.0, "a target of the prediction's shape must hold distributions", is_distribution=True
)
