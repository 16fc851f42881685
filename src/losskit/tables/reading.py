"""The one reader behind every command."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import duckdb

from losskit.tables.cells import Cells
from losskit.tables.change_logs import Carrier
from losskit.tables.dialect import Dialect
from losskit.tables.sources import load
from losskit.tables.table import Table
from losskit.tables.tidying import tidied

_OFFLINE: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "temp_directory": "",
}


def read_table(
    paths: Sequence[Path] | Path,
    dialect: Dialect,
    expected: Collection[str] = (),
    keep_empty: bool = False,
) -> Table:
    """`expected` holds column names that the caller hopes for, which help to find the header.

    `keep_empty` keeps rows of empty cells between others, so that rows keep their places.
    """
    tables = []
    for path in distinct_files(paths):
        with naming(path):
            database = connect()
            cells = Cells(database, path, load(database, path, dialect, expected), dialect)
            table = tidied(cells, dialect, keep_empty)
            Carrier(dialect, expected, is_streamed=False).apply(table, cells)
        if not len(table):
            raise ValueError(f"{path} has no rows")
        tables.append(table)
        dialect = replace(dialect, doubts_points=dialect.doubts_points or cells.has_decimal_commas)
    return Table.joined(tables)


def distinct_files(paths: Sequence[Path] | Path) -> list[Path]:
    """A file that is given twice would have its rows both trained on and held out."""
    seen: dict[Path, Path] = {}
    for path in [paths] if isinstance(paths, Path) else paths:
        if path.resolve() in seen:
            raise ValueError(f"{path} is given twice: name each file once")
        seen[path.resolve()] = path
    return [*seen.values()]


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
