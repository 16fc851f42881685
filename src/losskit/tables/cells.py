"""The loaded cells of one file, or of one piece of it, as text and as numbers."""

from collections.abc import Iterable
from pathlib import Path

import duckdb
import numpy as np

from losskit._types import Array
from losskit.tables.dialect import Dialect, Mark, is_workbook
from losskit.tables.labels import fold
from losskit.tables.numerals import NUMERIC_GAPS, number_sql, plain_number_sql, quoted, shown_mark
from losskit.tables.sources import Source

_SAMPLE_CELLS = 20_000


class Cells:
    """Columns and rows go by their index in the file."""

    def __init__(
        self, database: duckdb.DuckDBPyConnection, path: Path, source: Source, dialect: Dialect
    ) -> None:
        self.path, self.source, self._database = path, source, database
        self.stated_missing = frozenset(map(fold, dialect.missing))
        # The columns that hold more than bare numbers.
        self._decorated: set[int] = set()
        self._replaced: dict[int, Array] = {}
        # NaN for a missing value, and infinity for a cell that holds no finite number.
        self.numbers = self._read_numbers(dialect)
        self.filled, self.is_short, self.is_long = self._read_shapes()

    def __len__(self) -> int:
        return len(self.source.lines)

    def texts(self, column: int) -> Array:
        if column in self._replaced:
            return self._replaced[column]
        return self._select([f"coalesce(c{column}, '')"])[0]

    def replace(self, column: int, texts: Array, numbers: Array) -> None:
        self._replaced[column], self.numbers[column] = texts, numbers

    def matches(self, column: int, pattern: str) -> Array:
        """Which of a column's cells, as the file has them, are `pattern` in any letter case."""
        return self._where(f"regexp_full_match(c{column}, {quoted(pattern)}, 'is')")

    def is_empty(self, column: int) -> Array:
        return self._where(f"coalesce(trim(c{column}), '') = ''")

    def percentages(self, column: int) -> Array:
        if column in self._replaced:
            return np.array(["%" in cell for cell in self._replaced[column]], bool)
        if column in self._decorated:
            return self._where(f"contains(c{column}, '%')")
        return np.zeros(len(self), bool)

    def row(self, row: int) -> list[str]:
        """Every cell that the file has in this row."""
        cells = list(self._database.execute(f"FROM cells WHERE rowid = {row}").fetchall()[0])
        while cells and cells[-1] is None:
            cells.pop()
        return [cell or "" for cell in cells]

    def _where(self, condition: str) -> Array:
        return self._select([f"coalesce({condition}, false)"])[0]

    def _select(self, expressions: Iterable[str]) -> list[Array]:
        listing = ", ".join(f"{expression} AS e{n}" for n, expression in enumerate(expressions))
        result = self._database.execute(f"SELECT {listing} FROM cells").fetchnumpy()
        return [np.asarray(array) for array in result.values()]

    def _read_shapes(self) -> list[Array]:
        """For each row: its filled cells, and whether it has too few or too many."""

        def filled(columns: range) -> str:
            flags = ", ".join(["0", *(f"(trim(c{n}) <> '')::INT" for n in columns)])
            return f"list_sum([{flags}])::INT"

        width, stored = len(self.source.names), len(self._database.table("cells").columns)
        short = "false" if self.source.layout is None else f"c{width - 1} IS NULL"
        return self._select([filled(range(stored)), short, f"{filled(range(width, stored))} > 0"])

    def _read_numbers(self, dialect: Dialect) -> list[Array]:
        marks, assume_point = self._find_marks(dialect)
        self.has_decimal_commas = "," in marks
        self.marks: list[Mark] = ["." if m == "?" and assume_point else m for m in marks]
        numbers = self._select(plain_number_sql(f"c{n}") for n in range(len(marks)))
        for n, mark in enumerate(marks):
            plain = self.marks[n] == "."
            if np.isinf(numbers[n]).any() or (not plain and self._where(f"c{n} LIKE '%.%'").any()):
                self._decorated.add(n)
                query = number_sql(f"c{n}", mark, assume_point, NUMERIC_GAPS | self.stated_missing)
                (numbers[n],) = self._select([query])
        for code in self.stated_missing:
            if code.lstrip("-").replace(".", "", 1).isdecimal():
                numbers = [np.where(column == float(code), np.nan, column) for column in numbers]
        return numbers

    def _find_marks(self, dialect: Dialect) -> tuple[list[Mark], bool]:
        """Each column's decimal mark, and whether 1.234 is read as in Python where it has none."""
        columns, layout = range(len(self.source.names)), self.source.layout
        if is_workbook(self.path):
            # Its numbers have points. Only those that it stores as text can have another mark.
            return [dialect.decimal or "?"] * len(columns), True
        if dialect.decimal or layout is None:
            return [dialect.decimal or "."] * len(columns), layout is None
        step = max(1, len(self) * len(columns) // _SAMPLE_CELLS)
        sample = self._database.execute(f"FROM cells WHERE rowid % {step} = 0").fetchall()
        shown = [shown_mark(row[n] or "" for row in sample) for n in columns]
        in_file = {mark for mark in shown if mark}
        # Files with semicolons mostly come from places that write 1.234 for a thousand and more.
        doubts_points = layout.separator == ";" or "," in in_file or dialect.doubts_points
        usual = in_file.pop() if len(in_file) == 1 else "?"
        return [mark or usual for mark in shown], not doubts_points
