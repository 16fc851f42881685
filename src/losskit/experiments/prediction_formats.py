"""Write batches of predictions as CSV or JSON."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np
from duckdb import DuckDBPyConnection

from losskit._types import Array
from losskit.experiments.prediction import Batch
from losskit.tables.numerals import is_numeral
from losskit.tables.reading import connect

_NEEDS_QUOTES = re.compile(r'[",\r\n]')
# In cells that each stand between two NULs.
_LIKE_FORMULA = re.compile(r"\0(?:[=+@]|-(?!\d+(?:\.\d+)?\0))", re.ASCII)


def csv_chunks(header: list[str], batches: Iterable[Batch]) -> Iterator[bytes]:
    yield (",".join(_csv_cells(header)) + "\n").encode()
    # A lone empty cell needs quotes, or readers take it for no row at all.
    empty = "," * (len(header) - 1) or '""'
    with connect() as database:
        for texts, numbers, is_empty in batches:
            columns = [*map(_csv_cells, texts), _printed(database, numbers)]
            lines = [*map(",".join, zip(*columns, strict=True))]
            for row in np.flatnonzero(is_empty).tolist():
                lines[row] = empty
            yield "\n".join([*lines, ""]).encode()


def _printed(database: DuckDBPyConnection, numbers: Array) -> list[str]:
    """DuckDB gives the same digits as Python, sooner, and lets the readers' threads run."""
    columns = {f"c{n}": column for n, column in enumerate(np.ascontiguousarray(numbers.T))}
    database.register("numbers", columns)
    form = ",".join(["%.9g"] * len(columns))
    found = database.execute(f"SELECT printf('{form}', {', '.join(columns)}) AS line FROM numbers")
    lines: list[str] = found.fetchnumpy()["line"].tolist()
    return lines


def _csv_cells(cells: list[str]) -> list[str]:
    text = "\0".join(["", *cells, ""])
    is_plain = not (any(mark in text for mark in '",\r\n') or _LIKE_FORMULA.search(text))
    return cells if is_plain else [*map(cache(_csv_cell), cells)]


def _csv_cell(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    if len(cell) > 1 and cell[0] in "=+-@" and not is_numeral(cell):
        cell = f"'{cell}"
    return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell


def json_chunks(header: list[str], batches: Iterable[Batch]) -> Iterator[bytes]:
    """The items of an array, with an object for each row, and a line for each object."""
    separator = ""
    for texts, numbers, is_empty in batches:
        # JSON has no infinity.
        finite = np.where(np.isfinite(numbers), numbers.astype(object), np.array(None))
        rows = [*zip(*texts, *finite.T.tolist(), strict=True)]
        for row in np.flatnonzero(is_empty).tolist():
            rows[row] = (None,) * len(header)
        lines = (f"\n    {json.dumps(dict(zip(header, row, strict=True)))}" for row in rows)
        yield (separator + ",".join(lines)).encode()
        separator = ","
