"""A column of names, in which spellings of the same name count as one."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from typing import Self

import numpy as np

from losskit._cpu.launch import Array

_NUMERAL = re.compile(r"[+-]?\d+(\.\d+|,0+|,\d{1,2})?", re.ASCII)


def fold(text: str) -> str:
    """`text` without regard to letter case, spacing or Unicode's alternative forms."""
    visible = unicodedata.normalize("NFKC", text).replace("\u200b", "").replace("\ufeff", "")
    return " ".join(visible.casefold().split())


def label_key(name: str) -> tuple[int, Decimal | str]:
    """Equal for spellings of one label, such as 1 and 1.0. Numbers sort first, by value."""
    folded = fold(name).replace("\N{MINUS SIGN}", "-")
    if _NUMERAL.fullmatch(folded):
        return 0, Decimal(folded.replace(",", "."))
    return 1, folded.removesuffix(".") or folded


@dataclass(frozen=True)
class Labels:
    # In order. The name "" is a gap.
    names: list[str]
    codes: Array

    @classmethod
    def of(cls, cells: list[str], gaps: frozenset[str]) -> Self:
        """Each name gets its commonest spelling."""
        spellings = Counter(cells)
        tidied = {cell: "" if fold(cell) in gaps else " ".join(cell.split()) for cell in spellings}
        keys = {cell: label_key(name) for cell, name in tidied.items()}
        names = {keys[cell]: tidied[cell] for cell, _ in reversed(spellings.most_common())}
        places = {key: place for place, key in enumerate(sorted(names))}
        code_of = {cell: places[key] for cell, key in keys.items()}
        codes = np.fromiter(map(code_of.__getitem__, cells), np.int64, len(cells))
        return cls([names[key] for key in places], codes)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(self.names, self.codes[rows])

    def counts(self) -> Array:
        return np.bincount(self.codes, minlength=len(self.names))

    def present(self) -> list[str]:
        """The names that occur, other than the gap."""
        return [
            name for name, count in zip(self.names, self.counts(), strict=True) if name and count
        ]

    def places_in(self, names: list[str]) -> Array:
        """For each row, the place of its label among `names`, or -1."""
        places = {label_key(name): place for place, name in enumerate(names)}
        return np.array([places.get(label_key(name), -1) for name in self.names], int)[self.codes]
