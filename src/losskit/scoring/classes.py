"""Find the class that a label names."""

from collections import Counter
from collections.abc import Sequence

from losskit.scoring.blocks import Wording
from losskit.scoring.names import keys_of
from losskit.tables.labels import fold, tidy
from losskit.tables.names import listed
from losskit.tables.numerals import GAPS, is_numeral

UNKNOWN, MISSING = -1, -2


class Classes:
    """In the order of the columns. One column stands for two: the other class, then its own.

    Of those two, one may be None until a label gives its name.
    """

    def __init__(
        self,
        names: Sequence[str | None],
        from_one_column: bool = False,
        is_exact: bool = False,
        unproven: Sequence[str] = (),
    ) -> None:
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(f"there is more than one column for the class {repeated[0]!r}")
        self._names, self.from_one_column, self._is_exact = list(names), from_one_column, is_exact
        # These count as classes only if some row has that label.
        self.unproven = unproven
        # The class of each label that was spelled another way.
        self.folded: dict[str, str] = {}
        self._index()

    def _index(self) -> None:
        self._exact = {name: n for n, name in enumerate(self._names)}
        self._loose: dict[object, int] | None = None

    @property
    def names(self) -> list[str]:
        other = next(name for name in self._names if name is not None)
        return [f"not {other}" if name is None else name for name in self._names]

    def __len__(self) -> int:
        return len(self._names)

    def number(self, label: str, missing: frozenset[str] = GAPS) -> int:
        """As a model does: the exact spelling, then a missing value, then a similar spelling."""
        # An apostrophe keeps a spreadsheet from running a label as a formula.
        for spelling in (label, tidy(label), plain := tidy(label).removeprefix("'")):
            if spelling in self._exact:
                return self._exact[spelling]
        if not plain or fold(label) in missing:
            return MISSING
        if not self._is_exact and (number := self._similar(plain)) is not None:
            if number >= 0 and not is_numeral(plain):
                self.folded[plain] = self._names[number] or plain
            return number
        if None not in self._exact:
            return UNKNOWN
        self._names[number := self._exact[None]] = tidy(label)
        self._index()
        return number

    def _similar(self, label: str) -> int | None:
        if self._loose is None:
            self._loose = {}
            for n, name in enumerate(self._names):
                for key in () if name is None else set(keys_of(name, len(self) <= 2)):
                    self._loose[key] = UNKNOWN if key in self._loose else n
        keys = keys_of(label, len(self) <= 2)
        return next((self._loose[key] for key in keys if key in self._loose), None)

    def refusal(self, label: str, wording: Wording) -> str:
        if self.from_one_column:
            return (
                f"the label {label[:80]!r} has no column: one column tells just two classes apart, "
                f"here {listed(self.names)}. If these are numbers, pass {wording.regression}"
            )
        return f"the label {label[:80]!r} has no column. The classes are {listed(self.names, 12)}"
