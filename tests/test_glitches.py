"""A few wild cells are named and do no harm, and real extremes stay."""

import numpy as np
import pytest
from columns import Selected, table_file
from commands import run_json
from exported import answers

from losskit import nn
from losskit.tables.glitches import wild_cells


def with_cells(numbers, cells):
    numbers = np.array(numbers, float)
    numbers[[*cells]] = [*cells.values()]
    return numbers


def colours(rows=600):
    random = np.random.default_rng(0)
    piece = random.integers(2, size=rows)
    red = random.normal(200 + 70 * piece, 15).round()
    return {"red": red, "green": random.normal(300, 20, rows).round(), "y": piece}


@pytest.mark.parametrize("build", ["sanitized C", "Java"])
def test_glitches_harm_neither_training_nor_the_guard(tmp_path, build):
    columns = colours()
    columns["red"][[100, 400]] = 65535
    path, model = table_file(tmp_path, columns), tmp_path / "model"
    notes = " ".join(run_json("train", path, "--target", "y", "-o", model)["notes"])
    assert "line 102 ('red' is 65535), line 402 ('red' is 65535)" in notes
    result = run_json("predict", model, path)
    assert np.mean([int(row["prediction"]) for row in result["predictions"]] == columns["y"]) > 0.97
    assert "2 row(s), the first at line 102, lie far outside" in " ".join(result["notes"])
    rows = [[270, 300], [65535, 300], [1023, 300], ["nan", 300]]
    (found,) = answers(tmp_path, build, [(nn.load(model), rows)])
    assert [a.status for a in found] == ["sure", "far reading", "far reading", "missing reading"]


RANDOM = np.random.default_rng(1)
SENSOR = RANDOM.normal(250, 25, 600).round()
WILD = {
    "a 10-bit sensor": (SENSOR, {5: 1023}),
    "both ends": (SENSOR, {5: 65535, 9: -32768}),
    "of different sizes": (SENSOR, {5: 4095, 9: 65535, 11: 1e300}),
    "one in a hundred": (SENSOR, {n: 9000 + 97 * n for n in range(10)}),
    "stuck for a while": (SENSOR, dict.fromkeys(range(25), 65535)),
    "a dropout": (RANDOM.normal(1013, 3, 600), {5: 0}),
    "in a small table": (SENSOR[:30], {5: 65535, 9: 60000, 11: 50000}),
    "in a flag": (SENSOR > 270, {5: 255}),
    "in an idle motor's current": (np.where(SENSOR > 290, SENSOR / 9, 0), {5: 65535}),
    "beside missing values": (with_cells(SENSOR, {1: np.nan}), {5: 65535}),
}
REAL = {
    "log-normal": RANDOM.lognormal(0, 2, 600),
    "a heavy tail's record": with_cells(1 / np.linspace(0.002, 1, 600), {5: 4000}),
    "top-coded gains": with_cells(
        np.where(SENSOR > 285, RANDOM.lognormal(8.5, 0.7, 600), 0), {5: 99999, 9: 99999}
    ),
    "a rare flag": with_cells(np.zeros(600), {5: 1}),
    "a few of either sign": with_cells(
        np.zeros(600), dict.fromkeys(range(5), -1) | dict.fromkeys(range(5, 30), 1) | {50: 2}
    ),
    "rare amounts": with_cells(np.zeros(600), {5: 1, 6: 2, 7: 900}),
    "a second mode": with_cells(SENSOR, {n: 9000 + n for n in range(25)}),
    "a common code": with_cells(SENSOR, dict.fromkeys(range(60), 9999)),
    "just past a hard limit": with_cells(RANDOM.uniform(0, 1, 600), {5: 3}),
    "too few rows to tell": with_cells(SENSOR[:15], {5: 65535}),
}


@pytest.mark.parametrize("case", WILD)
def test_wild_cells(case):
    numbers, cells = WILD[case]
    assert np.flatnonzero(wild_cells(with_cells(numbers, cells))).tolist() == [*cells]


@pytest.mark.parametrize("case", REAL)
def test_real_extremes(case):
    assert not wild_cells(REAL[case]).any()


def test_a_glitch_in_a_numeric_target_or_a_whole_row(tmp_path):
    columns = {"x": SENSOR / 7, "y": with_cells(SENSOR, {5: 65535, 50: 65535, 70: 65535})}
    columns["x"][[50, 70]] = 65535
    selected = Selected(tmp_path, columns)
    assert "line 7 ('y' is 65535), line 52 ('x' is 65535, and 1 more)" in selected.notes
    np.testing.assert_array_equal(selected.truth, np.delete(SENSOR, [5, 50, 70]))
    np.testing.assert_allclose(selected.inputs["x"] * 7, selected.truth)
    assert len(Selected(tmp_path, columns, keep_outliers=["x,y"]).truth) == 600


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_surges_that_go_with_a_rare_outcome_stay(tmp_path, task):
    surges = [5, 90, 300]
    outcome = np.arange(600) % 2 if task == "classification" else RANDOM.uniform(0, 1, 600)
    columns = {
        "amps": with_cells(SENSOR, dict.fromkeys(surges, 9000)),
        "y": with_cells(outcome, dict.fromkeys(surges, 2)),
    }
    selected = Selected(tmp_path, columns, task=task)
    assert selected.inputs["amps"].max() == 9000
    assert "certain outcomes: line 7" in selected.notes


def test_one_burst_at_an_extreme_of_the_target_is_a_glitch(tmp_path):
    columns = {"x": with_cells(SENSOR, {598: 65535, 599: 65535}), "y": np.arange(600) / 7}
    assert len(Selected(tmp_path, columns).truth) == 598


def test_a_wide_table_keeps_its_rows(tmp_path):
    columns = {f"s{n}": with_cells(SENSOR[:100], {n: 65535}) for n in range(30)}
    selected = Selected(tmp_path, columns | {"y": np.arange(100) % 2})
    assert len(selected.truth) == 100
    assert np.flatnonzero(np.isnan(selected.inputs["s7"])).tolist() == [7]
    assert "and 20 more" in selected.notes


def test_glitches_never_use_up_a_class(tmp_path):
    columns = {f"s{n}": with_cells(SENSOR, {n: 65535}) for n in range(5)}
    selected = Selected(tmp_path, columns | {"y": np.arange(600) < 5})
    assert selected.truth.counts().tolist() == [595, 5]


def test_a_targets_far_values_are_real_if_they_keep_coming_back(tmp_path):
    def selected(rows):
        return Selected(
            tmp_path, {"x": SENSOR, "y": with_cells(SENSOR, dict.fromkeys(rows, 30000))}
        )

    timeouts, stuck = selected(range(0, 600, 30)), selected(range(100, 120))
    assert (len(timeouts.truth), len(stuck.truth)) == (600, 580)
    assert "keep coming back" in timeouts.notes
    broken = with_cells(SENSOR, dict.fromkeys(range(0, 600, 30), 65535))
    assert len(Selected(tmp_path, {"x": broken, "y": broken}).truth) == 580
    least = np.sqrt(20 / 600) * (30000 - stuck.truth.max())
    assert f"the RMSE is at least {least:,.6g}" in stuck.notes


@pytest.mark.parametrize("is_number", [False, True])
def test_a_code_stays_if_it_tells_of_the_target(tmp_path, is_number):
    days, noise = np.random.default_rng(0).integers(20, size=(2, 1500))
    is_coded = np.arange(1500) % 30 == 0
    for outcome, rows in (np.where(is_coded, 10 + noise % 8, noise), 1500), (noise, 1450):
        columns = {"days": np.where(is_coded, 999, days), "x": noise}
        selected = Selected(tmp_path, columns | {"y": outcome + 0.5 if is_number else outcome > 9})
        assert len(selected.truth) == rows


@pytest.mark.parametrize(("mass", "other"), [("mass", "y"), ("y", "x")])
def test_a_rare_category_keeps_its_far_values(tmp_path, mass, other):
    kind = np.where(np.isin(np.arange(600), [5, 90, 300]), "truck", "car")
    for cells, rows in ({5: 30e3, 90: 32e3, 300: 35e3}, 600), ({5: 9e4, 90: 9e4, 300: 9e4}, 597):
        columns = {"kind": kind, mass: with_cells(SENSOR, cells), other: SENSOR / 7}
        assert len(Selected(tmp_path, columns).truth) == rows
