"""Logs that write each signal only when it changes, and leave its other cells empty."""

import re
from collections.abc import Collection
from contextlib import suppress

import numpy as np

from losskit._types import Array
from losskit.tables.cells import Cells
from losskit.tables.dialect import Dialect
from losskit.tables.names import listed
from losskit.tables.table import Table

_CLOCK_NAME = re.compile(r"(?i)time|stamp|millis|micros|^(t|ts|sec|seconds|ms|us)\b")
_FEWEST_ROWS = 20
# Two signals that take turns are each empty in about half of the rows.
_SPARSE = 0.45
# A target with more whole numbers than this is a measurement, not a state.
_MOST_STATES = 20
# Readings in random order escape this many expected repeats about once in 100,000 times.
_TELLING_REPEATS = 12


class Carrier:
    """Fills empty cells from above, through the pieces of one file, or else asks whether to."""

    def __init__(self, dialect: Dialect, expected: Collection[str], is_streamed: bool) -> None:
        self._dialect, self._is_streamed = dialect, is_streamed
        # A caller that expects one name and states no target wants that one.
        self._targets = dialect.targets or (tuple(expected) if len(expected) == 1 else ())
        self._inputs = [name for name in expected if name not in self._targets]
        # By column, the last reading as text and as a number.
        self._last: dict[int, tuple[str, float]] = {}
        # For each target that has had a value, whether it is a measurement.
        self._is_measured: dict[int, bool] = {}

    def apply(self, table: Table, cells: Cells) -> None:
        if self._dialect.carry_forward:
            self._carry(table, cells)
        elif self._dialect.carry_forward is None and cells.source.is_first:
            self._refuse_log_of_changes(table, cells)

    def _columns(self, table: Table) -> tuple[set[int], set[int]]:
        """The inputs that the caller has named, and the targets that the table has."""
        inputs, targets = set(), set()
        for name in self._inputs:
            with suppress(ValueError):
                inputs.add(table.column(name))
        for name in self._targets:
            with suppress(ValueError):
                targets.add(table.column(name))
        return inputs, targets - inputs

    def _carry(self, table: Table, cells: Cells) -> None:
        is_kept, (_, targets) = np.zeros(len(cells), bool), self._columns(table)
        is_kept[table.kept] = True
        for column in range(len(table.names)):
            is_written = is_kept & ~cells.is_empty(column)
            texts, numbers = cells.texts(column), cells.numbers[column]
            if column in targets and is_written.any():
                # Between two measurements the truth is unknown, while a state holds.
                is_measured = not _are_states(numbers[is_written])
                if self._is_measured.setdefault(column, is_measured):
                    continue
            elif self._is_measured.get(column):
                continue
            # Index -1 is the reading that the pieces before have left.
            origins = np.maximum.accumulate(np.where(is_written, np.arange(len(cells)), -1))
            text, number = self._last.get(column, ("", np.nan))
            texts, numbers = np.append(texts, text)[origins], np.append(numbers, number)[origins]
            if not is_written[is_kept].all():
                cells.replace(column, texts, numbers)
            if is_written.any():
                self._last[column] = texts[-1], numbers[-1]
        if cells.source.is_first:
            measured = [table.names[n] for n, is_so in self._is_measured.items() if is_so]
            exception = f", except in {listed(measured)}, which counts only where it was measured"
            table.notes.append(
                f"Carried readings forward into empty cells{exception * bool(measured)}."
            )

    def _refuse_log_of_changes(self, table: Table, cells: Cells) -> None:
        if len(table) < _FEWEST_ROWS or table.filled_cells.min() == len(table.names):
            return
        inputs, targets = self._columns(table)
        # Only the inputs matter, and a streaming command knows which they are.
        columns = inputs if inputs or self._is_streamed else {*range(len(table.names))} - targets
        rows = table.kept[table.filled_cells > 0]
        empty = {n: cells.is_empty(n)[rows] for n in sorted(columns)}
        signals = {n: is_empty for n, is_empty in empty.items() if not is_empty.all()}
        # A quick input fills most rows, and may still be empty wherever the target is written.
        subsets = [np.full(len(rows), True), *(~cells.is_empty(n)[rows] for n in targets)]
        sparse = [
            n
            for n, is_empty in signals.items()
            if any(is_empty[subset].sum() > _SPARSE * subset.sum() for subset in subsets)
        ]
        if not sparse:
            return
        clocks = [n for n, name in enumerate(table.names) if _is_clock(name, cells, n, rows)]
        is_mostly_empty = 2 * len(sparse) >= len(signals.keys() - clocks)
        changing = (_never_repeats(cells.texts(n)[rows][~signals[n]]) for n in sparse)
        if (clocks and is_mostly_empty) or any(changing):
            raise ValueError(
                f"{listed([table.names[n] for n in sparse], 3)} {'are' if sparse[1:] else 'is'} "
                "often empty, as in a log that writes each signal only when it changes. Pass "
                "--carry-forward to repeat the last reading in each empty cell, or "
                "--no-carry-forward if the values are really missing"
            )


def _are_states(numbers: Array) -> bool:
    """Names, or a few whole numbers."""
    finite = np.unique(numbers[np.isfinite(numbers)])
    return len(finite) <= _MOST_STATES and bool(np.all(finite % 1 == 0))


def _is_clock(name: str, cells: Cells, column: int, rows: Array) -> bool:
    if not _CLOCK_NAME.search(name) or np.isnan(times := cells.numbers[column][rows]).any():
        return False
    # Times as text, with the year first, sort as they should. Threads may log a little late.
    times = cells.texts(column)[rows] if np.isinf(times).all() else times
    return bool(np.mean(times[1:] >= times[:-1]) > 0.9)


def _never_repeats(readings: Array) -> bool:
    """Whether neighbours always differ, though by chance many would not."""
    counts = np.unique(readings, return_counts=True)[1]
    by_chance = np.sum(counts * (counts - 1)) / len(readings)
    return bool(by_chance >= _TELLING_REPEATS and np.all(readings[1:] != readings[:-1]))
