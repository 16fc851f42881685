"""The one reader behind every command: load a file, and leave out the rows that are no data."""

from collections.abc import Collection
from pathlib import Path

import duckdb
import numpy as np

from losskit._cpu.launch import Array
from losskit.tables.labels import fold
from losskit.tables.sources import Dialect, load
from losskit.tables.table import Table

_TOTAL = r"\W*((grand|sub)[ -]?)?(totals?|totale|sum|summe|gesamt|average|avg|mean)(\W.*)?"
_FOOTER_ROWS = 5
_OFFLINE: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "temp_directory": "",
}


def read_table(path: Path, dialect: Dialect, expected: Collection[str] = ()) -> Table:
    """`expected` holds column names that the caller hopes for, which help to find the header."""
    database = duckdb.connect(config=_OFFLINE)
    database.execute("SET enable_progress_bar = false")
    try:
        source = load(database, path, dialect, expected)
        table = Table(database, path, source, dialect)
        if source.separator is not None:
            _leave_out_clutter(table, len(database.table("cells").columns))
        _leave_out_totals(table)
    except (ValueError, duckdb.Error) as error:
        if isinstance(error.__cause__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise ValueError(f"{path}: {str(error).splitlines()[0]}") from None
    if not len(table):
        raise ValueError(f"{path} has no rows")
    return table


def _leave_out_clutter(table: Table, stored_columns: int) -> None:
    width = len(table.names)

    def filled(columns: range) -> Array:
        flags = ", ".join(f"(trim(c{n}) <> '')::INT" for n in columns)
        return table.count(f"coalesce(list_sum([{flags}]), 0)::INT")

    counts = filled(range(stored_columns))
    table.leave_out(counts == 0, None)
    lone_text = (counts[counts > 0] == 1) & np.isinf(table.numbers(0))
    short = table.where(f"c{width - 1} IS NULL")
    # A spreadsheet pads a note below the table to the table's width.
    at_end = np.logical_and.accumulate(lone_text[::-1])[::-1] & (width > 2)
    if at_end.any():
        first_cells = table.labels(0)
        at_end &= first_cells.counts()[first_cells.codes] == 1
    comment = table.where("starts_with(c0, '#')") & short
    table.leave_out(lone_text & (short | at_end) | comment, "a note, not data")

    if all(table.is_named[1:]):
        last, names = width - 1, [fold(name) for name in table.names[1:]]
        repeats = np.isinf(table.numbers(last)) if fold(table.names[last])[:1].isalpha() else None
        if repeats is not None and repeats.any():
            repeats &= table.labels(last).places_in(table.names[last:]) == 0
            for row in np.flatnonzero(repeats)[:1000]:
                repeats[row] = [fold(cell) for cell in table.row(row)[1:width]] == names
            table.leave_out(repeats, "the header again")

    ragged = table.where(f"c{width - 1} IS NULL") | (filled(range(width, stored_columns)) > 0)
    ragged &= ~_labelled_totals(table)
    if ragged.any():
        row = int(ragged.argmax())
        raise ValueError(
            f"{table.place(row)} has {len(table.row(row))} cells, not {width}: give every row a "
            "cell for each column, and put quotes around cells that hold the separator"
        )


def _labelled_totals(table: Table) -> Array:
    """Rows at the end that a word such as "Total" marks, or subtotals anywhere."""
    totals = np.zeros(len(table), bool)
    for column in range(len(table.names)):
        if np.isinf(table.numbers(column)).any():
            marked = table.where(f"regexp_full_match(lower(c{column}), '{_TOTAL}')")
            footer = np.logical_and.accumulate(marked[::-1])[::-1]
            # "average" in the rows above too is a label like any other.
            if marked[:-_FOOTER_ROWS].any() or np.count_nonzero(marked) * 3 > len(table):
                marked = table.where(
                    f"regexp_matches(lower(c{column}), '^ *(sub|grand)[ -]?total')"
                )
            elif (marked & ~footer).any():
                marked = footer
            totals |= marked
    return totals


def _leave_out_totals(table: Table) -> None:
    table.leave_out(_labelled_totals(table), "a total")
    if len(table) < 2 * _FOOTER_ROWS:
        return
    # Without a label, a total shows by being the sum of the rows above in every column it fills.
    matches = []
    for column in range(len(table.names)):
        numbers = table.numbers(column)
        above = numbers[:-1][np.isfinite(numbers[:-1])]
        if np.isfinite(numbers[-1]) and np.count_nonzero(above) > 2:
            with np.errstate(over="ignore"):
                is_sum = np.isclose(numbers[-1], above.sum(), rtol=1e-4, atol=0.006)
            matches.append((is_sum, is_sum and abs(numbers[-1]) > np.abs(above).max()))
    if matches and np.mean([is_sum for is_sum, _ in matches]) >= 0.5 and any(m for _, m in matches):
        table.leave_out(np.arange(len(table)) == len(table) - 1, "a total")
