"""How columns become a network's inputs and targets. A saved model holds these."""

from dataclasses import dataclass
from typing import ClassVar, Literal, Self, TypeAlias

import numpy as np

from losskit import _checks
from losskit._types import Array
from losskit.tables.labels import Labels

MOST_CATEGORIES = 250
# Scaled numbers stay within this, so that no layer overflows float32.
FARTHEST = 1e12
# Beyond the training range by this many times its width, a sensor has probably saturated or a
# unit has changed. A room's air drifts by more than one width within days.
_FAR_RANGES = 1.5
# A dead sensor reads about 0, which is often within that margin.
_NEAR_ZERO = 0.1
# Under a log link, a network's output is held within this, so that no prediction overflows or is 0.
LARGEST_LOGARITHM = 30.0


def _centre_and_spread(numbers: Array) -> tuple[float, float]:
    # Dividing first keeps the squares of very large and very small numbers in range.
    size = np.abs(numbers).max() or 1.0
    varies = numbers.min() < numbers.max()
    return float((numbers / size).mean() * size), float(
        (numbers / size).std() * size if varies else size
    )


@dataclass(frozen=True)
class Number:
    """One input, (number - mean) / scale. If training saw gaps, a second input is 1 for a gap."""

    kind: ClassVar[str] = "number"
    name: str
    mean: float
    scale: float
    fill: float
    marks_gaps: bool
    # The range that training saw.
    low: float
    high: float

    def __post_init__(self) -> None:
        _checks.positive("scale", self.scale)
        for number in (self.mean, self.fill, self.low, self.high):
            _checks.number("a feature's statistic", number, low=-np.inf)

    @classmethod
    def fit(cls, name: str, numbers: Array) -> Self:
        gaps = np.isnan(numbers)
        present = np.zeros(1) if gaps.all() else numbers[~gaps]
        fill = float(np.median(present))
        mean, scale = _centre_and_spread(np.where(gaps, fill, numbers))
        low, high = float(present.min()), float(present.max())
        return cls(name, mean, scale, fill, bool(gaps.any()), low, high)

    @property
    def width(self) -> int:
        return 1 + self.marks_gaps

    @property
    def limits(self) -> tuple[float, float]:
        """A number below the first or above the second is far outside the training range.

        If that range lies on one side of 0, so do the limits.
        """
        margin = _FAR_RANGES * (self.high - self.low)
        lowest, highest = self.low - margin, self.high + margin
        if self.low > 0:
            lowest = max(lowest, _NEAR_ZERO * self.low)
        if self.high < 0:
            highest = min(highest, _NEAR_ZERO * self.high)
        return lowest, highest

    def encode(self, numbers: Array, inputs: Array) -> None:
        gaps = np.isnan(numbers)
        with np.errstate(over="ignore"):
            scaled = (np.where(gaps, self.fill, numbers) - self.mean) / self.scale
        inputs[:, 0] = scaled.clip(-FARTHEST, FARTHEST)
        if self.marks_gaps:
            inputs[:, 1] = gaps


@dataclass(frozen=True)
class Category:
    """An input for each name, which is 1 where it occurs. The name "" is a gap.

    Any other name gives each input its share of the training rows, which favours none of them.
    """

    kind: ClassVar[str] = "category"
    name: str
    names: list[str]
    shares: list[float]

    def __post_init__(self) -> None:
        if len(self.shares) != len(self.names) or {*map(type, self.names)} != {str}:
            raise ValueError("a category needs names, and one share for each")

    @classmethod
    def fit(cls, name: str, labels: Labels) -> Self:
        counts = labels.counts()
        commonest = np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]
        kept = np.sort(commonest[counts[commonest] > 0])
        return cls(name, [labels.names[n] for n in kept], (counts[kept] / len(labels)).tolist())

    @property
    def width(self) -> int:
        return len(self.names)

    def encode(self, labels: Labels, inputs: Array) -> None:
        places = labels.places_in(self.names)
        known = places >= 0
        inputs[np.flatnonzero(known), places[known]] = 1
        inputs[~known] = self.shares


Feature: TypeAlias = Number | Category
Column: TypeAlias = Array | Labels


def encode(features: tuple[Feature, ...], columns: list[Column], rows: Array | slice) -> Array:
    """The network's inputs for some rows of the features' columns."""
    widths = [feature.width for feature in features]
    inputs = np.zeros((len(columns[0][rows]), sum(widths)), np.float32)
    blocks = np.split(inputs, np.cumsum(widths)[:-1], axis=1)
    for feature, column, block in zip(features, columns, blocks, strict=True):
        feature.encode(column[rows], block)  # type: ignore[arg-type]
    return inputs


@dataclass(frozen=True)
class Target:
    """Named classes, or else a number, which the network predicts as (number - mean) / scale.

    Under the `link` "log", its last layer gives the logarithm of that.
    """

    name: str
    classes: list[str] | None = None
    mean: float = 0.0
    scale: float = 1.0
    link: Literal["identity", "log"] = "identity"

    def __post_init__(self) -> None:
        _checks.choice("link", self.link, ("identity",) if self.classes else ("identity", "log"))
        if self.link == "log" and self.mean:
            raise ValueError(f"mean is {self.mean}, but must be 0 under a log link")
        _checks.number("mean", self.mean, low=-np.inf)
        _checks.positive("scale", self.scale)

    @classmethod
    def for_numbers(cls, name: str, numbers: Array) -> Self:
        return cls(name, None, *_centre_and_spread(numbers))

    @classmethod
    def for_amounts(cls, name: str, amounts: Array) -> Self:
        """Scaled to a mean of 1, so that zeros stay zeros and the logarithm lies near 0."""
        return cls(name, None, 0.0, _centre_and_spread(amounts)[0] or 1.0, "log")

    @property
    def output(self) -> tuple[str, int]:
        """The kind and number of a network's outputs. A sigmoid stands for the second class."""
        if self.classes is None:
            return "exp" if self.link == "log" else "linear", 1
        return ("sigmoid", 1) if len(self.classes) == 2 else ("softmax", len(self.classes))

    def encode(self, values: Array) -> Array:
        """Class indices as they are, and numbers scaled."""
        return values if self.classes else (values - self.mean) / self.scale

    def decode(self, logits: Array) -> Array:
        """From a network's last layer, a logit for every class, or numbers in their own unit."""
        logits = logits.astype(np.float64)
        if self.link == "log":
            logits = np.exp(logits.clip(-LARGEST_LOGARITHM, LARGEST_LOGARITHM))
        if self.classes is None:
            return logits[:, 0] * self.scale + self.mean
        return np.hstack([np.zeros_like(logits), logits]) if len(self.classes) == 2 else logits
