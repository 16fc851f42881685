"""A file as users save it gives the clean file's result, or a message that names the cause."""

import re

import duckdb
import numpy as np
import pytest
from commands import as_csv, error_of, readings, saved
from numpy.testing import assert_array_equal

from losskit.experiments.dataset import Choices, prepare
from losskit.tables.dialect import Dialect
from losskit.tables.reading import read_table

HEADER, *ROWS = TABLE = readings()
CLEAN = as_csv(TABLE)
TOTALS = [f"{sum(float(row[n]) for row in ROWS):.2f}" for n in (0, 1)]


def dataset_of(folder, content, target="piece", dialect=None, name="table.csv", **choices):
    table = read_table(saved(folder, content, name), dialect or Dialect(), [target])
    return prepare(table, Choices(target, **choices), 0.2, 0)


def assert_same(actual, expected):
    for part in ("training", "holdout"):
        for result, wanted in zip(getattr(actual, part), getattr(expected, part), strict=True):
            assert_array_equal(result, wanted)
    assert actual.target.classes == expected.target.classes


def changed(column, change, every=1):
    rows = [list(row) for row in ROWS]
    for row in rows[::every]:
        row[column] = change(row[column])
    return [HEADER, *rows]


def european(row):
    return [row[0].replace(".", ","), f"{int(row[1]):,}".replace(",", "."), *row[2:]]


SAME_TABLE = {
    "tabs": as_csv(TABLE, delimiter="\t"),
    "bars": as_csv(TABLE, delimiter="|"),
    "stated separator": "sep=;\n" + as_csv(TABLE, delimiter=";"),
    "spaces and tabs": re.sub(r"(?m)^(\S+) (\S+) ", r"  \1   \2\t", as_csv(TABLE, delimiter=" ")),
    "space after comma": CLEAN.replace(",", ", "),
    "all quoted": as_csv(TABLE, quoting=1),
    "byte-order mark": "\ufeff" + CLEAN,
    "mixed line ends": CLEAN.replace("\n", "\r\n", 9).replace("e\n", "e\r"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators but in the header": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "empty rows": "\n,,,\n" + CLEAN.replace("Note\n", "Note\n\n,,,\n  \n"),
    "titles": "Sensor log, day 2\nTeam:,1234,,\n\n" + CLEAN,
    "comments": "# made by, a logger\n" + CLEAN.replace("Note\n", "Note\n# reset\n", 2),
    "footer": CLEAN + "\nExported on Monday,,,\n",
    "two logs joined": as_csv([*TABLE[:30], HEADER, *TABLE[30:]]),
    "total as a class": as_csv([*TABLE, [*TOTALS, "", "Total"]]),
    "total among numbers": as_csv([*TABLE, ["TOTAL:", TOTALS[1], "", "60"]]),
    "total without a label": as_csv([*TABLE, [*TOTALS, "", "all"]]),
    "total under the header": as_csv([HEADER, [*TOTALS, "Total", "Note"], *ROWS]),
    "statistics": as_csv(
        [*TABLE, *(["1", "2", word, "Note"] for word in ("Mean", "Max", "Std Dev"))]
    ),
    "subtotals": as_csv(
        [*TABLE[:9], ["1", "2", "red Total", "Note"], *TABLE[9:], [*TOTALS, "Grand Total", ""]]
    ),
    "shuffled index": as_csv([["", *HEADER], *([7 * n % 61, *row] for n, row in enumerate(ROWS))]),
    "rows without a target": as_csv([*TABLE[:9], ["1", "2", "red", "NA"], *TABLE[9:]]),
    "decimal commas": as_csv([HEADER, *map(european, ROWS)], delimiter=";"),
    "quoted decimal commas": as_csv(changed(0, lambda cell: cell.replace(".", ","))),
    "thousands": as_csv(changed(1, lambda cell: f"{int(cell):,}")),
    "currency": as_csv(changed(1, lambda cell: f"$ {int(cell):,}")),
    "accounts": as_csv(changed(0, lambda cell: re.sub("-(.*)", r"(\1)", cell))),
    "trailing minus": as_csv(changed(0, lambda cell: re.sub("-(.*)", r"\1-", cell))),
    "true minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "label case": as_csv(changed(3, lambda cell: f" {cell.upper()}\u00a0", every=15)),
    "category spacing": as_csv(changed(2, lambda cell: cell.title().replace(" ", "  "), every=15)),
    "header case": CLEAN.replace("piece", " PIECE "),
    "R row names": as_csv([HEADER, *([n + 1, *row] for n, row in enumerate(ROWS))]),
    "pandas index": as_csv([["", *HEADER], *([n, *row] for n, row in enumerate(ROWS))]),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_same_result_as_the_clean_file(tmp_path, form):
    assert_same(dataset_of(tmp_path, SAME_TABLE[form]), dataset_of(tmp_path, CLEAN))


@pytest.mark.parametrize("content", [as_csv(ROWS), "A log\n\n" + CLEAN], ids=["no header", "title"])
def test_target_by_number(tmp_path, content):
    assert_same(dataset_of(tmp_path, content, "4"), dataset_of(tmp_path, CLEAN))


def test_parquet_other_encodings_and_odd_file_names(tmp_path):
    clean = dataset_of(tmp_path, CLEAN)
    duckdb.read_csv(tmp_path / "table.csv").to_parquet(str(tmp_path / "copy"))
    assert_same(dataset_of(tmp_path, (tmp_path / "copy").read_bytes(), name="a [1].parquet"), clean)
    assert_same(dataset_of(tmp_path, CLEAN, name="it's [a].csv"), clean)
    assert_same(dataset_of(tmp_path, CLEAN.encode("utf-16"), dialect=Dialect("utf-16")), clean)


@pytest.mark.parametrize(
    "gap", ["NA", "?", "n/a", " NaN", "-", "-999", "#DIV/0!", "#NAME?", "#N/A"]
)
def test_spellings_of_a_gap(tmp_path, gap):
    spelled = dataset_of(tmp_path, changed(0, lambda _: gap, 7), dialect=Dialect(missing=("-999",)))
    assert_same(spelled, dataset_of(tmp_path, changed(0, lambda _: "", 7)))
    assert spelled.features[0].marks_gaps


@pytest.mark.parametrize("name", ["None", "average", "Total loss", "-"])
def test_classes_that_look_like_clutter(tmp_path, name):
    dataset = dataset_of(tmp_path, CLEAN.replace(ROWS[-1][3], name))
    assert name in dataset.target.classes
    assert len(dataset.training.truth) + len(dataset.holdout.truth) == len(ROWS)


@pytest.mark.parametrize(
    ("name", "cell", "reason"),
    [
        ("part_id", lambda n: 7 * n % 61, "identifier"),
        ("code", lambda n: f"A{n}", "identifier"),
        ("n", lambda n: n + 1, "row number"),
        ("when", lambda n: f"2024-01-0{n % 3 + 1}", "date"),
        ("when", lambda n: f"{n % 3 + 1} Jan 2024", "date"),
        ("time", lambda n: 1_700_000_000 + n % 9, "date"),
        ("site", lambda n: "north", "the same"),
    ],
)
def test_columns_that_are_left_out(tmp_path, name, cell, reason):
    table = [[name, *HEADER], *([cell(n), *row] for n, row in enumerate(ROWS))]
    dataset = dataset_of(tmp_path, table)
    assert reason in dataset.columns[0].detail
    assert_same(dataset, dataset_of(tmp_path, CLEAN))


def test_choosing_columns(tmp_path):
    def features(**choices):
        return [(f.name, f.kind) for f in dataset_of(tmp_path, CLEAN, **choices).features]

    assert features(drop=["1-2"]) == [("colour", "category")]
    assert features(columns=["Weight"], categories=["count"]) == [
        ("weight", "number"),
        ("count", "category"),
    ]


def with_line(number, text):
    lines = CLEAN.replace("\n", "\n\n", 1).splitlines()
    lines[number - 1] = text
    return "\n".join(lines)


REFUSED = [
    (with_line(9, "1.5x,7,red,Note"), "line 9, column 'weight': '1.5x' is no number"),
    (with_line(3, "1.5,1_2,red,Note"), "line 3, column 'count': '1_2'"),
    (with_line(9, "inf,7,red,Note"), "line 9, column 'weight': 'inf'"),
    (with_line(9, '"1,5",7,red,Note'), "line 9, column 'weight': '1,5'"),
    (with_line(9, "50%,7,red,Note"), "line 9, column 'weight': only some"),
    (with_line(9, "1,5,7,red,Note"), "line 9 has 5 cells, not 4"),
    (with_line(9, "1.5,red,Note"), "line 9 has 3 cells, not 4"),
    (with_line(9, '1.5,7,"red,Note'), "quote"),
    (CLEAN + CLEAN.split("\n", 1)[1] * 9 + "1,2,3,4,5,6,7,8\n", "line 602 has 8 cells"),
    ("size;piece\n" + "1,234;a\n5,678;b\n" * 9, "--decimal"),
    ("size;piece\n" + "1.234;a\n999;b\n" * 9, "--decimal"),
    (CLEAN.replace("red", "r\u00f8d").encode("cp1252"), "--encoding"),
    (CLEAN.encode("utf-16"), "--encoding"),
    (CLEAN.replace("count", "piece"), "2 columns called 'piece'"),
    (CLEAN.replace("piece", "pieces"), "Did you mean 'pieces'?"),
    (as_csv(changed(3, lambda _: "Note")), "'Note' in every row"),
    (
        as_csv([HEADER, *([*row[:3], f"x{n}"] for n, row in enumerate(ROWS))]),
        "60 classes in 60 rows",
    ),
    ("piece\n" + "a\nb\n" * 9, "no column to learn from"),
    (",".join(HEADER), "no rows"),
    ("", "empty"),
]


@pytest.mark.parametrize(("content", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_refusals(tmp_path, content, message):
    assert message in error_of("train", saved(tmp_path, content), "--target", "piece")


def test_too_many_inputs(tmp_path):
    rows = [[f"v{n % 250}"] * 60 + [n % 2] for n in range(3000)]
    path = saved(tmp_path, [[*(f"c{n}" for n in range(60)), "y"], *rows])
    assert "10,000 inputs" in error_of("train", path, "--target", "y")


def test_held_out_rows_leave_no_trace_in_training(tmp_path):
    numbered = [HEADER, *([row[0], str(1000 + 3 * n), *row[2:]] for n, row in enumerate(ROWS))]
    before = dataset_of(tmp_path, numbered)
    count = before.features[1]
    held = np.round((before.holdout.inputs[:, 1] * count.scale + count.mean - 1000) / 3).astype(int)
    assert len(held) == pytest.approx(12, abs=1)
    for row in held:
        numbered[1 + row][0], numbered[1 + row][2] = "1e9", "violet"
    after = dataset_of(tmp_path, numbered)
    assert after.features == before.features
    assert_array_equal(after.training.inputs, before.training.inputs)
    assert_array_equal(after.validation, before.validation)


def test_copies_of_a_row_stay_together(tmp_path):
    dataset = dataset_of(tmp_path, [HEADER, *ROWS * 3])
    training, held = ({*map(tuple, part.inputs)} for part in (dataset.training, dataset.holdout))
    assert held
    assert not training & held


def test_a_table_of_few_patterns_trains_on_all_of_them(tmp_path):
    dataset = dataset_of(tmp_path, "a,b,piece\n" + "0,0,0\n0,1,1\n1,0,1\n1,1,0\n" * 30)
    assert len(np.unique(dataset.training.inputs, axis=0)) == 4
    assert len(dataset.holdout.truth) == 24


def test_a_commonplace_row_is_split_like_any_class(tmp_path):
    dataset = dataset_of(tmp_path, [*TABLE, *[["0", "0", "red", "idle"]] * 240])
    assert np.bincount(dataset.holdout.truth)[dataset.target.classes.index("idle")] == 48


def test_a_slow_sensor_s_repeats_stay_together(tmp_path):
    dataset = dataset_of(tmp_path, [HEADER, *ROWS[:25] * 100], drop=["colour"])
    assert len(
        np.unique(np.vstack([dataset.training.inputs, dataset.holdout.inputs]), axis=0)
    ) == sum(len(np.unique(part.inputs, axis=0)) for part in (dataset.training, dataset.holdout))


def test_a_cell_that_spells_the_targets_name_makes_no_header(tmp_path):
    table = [["", *HEADER[:3], "note"], *([n, *row] for n, row in enumerate(ROWS))]
    assert_same(dataset_of(tmp_path, table, "note"), dataset_of(tmp_path, CLEAN))
    assert "no column 'Coral'" in error_of("train", saved(tmp_path, CLEAN), "--target", "Coral")


@pytest.mark.parametrize("index", [False, True])
def test_columns_that_pandas_has_numbered(tmp_path, index):
    rows = [["", 0, 1, 2], *([n, row[0], row[1], n % 2] for n, row in enumerate(ROWS))]
    dataset = dataset_of(tmp_path, [row[not index :] for row in rows], "2")
    assert ([f.name for f in dataset.features], dataset.target.classes) == (["0", "1"], ["0", "1"])


def test_a_curve_over_whole_numbers(tmp_path):
    dataset = dataset_of(tmp_path, [["n", "y"], *([n + 1, 2**n] for n in range(16))], "y")
    assert dataset.training.inputs.shape == (16, 1)
