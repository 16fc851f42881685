"""The one reader behind every command: load a file, and leave out the rows that are no data."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb
import numpy as np

from losskit._cpu.launch import Array
from losskit.tables.labels import fold
from losskit.tables.sources import Dialect, Source, load
from losskit.tables.table import Table
from losskit.tables.totals import labelled_totals, unlabelled_total

_OFFLINE: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "temp_directory": "",
}
# Three words, or a colon.
_SENTENCE = r"\s*\S+\s+\S+\s+\S.*|.*:( .*)?"


def read_table(
    paths: Sequence[Path] | Path,
    dialect: Dialect,
    expected: Collection[str] = (),
    keep_empty: bool = False,
) -> Table:
    """`expected` holds column names that the caller hopes for, which help to find the header.

    `keep_empty` keeps rows of empty cells between others, so that rows keep their places.
    """
    (path,) = [paths] if isinstance(paths, Path) else paths
    with naming(path):
        database = connect()
        table = tidied(database, path, load(database, path, dialect, expected), dialect, keep_empty)
    if not len(table):
        raise ValueError(f"{path} has no rows")
    return table


def connect(threads: int | None = None) -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(config=_OFFLINE | ({"threads": threads} if threads else {}))
    database.execute("SET enable_progress_bar = false")
    return database


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name in front of the errors of reading it."""
    try:
        yield
    except (ValueError, duckdb.Error) as error:
        if isinstance(error.__cause__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        if isinstance(error, duckdb.OutOfMemoryException):
            raise MemoryError from None
        raise ValueError(f"{path}: {str(error).splitlines()[0]}") from None


def tidied(
    database: duckdb.DuckDBPyConnection,
    path: Path,
    source: Source,
    dialect: Dialect,
    keep_empty: bool = False,
) -> Table:
    """The loaded cells, less the rows that are no data."""
    table = Table(database, path, source, dialect)
    if source.separator is not None:
        _leave_out_clutter(table, keep_empty)
    table.leave_out(labelled_totals(table), "a total")
    table.leave_out(unlabelled_total(table), "a total")
    _refuse_ragged_rows(table)
    return table


def _leave_out_clutter(table: Table, keep_empty: bool) -> None:
    empty = table.filled_cells == 0
    table.leave_out(empty & (table.is_short | (not keep_empty)), None)
    table.leave_out(_notes(table), "a note, not data")
    table.leave_out(_repeated_headers(table), "the header again")
    empty = table.filled_cells == 0
    if empty.any():
        table.leave_out(empty & table.at_end(empty | labelled_totals(table)), None)


def _notes(table: Table) -> Array:
    lone_text = (table.filled_cells == 1) & np.isinf(table.numbers(0)) & (len(table.names) > 1)
    notes = table.is_short & (lone_text | table.matches(0, "#.*"))
    # A spreadsheet pads a note below the table to the table's width.
    if (below := lone_text & table.at_end(lone_text | (table.filled_cells == 0))).any():
        among_numbers = 2 * np.isfinite(table.numbers(0)).sum() > len(table)
        notes |= below & (among_numbers | table.matches(0, _SENTENCE))
    return notes


def _repeated_headers(table: Table) -> Array:
    last, names = len(table.names) - 1, [fold(name) for name in table.names]
    repeats = np.isinf(table.numbers(last)) & table.is_named[last]
    if repeats.any():
        repeats &= table.labels(last).places_in(table.names[last:]) == 0
    for column in np.flatnonzero(table.is_named):
        if repeats.any():
            cells = np.array(table.texts(int(column)), object)[repeats]
            repeats[repeats] = [fold(cell) == names[column] for cell in cells]
    return repeats


def _refuse_ragged_rows(table: Table) -> None:
    if (ragged := table.is_short | table.is_long).any():
        row = int(ragged.argmax())
        raise ValueError(
            f"{table.place(row)} has {len(table.row(row))} cells, not {len(table.names)}: give "
            "every row a cell for each column, and put quotes around cells that hold the separator"
        )
