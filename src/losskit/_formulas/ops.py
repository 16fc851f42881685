"""What a formula may use besides arithmetic, comparisons and `abs`.

Each back end registers its own implementation, chosen by the type of the first argument.
"""

from functools import singledispatch
from typing import Any, TypeAlias

# A back end's batch of numbers, or a single number that stands for all of them.
Values: TypeAlias = Any


@singledispatch
def select(condition: Values, if_true: Values, if_false: Values) -> Values:
    """Choose element by element. A NaN on the side not chosen leaves no trace."""
    raise NotImplementedError


@singledispatch
def exp(x: Values) -> Values:
    """e^x, for x <= 0."""
    raise NotImplementedError


@singledispatch
def expm1(x: Values) -> Values:
    """e^x - 1, for x <= 0."""
    raise NotImplementedError


@singledispatch
def log(x: Values) -> Values:
    """ln x, for 0 <= x <= 1."""
    raise NotImplementedError


@singledispatch
def log1p(x: Values) -> Values:
    """ln(1 + x), for -1 < x < 2^64."""
    raise NotImplementedError


@singledispatch
def power(base: Values, exponent: Values) -> Values:
    """base^exponent, for 0 <= base <= 1 and one exponent >= 0. 0^0 is 1."""
    raise NotImplementedError


def at_least(x: Values, bound: Values) -> Values:
    """The larger of the two. A NaN in `x` stays."""
    return select(x < bound, bound, x)


def at_most(x: Values, bound: Values) -> Values:
    """The smaller of the two. A NaN in `x` stays."""
    return select(x > bound, bound, x)


def share_of(share: Values, amount: Values) -> Values:
    """share * amount, where no share of an infinite amount is 0."""
    return select(share == 0, 0.0, share * amount)
