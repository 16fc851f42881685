"""Workbooks, compressed files, standard input and several files give a plain CSV file's table."""

import datetime
import gzip
import subprocess
import sys
import tempfile
import zipfile

import duckdb
import numpy as np
import openpyxl
import pytest
from commands import as_csv, contents, error_of, read, readings, run, run_json, saved, streamed

from losskit.tables import limits, opening

HEADER, *ROWS = TABLE = readings()
TYPED = [HEADER, *([float(row[0]), int(row[1]), *row[2:]] for row in ROWS)]


@pytest.fixture
def clean(tmp_path):
    return contents(read(saved(tmp_path, TABLE, "clean.csv")))


def workbook(folder, sheets, change=None):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if change:
        change(book)
    book.save(path := folder / "book.xlsx")
    return path


def with_member(path, name, change):
    """A copy of a workbook with one of its XML files changed or added."""
    with (
        zipfile.ZipFile(path) as old,
        zipfile.ZipFile(copy := path.with_stem(f"{path.stem}2"), "w", 8) as new,
    ):
        for member in dict.fromkeys([*old.namelist(), name]):
            text = old.read(member).decode() if member in old.namelist() else ""
            new.writestr(member, change(text) if member == name else text)
    return copy


def gzipped(folder, text, name="table.csv.gz"):
    return saved(folder, gzip.compress(text.encode(), 1), name)


SAME_SHEET = {
    "numbers": TYPED,
    "numbers as text": TABLE,
    "decimal commas as text": [HEADER, *([row[0].replace(".", ","), *row[1:]] for row in ROWS)],
    "a title and a margin": [[], [None, "Day 2"], [], *([None, *row] for row in TYPED)],
    "units and a total": [HEADER, ["kg", "1/s"], *TYPED[1:], [], [1.0, 2, "Total"]],
}


@pytest.mark.parametrize("form", SAME_SHEET)
def test_a_sheet_gives_the_same_table(tmp_path, clean, form):
    assert contents(read(workbook(tmp_path, {"Empty": [], "Log": SAME_SHEET[form]}))) == clean


def test_a_sheets_cells_give_their_values(tmp_path):
    def formatted(book):
        book["Log"]["A2"].number_format = "0%"
        book["Log"].merge_cells("D2:D3")

    day = datetime.datetime(2024, 1, 31, 12, 30)
    rows = [[0.5, True, day, "two\nlines"], [1.234, False, day, None], ["#DIV/0!", True, day, "b"]]
    path = workbook(tmp_path, {"Log": [["x", "ok", "when", "piece"], *rows]}, formatted)
    for options in ({}, {"doubts_points": True}, {"decimal": ","}, {"separator": ";"}):
        assert contents(read(path, **options)) == {
            "x": [0.5, 1.234, None],
            "ok": ["TRUE", "FALSE", "TRUE"],
            "when": ["2024-01-31 12:30:00"] * 3,
            "piece": ["two lines", "two lines", "b"],
        }


def test_a_duration_is_a_number_of_seconds(tmp_path):
    rows = [[datetime.timedelta(seconds=seconds), "a"] for seconds in (61.5, 90000)]
    path = workbook(tmp_path, {"Log": [["lap", "piece"], *rows]})
    assert contents(read(path))["lap"] == [61.5, 90000]


def test_errors_name_a_sheets_row(tmp_path):
    path = workbook(tmp_path, {"Log": [[], *TYPED[:5], ["1.5x", 7, "a\nb", "Note"], *TYPED[5:]]})
    assert "row 7, column 'weight': '1.5x'" in error_of("train", path, "--target", "piece")


def test_choosing_a_sheet(tmp_path, clean):
    path = workbook(tmp_path, {"Notes": [["Measured on Monday"]], "Day 1": TYPED})
    assert contents(table := read(path)) == clean
    assert "Read the sheet 'Day 1'" in table.notes[0]
    assert "choose one with --sheet" in error_of("train", path, "--target", "last")

    path = workbook(tmp_path, {"Day 1": TYPED[:9], "Day 2": TYPED})
    assert "'Day 1', 'Day 2': choose one with --sheet" in error_of("train", path, "--target=piece")
    assert contents(read(path, sheet="day 2")) == contents(read(path, sheet="2")) == clean
    assert "no sheet 'Day 3'" in error_of("train", path, "--target=piece", "--sheet=Day 3")
    assert "--sheet is for" in error_of("train", tmp_path / "clean.csv", "--target=4", "--sheet=1")

    def hide(book):
        book["Old"].sheet_state = "hidden"

    assert contents(read(workbook(tmp_path, {"New": TYPED, "Old": TYPED[:9]}, hide))) == clean


def test_a_stray_cell_far_away_is_refused_before_the_sheet_is_allocated(tmp_path):
    def stray(book):
        book["Log"]["XFD1048576"] = 1

    def styled(book):
        book["Log"]["XFD1048576"].number_format = "0%"

    with pytest.raises(ValueError, match="row 1,048,576 and column 16,384, and the limit"):
        read(workbook(tmp_path, {"Log": TYPED}, stray))
    assert len(read(workbook(tmp_path, {"Log": TYPED}, styled))) == len(ROWS)


def test_a_workbook_that_unpacks_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MOST_WORKBOOK_BYTES", 10**6)
    path = workbook(tmp_path, {"Log": TYPED})
    sheet = "xl/worksheets/sheet1.xml"
    with pytest.raises(ValueError, match="more than the limit"):
        read(with_member(path, sheet, lambda xml: xml + " " * 10**6))

    # A long text is stored once, and copied for each cell that uses it.
    texts = f"<sst><si><t>a</t></si><si><t>{'b' * 30_000}</t></si></sst>"
    path = with_member(path, "xl/sharedStrings.xml", lambda _: texts)
    rows = "".join(f'<row r="{n}"><c r="A{n}" t="s"><v>1</v></c></row>' for n in range(1, 50))
    with pytest.raises(ValueError, match="more than the limit"):
        read(
            with_member(
                path, sheet, lambda _: f"<worksheet><sheetData>{rows}</sheetData></worksheet>"
            )
        )


def test_gzip(tmp_path, clean):
    assert contents(read(gzipped(tmp_path, as_csv(TABLE)))) == clean
    assert contents(read(gzipped(tmp_path, as_csv(TABLE, delimiter="\t"), "LOG.GZ"))) == clean


@pytest.mark.parametrize("reader", [read, streamed])
def test_gzip_past_the_limit_is_refused_from_its_first_part(tmp_path, monkeypatch, reader):
    monkeypatch.setattr(limits, "MOST_BYTES", 10**7)
    monkeypatch.setattr(opening, "_ENOUGH_TO_PROJECT", 10**5)
    block = gzip.compress(as_csv(readings(2000)[1:]).encode(), 1)
    # Reading as far as the damaged end would give another error.
    content = gzip.compress(as_csv(TABLE).encode()) + block * 100 + b"x" * 5_000_000
    with pytest.raises(ValueError, match="more than the limit"):
        reader(saved(tmp_path, content, "table.csv.gz"))


def test_limits_on_cells_and_lines(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="a line has more than the limit"):
        read(gzipped(tmp_path, "0" * 3_000_000))
    with pytest.raises(ValueError, match="5,001 columns"):
        read(saved(tmp_path, [[f"c{n}" for n in range(5001)], [1] * 5001]), target="c1")
    monkeypatch.setattr(limits, "MOST_CELLS", 200)
    with pytest.raises(ValueError, match="cells, and the limit is 200"):
        read(gzipped(tmp_path, as_csv(TABLE)))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv.gz", gzip.compress(as_csv(TABLE).encode())[:-30], "damaged or cut off"),
        ("a.csv.gz", as_csv(TABLE), "no gzip file"),
        ("a.xlsx", as_csv(TABLE), "no .xlsx workbook"),
        ("a.xlsx", b"PK\5\6" + bytes(18), "no .xlsx workbook"),
        ("a.xls", "", "save the table as CSV or .xlsx"),
        ("a.tar.gz", "", "unpack it first"),
        ("a.parquet.gz", "", "unpack it first"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_files_that_cannot_be_read(tmp_path, name, content, message):
    assert message in error_of("train", saved(tmp_path, content, name), "--target", "piece")


def several_files(folder):
    """The table in four files, each of another kind, with the columns in other orders."""
    european = [[*row[:0:-1], row[0].replace(".", ",")] for row in ROWS[15:30]]
    paths = [
        saved(folder, TABLE[:16], "a.csv"),
        gzipped(
            folder, as_csv([[name.upper() for name in HEADER[::-1]], *european], delimiter=";")
        ),
        workbook(folder, {"Log": [["Day 3"], HEADER, *TYPED[31:46]]}),
        folder / "d.parquet",
    ]
    last = duckdb.read_csv(str(saved(folder, [HEADER, *ROWS[45:]], "d.csv")))
    last.select("piece, weight, colour, count").to_parquet(str(paths[-1]))
    return paths


def test_several_files_are_one_table(tmp_path, clean):
    table = read(paths := several_files(tmp_path))
    assert contents(table) == streamed(paths)[0] == clean
    assert table.files == paths
    assert table.notes == [f"{paths[2]}: Left out 1 title row(s) above the table."]
    table.leave_out(np.arange(60) % 15 == 0, "a test")
    assert table.file_of_rows.tolist() == np.repeat(range(4), 14).tolist()
    assert table.lines[::14].tolist() == [3, 3, 4, 2]
    assert table.place(28) == f"row 4 of {paths[2]}"
    assert table.cell_place(14, 0) == f"{paths[1]}, line 3, column 'weight'"


@pytest.mark.parametrize("reader", [read, streamed])
def test_files_with_other_columns_are_refused(tmp_path, reader):
    first = saved(tmp_path, TABLE, "a.csv")
    other = saved(tmp_path, [["mass", *HEADER[1:]], *ROWS], "b.csv")
    with pytest.raises(ValueError, match=r"b\.csv lacks 'weight' and also has 'mass'"):
        reader([first, other])
    with pytest.raises(ValueError, match="given twice"):
        reader([first, tmp_path / "." / "a.csv"])


def test_decimal_commas_in_one_file_leave_a_point_in_the_next_in_doubt(tmp_path):
    first = saved(tmp_path, "x\tpiece\n1,5\ta\n2,5\tb\n", "a.tsv")
    second = saved(tmp_path, "x\tpiece\n1.234\ta\n", "b.tsv")
    assert "--decimal" in error_of("train", first, second, "--target", "piece")


def test_every_command_reads_every_kind_of_file(tmp_path):
    model, whole = tmp_path / "model", saved(tmp_path, TABLE, "whole.csv")
    paths = several_files(tmp_path)
    assert run_json("train", *paths, "--target=piece", "--holdout=0", "--epochs=3", "-o", model)
    assert run_json("compare", *paths, "--target=piece", "--steps=5", "--seeds=1")["results"]
    predictions = run("predict", model, whole).stdout
    assert run("predict", model, *paths).stdout == predictions
    assert run("predict", model, "-", "-o", "-", stdin=as_csv(TABLE)).stdout == predictions

    header, *lines = predictions.splitlines(keepends=True)
    halves = [gzipped(tmp_path, "".join([header, *lines[n::2]]), f"{n}.gz") for n in range(2)]
    piped = run_json("score", "-", "--target=piece", stdin=predictions)
    assert piped["rows"] == len(ROWS)
    assert run_json("score", *halves, "--target=piece")["log_loss"] == pytest.approx(
        piped["log_loss"]
    )


def test_standard_input_through_a_pipe():
    code = (
        "from losskit.tables.dialect import *; from losskit.tables.reading import read_table;"
        "table = read_table(STANDARD_INPUT, Dialect()); print(table.cell_place(59, 0))"
    )
    text = as_csv(TABLE).replace("\n", "\r\n\r\n", 2).encode()
    printed = subprocess.run(
        [sys.executable, "-c", code], input=text, capture_output=True, check=True
    )
    assert printed.stdout.strip() == b"<stdin>, line 63, column 'weight'"


def test_only_predict_writes_to_standard_output():
    assert "name a file" in error_of("train", "--example=xor", "-o", "-")


@pytest.mark.parametrize("reader", [read, streamed])
def test_an_interruption_leaves_no_copy_behind(tmp_path, monkeypatch, reader):
    path = workbook(tmp_path, {"Log": TYPED})
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))

    def interrupted(*_):
        assert any(folder.iterdir())
        raise SystemExit

    monkeypatch.setattr("losskit.tables.sources._scan", interrupted)
    with pytest.raises(SystemExit):
        reader(path)
    assert not any(folder.iterdir())
