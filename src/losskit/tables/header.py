"""Find where a text table begins, and what its columns are called."""

from collections.abc import Collection
from itertools import compress
from statistics import median
from typing import NamedTuple

from losskit.tables.labels import fold
from losskit.tables.numerals import NUMERIC_GAPS, is_numeral
from losskit.tables.records import Record, usual_width

MOST_TITLE_ROWS = 50
_ROWS_TO_COMPARE = 60


class Header(NamedTuple):
    # One for each cell of a row. "" where the file gives none.
    names: list[str]
    # The index in the sample of the first record of data.
    start: int
    is_present: bool


def find_header(sample: list[Record], expected: Collection[str], has_header: bool | None) -> Header:
    """`sample` has no empty records. `expected` holds names that the caller hopes to find."""
    first = _first_table_row(sample)
    if has_header is not False and (named := _row_with(expected, sample, first)) is not None:
        first, has_header = named, True
    if not (_holds_names(sample, first) if has_header is None else has_header):
        return Header([""] * usual_width(sample), first, False)
    return Header(_names(sample[first], sample[first + 1 :]), first + 1, True)


def _first_table_row(sample: list[Record]) -> int:
    least_filled = max(min(usual_width(sample), 2), median(row.filled for row in sample) / 2)
    is_full = (row.filled >= least_filled and not row.cells[0].startswith("# ") for row in sample)
    first = next(compress(range(MOST_TITLE_ROWS), is_full), 0)
    # A note or a row of group names, above the fuller row that names the columns.
    while (
        first + 2 < len(sample)
        and sample[first].filled < sample[first + 1].filled
        and _holds_names(sample, first + 1)
    ):
        first += 1
    return first


def _row_with(expected: Collection[str], sample: list[Record], first: int) -> int | None:
    """The index of the record that has expected names, not as data that happen to match."""
    wanted, width = set(map(fold, expected)), usual_width(sample)

    def is_header(index: int) -> bool:
        found = wanted.intersection(fold(cell).removeprefix("# ") for cell in sample[index].cells)
        # A lone number means a column's position.
        is_named = len(found) > 1 or not all(map(is_numeral, found))
        return is_named and (index == first or _holds_names(sample, index))

    indices = filter(is_header, range(min(len(sample), MOST_TITLE_ROWS)))
    # A title can hold the name too. A header lacks at most the name of an index.
    enough = max(width - 1, 2)
    return max(indices, key=lambda index: min(sample[index].filled, enough), default=None)


def _holds_names(sample: list[Record], index: int) -> bool:
    """Whether a record is unlike those below it."""
    cells = sample[index].cells
    below = [r.cells for r in sample[index + 1 :][:_ROWS_TO_COMPARE] if len(r.cells) >= len(cells)]
    if _counts_columns(cells, below):
        return True
    columns = [
        (cell, [other for other in column if fold(other) not in NUMERIC_GAPS])
        for cell, *column in zip(cells, *below, strict=False)
        if fold(cell) not in NUMERIC_GAPS
    ]
    over_numbers = [
        cell for cell, column in columns if 2 * sum(map(is_numeral, column)) > len(column)
    ]
    if over_numbers:
        return not all(map(is_numeral, over_numbers))
    return not any(cell in column for cell, column in columns)


def _counts_columns(cells: list[str], below: list[list[str]]) -> bool:
    """pandas heads unnamed columns 0, 1, 2 and so on, perhaps after an index or before a label."""
    numerals = [cell for cell in cells if is_numeral(cell)]
    if len(numerals) < max(2, len(cells) - 2) or numerals != [*map(str, range(len(numerals)))]:
        return False
    under_zero = [row[cells.index("0")] for row in below]
    return len(numerals) > 3 or not cells[0] or not any(map(str.isdecimal, under_zero))


def _names(header: Record, data: list[Record]) -> list[str]:
    names = [" ".join(cell.split()) for cell in header.cells]
    names[0] = names[0].removeprefix("# ")
    while not names[-1]:
        names.pop()
    used = [max(n for n, cell in enumerate(record.cells) if cell.strip()) + 1 for record in data]
    if not data or median(used) <= len(names):
        return names
    width = usual_width(data)
    if len(header.cells) >= width:
        return names + [""] * (width - len(names))
    # R writes each row's own name first, with nothing above it.
    firsts = [record.cells[0] for record in data]
    if len(header.cells) == width - 1 and len(set(firsts)) == len(firsts):
        return ["", *names]
    raise ValueError(
        f"line {header.line} names {len(names)} columns, but the rows have {width} cells: name "
        "every column, and put quotes around cells that hold the separator"
    )
