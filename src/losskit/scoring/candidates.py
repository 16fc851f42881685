"""What the choice of columns goes by."""

from collections import Counter
from typing import Literal, NamedTuple, Self

import numpy as np

from losskit._types import Array
from losskit.scoring.blocks import Wording
from losskit.scoring.names import keys_of
from losskit.tables.labels import label_key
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
    def of_numbers(cls, name: str, numbers: Array, rows: Array) -> Self:
        sample = numbers[rows].astype(float)
        return cls(name, sample, any((np.floor(part) < part).any() for part in (sample, numbers)))

    @property
    def is_text(self) -> bool:
        return bool(self.sample.dtype == object)

    @property
    def is_hard(self) -> bool:
        """Whether it holds only 0 and 1, as predicted labels and one-hot inputs do."""
        return not self.has_fractions and self.lies_within(0, 1)

    def lies_within(self, low: float, high: float) -> bool:
        return not (self.is_text or ((self.sample < low) | (self.sample > high)).any())


class Truth:
    """The different true answers in the first rows."""

    def __init__(self, labels: list[str]) -> None:
        self.labels, self.is_binary, self.are_few = labels, len(labels) <= 2, len(labels) <= 20
        # A few dirty cells do not make a column one of names.
        self.are_numbers = 2 * sum(map(is_numeral, labels)) > len(labels)
        self.is_discrete = all(isinstance(k, str) or k == int(k) for _, k in map(label_key, labels))
        self._keys = {key for label in labels for key in keys_of(label, self.is_binary)}

    def has(self, name: str) -> bool:
        return not self._keys.isdisjoint(keys_of(name, self.is_binary))

    def includes(self, column: Column, fraction: float = 0.51) -> bool:
        """Whether at least this fraction of the column's cells are labels."""
        cells = Counter(map(str, column.sample.tolist()))
        return sum(cells[cell] for cell in filter(self.has, cells)) >= fraction * cells.total()
