"""What the choice of columns goes by."""

from collections import Counter
from functools import lru_cache
from typing import Literal, NamedTuple, Self

import numpy as np

from losskit._cpu.launch import Array
from losskit.scoring.blocks import Wording
from losskit.scoring.names import keys_of
from losskit.tables.numerals import is_numeral


class Request(NamedTuple):
    logits: bool
    positive: str | None
    task: str | None
    spellings: Literal["keep", "merge"] | None
    # Whether the user said that every column given holds predictions.
    is_chosen: bool
    target_name: str
    wording: Wording


class Column(NamedTuple):
    name: str
    # About a thousand rows: numbers, or the cells of a column of text.
    sample: Array
    has_fractions: bool = False

    @classmethod
    def of_numbers(cls, name: str, numbers: Array, rows: Array | slice) -> Self:
        sample = numbers[rows].astype(float)
        has_fractions = any((np.floor(part) < part).any() for part in (sample, numbers))
        return cls(name, sample, has_fractions)

    @property
    def is_text(self) -> bool:
        return bool(self.sample.dtype == object)

    @property
    def is_hard(self) -> bool:
        """Whether it holds only 0 and 1, as predicted labels and one-hot inputs do."""
        return not self.has_fractions and self.lies_within(0, 1)

    def lies_within(self, low: float, high: float) -> bool:
        return not (self.is_text or ((self.sample < low) | (self.sample > high)).any())

    def fraction_among(self, labels: list[str]) -> float:
        """Of its cells, the fraction that are one of the labels."""
        keys, cells = label_keys(tuple(labels)), Counter(map(str, self.sample.tolist()))
        found = (n for cell, n in cells.items() if keys.intersection(keys_of(cell, True)))
        return sum(found) / len(self.sample)


@lru_cache(1)
def label_keys(labels: tuple[str, ...]) -> set[object]:
    return {key for label in labels for key in keys_of(label, len(labels) <= 2)}


def are_numbers(labels: list[str]) -> bool:
    """A few dirty cells do not make a column one of names."""
    return 2 * sum(map(is_numeral, labels)) > len(labels)
