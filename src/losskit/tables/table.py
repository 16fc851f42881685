"""A table's cells, as numbers or as labels. They may come from several files."""

import copy
import difflib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from losskit._types import Array
from losskit.tables.cells import Cells
from losskit.tables.dialect import unit_of
from losskit.tables.headings import column_names, find_name, matching_order
from losskit.tables.labels import Labels
from losskit.tables.names import listed
from losskit.tables.notes import MOST_LISTED_ROWS, LeftOut, about
from losskit.tables.numerals import GAPS, NUMERIC_GAPS, is_ambiguous


class _Part(NamedTuple):
    cells: Cells
    # For each of the table's columns, its index in the file.
    order: Sequence[int]
    # The indices of the rows that are kept.
    rows: Array


class Table:
    """Columns go by their index from 0. Rows go by their index among those that are kept."""

    def __init__(self, cells: Cells) -> None:
        source = cells.source
        self.path, self.files = cells.path, [cells.path]
        self.names = column_names(source.names)
        self.is_named = [bool(name) for name in source.names]
        self.notes = list(source.layout.notes) if source.layout and source.is_first else []
        self.marks, self.has_decimal_commas = cells.marks, cells.has_decimal_commas
        self.stated_missing = cells.stated_missing
        self._parts = [_Part(cells, range(len(self.names)), np.arange(len(cells)))]
        self._labels: dict[int, Labels] = {}
        self._is_one_of_several = False

    def aligned(self, names: list[str], first_file: Path) -> Self:
        """This table as one of several, whose first has the columns `names`."""
        order = matching_order(names, first_file, self.names, self.path)
        table = copy.copy(self)
        table.names, table._labels, table._is_one_of_several = names, {}, True
        table.is_named = [self.is_named[n] for n in order]
        table.marks = [self.marks[n] for n in order]
        table.notes = [about(self.path, note) for note in self.notes]
        table._parts = [part._replace(order=[part.order[n] for n in order]) for part in self._parts]
        return table

    @classmethod
    def joined(cls, tables: Sequence[Self]) -> Self:
        """The rows of all the tables, with the columns in the order of the first."""
        first = tables[0]
        if len(tables) == 1:
            return first
        whole, *others = (table.aligned(first.names, first.path) for table in tables)
        for table in others:
            whole._parts += table._parts
            whole.notes += table.notes
            whole.has_decimal_commas |= table.has_decimal_commas
        whole.files = [file for table in tables for file in table.files]
        whole.path = Path(f"{first.path} and {len(others)} more")
        return whole

    def __len__(self) -> int:
        return sum(len(part.rows) for part in self._parts)

    def find(self, name: str) -> int | None:
        """The column of this name, whatever its letter case and spacing."""
        return find_name(name, self.names, self.path)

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
        """NaN for a missing value, and infinity for a cell that holds no finite number."""
        return self._column(column, lambda cells, n: cells.numbers[n])

    def checked_numbers(self, column: int, hint: str = "", are_logits: bool = False) -> Array:
        """Among logits, -inf is a number."""
        numbers = self.numbers(column)
        if (dirty := np.flatnonzero(numbers == np.inf if are_logits else np.isinf(numbers))).size:
            cell = self.texts(column)[dirty[0]].strip()
            others = f" (and {dirty.size - 1:,} more like it)" if dirty.size > 1 else ""
            problem = (
                f"is no number{others}. Correct it, or mark it as missing with --missing{hint}"
            )
            if is_ambiguous(cell):
                problem = (
                    "may have a decimal mark or a thousands mark. Pass --decimal . or --decimal ,"
                )
            raise ValueError(f"{self.cell_place(dirty[0], column)}: {cell[:80]!r} {problem}")
        percentages = self._column(column, Cells.percentages)
        if percentages.any() and (bare := ~percentages & (np.abs(numbers) > 0)).any():
            odd = int(min(percentages, bare, key=np.count_nonzero).argmax())
            raise ValueError(
                f"{self.cell_place(odd, column)}: only some of this column's cells have %"
            )
        return numbers

    def texts(self, column: int) -> list[str]:
        return self._column(column, Cells.texts).tolist()

    def labels(self, column: int) -> Labels:
        if column not in self._labels:
            numbers = self.numbers(column)
            numeric = np.isfinite(numbers).any() and not np.isinf(numbers).any()
            missing = (NUMERIC_GAPS if numeric else GAPS) | self.stated_missing
            self._labels[column] = Labels.of(self.texts(column), missing)
        return self._labels[column]

    def matches(self, column: int, pattern: str) -> Array:
        """Which of a column's cells are `pattern`, in any letter case."""
        return self._column(column, lambda cells, n: cells.matches(n, pattern))

    @property
    def filled_cells(self) -> Array:
        return self._gather(lambda part: part.cells.filled)

    @property
    def lines(self) -> Array:
        """Each row's line in its file."""
        return self._gather(lambda part: part.cells.source.lines)

    @property
    def file_of_rows(self) -> Array:
        """For each row, the index of its file in `files`."""
        return np.repeat(np.arange(len(self._parts)), [len(part.rows) for part in self._parts])

    @property
    def kept(self) -> Array:
        """Each row's index among all that were loaded from its file."""
        return np.concatenate([part.rows for part in self._parts])

    def at_end(self, marked: Array) -> Array:
        """The marked rows that no unmarked row of the file follows."""
        is_last = self._parts[-1].cells.source.is_last
        return np.logical_and.accumulate(marked[::-1])[::-1] & is_last

    def place(self, row: int) -> str:
        path, line = self._file_and_line(row)
        return f"{line} of {path}" if self._is_one_of_several else line

    def cell_place(self, row: int, column: int) -> str:
        path, line = self._file_and_line(row)
        return f"{path}, {line}, column {self.names[column]!r}"

    def leave_out(self, rows: Array, reason: str | None) -> None:
        """Drop the rows that a mask marks, with a note unless there is no `reason`."""
        if not (count := int(np.count_nonzero(rows))):
            return
        if reason:
            path = self.files[self.file_of_rows[rows.argmax()]]
            lines = self.lines[rows][:MOST_LISTED_ROWS].tolist()
            file = path if self._is_one_of_several else None
            self.notes.append(LeftOut(reason, count, unit_of(path), lines, file).note())
        masks = np.split(rows, np.cumsum([len(part.rows) for part in self._parts[:-1]], dtype=int))
        self._parts = [
            part._replace(rows=part.rows[~mask])
            for part, mask in zip(self._parts, masks, strict=True)
        ]
        self._labels.clear()

    def _file_and_line(self, row: int) -> tuple[Path, str]:
        for cells, _, rows in self._parts:
            if row < len(rows):
                path = cells.path if len(self._parts) > 1 else self.path
                return path, f"{unit_of(cells.path)} {cells.source.lines[rows[row]]}"
            row -= len(rows)
        raise IndexError(row)

    def _column(self, column: int, read: Callable[[Cells, int], Array]) -> Array:
        return self._gather(lambda part: read(part.cells, part.order[column]))

    def _gather(self, read: Callable[[_Part], Array]) -> Array:
        found = [read(part)[part.rows] for part in self._parts]
        return found[0] if len(found) == 1 else np.concatenate(found)
