"""`losskit predict` gives the same for a file of many pieces as for one read whole."""

import csv
import io
import json
import subprocess
import sys

import duckdb
import numpy as np
import pytest
from commands import as_csv, error_of, readings, run, run_json, saved
from test_score_command import small_pieces  # noqa: F401

from losskit.experiments.prediction import Batch
from losskit.experiments.prediction_formats import csv_chunks, json_chunks


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    data = saved(folder, readings())
    for name, options in {
        "classes": ["--target", "piece"],
        "number": ["--target", "weight"],
        "categories": ["--target", "piece", "--columns", "colour"],
    }.items():
        run("train", data, *options, "--holdout", "0", "--epochs", "5", "-o", folder / name)
        # So that no later run tells of compiling.
        run("predict", folder / name, data)
    return folder


def untidy():
    table = [[*row, f"r{n}" if n else "remark"] for n, row in enumerate(readings(3000))]
    for row in (20, 700, 701, 2990):
        table[row][1], table[row + 1][1], table[row + 2][2] = "", "900000", f"teal {row}"
    table[900][4], table[901][4], table[902][4] = 'a "b",\nc', "=A1", " -5 "
    table[1200][1] = "NA"
    table[1500:1500] = [[""] * 5]
    for row in (1900, 2500):
        table[row:row] = [table[0]]
    return table


@pytest.mark.parametrize("model", ["classes", "number", "categories"])
@pytest.mark.parametrize("form", ["csv", "decimal commas", "parquet"])
def test_pieces_change_nothing(tmp_path, request, models, model, form):
    table = untidy()
    if form == "decimal commas":
        table = [[cell.replace(".", ",") for cell in row] for row in table]
    if form == "parquet":
        table = [table[0], *(row for row in table if row != table[0])]
    path = saved(tmp_path, as_csv(table, delimiter=";"))
    if form == "parquet":
        duckdb.read_csv(str(path), all_varchar=True).to_parquet(str(path := tmp_path / "t.parquet"))
    arguments = "predict", models / model, path, "--keep", "remark,count"
    whole = run(*arguments)
    assert "4 row(s), the first at" in whole.stderr
    bare_pieces = request.getfixturevalue("small_pieces")
    streamed = run(*arguments)
    assert bare_pieces() >= 3
    assert (streamed.stdout, streamed.stderr) == (whole.stdout, whole.stderr)


def test_json_holds_what_the_csv_does(tmp_path, small_pieces, models):  # noqa: F811
    arguments = "predict", models / "number", saved(tmp_path, untidy())
    result, written = run_json(*arguments), run(*arguments)
    rows = list(csv.DictReader(io.StringIO(written.stdout)))
    assert result["rows"] == len(rows) == 3001
    assert result["notes"] == written.stderr.splitlines()
    found = [row["prediction"] for row in result["predictions"]]
    assert ["" if n is None else f"{n:.9g}" for n in found] == [row["prediction"] for row in rows]


@pytest.mark.parametrize("cell", ["oops", "-inf"])
def test_a_late_fault_writes_nothing(tmp_path, small_pieces, models, cell):  # noqa: F811
    table = readings(3000)
    table[2500][0] = cell
    arguments = "predict", models / "classes", saved(tmp_path, table)
    (output := tmp_path / "out.csv").write_text("before")
    assert "line 2501, column 'weight'" in error_of(*arguments, "-o", output)
    assert output.read_text() == "before"
    assert len([*tmp_path.iterdir()]) == 2


def test_standard_input_and_output(tmp_path, models):
    def piped(table, *arguments):
        command = [sys.executable, "-m", "losskit", *map(str, arguments)]
        return subprocess.run(command, input=table, text=True, capture_output=True, check=False)

    table, model = as_csv(readings()), models / "classes"
    predicted = piped(table, "predict", model, "-", "-o", "-").stdout
    assert predicted == run("predict", model, saved(tmp_path, table)).stdout
    assert (
        json.loads(piped(predicted, "score", "-", "--target", "piece", "--json").stdout)["rows"]
        == 60
    )
    refused = piped(table + "oops,1,red,Note\n1,1,red,Note\n", "predict", model, "-")
    assert (refused.returncode, refused.stdout) == (1, "")


def test_the_options_of_reading(tmp_path, models):
    header, first, second = readings(2)
    expected = run("predict", models / "classes", saved(tmp_path, [header, first, first, second]))
    log = saved(tmp_path, [header, first, ["", "", *first[2:]], ["1", "2"], second], "log.csv")
    found = run("predict", models / "classes", log, "--carry-forward", "--skip-bad-rows")
    assert found.stdout == expected.stdout
    assert "line 4" in found.stderr
    parts = [saved(tmp_path, [header, first, first], "a.csv")]
    parts.append(saved(tmp_path, [header[::-1], second[::-1]], "b.csv"))
    assert run("predict", models / "classes", *parts).stdout == expected.stdout


def test_numbers_are_written_as_python_writes_them():
    random = np.random.default_rng(0)
    edges = [0, -0.0, 1, 1e9, 999999999.5, 123456789.5, 1e-4, 1e-5, 5e-324, np.inf]
    numbers = np.array([*edges, *random.normal(size=2000) * 10 ** random.uniform(-30, 12, 2000)])
    batch = Batch([], numbers[:, None], np.zeros(len(numbers), bool))
    assert b"".join(csv_chunks(["x"], [batch])).decode().split()[1:] == [
        f"{n:.9g}" for n in numbers
    ]
    assert json.loads(b"[%b]" % b"".join(json_chunks(["x"], [batch])))[9] == {"x": None}
