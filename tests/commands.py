"""Run the command as a user would, on generated tables."""

import csv
import io
import json

import numpy as np
from typer.testing import CliRunner

from losskit.cli import app


def run(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def run_json(*arguments):
    return json.loads(run(*arguments, "--json").stdout)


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
