"""A column of names, and the rules by which two spellings are one name or two."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple, Self

import numpy as np

from losskit._types import Array
from losskit.tables.numerals import GAPS, NUMERIC_GAPS, is_numeral

_NUMERAL = re.compile(r"[+-]?\d+(\.\d+|,0+|,\d{1,2})?", re.ASCII)
# Spellings of a missing value that people also use as names: NA for North America, say.
_WORDS_FOR_MISSING = frozenset({"na", "n/a", "null", "none"})
# A spelling is common from a tenth of its rival's rows, but needs at least 5 and at most 50.
_COMMON_SHARE, _FEWEST_COMMON_ROWS, _ALWAYS_COMMON_ROWS = 0.1, 5, 50


def tidy(text: str) -> str:
    """`text` without the differences that nobody can see, such as spacing."""
    visible = unicodedata.normalize("NFC", text).replace("\u200b", "").replace("\ufeff", "")
    return " ".join(visible.split())


def fold(text: str) -> str:
    """`text` without regard to letter case, spacing or Unicode's alternative forms."""
    visible = unicodedata.normalize("NFKC", text).replace("\u200b", "").replace("\ufeff", "")
    return " ".join(visible.casefold().split())


def label_key(name: str) -> tuple[int, Decimal | str]:
    """Equal for similar spellings, such as 1 and 1.0. Numbers sort first, by value."""
    folded = fold(name).replace("\N{MINUS SIGN}", "-")
    if _NUMERAL.fullmatch(folded):
        return 0, Decimal(folded.replace(",", "."))
    return 1, folded.removesuffix(".") or folded


def missing_spellings(names: Iterable[str]) -> frozenset[str]:
    """Folded. Among numbers "none" is a missing value, and among names it is a name."""
    return NUMERIC_GAPS if all(is_numeral(name) for name in names if name) else GAPS


def exact_only(names: Sequence[str]) -> list[str]:
    """The names that only their own spelling finds: a beside A, or one spelled as missing."""
    keys, missing = Counter(map(label_key, names)), missing_spellings(names)
    return [name for name in names if name and (keys[label_key(name)] > 1 or fold(name) in missing)]


def places_of(spellings: Iterable[str], names: Sequence[str]) -> list[int]:
    """For each spelling, its place among a model's `names`, or -1. The name "" is missing.

    The exact spelling comes first, then a missing value, then the only similar name.
    """
    exact = {tidy(name): place for place, name in enumerate(names)}
    strict, missing = set(exact_only(names)), missing_spellings(names)
    similar = {label_key(name): place for place, name in enumerate(names) if name not in strict}

    def place_of(spelling: str) -> int:
        if (place := exact.get(tidy(spelling))) is not None:
            return place
        return similar.get(label_key("" if fold(spelling) in missing else spelling), -1)

    return [*map(place_of, spellings)]


@dataclass(frozen=True)
class Labels:
    # In order. The name "" is a missing value.
    names: list[str]
    codes: Array

    @classmethod
    def as_written(cls, cells: list[str], missing: Collection[str] = ()) -> Self:
        """Each spelling is a name, but for those like one in `missing`."""
        # By key, so that -999 covers -999.0.
        keys = {label_key(spelling) for spelling in missing}
        places = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
        codes = np.fromiter(map(places.__getitem__, cells), np.int64, len(cells))
        names = ["" if keys and label_key(cell) in keys else tidy(cell) for cell in places]
        return cls([*places], codes).renamed(names)

    @classmethod
    def of(cls, cells: list[str], missing: Collection[str]) -> Self:
        """Similar spellings are one name, which gets the commonest of them."""
        spellings = Counter(cells)
        tidied = {cell: "" if fold(cell) in missing else tidy(cell) for cell in spellings}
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

    def renamed(self, names: list[str]) -> Self:
        """With a new name for each of the old. Equal names become one."""
        ordered = sorted(set(names), key=lambda name: (label_key(name), name))
        places = {name: place for place, name in enumerate(ordered)}
        return type(self)(ordered, np.array([places[name] for name in names], np.int64)[self.codes])

    def similar_groups(self) -> list[list[str]]:
        """Each set of two or more similar spellings that occur, with the commonest first."""
        groups, counts = defaultdict(list), self.counts()
        for place in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]:
            groups[label_key(self.names[place])].append(self.names[place])
        return [group for group in groups.values() if len(group) > 1]

    def counts(self) -> Array:
        return np.bincount(self.codes, minlength=len(self.names))

    def present(self) -> list[str]:
        """The names that occur, other than the missing value."""
        return [
            name for name, count in zip(self.names, self.counts(), strict=True) if name and count
        ]

    def places_in(self, names: Sequence[str]) -> Array:
        """For each row, the place of its label among a model's `names`, or -1."""
        return np.array(places_of(self.names, names), int)[self.codes]

    def is_missing(self, names: Sequence[str]) -> Array:
        """Which rows hold no label, for a model with these `names`."""
        return self.places_in(["", *filter(None, names)]) == 0


class Settled(NamedTuple):
    labels: Labels
    # Each stray spelling, the name that it went into, and its number of rows.
    folded: list[tuple[str, str, int]]
    # Sets of similar spellings that stay apart, since two or more are common.
    rivals: list[list[str]]
    # Words for a missing value that stay names, since they are common.
    doubtful: list[str]

    def refuse_doubts(
        self, name: str, keep: str, merge: str, missing: Callable[[str], str]
    ) -> None:
        """For a target, called `name`. The other arguments word the ways to answer."""
        if self.rivals:
            first, second, *_ = self.rivals[0]
            raise ValueError(
                f"{name} has many rows of both {first!r} and {second!r}. If they are different "
                f"classes, pass {keep}. If they are one, pass {merge}"
            )
        if self.doubtful:
            raise ValueError(
                f"{name} has many rows of {self.doubtful[0]!r}. If that is a class, pass {keep}. "
                f"If it is a missing value, {missing(self.doubtful[0])}"
            )


def settle(written: Labels, merge: bool = False) -> Settled:
    """Fold rare spellings and keep common ones, or with `merge` fold them all."""
    counts = dict(zip(written.names, written.counts().tolist(), strict=True))
    plain = [name for name in written.present() if fold(name) not in NUMERIC_GAPS]
    missing = missing_spellings(plain) if plain else GAPS
    blanks = {name for name in written.names if fold(name) in missing}
    named = [count for name, count in counts.items() if count and name not in blanks]
    # Among numbers, NA is what R writes for a missing one.
    words = _WORDS_FOR_MISSING if missing == GAPS else _WORDS_FOR_MISSING - GAPS
    doubtful = [
        name
        for name in written.names
        if not merge and named and name in blanks and fold(name) in words
        if _is_common(counts[name], sum(named) / len(named))
    ]
    blanks.difference_update(doubtful)
    labels = written.renamed(["" if name in blanks else name for name in written.names])

    folded, rivals = [], []
    for first, *others in labels.similar_groups():
        if not merge and _is_common(counts[others[0]], counts[first]):
            rivals.append([first, *others])
        else:
            folded += [(other, first, counts[other]) for other in others]
    into = {stray: name for stray, name, _ in folded}
    return Settled(labels.renamed([into.get(n, n) for n in labels.names]), folded, rivals, doubtful)


def _is_common(rows: int, rival_rows: float) -> bool:
    enough = min(max(_COMMON_SHARE * rival_rows, _FEWEST_COMMON_ROWS), _ALWAYS_COMMON_ROWS)
    # In a small table, even two rows may be as common as any.
    return rows >= enough or rows >= max(2, rival_rows / 2)
