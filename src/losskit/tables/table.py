"""A table's cells, as numbers or as labels."""

import difflib
from collections.abc import Collection, Iterable
from pathlib import Path

import duckdb
import numpy as np

from losskit._cpu.launch import Array
from losskit.tables.labels import Labels, fold
from losskit.tables.names import listed
from losskit.tables.numerals import (
    GAPS,
    NUMERIC_GAPS,
    Mark,
    is_ambiguous,
    number_sql,
    plain_number_sql,
    shown_mark,
)
from losskit.tables.sources import Dialect, Source

_SAMPLE_CELLS = 20_000


class Table:
    """Columns go by their place from 0. Rows go by their place among those that are kept."""

    def __init__(
        self, database: duckdb.DuckDBPyConnection, path: Path, source: Source, dialect: Dialect
    ) -> None:
        self.path, self._database, self._source = path, database, source
        self.is_named = [bool(name) for name in source.names]
        self.names = [name or f"column {n + 1}" for n, name in enumerate(source.names)]
        self.notes = list(source.notes)
        self.stated_missing = frozenset(map(fold, dialect.missing))
        self._rows = np.arange(len(database.table("cells")))
        self._labels: dict[int, Labels] = {}
        # The columns that hold more than bare numbers.
        self._decorated: set[int] = set()
        self._numbers, self._shapes = self._read_numbers(dialect), self._read_shapes()

    def __len__(self) -> int:
        return len(self._rows)

    def find(self, name: str) -> int | None:
        """The column of this name, whatever its letter case and spacing."""
        for key in (str, fold, lambda text: fold(text.replace("_", " ")).replace(" ", "")):
            found = [n for n, own in enumerate(self.names) if key(own) == key(name)]
            self.refuse_repeated(name, len(found))
            if found:
                return found[0]
        return None

    def refuse_repeated(self, name: str, columns: int) -> None:
        if columns > 1:
            raise ValueError(f"{self.path} has {columns} columns called {name!r}: rename one")

    def column(self, name: str) -> int:
        """The column that a user means: by name, by number from 1, or as "last"."""
        # `predict` heads a column that had no name with its old number.
        for spelling in (name, f"column {name}"):
            if (found := self.find(spelling)) is not None:
                return found
        if name.isdecimal() and 1 <= int(name) <= len(self.names):
            return int(name) - 1
        if name == "last":
            return len(self.names) - 1
        close = difflib.get_close_matches(name, self.names, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"It has {listed(self.names, 12)}."
        raise ValueError(f"{self.path} has no column {name!r}. {hint}")

    def numbers(self, column: int) -> Array:
        """NaN for a gap, and infinity for a cell that holds no finite number."""
        return self._numbers[column][self._rows]

    def checked_numbers(self, column: int, cure: str = "", are_logits: bool = False) -> Array:
        """Among logits, -inf is a number."""
        numbers = self.numbers(column)
        if (dirty := np.flatnonzero(numbers == np.inf if are_logits else np.isinf(numbers))).size:
            cell = self.row(dirty[0])[column]
            others = f" (and {dirty.size - 1:,} more like it)" if dirty.size > 1 else ""
            problem = f"is no number{others}. Correct it, or mark it as a gap with --missing{cure}"
            if dirty[0] == 0 and not np.isfinite([n[self._rows[0]] for n in self._numbers]).any():
                problem = "is no number. If this row holds units, delete it"
            if is_ambiguous(cell):
                problem = (
                    "may have a decimal mark or a thousands mark. Pass --decimal . or --decimal ,"
                )
            raise ValueError(f"{self.cell_place(dirty[0], column)}: {cell[:80]!r} {problem}")
        if column not in self._decorated:
            return numbers
        percentages = self._where(f"contains(c{column}, '%')")
        if percentages.any() and (bare := ~percentages & (np.abs(numbers) > 0)).any():
            odd = int(min(percentages, bare, key=np.count_nonzero).argmax())
            raise ValueError(
                f"{self.cell_place(odd, column)}: only some of this column's cells have %"
            )
        return numbers

    def texts(self, column: int) -> list[str]:
        return self._select([f"coalesce(c{column}, '')"])[0][self._rows].tolist()

    def labels(self, column: int) -> Labels:
        if column not in self._labels:
            numbers = self.numbers(column)
            numeric = np.isfinite(numbers).any() and not np.isinf(numbers).any()
            gaps = (NUMERIC_GAPS if numeric else GAPS) | self.stated_missing
            self._labels[column] = Labels.of(self.texts(column), gaps)
        return self._labels[column]

    def matches(self, column: int, pattern: str) -> Array:
        """Which of a column's cells are `pattern`, in any letter case."""
        return self._where(f"regexp_full_match(c{column}, '{pattern}', 'is')")

    @property
    def filled_cells(self) -> Array:
        return self._shapes[0][self._rows]

    @property
    def is_short(self) -> Array:
        """Which rows of a text file have fewer cells than there are columns."""
        return self._shapes[1][self._rows]

    @property
    def is_long(self) -> Array:
        return self._shapes[2][self._rows]

    @property
    def kept(self) -> Array:
        """Each row's place among all that were loaded."""
        return self._rows

    def at_end(self, marked: Array) -> Array:
        """The marked rows that no unmarked row of the file follows."""
        return np.logical_and.accumulate(marked[::-1])[::-1] & self._source.is_last

    def row(self, row: int) -> list[str]:
        """Every cell that the file has in this row."""
        query = self._database.execute("FROM cells WHERE rowid = ?", [int(self._rows[row])])
        cells = list(query.fetchall()[0])
        while cells and cells[-1] is None:
            cells.pop()
        return [cell or "" for cell in cells]

    def place(self, row: int) -> str:
        return self._source.place(int(self._rows[row]))

    def cell_place(self, row: int, column: int) -> str:
        return f"{self.path}, {self.place(row)}, column {self.names[column]!r}"

    def leave_out(self, rows: Array, reason: str | None) -> None:
        """Drop the rows that a mask marks, with a note unless there is no `reason`."""
        if not (count := np.count_nonzero(rows)):
            return
        if reason:
            place = self.place(int(rows.argmax()))
            which = place if count == 1 else f"{count:,} rows, the first at {place}"
            self.notes.append(f"Left out {which}: {reason}.")
        self._rows = self._rows[~rows]
        self._labels.clear()

    def _where(self, condition: str) -> Array:
        return self._select([f"coalesce({condition}, false)"])[0][self._rows]

    def _read_shapes(self) -> list[Array]:
        def filled(columns: range) -> str:
            flags = ", ".join(["0", *(f"(trim(c{n}) <> '')::INT" for n in columns)])
            return f"list_sum([{flags}])::INT"

        width, stored = len(self.names), len(self._database.table("cells").columns)
        short = "false" if self._source.separator is None else f"c{width - 1} IS NULL"
        return self._select([filled(range(stored)), short, f"{filled(range(width, stored))} > 0"])

    def _select(self, expressions: Iterable[str], gaps: Collection[str] = ()) -> list[Array]:
        listing = ", ".join(f"{expression} AS e{n}" for n, expression in enumerate(expressions))
        parameters = {"gaps": sorted(gaps)} if gaps else {}
        result = self._database.execute(f"SELECT {listing} FROM cells", parameters).fetchnumpy()
        return [np.asarray(array) for array in result.values()]

    def _read_numbers(self, dialect: Dialect) -> list[Array]:
        stated = dialect.decimal
        columns, separator = range(len(self.names)), self._source.separator
        marks: list[Mark] = [stated or "."] * len(columns)
        if stated is None and separator is not None:
            step = max(1, len(self) * len(columns) // _SAMPLE_CELLS)
            sample = self._database.execute("FROM cells WHERE rowid % ? = 0", [step]).fetchall()
            shown = [shown_mark(row[n] or "" for row in sample) for n in columns]
            in_file = {mark for mark in shown if mark}
            usual = in_file.pop() if len(in_file) == 1 else "?"
            marks = [mark or usual for mark in shown]
        self.has_decimal_commas = "," in marks
        # Files with semicolons mostly come from places that write 1.234 for a thousand and more.
        assume_point = not (separator == ";" or self.has_decimal_commas or dialect.doubts_points)
        self.marks: list[Mark] = ["." if m == "?" and assume_point else m for m in marks]

        numbers = self._select(plain_number_sql(f"c{n}") for n in columns)
        for n, mark in enumerate(marks):
            plain = self.marks[n] == "."
            if np.isinf(numbers[n]).any() or (not plain and self._where(f"c{n} LIKE '%.%'").any()):
                self._decorated.add(n)
                query = number_sql(f"c{n}", mark, assume_point)
                (numbers[n],) = self._select([query], NUMERIC_GAPS | self.stated_missing)
        for code in self.stated_missing:
            if code.lstrip("-").replace(".", "", 1).isdecimal():
                numbers = [np.where(column == float(code), np.nan, column) for column in numbers]
        return numbers
