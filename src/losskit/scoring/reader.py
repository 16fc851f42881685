"""Turn the pieces of files into blocks of predictions and true answers."""

import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from duckdb import DuckDBPyConnection

from losskit._types import Array
from losskit.scoring.blocks import Block, Wording
from losskit.scoring.candidates import Column, Request
from losskit.scoring.classes import MISSING, UNKNOWN, Classes
from losskit.scoring.columns import choose
from losskit.scoring.spellings import Spellings
from losskit.tables.dialect import Dialect, unit_of
from losskit.tables.labels import Labels, label_key, missing_spellings
from losskit.tables.names import as_typed, listed
from losskit.tables.notes import merged
from losskit.tables.numerals import GAPS, is_numeral
from losskit.tables.pieces import Piece, Wanted, pieces_of
from losskit.tables.reading import connect
from losskit.tables.roles import chosen_columns
from losskit.tables.streaming import bare_mark, read_ahead
from losskit.tables.table import Table
from losskit.tables.totals import is_sum

_FIRST_ROWS = 1000
# A row's place is its line, plus this for each file before its own.
_FILE_STEP = 1 << 48


class Choices(NamedTuple):
    target: str
    logits: bool = False
    positive: str | None = None
    task: str | None = None
    columns: Sequence[str] = ()
    drop: Sequence[str] = ()
    keep_labels: Sequence[str] = ()
    merge_labels: Sequence[str] = ()


class _Whole(NamedTuple):
    """A piece that was read by all the rules of a table."""

    table: Table
    places: Array


class Reader:
    def __init__(
        self, paths: Sequence[Path], pieces: Iterator[Piece], dialect: Dialect, choices: Choices
    ) -> None:
        self._paths, self._pieces, self._target_name = paths, pieces, choices.target
        self._first = table, _ = _whole(first := next(pieces), dialect)
        self._dialect = replace(dialect, doubts_points=table.has_decimal_commas)
        self._target, tables = _target_column(table, choices.target), [table]
        self.request = self._request(choices)
        truth = Labels.as_written(
            cells := _first_answers(table, self._target), table.stated_missing
        )
        labels = Labels.of(cells, GAPS | table.stated_missing).present()
        has_more = len(paths) > 1 or not first.is_last
        if len(labels) < 2 and has_more and all(path.is_file() for path in paths):
            tables += self._with_other_labels(labels)
            cells += _first_answers(tables[-1], self._target)
            truth = Labels.as_written(cells, table.stated_missing)
        if not truth.present():
            raise ValueError(f"{table.path} has no value for {table.names[self._target]!r}")
        try:
            self._columns, self.classes, note = choose(
                self._candidates(tables, choices), truth, self.request
            )
        except ValueError as error:
            raise ValueError(f"{table.path}: {error}") from None
        self.notes, self._table_notes = [note], list[str]()

        usual = missing_spellings(labels)
        self._missing = frozenset() if self.request.spellings == "keep" else usual
        self._stated_missing = {*map(label_key, table.stated_missing)}
        # The class of each spelling so far.
        self._numbers: dict[str, int] = {}
        if isinstance(self.classes, Classes) and not self.classes.from_one_column:
            self._class_numbers(self.classes.names, range(0))
        self._are_labels = isinstance(self.classes, Spellings)
        self._wanted = self._columns + [self._target] * (self.classes is None)
        self._wanted *= not self._are_labels
        self._mark = bare_mark(table, self._wanted, dialect)

    def locate(self, place: int) -> tuple[Path, int]:
        file, line = divmod(int(place), _FILE_STEP)
        return self._paths[file], line

    def _place(self, place: int) -> str:
        path, line = self.locate(place)
        return f"{path}, {unit_of(path)} {line}"

    def _short_place(self, place: int) -> str:
        path, line = self.locate(place)
        return f"{unit_of(path)} {line}" + f" of {path}" * (len(self._paths) > 1)

    def _request(self, choices: Choices) -> Request:
        table = self._first.table
        keeps, merges = (
            chosen_columns(table, c) for c in (choices.keep_labels, choices.merge_labels)
        )
        if keeps and merges:
            raise ValueError(
                "pass --keep-labels or --merge-labels: labels and predictions share one rule"
            )
        rule: Literal["keep", "merge"] | None = "keep" if keeps else "merge" if merges else None
        name = table.names[self._target]
        typed = as_typed(name)
        wording = Wording(
            self._place,
            logits="--logits",
            positive="--positive",
            columns="--columns",
            regression="--task regression",
            classification="--task classification",
            keep=f"--keep-labels {typed}",
            merge=f"--merge-labels {typed}",
            missing=lambda word: f"pass --missing {word}",
        )
        is_chosen = bool(choices.columns)
        return Request(
            choices.logits, choices.positive, choices.task, rule, is_chosen, name, wording
        )

    def _with_other_labels(self, labels: list[str]) -> list[Table]:
        """A sorted file starts with one label, which says too little. This looks ahead for more."""
        table, database, known = self._first.table, connect(), {*map(label_key, labels)}
        wanted = Wanted([], ".", self._target, list({*table.texts(self._target)}))
        with closing(pieces_of(self._paths, self._dialect, [self._target_name])) as pieces:
            for piece in islice(pieces, 1, None):
                if piece.bare(database, wanted) is None:
                    later, _ = piece.table(self._dialect)
                    if {*map(label_key, later.labels(self._target).present())} - known:
                        return [later]
        return []

    def _candidates(self, tables: list[Table], choices: Choices) -> dict[int, Column]:
        first, columns = tables[0], {}
        chosen = chosen_columns(first, choices.columns)
        keys = (chosen or set(range(len(first.names)))) - {self._target}
        rows = np.flatnonzero(
            np.concatenate([np.arange(len(t)) % (1 + len(t) // _FIRST_ROWS) == 0 for t in tables])
        )
        for key in sorted(keys - chosen_columns(first, choices.drop)):
            name, numbers = first.names[key], np.concatenate([t.numbers(key) for t in tables])
            columns[key] = Column.of_numbers(name, numbers, rows)
            if 2 * np.sum(numbers < np.inf) <= np.sum(numbers == np.inf) and len(chosen) < 2:
                cells = np.array([cell for table in tables for cell in table.texts(key)], object)
                # 1,234 is no label, but a number that waits for --decimal.
                if 2 * sum(map(is_numeral, cells[rows])) <= len(rows):
                    columns[key] = Column(name, cells[rows])
        return columns

    def blocks(self) -> Generator[Block, None, None]:
        missing, first_missing, rows = 0, 0, 0
        with closing(read_ahead(self._pieces, self._read)) as later:
            read = map(self._finished, chain([self._first], later))
            blocks: Iterator[Block] = (block for block in read if len(block.labels))
            if self.classes is None:
                files = groupby(blocks, lambda block: block.places[0] // _FILE_STEP)
                blocks = chain.from_iterable(self._without_total(own) for _, own in files)
            for block in blocks:
                labels = block.labels
                is_missing = np.isnan(labels) if self.classes is None else labels == MISSING
                if is_missing.any():
                    first_missing = first_missing or block.places[int(is_missing.argmax())]
                    missing += int(is_missing.sum())
                    block = Block(*(np.asarray(part)[~is_missing] for part in block))
                if self._are_labels and (is_missing := block.predictions[:, 0] == MISSING).any():
                    place = self._place(block.places[int(is_missing.argmax())])
                    raise ValueError(f"{place}: the prediction is missing")
                if len(block.labels):
                    rows += len(block.labels)
                    yield block
        if not rows:
            raise ValueError(f"{self._paths[0]} has no row with a target")
        self.notes[1:1] = self._table_notes
        if missing:
            self.note_missing_targets(missing, first_missing)

    def note_missing_targets(self, rows: int, first: int) -> None:
        place = self._short_place(first)
        self.notes.append(f"Left out {rows:,} row(s) with no target, the first at {place}.")

    def _read(self, piece: Piece, database: DuckDBPyConnection) -> Block | _Whole:
        """Runs on a thread of the pool. Labels that are new wait for their turn, in order."""
        if piece.is_last or self._mark is None:
            return _whole(piece, self._dialect)
        known, label_column = self._numbers.copy(), None if self.classes is None else self._target
        texts = self._columns * self._are_labels
        bare = piece.bare(database, Wanted(self._wanted, self._mark, label_column, [*known], texts))
        if bare is None:
            return _whole(piece, self._dialect)
        places = _in_file(piece, piece.places(len(bare.numbers)))
        if bare.labels is None:
            return Block(bare.numbers[:, :-1], bare.numbers[:, -1], places)
        labels = np.array([*known.values()], np.int64)[bare.labels]
        return Block(bare.texts[0] if texts else bare.numbers, labels, places)

    def _finished(self, read: Block | _Whole) -> Block:
        if isinstance(read, Block):
            block = read
        else:
            table, places = read
            self._table_notes = merged([*self._table_notes, *table.notes])
            if self.classes is None:
                labels = table.checked_numbers(self._target)
            else:
                labels = self._class_numbers(table.texts(self._target), places)
            block = Block(self._predictions(table), labels, places)
        if not self._are_labels:
            return block
        numbers = self._class_numbers(block.predictions.tolist(), block.places)
        return block._replace(predictions=numbers[:, None])

    def _predictions(self, table: Table) -> Array:
        if self._are_labels:
            return np.array(table.texts(self._columns[0]), object)
        are_logits = self.request.logits
        return np.column_stack(
            [table.checked_numbers(n, are_logits=are_logits) for n in self._columns]
        )

    def _class_numbers(self, cells: list[str], places: Array | range) -> Array:
        assert self.classes is not None
        for cell in dict.fromkeys(cells):
            if cell not in self._numbers:
                is_stated = label_key(cell) in self._stated_missing
                number = MISSING if is_stated else self.classes.number(cell, self._missing)
                if number == UNKNOWN:
                    refusal = self.classes.refusal(cell, self.request.wording)
                    raise ValueError(f"{self._place(places[cells.index(cell)])}: {refusal}")
                self._numbers[cell] = number
        return np.fromiter(map(self._numbers.__getitem__, cells), np.int64, len(cells))

    def _without_total(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """A table spots a last row that sums up its own rows, but not one that sums up a file."""
        last, totals, largest = next(blocks), np.zeros(2), np.zeros(2)
        for block in blocks:
            yield last
            totals, largest = _with_rows(last, totals, largest)
            last = block
        if largest.any():
            totals, largest = _with_rows(above := last.part(slice(-1)), totals, largest)
            if all(map(is_sum, (last.predictions[-1, 0], last.labels[-1]), totals, largest)):
                self.notes.append(f"Left out {self._short_place(last.places[-1])}: a total.")
                last = above
        yield last


def _first_answers(table: Table, column: int) -> list[str]:
    """Every class has to show, but of many different fractions a few tell enough."""
    cells, numbers = table.texts(column), table.numbers(column)
    fractions = np.flatnonzero(np.floor(numbers) < numbers)
    if len(np.unique(numbers[fractions])) > _FIRST_ROWS:
        return [cells[row] for row in fractions[:: len(fractions) // 100]]
    return cells


def _whole(piece: Piece, dialect: Dialect) -> _Whole:
    table, _ = piece.table(dialect)
    return _Whole(table, table.lines + piece.file * _FILE_STEP)


def _in_file(piece: Piece, lines: Array | range) -> Array | range:
    offset = piece.file * _FILE_STEP
    return (
        range(lines.start + offset, lines.stop + offset)
        if isinstance(lines, range)
        else lines + offset
    )


def _target_column(table: Table, name: str) -> int:
    """What was the last column in training is no longer so in the output of `predict`."""
    column = table.column(name)
    is_predicted = re.fullmatch("prediction|p_.*", table.names[column])
    if is_predicted and table.find(name) is None:
        raise ValueError(
            f"--target {name} is {table.names[column]!r}, which holds predictions: name the column "
            f"of true answers. {table.path} has {listed(table.names, 12)}."
        )
    return column


def _with_rows(block: Block, totals: Array, largest: Array) -> tuple[Array, Array]:
    """The sums and largest sizes of the predictions and the targets, with `block` counted in."""
    pair = np.nan_to_num([block.predictions[:, 0], block.labels])
    return totals + pair.sum(axis=1), np.maximum(largest, np.abs(pair).max(axis=1, initial=0))
