"""Apply a model to a table of any length, a batch of rows at a time."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from duckdb import DuckDBPyConnection

import losskit as lk
from losskit._types import Array
from losskit.experiments.odd_inputs import OddInputs
from losskit.nn import Model
from losskit.tables.dialect import Dialect
from losskit.tables.encoding import Category, Column, encode
from losskit.tables.labels import Labels, fold
from losskit.tables.names import listed
from losskit.tables.notes import merged
from losskit.tables.pieces import Piece, Wanted, pieces_of
from losskit.tables.roles import chosen_columns
from losskit.tables.streaming import bare_mark, read_ahead
from losskit.tables.table import Table

# Numbers encoded or written at once.
_BATCH_CELLS = 1 << 19


class Batch(NamedTuple):
    # The result's columns of text, and then its (rows, columns) numbers.
    texts: list[list[str]]
    numbers: Array
    # An empty row gets an empty row, so that the others keep their places.
    is_empty: Array


class _Rows(NamedTuple):
    inputs: list[Column]
    copied: list[list[str]]
    is_empty: Array
    place: Callable[[int], str]
    notes: list[str]


@contextmanager
def predictions_for(
    model: Model, paths: Sequence[Path], dialect: Dialect, keep: Sequence[str]
) -> Iterator["Predictions"]:
    names = [feature.name for feature in model.features]
    targets = (_target_name(model),)
    dialect = replace(dialect, doubts_points=model.decimal_commas, targets=targets)
    with closing(pieces_of(paths, dialect, names, keep_empty=True, shrink=4)) as pieces:
        first, _ = next(pieces).table(dialect, keep_empty=True)
        dialect = replace(dialect, doubts_points=model.decimal_commas or first.has_decimal_commas)
        predictions = Predictions(model, first, keep, pieces, dialect, len(paths) > 1)
        with closing(predictions.batches):
            yield predictions


class Predictions:
    """`rows` and `notes` are complete once `batches` has ended."""

    def __init__(
        self,
        model: Model,
        first: Table,
        keep: Sequence[str],
        later: Iterable[Piece] = (),
        dialect: Dialect = Dialect(),  # noqa: B008
        names_files: bool = False,
    ) -> None:
        # With the truth beside them, predictions can be scored as they are.
        truth = first.find(_target_name(model))
        self._model, self._first, self._dialect = model, first, dialect
        self._names_files, self._inputs = names_files, _input_columns(model, first)
        kept = sorted(chosen_columns(first, keep))
        self._copied = list(dict.fromkeys([*kept, *([] if truth is None else [truth])]))
        assert model.target is not None
        own = ["prediction", *(f"p_{name}" for name in model.target.classes or ())]
        names = [first.names[n] for n in self._copied]
        self.header = [f"input_{name}" if name in own else name for name in names] + own

        pairs = list(zip(model.features, self._inputs, strict=True))
        self._numeric = [n for feature, n in pairs if not isinstance(feature, Category)]
        self._textual = sorted({*self._copied, *({*self._inputs} - {*self._numeric})})
        self._mark = bare_mark(first, self._numeric, dialect)
        self._table_notes, self._odd = list[str](), OddInputs(model.features)
        self.rows, self.batches = 0, self._batches(later)

    @property
    def notes(self) -> list[str]:
        return [*self._table_notes, *self._odd.notes()]

    def _batches(self, later: Iterable[Piece]) -> Generator[Batch, None, None]:
        yield from self._predict(self._from_table(self._first))
        with closing(read_ahead(later, self._read)) as pieces:
            for rows in pieces:
                yield from self._predict(rows)
        if not self.rows:
            raise ValueError(f"{self._first.path} has no rows")

    def _predict(self, rows: _Rows) -> Iterator[Batch]:
        model, target = self._model, self._model.target
        assert target is not None
        self.rows += len(rows.is_empty)
        self._table_notes = merged([*self._table_notes, *rows.notes])
        self._odd.add(rows.inputs, ~rows.is_empty, rows.place)
        step = max(1, _BATCH_CELLS // (model.network.sizes[0] + len(self.header)))
        for start in range(0, len(rows.is_empty), step):
            part = slice(start, start + step)
            scores = target.decode(model.network.logits(encode(model.features, rows.inputs, part)))
            texts = [[*map(str.strip, cells[part])] for cells in rows.copied]
            if target.classes:
                likeliest = np.array(target.classes, object)[scores.argmax(axis=1)].tolist()
                yield Batch([*texts, likeliest], lk.softmax(scores), rows.is_empty[part])
            else:
                yield Batch(texts, scores[:, None], rows.is_empty[part])

    def _read(self, piece: Piece, database: DuckDBPyConnection) -> _Rows:
        rows = None if piece.is_last else self._from_bare(piece, database)
        return rows or self._from_table(piece.table(self._dialect, keep_empty=True)[0])

    def _from_table(self, table: Table) -> _Rows:
        numbers = {n: table.checked_numbers(n) for n in self._numeric}
        texts = {n: table.texts(n) for n in self._textual}
        return self._rows(numbers, texts, table.filled_cells == 0, table.place, table.notes)

    def _from_bare(self, piece: Piece, database: DuckDBPyConnection) -> _Rows | None:
        """None if the piece may hold an empty row, a header, or a cell that needs a second look."""
        if self._mark is None:
            return None
        bare = piece.bare(database, Wanted(self._numeric, self._mark, None, [], self._textual))
        if bare is None or np.isinf(bare.numbers).any():
            return None
        numbers = dict(zip(self._numeric, bare.numbers.T, strict=True))
        texts = {n: cells.tolist() for n, cells in zip(self._textual, bare.texts, strict=True)}
        lines, where = piece.places(len(bare.numbers)), f" of {piece.path}" * self._names_files
        if numbers and np.isnan(bare.numbers).all(axis=1).any():
            return None
        if not numbers and all(
            {"", fold(self._first.names[n])} & {*map(fold, set(cells))}
            for n, cells in texts.items()
        ):
            return None
        is_empty = np.zeros(len(lines), bool)
        return self._rows(numbers, texts, is_empty, lambda n: f"{piece.unit} {lines[n]}{where}", [])

    def _rows(
        self,
        numbers: dict[int, Array],
        texts: dict[int, list[str]],
        is_empty: Array,
        place: Callable[[int], str],
        notes: list[str],
    ) -> _Rows:
        missing = self._first.stated_missing
        inputs: list[Column] = [
            numbers[n] if n in numbers else Labels.as_written(texts[n], missing)
            for n in self._inputs
        ]
        return _Rows(inputs, [texts[n] for n in self._copied], is_empty, place, notes)


def _target_name(model: Model) -> str:
    if model.target is None or not model.features:
        raise ValueError("this model is a bare network, with no columns: use it from Python")
    return model.target.name


def _input_columns(model: Model, table: Table) -> list[int]:
    found = {feature.name: table.find(feature.name) for feature in model.features}
    if missing := [name for name, column in found.items() if column is None]:
        raise ValueError(
            f"{table.path} lacks the model's column(s) {listed(missing)}. "
            f"It has {listed(table.names, 12)}."
        )
    return [n for feature in model.features if (n := found[feature.name]) is not None]
