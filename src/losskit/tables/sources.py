"""Load a file's cells, as text, into the DuckDB table `cells`, with columns c0, c1 and so on."""

import csv
import glob
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, TextIO

import duckdb

from losskit.tables.dialect import Dialect
from losskit.tables.header import find_header
from losskit.tables.labels import fold
from losskit.tables.numerals import Mark, quoted
from losskit.tables.records import BLANKS, Record, find_separator, records

MOST_COLUMNS, MOST_CELLS, MOST_BYTES = 5_000, 500_000_000, 4 * 10**9
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 300, 300_000
_COPIED_CHARACTERS = 1 << 18
_NOT_TEXT = {".xlsx", ".xls", ".ods", ".numbers", ".zip", ".gz", ".json", ".safetensors"}


class Source(NamedTuple):
    names: list[str]
    # Words where a row of `cells` stands in the file.
    place: Callable[[int], str]
    separator: str | None = None
    notes: tuple[str, ...] = ()
    # Whether the file ends with these rows.
    is_last: bool = True


class Layout(NamedTuple):
    """What the first lines of a text file show."""

    names: list[str]
    separator: str
    # The number of the first line of data, and the lines already read from there on.
    first_line: int
    head: list[str]
    # Spare columns show which rows have too many cells.
    columns: int
    notes: tuple[str, ...]


def load(
    database: duckdb.DuckDBPyConnection, path: Path, dialect: Dialect, expected: Collection[str]
) -> Source:
    if path.stat().st_size > MOST_BYTES:
        raise ValueError(f"it is larger than the limit of {MOST_BYTES / 1e9:g} GB: use a sample")
    if is_parquet(path):
        stored = stored_parquet(database, path)
        check_size(len(stored), len(stored.columns))
        return Source(load_parquet(stored, stored.columns), lambda row: f"row {row + 1}")
    with opened(path, dialect) as file:
        layout = find_layout(file, dialect, expected)
        rows = path.stat().st_size * len(layout.head) // sum(map(len, layout.head))
        check_size(rows, len(layout.names))

        def data() -> Iterator[Record]:
            """The records that DuckDB makes rows of, read again in order to name a place."""
            if path.is_file():
                with path.open(encoding=dialect.encoding) as again:
                    found = records(again, layout.separator)
                    yield from (r for r in found if r.line >= layout.first_line and r.cells)

        def place(row: int) -> str:
            record = next(islice(data(), row, None), None)
            return f"line {record.line}" if record else f"data row {row + 1}"

        rest = iter(partial(file.read, _COPIED_CHARACTERS), "")
        load_text(
            database, layout, chain(layout.head, file if layout.separator == BLANKS else rest), data
        )
    return Source(layout.names, place, layout.separator, layout.notes)


def check_size(rows: int, columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise ValueError(f"it has {columns:,} columns, and the limit is {MOST_COLUMNS:,}")
    if rows * columns > MOST_CELLS:
        raise ValueError(
            f"it has about {rows * columns:,} cells, and the limit is {MOST_CELLS:,}: use a sample"
        )


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


def stored_parquet(
    database: duckdb.DuckDBPyConnection, path: Path, numbered: bool = False
) -> duckdb.DuckDBPyRelation:
    # DuckDB takes a path as a pattern.
    pattern = glob.escape(str(path.resolve(strict=True)))
    return database.read_parquet(pattern, hive_partitioning=False, file_row_number=numbered)


def load_parquet(stored: duckdb.DuckDBPyRelation, names: list[str]) -> list[str]:
    """Load the first columns, one for each name, and return the names tidied."""
    as_text = ", ".join(f"#{n + 1}::VARCHAR AS c{n}" for n in range(len(names)))
    stored.project(as_text).create("cells")
    return [" ".join(name.split()) for name in names]


@contextmanager
def opened(path: Path, dialect: Dialect) -> Iterator[TextIO]:
    if path.suffix.lower() in _NOT_TEXT:
        raise ValueError(f"{path.suffix} files cannot be read: save the table as CSV or Parquet")
    try:
        file = path.open(encoding=dialect.encoding)
    except LookupError:
        raise ValueError(f"there is no text encoding called {dialect.encoding!r}") from None
    try:
        with file:
            yield file
    except UnicodeError:
        raise ValueError(
            f"it is not {dialect.encoding} text: name its encoding, such as --encoding cp1252 or "
            "--encoding utf-16"
        ) from None


def find_layout(file: TextIO, dialect: Dialect, expected: Collection[str]) -> Layout:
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
    titles = start - (header_line is not None)
    notes = [f"Left out {titles} title line(s) above the table."] if titles else []
    if header_line is None:
        notes.append(
            "There is no header, so columns go by their numbers. If there is, pass --header."
        )
    first_line = sample[start].line
    columns = max(len(names), *(len(record.cells) for record in sample[start:])) + 1
    return Layout(names, separator, first_line, lines[first_line - 1 :], columns, tuple(notes))


def load_text(
    database: duckdb.DuckDBPyConnection,
    layout: Layout,
    text: Iterable[str],
    data: Callable[[], Iterable[Record]],
) -> None:
    """A cell that a short row lacks is NULL, and an empty one is ''."""
    try:
        with csv_scan(text, layout.separator, ["VARCHAR"] * layout.columns) as scan:
            database.execute(f"CREATE TABLE cells AS FROM {scan}")
    except duckdb.InvalidInputException as error:
        for line, cells in data():
            if len(cells) > layout.columns:
                width = len(layout.names)
                raise ValueError(f"line {line} has {len(cells)} cells, not {width}") from None
        raise ValueError(
            f"a quote is left open or out of place ({str(error).splitlines()[0]})"
        ) from None


@contextmanager
def csv_scan(
    text: Iterable[str], separator: str, types: list[str], mark: Mark | None = None
) -> Iterator[str]:
    """SQL that reads `text`, which comes in lines if blanks separate its cells.

    With a decimal `mark`, a row that lacks a cell, or a number, is an error.
    """
    with TemporaryDirectory() as folder:
        # DuckDB takes only UTF-8 with one kind of line end, and no runs of blanks as a separator.
        copy = Path(folder) / "rows.csv"
        with copy.open("w", encoding="utf-8", newline="") as out:
            if separator == BLANKS:
                rows = (record.cells for record in records(text, BLANKS))
                csv.writer(out, delimiter="\t", lineterminator="\n").writerows(rows)
            else:
                out.writelines(text)
        columns = ", ".join(f"c{n}: '{kind}'" for n, kind in enumerate(types))
        yield f"""read_csv(
            {quoted(glob.escape(str(copy)))}, columns = {{{columns}}}, header = false,
            sep = {quoted(chr(9) if separator == BLANKS else separator)}, quote = '"', escape = '"',
            decimal_separator = '{mark or "."}', null_padding = {mark is None}, nullstr = chr(1),
            auto_detect = false, parallel = false, hive_partitioning = false
        )"""
