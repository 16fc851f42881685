"""Taylor's series, from x^2 on, of functions whose formulas cancel for x from -1 to 1."""

import math
from functools import reduce
from typing import Any, Literal, NamedTuple, TypeAlias

Name: TypeAlias = Literal["exp_remainder", "coth_remainder"]


class Series(NamedTuple):
    # From the lowest power up. float64 needs them all.
    coefficients: tuple[float, ...]
    float32_terms: int
    has_odd_powers: bool

    def highest_first(self, itemsize: int) -> tuple[float, ...]:
        return self.coefficients[: self.float32_terms if itemsize < 8 else None][::-1]

    def __call__(self, x: Any, itemsize: int = 8) -> Any:
        """For any kind of array."""
        square = x * x
        step = x if self.has_odd_powers else square
        return square * reduce(lambda total, c: total * step + c, self.highest_first(itemsize))


_BERNOULLI = 1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798
SERIES: dict[str, Series] = {
    # e^x - 1 - x
    "exp_remainder": Series(tuple(1 / math.factorial(n) for n in range(2, 18)), 9, True),
    # (x / 2) coth(x / 2) - 1
    "coth_remainder": Series(
        tuple(b / math.factorial(2 * n) for n, b in enumerate(_BERNOULLI, 1)), 4, False
    ),
}
