"""Logs as they are really written: with units, cut off, with bad rows, or only on change."""

import numpy as np
import pytest
from commands import as_csv, contents, error_of, read, readings, run, run_json, saved, streamed

from losskit.tables import pieces, sources
from losskit.tables.dialect import Dialect
from losskit.tables.reading import connect

HEADER, *ROWS = TABLE = readings()
CLEAN = as_csv(TABLE)
LONG = readings(900)


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(sources, "_SAMPLE_CHARACTERS", 2000)
    monkeypatch.setattr(pieces, "_RUN_CHARACTERS", 1500)
    monkeypatch.setattr(pieces, "_RUNS_IN_PIECE", 3)


@pytest.fixture
def clean(tmp_path):
    return contents(read(saved(tmp_path, CLEAN, "clean.csv")))


SECOND_HEADERS = {
    "units": [["kg", "1/s", "", ""]],
    "units of every column": [["[kg]", "%", "name", "name"]],
    "no units": [["-", "-", "", ""]],
    "a survey's": [["", "", "Response", "Response"]],
    "units and then how they were taken": [["kg", "Hz", "", ""], ["Avg", "Smp", "", ""]],
}


@pytest.mark.parametrize("target", ["piece", "last"])
@pytest.mark.parametrize("form", SECOND_HEADERS)
def test_a_second_header_is_left_out(tmp_path, clean, form, target):
    table = read(saved(tmp_path, [HEADER, *SECOND_HEADERS[form], *ROWS]), target)
    assert contents(table) == clean
    assert table.notes[0] == "Left out line 2: units or a second header, not data."


@pytest.mark.parametrize(
    "first",
    [
        ["", "", "red", "Note"],
        ["NA", "?", "", "Rare"],
        ["-", "", "", ""],
        ["-", "-", "", "Note"],
        ["1.5x", "", "", ""],
        ["ERR", "ERR", "", ""],
        ["off", "", "red", "Note"],
        ["off", "7", "violet", "Rare"],
    ],
    ids=",".join,
)
def test_an_odd_first_row_is_still_data(tmp_path, first):
    assert len(read(saved(tmp_path, [HEADER, first, *ROWS]), missing=("err",))) == len(ROWS) + 1


@pytest.mark.parametrize("rows", [6, 60])
def test_names_that_never_recur_make_no_second_header(tmp_path, rows):
    names = [[f"a{n}", f"b{n}"] if rows > 6 or not n else ["x", "y"] for n in range(rows)]
    assert len(read(saved(tmp_path, [["name", "piece"], *names]))) == rows


def test_a_first_row_with_a_time_is_data(tmp_path):
    rows = [[f"12:{n:02}", "warming up" if n == 0 else n] for n in range(30)]
    assert len(read(saved(tmp_path, [["time", "piece"], *rows]))) == 30


def test_a_survey_with_check_boxes(tmp_path):
    answers = [
        [n, "Java" * (n % 2), "C" * (n % 3 > 0), row[2], row[3]] for n, row in enumerate(ROWS)
    ]
    headers = [
        ["id", "Languages?", "", "colour", "piece"],
        ["", "Java", "C", "Response", "Response"],
    ]
    table = read(saved(tmp_path, [*headers, *answers]))
    assert (table.names, len(table)) == (["id", "Languages?", "C", "colour", "piece"], 60)


def test_joined_logs_repeat_their_units(tmp_path, clean):
    top = [HEADER, ["kg", "Hz", "", ""]]
    text = as_csv([*top, *ROWS[:20]]) + "\ufeff" + as_csv([*top, *ROWS[20:]])
    assert contents(read(saved(tmp_path, text.replace(",", ", ").replace("\n", ", \n")))) == clean


@pytest.mark.parametrize(
    "end", ["1.2", "1.20,70\n", '1.2,7,"light bl', "1.2,7,red,Cor", '1.2,7,red,"X', "1.2,7\0\0\0"]
)
def test_a_cut_off_last_line_is_left_out(tmp_path, clean, end):
    table = read(saved(tmp_path, CLEAN + end))
    assert contents(table) == clean
    assert table.notes == ["Left out line 62: the last line is cut off."]


@pytest.mark.parametrize(
    ("end", "kept"),
    [("1", False), ("1.2", False), ("1.25", True), ("1.2\n", True), ("1.255", True), ("", True)],
)
def test_a_last_number_with_fewer_decimals_than_every_other_is_cut_off(tmp_path, end, kept):
    text = as_csv([row[::-1] for row in TABLE]) + f"Note,red,7,{end}"
    assert len(read(saved(tmp_path, text))) == len(ROWS) + kept


@pytest.mark.parametrize(
    "text",
    [
        CLEAN + "1.2,7,red,Rare",
        CLEAN.replace("Coral", "Notebook") + "1.2,7,red,Note",
        "piece,x\n" + "a,1.25\nb,2.5\n" * 20 + "a,3",
        "piece,x\na,1.25\nb,2.25\na,3.5",
    ],
    ids=["a new label", "a short label", "mixed decimals", "few rows"],
)
def test_a_whole_last_line_needs_no_line_end(tmp_path, text):
    assert len(read(saved(tmp_path, text))) == text.count("\n")


MALFORMED = {
    "has 3 cells, not 4": "1.5,red,Note",
    "has 5 cells, not 4": "1,5,7,red,Note",
    "has 9 cells, not 4": "1.5,7,red,Note,1.5,7,red,Note,8",
    "has a quote that is left open": '1.5,7,red,"Note',
}


@pytest.mark.parametrize("fault", MALFORMED)
def test_a_malformed_row_is_refused_or_skipped(tmp_path, clean, fault):
    lines = CLEAN.replace("green", '"green"').replace("\n", "\n\n", 1).splitlines(keepends=True)
    path = saved(tmp_path, "".join([*lines[:8], MALFORMED[fault] + "\n", *lines[8:]]))
    error = error_of("train", path, "--target", "piece")
    assert f"line 9 {fault}" in error
    assert "--skip-bad-rows" in error
    table = read(path, skip_bad_rows=True)
    assert (contents(table), table.notes) == (clean, ["Left out line 9: malformed."])


@pytest.mark.parametrize("end", ["1,5,7,red,Note", "1,2,3,4,5,6,7,8"])
def test_a_long_last_line_is_not_cut_off(tmp_path, end):
    with pytest.raises(ValueError, match="line 62 has"):
        read(saved(tmp_path, CLEAN + end))


def test_a_cell_of_several_lines_is_not_malformed(tmp_path):
    table = read(saved(tmp_path, [*TABLE[:3], ["1", "2", 'a "b",\n\nc', "Note"], *TABLE[3:]]))
    assert table.texts(2)[2] == 'a "b",\n\nc'
    assert table.lines[:4].tolist() == [2, 3, 4, 7]


def test_pieces_give_the_rows_and_notes_of_the_whole(tmp_path, small_pieces):
    lines = as_csv([HEADER, ["kg", "Hz", "", ""], *LONG[1:]]).splitlines()
    for n, bad in zip(range(100, 900, 200), MALFORMED.values(), strict=True):
        lines[n : n + 1] = [bad, ",".join(HEADER)]
    path = saved(tmp_path, "\n".join([*lines, "1.5,7"]))
    table = read(path, skip_bad_rows=True)
    assert "Left out 4 malformed rows: lines 101, 301, 501, 701." in table.notes
    columns, notes = streamed(path, skip_bad_rows=True)
    assert (columns, sorted(notes)) == (contents(table), sorted(table.notes))


def test_a_short_row_at_the_end_of_a_piece_is_not_cut_off(tmp_path, small_pieces):
    rows = [row if n % 4 else row[:2] for n, row in enumerate(LONG[1:])]
    _, (note,) = streamed(saved(tmp_path, [HEADER, *rows]), skip_bad_rows=True)
    assert note.startswith("Left out 225 malformed rows: lines 2, 6, 10,")
    assert note.endswith("398 and 125 more.")


@pytest.mark.parametrize("line_end", ["\n", ", \n"])
def test_bare_pieces_of_a_later_file_have_the_first_files_columns(tmp_path, small_pieces, line_end):
    first = saved(tmp_path, TABLE, "a.csv")
    second = saved(tmp_path, as_csv([row[::-1] for row in LONG], lineterminator=line_end), "b.csv")
    _, _, middle, *_ = pieces.pieces_of([first, second], Dialect(), ["piece"])
    bare = middle.bare(connect(), pieces.Wanted([0, 1], ".", None, [], texts=[1, 3]))
    rows = [LONG[line - 1] for line in middle.places(len(bare.numbers))]
    assert bare.numbers.tolist() == [[float(row[0]), float(row[1])] for row in rows]
    assert [cells.tolist() for cells in bare.texts] == [[row[n] for row in rows] for n in (1, 3)]


def test_an_underscore_makes_no_bare_number(tmp_path, small_pieces):
    path = saved(tmp_path, [HEADER, *[["1", "1_2", "a", "b"]] * 2000])
    _, middle, *_ = pieces.pieces_of(path, Dialect(), ["piece"])
    assert middle.bare(connect(), pieces.Wanted([1], ".", None, [])) is None
    assert (middle.bare(connect(), pieces.Wanted([0], ".", None, [])).numbers == 1).all()


def test_repeated_column_names(tmp_path):
    path = saved(tmp_path, [["x", "x", "x (1)", "piece"], *ROWS])
    assert read(path).names == ["x (2)", "x (3)", "x (1)", "piece"]
    path = saved(tmp_path, [["x", "x", "colour", "piece"], *ROWS])
    for name, data in [("repeated", path), ("clean", saved(tmp_path, CLEAN, "clean.csv"))]:
        run("train", data, "--target=piece", "--epochs=3", "-o", tmp_path / name)
    expected = run("predict", tmp_path / "clean", tmp_path / "clean.csv").stdout
    assert run("predict", tmp_path / "repeated", path).stdout == expected
    assert "go by 'x (1)', 'x (2)'" in error_of("train", path, "--target=x")


def log_of_changes(cycles=300, clock="timestamp"):
    """A row for each change, as WPILib writes. The voltage is measured in every cycle."""
    random, rows = np.random.default_rng(0), [[clock, "current", "mode", "voltage"]]
    for cycle in range(cycles):
        time = cycle / 50
        if cycle % 2 == 0:
            rows.append([f"{time:.3f}", current := round(random.uniform(0, 150), 1), "", ""])
        if cycle % 40 == 0:
            rows.append([f"{time + 0.001:.3f}", "", ["auto", "teleop"][cycle // 40 % 2], ""])
        voltage = round(12.8 - current / 50 + random.normal(0, 0.03), 2)
        rows.append([f"{time + 0.002:.3f}", "", "", voltage])
    return rows


def test_a_log_of_changes_trains_only_with_readings_carried_forward(tmp_path):
    path, model = saved(tmp_path, log_of_changes()), tmp_path / "model"
    for command in ("train", "compare"):
        assert "--carry-forward" in error_of(command, path, "--target=voltage")
    result = run_json("train", path, "--target=voltage", "--carry-forward", "-o", model)
    assert result["holdout"]["rmse"] < 0.05
    assert "--carry-forward" in error_of("predict", model, path)
    predictions = run("predict", model, path, "--carry-forward").stdout
    scores = run_json("score", "-", "--target=voltage", stdin=predictions)
    assert (scores["rows"], scores["rmse"] < 0.05) == (300, True)


@pytest.mark.parametrize("target", ["voltage", "mode"])
def test_carrying_forward_agrees_with_pandas_in_any_pieces(tmp_path, small_pieces, target):
    import pandas as pd

    path = saved(tmp_path, log_of_changes(900))
    frame = pd.read_csv(path)
    # A state holds, but a measured target counts only where it was measured.
    filled = frame.ffill().assign(**({target: frame[target]} if target == "voltage" else {}))
    expected = filled.astype(object).where(filled.notna(), None).to_dict("list")
    assert contents(read(path, target, carry_forward=True)) == expected
    assert streamed(path, target, carry_forward=True)[0] == expected


def test_what_is_carried(tmp_path):
    first = saved(tmp_path, "x,piece\n5%,1\n,\n# reset\n,2\nNaN,\n,1\n7%, \n,2\n", "a.csv")
    second = saved(tmp_path, "x,piece\n,2\n", "b.csv")
    table = read([first, second], carry_forward=True)
    x = [0.05, 0.05, None, None, 0.07, 0.07, None]
    assert contents(table) == {"x": x, "piece": [1, 2, 2, 1, 1, 2, 2]}
    assert table.checked_numbers(0)[1] == 0.05


def with_empty_cells(fraction, first=None):
    random = np.random.default_rng(1)
    rows = [[cell * (random.random() > fraction) for cell in row[:3]] + row[3:] for row in LONG[1:]]
    name, cell = first or ("site", lambda n: "north")
    return [[name, *HEADER], *([cell(n), *row] for n, row in enumerate(rows))]


def test_other_logs_of_changes(tmp_path):
    dated = with_empty_cells(0.7, ("Time", lambda n: f"2024-01-31 12:{n // 60:02}:{n % 60:02}"))
    # With no clock, a switch that never repeats itself gives the log away.
    switched = [
        ["switch", *HEADER],
        *(["" if n % 9 else n % 2, *row] for n, row in enumerate(LONG[1:])),
    ]
    quick = [
        ["time", "x", "piece"],
        *(
            [n / 50, row[0], ""] if n % 9 else [n / 50, "", row[0]]
            for n, row in enumerate(LONG[1:])
        ),
    ]
    for rows in (dated, switched, quick):
        with pytest.raises(ValueError, match="--no-carry-forward"):
            read(path := saved(tmp_path, rows))
        assert len(read(path, carry_forward=False)) == 900


ORDINARY = {
    "no clock": with_empty_cells(0.7),
    "an identifier": with_empty_cells(0.7, ("id", lambda n: 9000 + 7 * n)),
    "a duration": with_empty_cells(0.7, ("time", lambda n: 7 * n % 61)),
    "some cells empty": with_empty_cells(0.3, ("time", lambda n: n / 50)),
    "a few rows": with_empty_cells(0.7, ("time", lambda n: n / 50))[:12],
    "rare remarks": [
        ["time", "remark", "unused", *HEADER],
        *([n / 50, f"lap {n}" * (n % 9 == 0), "", *row] for n, row in enumerate(LONG[1:])),
    ],
    "rare labels": [
        ["time", "x", "piece"],
        *([n / 50, row[0], "" if n % 9 else n % 2] for n, row in enumerate(LONG[1:])),
    ],
}


@pytest.mark.parametrize("form", ORDINARY)
def test_a_table_with_many_missing_values_is_no_log_of_changes(tmp_path, form):
    assert len(read(saved(tmp_path, ORDINARY[form]))) == len(ORDINARY[form]) - 1
