"""Leave out the rows of one file that are no data, and refuse or skip those that are malformed."""

import re

import numpy as np

from losskit._types import Array
from losskit.tables.cells import Cells
from losskit.tables.dialect import Dialect
from losskit.tables.labels import fold
from losskit.tables.notes import MALFORMED
from losskit.tables.numerals import is_numeral
from losskit.tables.records import records
from losskit.tables.table import Table
from losskit.tables.totals import labelled_totals, unlabelled_total

# Three words, or a colon.
_SENTENCE = r"\s*\S+\s+\S+\s+\S.*|.*:( .*)?"
_FEWEST_ROWS_FOR_A_FORMAT = 20


def tidied(cells: Cells, dialect: Dialect, keep_empty: bool) -> Table:
    """`keep_empty` keeps rows of empty cells between others, so that rows keep their places."""
    table, layout = Table(cells), cells.source.layout
    if layout is not None:
        table.leave_out((cells.filled == 0) & (cells.is_short | (not keep_empty)), None)
        table.leave_out(_notes(table, cells), "a note, not data")
        for header in layout.headers:
            table.leave_out(_copies_of(header, table), "the header again")
        if (empty := table.filled_cells == 0).any():
            table.leave_out(empty & table.at_end(empty | labelled_totals(table)), None)
    table.leave_out(labelled_totals(table), "a total")
    table.leave_out(unlabelled_total(table), "a total")
    if layout is not None:
        is_malformed = cells.is_short | cells.is_long
        is_malformed |= np.isin(cells.source.lines, [*cells.source.faults])
        if _is_cut_off(table, cells, layout.separator):
            table.leave_out(table.kept == len(cells) - 1, "the last line is cut off")
        if (rows := is_malformed[table.kept]).any() and not dialect.skip_bad_rows:
            _refuse_malformed(table, cells, int(rows.argmax()))
        table.leave_out(rows, MALFORMED)
    return table


def _notes(table: Table, cells: Cells) -> Array:
    lone_text = (table.filled_cells == 1) & np.isinf(table.numbers(0)) & (len(table.names) > 1)
    notes = cells.is_short[table.kept]
    if notes.any():
        notes &= lone_text | table.matches(0, "#.*")
    # A spreadsheet pads a note below the table to the table's width.
    if (below := lone_text & table.at_end(lone_text | (table.filled_cells == 0))).any():
        among_numbers = 2 * np.isfinite(table.numbers(0)).sum() > len(table)
        notes |= below & (among_numbers | table.matches(0, _SENTENCE))
    return notes


def _copies_of(header: list[str], table: Table) -> Array:
    words = [(n, fold(cell)) for n, cell in enumerate(header) if not is_numeral(cell)]
    copies = np.full(len(table), bool(words))
    # Most files end here, at a column of numbers.
    for column, _ in words:
        copies &= ~np.isfinite(table.numbers(column))
    for column, word in reversed(words):
        if copies.any():
            found = np.array(table.texts(column), object)[copies].tolist()
            same = {cell: fold(cell) == word for cell in set(found)}
            copies[copies] = [*map(same.__getitem__, found)]
    return copies


def _is_cut_off(table: Table, cells: Cells, separator: str) -> bool:
    """Whether a logger stopped in the middle of the file's last line."""
    source, last = cells.source, len(cells) - 1
    if not source.is_last or len(table) < 2:
        return False
    if cells.is_short[last]:
        return True
    if not source.unended_line:
        return False
    if next(records([source.unended_line], separator)).has_open_quote:
        return True
    *above, end = (cell.strip() for cell in table.texts(len(table.names) - 1)[-1000:])
    if len(above) < _FEWEST_ROWS_FOR_A_FORMAT or not end or end in above:
        return False
    if not np.isfinite(table.numbers(len(table.names) - 1)[-2]):
        return any(cell.startswith(end) and above.count(cell) > 1 for cell in {*above})
    # Every other number has the same count of decimals.
    decimals = {len(re.sub(r"^[^.,]*", "", cell)) for cell in above}
    return len(decimals) == 1 and len(re.sub(r"^[^.,]*", "", end)) < min(decimals)


def _refuse_malformed(table: Table, cells: Cells, row: int) -> None:
    count, line = len(cells.row(table.kept[row])), int(table.lines[row])
    fault = cells.source.faults.get(line, f"has {count} cells, not {len(table.names)}")
    raise ValueError(
        f"{table.place(row)} {fault}: give every row a cell for each column, with quotes around "
        "cells that hold the separator, or leave such rows out with --skip-bad-rows"
    )
