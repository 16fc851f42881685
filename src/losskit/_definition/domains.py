"""The values that a loss takes as predictions and targets."""

import math
from typing import Any, NamedTuple


class Domain(NamedTuple):
    """A closed interval. NaN is never refused: it makes its own sample's loss NaN."""

    low: float = -math.inf
    high: float = math.inf
    # What to do about a value outside it.
    hint: str = ""
    # Whether each sample's classes have to add up to 1.
    is_distribution: bool = False

    def __str__(self) -> str:
        return f"[{self.low:g}, {self.high:g}]"

    @property
    def is_probability(self) -> bool:
        return (self.low, self.high) == (0, 1)

    def excludes(self, values: Any) -> Any:
        """For a traced value, or an array of any framework."""
        if self.high == math.inf:
            return self.low > -math.inf and values < self.low
        return (values < self.low) | (values > self.high)


NUMBERS = Domain()
PROBABILITIES = Domain(0.0, 1.0, "for logits, use binary_cross_entropy_with_logits")
YES_OR_NO = Domain(
    0.0, 1.0, "use 0 for no and 1 for yes, or cross_entropy for more than two classes"
)
PREDICTED_DISTRIBUTIONS = Domain(
    0.0, 1.0, "for logits use cross_entropy, and otherwise check axis=", is_distribution=True
)
# Or class indices, if the target has no class axis.
DISTRIBUTIONS = Domain(
    0.0, 1.0, "a target of the prediction's shape must hold distributions", is_distribution=True
)
