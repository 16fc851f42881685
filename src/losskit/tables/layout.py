"""What the first lines of a text file show: its separator, its columns and where data begins."""

import io
import re
from collections.abc import Collection
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from losskit.tables import limits
from losskit.tables.dialect import BLANKS, Dialect, is_workbook, unit_of
from losskit.tables.header import find_header
from losskit.tables.labels import fold
from losskit.tables.opening import Text
from losskit.tables.records import find_separator, records, usual_width
from losskit.tables.second_headers import second_headers

_SAMPLE_LINES, _MOST_PADDING = 300, 100


class Layout(NamedTuple):
    # "" for a column that has no name.
    names: list[str]
    # The cells of the header and of any rows of units, which recur where logs are joined.
    headers: list[list[str]]
    separator: str
    first_line: int
    # The usual number of cells in a row, with any empty ones after the last column.
    width: int
    notes: list[str]


def find_layout(
    path: Path, text: Text, sample_size: int, dialect: Dialect, expected: Collection[str]
) -> tuple[Layout, str]:
    """The layout, and the lines of data that were read to find it."""
    head = io.StringIO(text.read(sample_size).removeprefix("\ufeff"))
    lines = [*islice(head, _SAMPLE_LINES)] or [""]
    # UTF-16 without a byte-order mark is valid UTF-8.
    if "\0" in lines[0]:
        raise UnicodeError
    separator = "," if is_workbook(path) else dialect.separator
    # Excel's way to state the separator.
    if stated := re.fullmatch(r'"?sep=(.)"?\s*', lines[0]):
        separator, lines[0] = separator or stated[1], "\n"
    # A line that is nothing but the one name wanted heads a single column.
    if len(expected) == 1 and fold(lines[0]).strip('"') in map(fold, expected):
        separator = separator or "\t"
    separator = separator or find_separator(lines)
    if separator == BLANKS:
        # The # of a comment, or of NumPy's header, is not a cell of its own.
        lines = [re.sub(r"^#[ \t]+([^\s\"]+)", r'"# \1"', line) for line in lines]
    sample = [record for record in records(lines, separator) if record.filled]
    if not sample:
        raise ValueError("it is empty")
    names, start, has_header = find_header(sample, expected, dialect.header)
    if start == len(sample):
        raise ValueError("it has a header, but no rows")
    limits.check_cells(1, len(names))

    notes, unit, headers = [*text.notes], unit_of(path), [names] * has_header
    if titles := start - has_header:
        notes.append(f"Left out {titles} title {unit}(s) above the table.")
    if not has_header:
        notes.append(
            "There is no header, so columns go by their numbers. If there is, pass --header."
        )
    for record in second_headers(sample[start:], dialect.missing) if has_header else ():
        notes.append(f"Left out {unit} {record.line}: units or a second header, not data.")
        cells = [" ".join(cell.split()) for cell in record.cells] + [""] * len(names)
        headers.append(cells[: len(names)])
        # A header of groups names only the first column of each.
        names = names[:1] + [name or cell for name, cell in zip(names, cells, strict=False)][1:]
        start += 1
    first_line, width = sample[start].line, max(len(names), usual_width(sample[start:]))
    # Spreadsheets can pad rows with thousands of empty cells.
    width = min(width, len(names) + _MOST_PADDING)
    layout = Layout(names, headers, separator, first_line, width, notes)
    return layout, "".join(lines[first_line - 1 :]) + head.read()
