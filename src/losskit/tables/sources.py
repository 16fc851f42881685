"""Load a file's cells, as text, into the DuckDB table `cells`, with columns c0, c1 and so on."""

import csv
import glob
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import duckdb
import numpy as np

from losskit._types import Array
from losskit.tables import limits
from losskit.tables.dialect import BLANKS, Dialect, Mark, is_parquet
from losskit.tables.layout import Layout, find_layout
from losskit.tables.numerals import quoted
from losskit.tables.opening import Text, opened
from losskit.tables.records import records, with_tabs

_SAMPLE_CHARACTERS, _COPIED_CHARACTERS = 300_000, 1 << 18


class Source(NamedTuple):
    """What goes with the loaded cells."""

    names: list[str]
    # For each row, its line in the file.
    lines: Array
    # None for Parquet.
    layout: Layout | None = None
    # By line, what is wrong with each row that could not be loaded as it stands.
    faults: Mapping[int, str] = {}
    # The last line, if no line end follows it.
    unended_line: str = ""
    # Whether the file starts, and ends, with these rows.
    is_first: bool = True
    is_last: bool = True


def load(
    database: duckdb.DuckDBPyConnection, path: Path, dialect: Dialect, expected: Collection[str]
) -> Source:
    if path.is_file():
        limits.check_bytes(path.stat().st_size, limits.MOST_BYTES)
    if is_parquet(path):
        stored = stored_parquet(database, path)
        limits.check_cells(len(stored), len(stored.columns))
        return load_parquet(stored, stored.columns, range(len(stored)))
    with opened_table(path, dialect, expected) as (text, layout, head):

        def runs() -> Iterator[str]:
            for run in chain([head], iter(partial(text.read, _COPIED_CHARACTERS), "")):
                limits.check_bytes(text.projected(text.characters), limits.MOST_BYTES)
                limits.check_cells(text.projected(text.lines), len(layout.names))
                yield run

        return load_text(database, layout, runs(), layout.first_line)


@contextmanager
def opened_table(
    path: Path, dialect: Dialect, expected: Collection[str]
) -> Iterator[tuple[Text, Layout, str]]:
    """The open file, its layout, and the first lines of data, which have been read."""
    with opened(path, dialect, expected) as text:
        yield text, *find_layout(path, text, _SAMPLE_CHARACTERS, dialect, expected)


def stored_parquet(
    database: duckdb.DuckDBPyConnection, path: Path, numbered: bool = False
) -> duckdb.DuckDBPyRelation:
    """Before DuckDB 1.5 a relation does not keep its `database` open, so the caller must."""
    # DuckDB takes a path as a pattern.
    pattern = glob.escape(str(path.resolve(strict=True)))
    return database.read_parquet(pattern, hive_partitioning=False, file_row_number=numbered)


def load_parquet(stored: duckdb.DuckDBPyRelation, names: list[str], rows: range) -> Source:
    """Load the first columns, one for each name."""
    as_text = ", ".join(f"#{n + 1}::VARCHAR AS c{n}" for n in range(len(names)))
    stored.project(as_text).create("cells")
    return Source(names, np.arange(rows.start + 1, rows.stop + 1))


def load_text(
    database: duckdb.DuckDBPyConnection, layout: Layout, runs: Iterable[str], first_line: int
) -> Source:
    """A cell that a short row lacks is NULL, and an empty one is ''."""
    # A spare column shows which rows have too many cells.
    types, faults = ["VARCHAR"] * (layout.width + 1), dict[int, str]()

    def load_copy(path: Path, separator: str) -> int:
        database.execute(f"CREATE OR REPLACE TABLE cells AS FROM {_scan(path, separator, types)}")
        return len(database.table("cells"))

    with _copied(runs, layout.separator) as copy:
        try:
            rows = load_copy(copy.path, copy.separator)
        except duckdb.InvalidInputException:
            rows = -1
        lines = np.arange(copy.lines) if rows == copy.lines else _filled_lines(copy.path)
        if rows != len(lines):
            # Some row is malformed, or spans lines. DuckDB does not tell which.
            mended = copy.path.with_name("mended.csv")
            lines, faults = _mend(copy, mended, layout)
            load_copy(mended, ",")
    faults = {line + first_line: fault for line, fault in faults.items()}
    return Source(layout.names, lines + first_line, layout, faults, copy.unended_line)


@contextmanager
def csv_scan(
    runs: Iterable[str], separator: str, types: Sequence[str], mark: Mark
) -> Iterator[str]:
    """SQL that reads the `runs` strictly: a row that lacks a cell, or a number, is an error."""
    with _copied(runs, separator) as copy:
        yield _scan(copy.path, copy.separator, types, mark)


class _Copy(NamedTuple):
    path: Path
    separator: str
    lines: int
    unended_line: str


@contextmanager
def _copied(runs: Iterable[str], separator: str) -> Iterator[_Copy]:
    """DuckDB takes only UTF-8 with one kind of line end, and no runs of blanks as a separator."""
    with TemporaryDirectory() as folder:
        path, lines, unended = Path(folder) / "rows.csv", 0, ""
        with path.open("w", encoding="utf-8", newline="") as out:
            for run in runs:
                lines, unended = lines + run.count("\n"), run[run.rfind("\n") + 1 :]
                out.write(with_tabs(run) if separator == BLANKS else run)
        yield _Copy(
            path, "\t" if separator == BLANKS else separator, lines + bool(unended), unended
        )


def _scan(path: Path, separator: str, types: Sequence[str], mark: Mark | None = None) -> str:
    columns = ", ".join(f"c{n}: '{kind}'" for n, kind in enumerate(types))
    return f"""read_csv(
        {quoted(glob.escape(str(path)))}, columns = {{{columns}}}, header = false,
        sep = {quoted(separator)}, quote = '"', escape = '"', decimal_separator = '{mark or "."}',
        null_padding = {mark is None}, nullstr = chr(1), auto_detect = false, parallel = false,
        hive_partitioning = false
    )"""


def _filled_lines(path: Path) -> Array:
    """The lines, from 0, that are not empty."""
    with path.open("rb") as file:
        return np.fromiter((n for n, line in enumerate(file) if line != b"\n"), np.int64)


def _mend(copy: _Copy, mended: Path, layout: Layout) -> tuple[Array, dict[int, str]]:
    """Write rows that DuckDB can load. Returns their lines, from 0, and the faults by line."""
    lines, faults, width = [], {}, len(layout.names)
    with (
        copy.path.open(encoding="utf-8") as file,
        mended.open("w", encoding="utf-8", newline="") as out,
    ):
        writer = csv.writer(out, lineterminator="\n")
        for line, cells, has_open_quote in records(file, copy.separator, 0):
            if has_open_quote:
                faults[line] = "has a quote that is left open"
            elif "".join(cells[width:]).strip():
                faults[line] = f"has {len(cells)} cells, not {width}"
            if cells:
                lines.append(line)
                writer.writerow(cells[: layout.width])
    return np.array(lines, np.int64), faults
