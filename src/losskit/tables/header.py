"""Find where a text table begins, and what its columns are called."""

from collections.abc import Collection
from statistics import median
from typing import NamedTuple

from losskit.tables.labels import fold
from losskit.tables.numerals import NUMERIC_GAPS, is_numeral
from losskit.tables.records import Record, usual_width

_MOST_TITLE_ROWS = 50
_ROWS_TO_COMPARE = 60


class Header(NamedTuple):
    # One for each cell of a row. "" where the file gives none.
    names: list[str]
    # The place in the sample of the first record of data.
    start: int
    # The line that holds the names, if there is one.
    line: int | None


def find_header(sample: list[Record], expected: Collection[str], has_header: bool | None) -> Header:
    """`sample` has no empty records. `expected` holds names that the caller hopes to find."""
    width = usual_width(sample)
    usual_filled = median(record.filled for record in sample)
    wanted = {fold(name) for name in expected if not is_numeral(name)}

    def is_table_row(record: Record) -> bool:
        enough = record.filled >= max(min(width, 2), usual_filled / 2)
        return enough and len(record.cells) >= width - 1 and not record.cells[0].startswith("# ")

    def names_wanted(record: Record) -> bool:
        return any(fold(cell).lstrip("# ") in wanted for cell in record.cells)

    top = list(enumerate(sample[:_MOST_TITLE_ROWS]))
    named = [n for n, record in top if record.filled >= min(width, 2) and names_wanted(record)]
    if named and has_header is not False:
        first, has_header = max(named, key=lambda n: sample[n].filled), True
    else:
        first = next((n for n, record in top if is_table_row(record)), 0)
        # A note or a row of group names, above the fuller row that names the columns.
        while first + 2 < len(sample) and sample[first].filled < sample[first + 1].filled:
            if not (_holds_names(sample, first) and _holds_names(sample, first + 1)):
                break
            first += 1
    if not (_holds_names(sample, first) if has_header is None else has_header):
        return Header([""] * width, first, None)
    return Header(_names(sample[first], sample[first + 1 :]), first + 1, sample[first].line)


def _holds_names(sample: list[Record], place: int) -> bool:
    """Whether a record is unlike those below it."""
    cells = sample[place].cells
    below = [r.cells for r in sample[place + 1 :][:_ROWS_TO_COMPARE] if len(r.cells) >= len(cells)]
    if cells[:3] == ["0", "1", "2"] and cells[:-1] == [*map(str, range(len(cells) - 1))]:
        # pandas numbers the columns that have no name.
        return len(cells) > 3 or not is_numeral(cells[-1])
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
    return not any(is_numeral(cell) or cell in column for cell, column in columns)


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
