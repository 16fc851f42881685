"""Labels that no model's columns vouch for follow the rules of a target in training."""

import numpy as np

from losskit._types import Array
from losskit.scoring.blocks import Wording
from losskit.scoring.classes import MISSING, UNKNOWN
from losskit.tables.labels import Labels, Settled, label_key, settle, tidy
from losskit.tables.numerals import is_numeral

_MOST_SPELLINGS = 5000


class Spellings:
    """Numbers each spelling as it comes. Which are one class is settled after the last row."""

    def __init__(self, are_whole: bool) -> None:
        # Whether the first rows' whole numbers were the only sign that these are labels.
        self.are_whole = are_whole
        self.numbers: dict[str, int] = {}

    def number(self, label: str, missing: frozenset[str] = frozenset()) -> int:
        """Whether a word such as NA is `missing` is settled later too."""
        if not (label := tidy(label)):
            return MISSING
        if label not in self.numbers and (
            len(self.numbers) == _MOST_SPELLINGS or (self.are_whole and _is_fraction(label))
        ):
            return UNKNOWN
        return self.numbers.setdefault(label, len(self.numbers))

    def refusal(self, label: str, wording: Wording) -> str:
        if len(self.numbers) == _MOST_SPELLINGS:
            return (
                f"there are more than {_MOST_SPELLINGS:,} different labels: is it the right "
                f"column? For numbers, pass {wording.regression}"
            )
        return (
            f"{label[:80]!r} is no whole number, unlike the labels above it. For numbers pass "
            f"{wording.regression}, and for probabilities {wording.positive} with their class"
        )


def _is_fraction(label: str) -> bool:
    key = label_key(label)[1]
    return is_numeral(label) if isinstance(key, str) else key != int(key)


def settled_by(rule: str | None, written: Labels) -> Settled:
    return Settled(written, [], [], []) if rule == "keep" else settle(written, rule == "merge")


def counted(spellings: list[str], rows: Array) -> Labels:
    """Labels with one entry for each spelling, which stands for that many rows."""

    class Counted(Labels):
        def counts(self) -> Array:
            return np.bincount(self.codes, rows, len(self.names)).astype(np.int64)

    return Counted.as_written(spellings)
