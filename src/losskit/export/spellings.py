"""Tables with which C, which knows no Unicode, matches text as `tables/labels.py` does."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

from losskit.tables.labels import fold, label_key, tidy

# What spreadsheets and keyboards slip into any text.
_STRAYS = {"\u00a0": " ", "\u3000": " ", "\u200b": "", "\ufeff": "", "\N{MINUS SIGN}": "-"}


def key_of(name: str) -> str:
    """`label_key` as text. A number starts with "N", which no text in lower case does."""
    key = label_key(name)[1]
    if not isinstance(key, Decimal):
        return key
    digits = re.sub(r"(\.\d*?)0*$", r"\1", f"{key:f}").removesuffix(".")
    return f"N{digits if key else 0}"


def replacements(names: Iterable[str]) -> list[tuple[str, str]]:
    """How to fold the letters beyond ASCII that `names` have, in either case. Longest first."""
    pieces = set()
    for word in {word for name in names for word in name.split() if not word.isascii()}:
        letters = {*word, *word.lower(), *fold(word)}
        # Some letters fold otherwise beside their neighbours.
        if "".join(map(fold, word)) != fold(word):
            letters.add(word)
        pieces |= {
            variant
            for letter in letters
            for cased in (letter, letter.upper(), letter.lower())
            for variant in (cased, unicodedata.normalize("NFD", cased))
        }
    return _changes({piece: _folded(piece) for piece in pieces if not piece.isascii()} | _STRAYS)


def compositions(names: Iterable[str]) -> list[tuple[str, str]]:
    """How to `tidy` the letters beyond ASCII that `names` have. Longest first."""
    table = {
        unicodedata.normalize("NFD", letter): letter for name in names for letter in tidy(name)
    }
    table |= {stray: plain for stray, plain in _STRAYS.items() if not tidy(stray)}
    return _changes(table)


def _changes(table: dict[str, str]) -> list[tuple[str, str]]:
    changes = [(piece, changed) for piece, changed in table.items() if piece != changed]
    return sorted(changes, key=lambda pair: (-len(pair[0]), pair))


def _folded(piece: str) -> str:
    """`fold`, but keeping any space that a letter unfolds to."""
    return fold(f"|{piece}|")[1:-1].replace("\N{MINUS SIGN}", "-")
