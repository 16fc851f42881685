"""Load a file's cells, as text, into the DuckDB table `cells`, with columns c0, c1 and so on."""

import csv
import glob
import re
import shutil
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, TextIO

import duckdb

from losskit.tables.header import find_header
from losskit.tables.labels import fold
from losskit.tables.numerals import Mark
from losskit.tables.records import BLANKS, Record, find_separator, records

MOST_COLUMNS, MOST_CELLS, MOST_BYTES = 5_000, 500_000_000, 4 * 10**9
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 300, 300_000
_NOT_TEXT = {".xlsx", ".xls", ".ods", ".numbers", ".zip", ".gz", ".json", ".safetensors"}


@dataclass(frozen=True)
class Dialect:
    """What a user can say about a file. None leaves it to be found out."""

    encoding: str = "utf-8"
    separator: str | None = None
    decimal: Mark | None = None
    header: bool | None = None
    # Further spellings of a gap.
    missing: tuple[str, ...] = ()
    # Whether 1.234 is ambiguous whatever the file looks like.
    doubts_points: bool = False


class Source(NamedTuple):
    names: list[str]
    # Words where a row of `cells` stands in the file.
    place: Callable[[int], str]
    separator: str | None = None
    notes: tuple[str, ...] = ()


def load(
    database: duckdb.DuckDBPyConnection, path: Path, dialect: Dialect, expected: Collection[str]
) -> Source:
    if path.stat().st_size > MOST_BYTES:
        raise ValueError(f"it is larger than the limit of {MOST_BYTES / 1e9:g} GB: use a sample")
    if path.suffix.lower() in _NOT_TEXT:
        raise ValueError(f"{path.suffix} files cannot be read: save the table as CSV or Parquet")
    if path.suffix.lower() in (".parquet", ".pq"):
        return _load_parquet(database, path)
    try:
        with path.open(encoding=dialect.encoding) as file:
            return _load_text(database, file, path, dialect, expected)
    except UnicodeError:
        raise ValueError(
            f"it is not {dialect.encoding} text: name its encoding, such as --encoding cp1252 or "
            "--encoding utf-16"
        ) from None
    except LookupError:
        raise ValueError(f"there is no text encoding called {dialect.encoding!r}") from None


def _check_size(rows: int, columns: int) -> None:
    if columns > MOST_COLUMNS or rows * columns > MOST_CELLS:
        raise ValueError(
            f"it has {columns:,} columns and about {rows:,} rows, and the limits are "
            f"{MOST_COLUMNS:,} columns and {MOST_CELLS:,} cells: use a part of it"
        )


def _load_parquet(database: duckdb.DuckDBPyConnection, path: Path) -> Source:
    # DuckDB takes a path as a pattern.
    stored = database.read_parquet(glob.escape(str(path.resolve())), hive_partitioning=False)
    names = stored.columns
    _check_size(len(stored), len(names))
    stored.project(", ".join(f"#{n + 1}::VARCHAR AS c{n}" for n in range(len(names)))).create(
        "cells"
    )
    return Source([" ".join(name.split()) for name in names], lambda row: f"row {row + 1}")


def _load_text(
    database: duckdb.DuckDBPyConnection,
    file: TextIO,
    path: Path,
    dialect: Dialect,
    expected: Collection[str],
) -> Source:
    lines = [file.readline().removeprefix("\ufeff"), *file.readlines(_SAMPLE_CHARACTERS)]
    if "\0" in "".join(lines):
        raise UnicodeError
    separator = dialect.separator
    # Excel's way to state the separator.
    if stated := re.fullmatch(r'"?sep=(.)"?\s*', lines[0]):
        separator, lines[0] = separator or stated[1], "\n"
    # A line that is nothing but the one name wanted heads a single column.
    if len(expected) == 1 and fold(lines[0]).strip('"') in map(fold, expected):
        separator = separator or "\t"
    separator = separator or find_separator(lines[:_SAMPLE_LINES])
    sample = [record for record in records(lines[:_SAMPLE_LINES], separator) if record.filled]
    if not sample:
        raise ValueError("it is empty")
    names, start, header_line = find_header(sample, expected, dialect.header)
    if start == len(sample):
        raise ValueError("it has a header, but no rows")
    _check_size(path.stat().st_size * len(lines) // sum(map(len, lines)), len(names))
    first_line = sample[start].line

    def data() -> Iterator[Record]:
        """The records that DuckDB makes rows of, read again in order to name a place."""
        with path.open(encoding=dialect.encoding) as again:
            yield from (r for r in records(again, separator) if r.line >= first_line and r.cells)

    def place(row: int) -> str:
        record = next(islice(data(), row, None), None) if path.is_file() else None
        return f"line {record.line}" if record else f"data row {row + 1}"

    # Spare columns show which rows have too many cells.
    columns = max(len(names), *(len(record.cells) for record in sample[start:])) + 1
    try:
        _load_rows(database, lines[first_line - 1 :], file, separator, columns)
    except duckdb.InvalidInputException as error:
        for line, cells in data() if path.is_file() else ():
            if len(cells) > columns:
                raise ValueError(f"line {line} has {len(cells)} cells, not {len(names)}") from None
        raise ValueError(
            f"a quote is left open or out of place ({str(error).splitlines()[0]})"
        ) from None

    titles = start - (header_line is not None)
    notes = [f"Left out {titles} title line(s) above the table."] if titles else []
    if header_line is None:
        notes.append(
            "There is no header, so columns go by their numbers. If there is, pass --header."
        )
    return Source(names, place, separator, tuple(notes))


def _load_rows(
    database: duckdb.DuckDBPyConnection, head: list[str], rest: TextIO, separator: str, columns: int
) -> None:
    """A cell that a short row lacks is NULL, and an empty one is ''."""
    with TemporaryDirectory() as folder:
        # DuckDB takes only UTF-8 with one kind of line end, and no runs of blanks as a separator.
        copy = Path(folder) / "rows.csv"
        with copy.open("w", encoding="utf-8", newline="") as out:
            if separator == BLANKS:
                rows = (record.cells for record in records(chain(head, rest), BLANKS))
                csv.writer(out, lineterminator="\n").writerows(rows)
            else:
                out.writelines(head)
                shutil.copyfileobj(rest, out)
        database.execute(
            """CREATE TABLE cells AS FROM read_csv(
                $path, columns = $columns, sep = $separator, quote = '"', escape = '"',
                header = false, auto_detect = false, nullstr = chr(1), null_padding = true,
                parallel = false, hive_partitioning = false
            )""",
            {
                "path": glob.escape(str(copy)),
                "columns": {f"c{n}": "VARCHAR" for n in range(columns)},
                "separator": "," if separator == BLANKS else separator,
            },
        )
