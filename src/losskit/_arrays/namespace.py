"""What the fallback needs of a framework, besides its arrays' operators."""

from typing import Any, Protocol, TypeAlias

from losskit._types import Precision

# A tensor or array of the framework, or a Python number in the place of one.
Values: TypeAlias = Any


class Namespace(Protocol):
    """Reductions keep their axis, with a length of 1."""

    # The framework's module, for `where`, `isfinite`, `exp` and the like under NumPy's names.
    xp: Any

    @property
    def is_differentiated(self) -> bool:
        """Whether the framework may differentiate the operators. If not, fewer will do."""

    def stop_gradient(self, values: Values) -> Values: ...

    def abs(self, values: Values) -> Values:
        """With a derivative of 0 at 0."""

    def constant(self, number: float, like: Values) -> Values:
        """A single number with the type and device of `like`."""

    def to_float(self, values: Values, precision: Precision) -> Values:
        """float32 stands in for float64 where there is none."""

    def to_index(self, values: Values) -> Values: ...

    def epsilon(self, values: Values) -> float:
        """That of their type, or 0 for whole numbers."""

    def indices(self, length: int, like: Values) -> Values:
        """0, 1, 2 and so on, on the device of `like`."""

    def expand_dims(self, values: Values, axis: int) -> Values: ...

    def sum(self, values: Values, axis: int) -> Values: ...

    def argmax(self, values: Values, axis: int) -> Values: ...

    def take(self, values: Values, indices: Values, axis: int) -> Values:
        """One entry along `axis` for each sample."""

    def look_up(self, vector: Values, indices: Values) -> Values: ...

    def divide(self, numerator: Values, denominator: Values) -> Values:
        """With a derivative that does not square the denominator, which could underflow."""

    def log(self, values: Values) -> Values:
        """Likewise for its second derivative."""

    def may_vary(self, values: Values) -> bool:
        """Whether anything might ask for a derivative in these."""

    def with_skipping(self, prediction: Values, axis: int | None) -> tuple[Values, Values]:
        """The prediction, and zeros to add to the samples' losses.

        If the framework allows it, a sample whose loss gets a `grad_output` of 0 then has a
        gradient of 0 even if it holds NaN.
        """
