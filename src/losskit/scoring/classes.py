"""Find the class that a label names."""

from collections import Counter

from losskit.scoring.words import keys_of
from losskit.tables.labels import fold, label_key
from losskit.tables.names import listed
from losskit.tables.numerals import GAPS

UNKNOWN, GAP = -1, -2


class Classes:
    """In the order of the columns. One column stands for two: the other class, then its own.

    Of those two, one may be None until a label gives its name.
    """

    def __init__(
        self, names: list[str | None], from_one_column: bool = False, positive: str | None = None
    ) -> None:
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(f"there is more than one column for the class {repeated[0]!r}")
        self._names, self.from_one_column = list(names), from_one_column
        self._index()
        self.positive = 1 if from_one_column else self._positive_of_two(positive)

    def _positive_of_two(self, label: str | None) -> int | None:
        """By default the class that sorts last, as 1, true and yes do."""
        if label is None:
            keys = [*map(label_key, self.names)]
            return int(keys[1] >= keys[0]) if len(keys) == 2 else None
        if len(self) != 2 or (number := self.number(label)) < 0:
            raise ValueError(
                f"the positive class {label!r} must be one of two, but the classes are "
                f"{listed(self.names)}"
            )
        return number

    def _index(self) -> None:
        self._exact = {name: n for n, name in enumerate(self._names)}
        self._loose: dict[object, int] | None = None

    @property
    def names(self) -> list[str]:
        other = next(name for name in self._names if name is not None)
        return [f"not {other}" if name is None else name for name in self._names]

    def __len__(self) -> int:
        return len(self._names)

    def number(self, label: str, gaps: frozenset[str] = GAPS) -> int:
        """An exact match comes first, so that `a` and `A`, or `NA`, can be classes."""
        for spelling in (label, label.strip()):
            if spelling in self._exact:
                return self._exact[spelling]
        if self._loose is None:
            self._loose = {}
            for n, name in enumerate(self._names):
                if name is not None:
                    key, *_, spaced = keys_of(name)
                    for own in {key, spaced}:
                        self._loose[own] = UNKNOWN if own in self._loose else n
        for found in keys_of(label):
            if found in self._loose:
                return self._loose[found]
        if fold(label) in gaps:
            return GAP
        if None not in self._exact:
            return UNKNOWN
        self._names[number := self._exact[None]] = label.strip()
        self._index()
        return number

    def refusal(self, label: str, regression_option: str) -> str:
        if self.from_one_column:
            return (
                f"the label {label[:80]!r} has no column: one column tells just two classes apart, "
                f"here {listed(self.names)}. If these are numbers, pass {regression_option}"
            )
        return f"the label {label[:80]!r} has no column. The classes are {listed(self.names, 12)}"
