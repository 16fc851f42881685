"""Run the command as a user would, on generated tables."""

import csv
import io
import json

import numpy as np
from typer.testing import CliRunner

from losskit.cli import app
from losskit.tables.dialect import Dialect
from losskit.tables.notes import merged
from losskit.tables.pieces import pieces_of
from losskit.tables.reading import read_table


def run(*arguments, stdin=None):
    result = CliRunner().invoke(app, [*map(str, arguments)], stdin, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def run_json(*arguments, stdin=None):
    return json.loads(run(*arguments, "--json", stdin=stdin).stdout)


def error_of(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 1, result.output
    return result.stderr


def readings(rows=60):
    """A header and rows, all as text."""
    random = np.random.default_rng(0)
    table = [["weight", "count", "colour", "piece"]]
    for piece in random.integers(3, size=rows):
        weight, count = 2 * piece - 1 + random.normal(), random.integers(500, 4000)
        colour = random.choice(["red", "light blue", "green"])
        table.append([f"{weight:.2f}", str(count), str(colour), ["Note", "Coral", "Algae"][piece]])
    return table


def as_csv(table, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(table)
    return text.getvalue()


def saved(folder, content, name="table.csv"):
    content = as_csv(content) if isinstance(content, list) else content
    (path := folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read(paths, target="piece", **options):
    return read_table(paths, Dialect(targets=(target,), **options), [target])


def contents(table):
    """By name, each column's numbers, or its texts if it has others. None is a missing value."""
    return {
        name: [cell.strip() or None for cell in table.texts(n)]
        if np.isinf(table.numbers(n)).any()
        else [None if np.isnan(number) else number for number in table.numbers(n).tolist()]
        for n, name in enumerate(table.names)
    }


def streamed(paths, target="piece", **options):
    """The contents and notes of files that are read in pieces, the last piece first."""
    dialect, columns = Dialect(targets=(target,), **options), {}
    pieces = [*pieces_of(paths, dialect, [target])]
    tables = [piece.table(dialect)[0] for piece in reversed(pieces)][::-1]
    for table in tables:
        for name, cells in contents(table).items():
            columns.setdefault(name, []).extend(cells)
    return columns, merged(note for table in tables for note in table.notes)
