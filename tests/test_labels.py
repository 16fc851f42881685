"""Rare spellings are folded, and real labels are never merged or dropped."""

import numpy as np
import pytest
from columns import Selected, table_file
from commands import error_of, run, run_json

from losskit.tables.labels import Labels, settle


def column(counts):
    return np.random.default_rng(0).permutation(np.repeat([*counts], [*counts.values()])).tolist()


def beside_noise(**columns):
    rows = len(next(iter(columns.values())))
    return {"x": np.random.default_rng(1).normal(size=rows), "y": np.arange(rows) % 2} | columns


@pytest.mark.parametrize(
    ("counts", "names"),
    [
        ({"Note": 20, "note": 4}, ["Note"]),
        ({"Note": 20, "note": 5}, ["Note", "note"]),
        ({"Note": 200, "NOTE": 19, "Note.": 3}, ["Note"]),
        ({"Note": 200, "NOTE": 20}, ["NOTE", "Note"]),
        ({"a": 5000, "A": 50}, ["A", "a"]),
        ({"a": 3, "A": 2}, ["A", "a"]),
        ({"a": 2, "A": 1}, ["a"]),
        ({"AA": 80, "Aa": 18, "aa": 1}, ["AA", "Aa", "aa"]),
        ({"1": 50, "1.0": 1, "2": 9}, ["1", "2"]),
        ({"a b": 50, " a\u00a0 b\u200b": 50, "é": 50, "e\u0301": 50}, ["a b", "é"]),
        ({"EU": 50, "NA": 50}, ["EU", "NA"]),
        ({"EU": 50, "NA": 2}, ["", "EU"]),
        ({"Na": 50, "NA": 2, "K": 50}, ["", "K", "Na"]),
        ({"walk": 50, "Null": 50, "N/A": 50}, ["N/A", "Null", "walk"]),
        ({"EU": 50, "?": 50, "NaN": 50}, ["", "EU"]),
        ({"1": 50, "NA": 50, "-": 50}, ["1", ""]),
        ({"1": 50, "None": 50}, ["1", "None"]),
    ],
)
def test_which_spellings_stay(counts, names):
    assert settle(Labels.as_written(column(counts))).labels.names == names


@pytest.mark.parametrize("name", ["c", "y"])
def test_a_stray_is_folded_with_a_note(tmp_path, name):
    columns = beside_noise(**{name: column({"Note": 50, "NOTE": 2, "Coral": 50})})
    assert f"In {name!r}, read 'NOTE' as 'Note' in 2 row(s)" in Selected(tmp_path, columns).notes
    kept = Selected(tmp_path, columns, keep_labels=[name])
    assert (kept.inputs | {"y": kept.truth})[name].names == ["Coral", "NOTE", "Note"]


DOUBTS = {
    "letter case": (["B", "a", "A"], ["a", "B"]),
    "full stop": (["no", "no.", "yes"], ["no", "yes"]),
    "versions": (["3.1", "3.10", "3.9"], ["3.1", "3.9"]),
    "NA": (["AS", "EU", "NA"], ["AS", "EU"]),
    "None among numbers": (["1", "2", "None"], ["1", "2"]),
}


@pytest.mark.parametrize("case", DOUBTS)
def test_a_target_asks_and_takes_either_answer(tmp_path, case):
    apart, merged = DOUBTS[case]
    columns = beside_noise(y=column(dict(zip(apart, (32, 31, 30), strict=True))))
    message = error_of("train", table_file(tmp_path, columns), "--target", "y")
    assert "--keep-labels y" in message
    assert "--merge-labels y" in message or f"--missing {apart[-1]}" in message
    assert sorted(Selected(tmp_path, columns, keep_labels=["y"]).truth.names) == sorted(apart)
    other = Selected(tmp_path, columns, merge_labels=["y"], task="classification")
    assert other.truth.names == merged


def test_stated_missing_values_are_no_doubt(tmp_path):
    columns = beside_noise(y=column({"AS": 30, "EU": 30, "NA": 30}))
    assert Selected(tmp_path, columns, missing=("NA",)).truth.counts().tolist() == [30, 30]
    columns = beside_noise(y=column({"0": 30, "1": 30, "-9.0": 30}))
    assert Selected(tmp_path, columns, missing=("-9",)).truth.names == ["0", "1"]
    with pytest.raises(ValueError, match="choose one"):
        Selected(tmp_path, columns, keep_labels=["y"], merge_labels=["y"])


@pytest.mark.parametrize("names", [["AA", "Aa", "aa"], ["3.1", "3.10", "3.9"], ["", "EU", "NA"]])
def test_an_input_keeps_common_spellings_apart(tmp_path, names):
    cells = column(dict.fromkeys(names, 40))
    columns = beside_noise(c=cells, y=[str(names.index(cell)) for cell in cells])
    path, model = table_file(tmp_path, columns), tmp_path / "model"
    assert "In 'c'" in " ".join(run_json("train", path, "--target", "y", "-o", model)["notes"])
    rows = run_json("predict", model, path)["predictions"]
    assert [row["prediction"] for row in rows] == columns["y"]


def test_measurements_in_two_formats_stay_numbers(tmp_path):
    tenths = np.random.default_rng(0).integers(30, size=600) / 10
    columns = beside_noise(
        volts=[f"{value:.{1 + n % 2}f}" for n, value in enumerate(tenths)],
        command=column({"0.0": 200, "-0.0": 200, "0.5": 200}),
        setting=column({"0.5": 300, "0.50": 200, "1.5": 100}),
    )
    inputs = Selected(tmp_path, columns, merge_labels=["setting"]).inputs
    assert all(isinstance(values, np.ndarray) for values in inputs.values())


@pytest.mark.parametrize("case", DOUBTS)
def test_predict_and_score_follow_the_models_classes(tmp_path, case):
    classes = DOUBTS[case][0]
    cells = column(dict.fromkeys(classes, 40))
    path = table_file(
        tmp_path, {"x": [classes.index(c) + n % 7 / 50 for n, c in enumerate(cells)], "y": cells}
    )
    run("train", path, "--target", "y", "--keep-labels", "y", "-o", tmp_path / "model")
    run("predict", tmp_path / "model", path, "-o", tmp_path / "out.csv")
    scores = run_json("score", tmp_path / "out.csv", "--target", "y")
    assert (scores["rows"], scores["accuracy"]) == (120, 1)


def test_a_later_file_finds_the_models_names():
    later = Labels.as_written(["<=50K.", " >50k", "A", "a.", "NA", "", "b"])
    names = ["<=50K", ">50K", "A", "a"]
    assert later.places_in(names).tolist() == [0, 1, 2, -1, -1, -1, -1]
    assert later.is_missing(names).tolist() == [False] * 4 + [True, True, False]
    assert later.is_missing([*names, "NA"]).tolist() == [False] * 5 + [True, False]
