"""Apply a model to a table, and write the result as CSV."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

import losskit as lk
from losskit.nn import Model
from losskit.tables.encoding import Category, Column, Feature, encode
from losskit.tables.names import listed
from losskit.tables.numerals import is_numeral
from losskit.tables.roles import spellings
from losskit.tables.table import Table

# Numbers encoded or written at once.
_CHUNK = 1 << 20
_NEEDS_QUOTES = re.compile(r'[",\r\n]')


class Predictions:
    """Checks the whole table when made, so that nothing is written for a table that is refused."""

    def __init__(self, model: Model, table: Table, kept: Sequence[int]) -> None:
        if model.target is None or not model.features:
            raise ValueError("this model is a bare network, with no columns: use it from Python")
        self._model, self._target, self.rows = model, model.target, len(table)
        self.notes = list(table.notes)
        self._is_empty = table.filled_cells == 0
        places = _places(model.features, table)
        self._columns = [
            self._read(table, *pair) for pair in zip(model.features, places, strict=True)
        ]
        # With the truth beside them, predictions can be scored as they are.
        truth = table.find(model.target.name)
        copied = list(dict.fromkeys([*kept, *([] if truth is None else [truth])]))
        self._copied = [[cell.strip() for cell in table.texts(n)] for n in copied]
        own = ["prediction", *(f"p_{name}" for name in model.target.classes or ())]
        names = [table.names[n] for n in copied]
        self.header = [f"input_{name}" if name in own else name for name in names] + own

    def csv_chunks(self) -> Iterator[bytes]:
        yield (",".join(map(_csv_cell, self.header)) + "\n").encode()
        for rows, texts, numbers in self._chunks():
            columns: list[Any] = [map(cache(_csv_cell), cells) for cells in texts]
            form = ",".join(["%s"] * len(texts) + ["%.9g"] * len(numbers)) + "\n"
            lines = [*map(form.__mod__, zip(*columns, *numbers, strict=True))]
            # A lone empty cell needs quotes, or readers take it for no row at all.
            empty = ("," * (len(self.header) - 1) or '""') + "\n"
            yield "".join(self._in_places(lines, rows, empty)).encode()

    def records(self) -> list[dict[str, object]]:
        nothing = (None,) * len(self.header)
        return [
            dict(zip(self.header, row, strict=True))
            for rows, texts, numbers in self._chunks()
            for row in self._in_places([*zip(*texts, *numbers, strict=True)], rows, nothing)
        ]

    def _in_places(self, results: list[Any], rows: slice, nothing: Any) -> list[Any]:
        """An empty row gets an empty row, so that the others keep their places."""
        for row in np.flatnonzero(self._is_empty[rows]):
            results[row] = nothing
        return results

    def _chunks(self) -> Iterator[tuple[slice, list[list[str]], list[list[float]]]]:
        """The columns of text, and those of numbers, for some rows at a time."""
        model, classes = self._model, self._target.classes
        step = max(1, _CHUNK // (model.network.sizes[0] + len(self.header)))
        for start in range(0, self.rows, step):
            rows = slice(start, start + step)
            inputs = encode(model.features, self._columns, rows)
            scores = self._target.decode(model.network.logits(inputs))
            texts = [cells[rows] for cells in self._copied]
            if classes:
                likeliest = [classes[n] for n in scores.argmax(axis=1).tolist()]
                yield rows, [*texts, likeliest], lk.softmax(scores).T.tolist()
            else:
                yield rows, texts, [scores.tolist()]

    def _read(self, table: Table, feature: Feature, column: int) -> Column:
        def note(rows: np.ndarray, what: str) -> None:
            if count := np.count_nonzero(rows := rows & ~self._is_empty):
                place = table.place(int(rows.argmax()))
                self.notes.append(
                    f"{feature.name!r}: {count:,} row(s), the first at {place}, {what}."
                )

        if isinstance(feature, Category):
            labels = spellings(table, column)
            unseen = labels.places_in(feature.names) < 0
            names = listed(labels[unseen & ~labels.is_missing(feature.names)].present()) or "a gap"
            note(unseen, f"hold {names}, which training did not see. They count as an average row")
            return labels
        numbers = table.checked_numbers(column)
        if not feature.marks_gaps:
            note(
                np.isnan(numbers),
                f"have a gap, unlike any in training. It is filled with {feature.fill:g}",
            )
        lowest, highest = feature.limits
        far = (numbers < lowest) | (numbers > highest)
        note(far, f"lie far outside the {feature.low:g} to {feature.high:g} of training")
        return numbers


def _places(features: tuple[Feature, ...], table: Table) -> list[int]:
    places = [table.find(feature.name) for feature in features]
    if missing := [f.name for f, place in zip(features, places, strict=True) if place is None]:
        raise ValueError(
            f"{table.path} lacks the model's column(s) {listed(missing)}. "
            f"It has {listed(table.names, 12)}."
        )
    return [place for place in places if place is not None]


def _csv_cell(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    if len(cell) > 1 and cell[0] in "=+-@" and not is_numeral(cell):
        cell = f"'{cell}"
    return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell
