"""Read files of any length, a piece at a time.

A piece can be read as a `Table`, by all the rules. One in the middle of a file is first tried as
bare numbers and known labels, which is many times quicker.
"""

import io
import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np

from losskit._types import Array
from losskit.tables import limits, sources
from losskit.tables.cells import Cells
from losskit.tables.change_logs import Carrier
from losskit.tables.dialect import Dialect, Mark, is_parquet, unit_of
from losskit.tables.headings import column_names, matching_order
from losskit.tables.layout import Layout
from losskit.tables.numerals import plain_number_sql
from losskit.tables.opening import is_compressed
from losskit.tables.reading import connect, distinct_files, naming
from losskit.tables.records import records
from losskit.tables.sources import Source
from losskit.tables.table import Table
from losskit.tables.tidying import tidied

# The first and last pieces are about a run long. Those between hold many runs.
_RUN_CHARACTERS, _RUNS_IN_PIECE = 1 << 18, 32
_END_CELLS, _PIECE_CELLS = 1 << 15, 1 << 21
_DIGITS_AND_UNDERSCORE = re.compile(r"_(?<=\d_)\d")


class Wanted(NamedTuple):
    numbers: list[int]
    mark: Mark
    label_column: int | None
    spellings: list[str]
    # The columns to give as text too.
    texts: Sequence[int] = ()


class Bare(NamedTuple):
    # (rows, wanted columns)
    numbers: Array
    # For each row, its label's index among the spellings.
    labels: Array | None
    # The cells of each column that was wanted as text.
    texts: list[Array]


class _Columns(NamedTuple):
    """How one of several files has the columns of the first."""

    names: list[str]
    first_file: Path
    # For each of the names, its index in this file.
    order: list[int]


@dataclass
class Piece(ABC):
    """Its columns are in the order of the first file."""

    path: Path
    # Whether its file starts, and ends, with it.
    is_first: bool
    is_last: bool
    # The index of its file.
    file: int = field(default=0, init=False)
    _columns: _Columns | None = field(default=None, init=False)
    _carrier: Carrier | None = field(default=None, init=False)
    _may_be_bare: bool = field(default=True, init=False)
    # Set if the piece had to be read in its turn.
    _table: tuple[Table, Array] | None = field(default=None, init=False)

    def table(self, dialect: Dialect, keep_empty: bool = False) -> tuple[Table, Array]:
        """The table, and the line in the file of each row that was loaded."""
        if self._table is not None:
            return self._table
        with naming(self.path):
            database = connect(threads=1)
            source = self._load(database)._replace(is_first=self.is_first, is_last=self.is_last)
            cells = Cells(database, self.path, source, dialect)
            table = tidied(cells, dialect, keep_empty)
            if self._carrier is not None:
                self._carrier.apply(table, cells)
        if self._columns is not None:
            table = table.aligned(self._columns.names, self._columns.first_file)
        return table, source.lines

    def bare(self, database: duckdb.DuckDBPyConnection, wanted: Wanted) -> Bare | None:
        """None if the piece holds anything else."""
        if not self._may_be_bare:
            return None
        if self._columns is not None:
            order, label = self._columns.order, wanted.label_column
            wanted = wanted._replace(
                numbers=[order[n] for n in wanted.numbers],
                label_column=None if label is None else order[label],
                texts=[order[n] for n in wanted.texts],
            )
        cells = [f"coalesce({self._number(n, wanted)}, 'nan')" for n in wanted.numbers]
        if wanted.label_column is not None:
            cells.append(f"coalesce(list_position($1, c{wanted.label_column}::VARCHAR), 0) - 1")
        cells += [f"coalesce(c{n}::VARCHAR, '')" for n in wanted.texts]
        listing = ", ".join(f"{cell} AS e{n}" for n, cell in enumerate(cells))
        parameters = [] if wanted.label_column is None else [wanted.spellings]
        with naming(self.path):
            try:
                found = self._select(database, wanted, listing, parameters)
            except (duckdb.InvalidInputException, duckdb.ConversionException):
                return None
        if not found or not (rows := len(found[0])):
            return None
        count, labelled = len(wanted.numbers), wanted.label_column is not None
        numbers = np.column_stack(found[:count]) if count else np.empty((rows, 0))
        labels = found[count] if labelled else None
        is_bare = not (numbers == np.inf).any() and (labels is None or labels.min() >= 0)
        return Bare(numbers, labels, found[count + labelled :]) if is_bare else None

    def _number(self, column: int, wanted: Wanted) -> str:
        return f"c{column}::DOUBLE"

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """As its own file has them."""

    @property
    def unit(self) -> str:
        return unit_of(self.path)

    @property
    def separator(self) -> str | None:
        return None

    @abstractmethod
    def places(self, rows: int) -> Array | range:
        """The lines of its `rows` rows."""

    @abstractmethod
    def _load(self, database: duckdb.DuckDBPyConnection) -> Source: ...

    @abstractmethod
    def _select(
        self, database: duckdb.DuckDBPyConnection, wanted: Wanted, listing: str, values: object
    ) -> list[Array]: ...


@dataclass
class _Text(Piece):
    layout: Layout
    runs: list[str]
    lines: range

    @property
    def names(self) -> list[str]:
        return self.layout.names

    @property
    def separator(self) -> str:
        return self.layout.separator

    def places(self, rows: int) -> Array | range:
        if rows == len(self.lines):
            return self.lines
        lines = chain.from_iterable(map(io.StringIO, self.runs))
        found = records(lines, self.separator, self.lines.start)
        return np.array([record.line for record in found if record.cells], np.int64)

    @cached_property
    def _has_underscores(self) -> bool:
        """DuckDB's reader would take 1_2 for 12."""
        return any("_" in run and _DIGITS_AND_UNDERSCORE.search(run) for run in self.runs)

    def _number(self, column: int, wanted: Wanted) -> str:
        if column in wanted.texts or self._has_underscores:
            return plain_number_sql(f"c{column}", wanted.mark)
        return super()._number(column, wanted)

    def _load(self, database: duckdb.DuckDBPyConnection) -> Source:
        return sources.load_text(database, self.layout, self.runs, self.lines.start)

    def _select(
        self, database: duckdb.DuckDBPyConnection, wanted: Wanted, listing: str, values: object
    ) -> list[Array]:
        # Where no label gives a subtotal away, only its word does.
        if wanted.label_column is None and any("total" in run.lower() for run in self.runs):
            return []
        numbers = set() if self._has_underscores else {*wanted.numbers} - {*wanted.texts}
        width = self.layout.width
        types = ["DOUBLE" if n in numbers else "VARCHAR" for n in range(width)]
        # Nothing may follow the last column.
        padding = [f"coalesce(trim(c{n}), '') <> ''" for n in range(len(self.names), width)]
        check = f"if({' OR '.join(['false', *padding])}, error('a long row'), true)"
        with sources.csv_scan(self.runs, self.separator, types, wanted.mark) as scan:
            query = f"SELECT {listing} FROM {scan}" + f" WHERE {check}" * bool(padding)
            return [*database.execute(query, values).fetchnumpy().values()]


@dataclass
class _Parquet(Piece):
    stored_names: list[str]
    rows: range

    @property
    def names(self) -> list[str]:
        return self.stored_names

    def places(self, rows: int) -> Array | range:
        return range(self.rows.start + 1, self.rows.stop + 1)

    def _stored(self, database: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyRelation:
        stored = sources.stored_parquet(database, self.path, numbered=True)
        return stored.filter(f"file_row_number BETWEEN {self.rows.start} AND {self.rows.stop - 1}")

    def _load(self, database: duckdb.DuckDBPyConnection) -> Source:
        return sources.load_parquet(self._stored(database), self.names, self.rows)

    def _select(
        self, database: duckdb.DuckDBPyConnection, wanted: Wanted, listing: str, values: object
    ) -> list[Array]:
        renamed = ", ".join(f"#{n + 1} AS c{n}" for n in range(len(self.names)))
        self._stored(database).project(renamed).create_view("piece")
        return [*database.execute(f"SELECT {listing} FROM piece", values).fetchnumpy().values()]


def pieces_of(
    paths: Sequence[Path] | Path,
    dialect: Dialect,
    expected: Collection[str],
    keep_empty: bool = False,
    shrink: int = 1,
) -> Generator[Piece, None, None]:
    """The pieces may be read in any order. To carry readings forward, they are read here.

    `shrink` divides their size, for a caller that needs much memory for each row.
    """
    files, first = distinct_files(paths), None
    if dialect.carry_forward:
        # Carried readings are held as Python strings, which take many times the memory.
        shrink = max(shrink, 8)
    for index, path in enumerate(files):
        carrier, columns = Carrier(dialect, expected, is_streamed=True), None
        with closing(_pieces_of_file(path, dialect, expected, shrink)) as pieces:
            for piece in pieces:
                first = first or (column_names(piece.names), piece.separator)
                if piece.is_first and len(files) > 1:
                    order = matching_order(first[0], files[0], column_names(piece.names), path)
                    columns = _Columns(first[0], files[0], order)
                piece.file, piece._columns, piece._carrier = index, columns, carrier
                # The first file's decimal mark need not be that of a file with another separator.
                is_alike = piece.separator == first[1] and not piece.is_first
                piece._may_be_bare = is_alike and not dialect.carry_forward
                if dialect.carry_forward:
                    piece._table = table, _ = piece.table(dialect, keep_empty)
                    if table.has_decimal_commas:
                        dialect = replace(dialect, doubts_points=True)
                yield piece


def _pieces_of_file(
    path: Path, dialect: Dialect, expected: Collection[str], shrink: int
) -> Generator[Piece, None, None]:
    with naming(path):
        yield from (
            _parquet_pieces(path, shrink)
            if is_parquet(path)
            else _text_pieces(path, dialect, expected, shrink)
        )


def _text_pieces(
    path: Path, dialect: Dialect, expected: Collection[str], shrink: int
) -> Iterator[Piece]:
    with sources.opened_table(path, dialect, expected) as (text, layout, head):
        line = layout.first_line
        rest = iter(partial(text.read, _RUN_CHARACTERS), "")
        for runs, is_last in _grouped(chain([head], rest), max(_RUNS_IN_PIECE // shrink, 1)):
            if is_compressed(path):
                limits.check_bytes(text.projected(text.characters), limits.MOST_BYTES)
            count = sum(run.count("\n") for run in runs) + (runs[-1][-1] != "\n")
            is_first = line == layout.first_line
            yield _Text(path, is_first, is_last, layout, runs, range(line, line := line + count))


def _parquet_pieces(path: Path, shrink: int) -> Iterator[Piece]:
    with connect() as database:
        stored = sources.stored_parquet(database, path)
        names, rows = stored.columns, len(stored)
    limits.check_cells(1, len(names))
    end = max(_END_CELLS // len(names), 100)
    step = _PIECE_CELLS // (shrink * len(names))
    cuts = [*range(end, rows - end, step), rows - end] * (rows > 2 * end)
    for start, stop in pairwise([0, *cuts, rows]):
        yield _Parquet(path, start == 0, stop == rows, names, range(start, stop))


def _grouped(runs: Iterator[str], runs_in_piece: int) -> Iterator[tuple[list[str], bool]]:
    """Each piece's runs, and whether it is the last. That one gets at least a whole run."""
    waiting, size = deque[str](), 1
    for run in runs:
        waiting.append(run)
        if len(waiting) == size + 2:
            yield [waiting.popleft() for _ in range(size)], False
            size = runs_in_piece
    if len(waiting) > 2:
        yield [waiting.popleft() for _ in range(len(waiting) - 2)], False
    yield list(waiting), True
