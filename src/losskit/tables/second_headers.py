"""Tell a row of units, or a second header, from the first row of data."""

from collections import Counter
from collections.abc import Collection
from itertools import takewhile

from losskit.tables.labels import fold
from losskit.tables.numerals import NUMERIC_GAPS, is_numeral
from losskit.tables.records import Record

# Data loggers and survey tools write up to this many rows between the names and the data.
_MOST_ROWS = 3
_ROWS_TO_COMPARE, _FEWEST_LABELS = 60, 10


def second_headers(rows: list[Record], missing: Collection[str]) -> list[Record]:
    """Those of the first `rows` that describe the columns."""
    blanks, found = NUMERIC_GAPS - {"-"} | {*map(fold, missing)}, list[Record]()
    # A row with a number in it is data.
    wordy = [*takewhile(lambda row: not any(map(is_numeral, row.cells)), rows[:_MOST_ROWS])]
    for row in wordy:
        below = [other.cells for other in rows[len(wordy) :] if other.cells != row.cells]
        votes = [
            _oddness(fold(cell), [c for other in below for c in other[n : n + 1]], blanks)
            for n, cell in enumerate(row.cells)
            if fold(cell) not in blanks
        ]
        if sum(votes) < 2:
            break
        found.append(row)
    return found


def _oddness(cell: str, column: list[str], blanks: frozenset[str]) -> int:
    """How strongly a word speaks against its row being data. One rare label is not enough."""
    counts = Counter(other for other in map(fold, column) if other not in blanks)
    if cell in counts:
        # A survey heads the column of a check box with the one answer that it can hold.
        return -2 if len(counts) > 1 else 0
    some = [*counts][:_ROWS_TO_COMPARE]
    if 2 * sum(map(is_numeral, some)) > len(some):
        # 1.5x is a mistyped number, and - is either no unit or a missing value.
        return 0 if cell.lstrip("+-")[:1].isdigit() else 1 if cell == "-" else 2
    if cell[:1].isdigit() and all(other[:1].isdigit() for other in some):
        # A date or a time, like those below it.
        return -2
    return int(counts.total() >= _FEWEST_LABELS and 5 * len(counts) <= counts.total())
