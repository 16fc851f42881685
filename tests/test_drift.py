"""Clocks and odometers are left out, and an input by which a table is sorted stays."""

import numpy as np
import pytest
from columns import Selected, table_file
from commands import run_json

ROWS = 600
RANDOM = np.random.default_rng(0)
COUNT = np.arange(ROWS)


def noise(scale=1.0):
    return RANDOM.normal(0, scale, ROWS).round(3)


def walk():
    return noise().cumsum().round(3)


def log(**columns):
    current = walk()
    return {**columns, "current": current, "y": 0.1 * current + 0.2 * walk()}


TRAVEL = RANDOM.exponential(1, ROWS).cumsum().round(2)
DISTANCE, HOOD = np.sort(RANDOM.uniform(1, 8, ROWS)).round(3), noise()
RPM = 900 * np.sqrt(DISTANCE) + 80 * HOOD + noise(30)
STAMPS = [f"2024-03-01 10:{n // 60:02}:{n % 60:02}" for n in COUNT]

# The first column of each table is the one in question.
DRIFTS = {
    "a clock": {"Time (s)": COUNT / 50, "a": HOOD, "y": COUNT / 99 + noise()},
    "a match clock": log(matchTime=150 - COUNT // 4),
    "the clock of several matches": log(Match_Time=150 - COUNT % 150),
    "an uneven clock": log(elapsed=TRAVEL),
    "an odometer": {"odometer": TRAVEL, "a": HOOD, "y": walk()},
    "an odometer that the target follows": {"odo": TRAVEL, "a": walk(), "y": TRAVEL + noise(9)},
    "no telling name": log(left=TRAVEL),
    "falling": log(fuel=-TRAVEL),
    "with stops": log(left=(TRAVEL // 9) * 1.5),
    "with jitter": log(left=COUNT / 2 + noise(0.15)),
    "with missing values": log(left=np.where(COUNT % 7, TRAVEL, np.nan)),
    "with a glitch": log(left=np.where(COUNT == 99, 65535, TRAVEL)),
    "beside a timestamp": {"left": TRAVEL, "when": STAMPS, "a": HOOD, "y": noise()},
    "beside a clock": {"left": TRAVEL, "time": COUNT / 50, "a": HOOD, "y": walk()},
    "a log of one class after another": {"left": TRAVEL, "a": walk(), "y": COUNT // 200},
    "an uneven clock that the target follows": {
        "time": TRAVEL,
        "a": walk(),
        "y": TRAVEL + noise(9),
    },
    "an uneven clock, class by class": {
        "time": TRAVEL,
        "a": HOOD,
        "y": np.sort(TRAVEL // 30 * 1.5),
    },
    "a row counter": {"n": COUNT + 5000, "a": HOOD, "y": noise()},
    "the rank of the target": {"n": COUNT + 1, "a": HOOD, "y": np.sort(noise())},
    "rows sorted by class": {"n": COUNT, "a": HOOD, "y": COUNT // 200},
}
BATCHES = np.repeat(RANDOM.normal(size=(2, 60)), 10, axis=1)[:, ::-1].round(3)
REAL = {
    "a sweep": {"distance": DISTANCE, "hood": HOOD, "y": RPM},
    "a sweep in whole steps": {"cm": COUNT + 1, "hood": HOOD, "y": COUNT / 9 + HOOD + noise()},
    "a logged sweep": {"distance": DISTANCE, "when": STAMPS, "hood": HOOD, "y": RPM},
    "a sweep in a warming room": {"distance": DISTANCE, "room": walk(), "y": RPM},
    "a calibration": {"distance": DISTANCE, "room": walk(), "y": 1 / DISTANCE**2},
    "a logged threshold": {"distance": DISTANCE, "when": STAMPS, "a": HOOD, "y": DISTANCE > 4},
    "a chance of scoring": {"distance": DISTANCE, "room": walk(), "y": DISTANCE + noise(2) > 4},
    "a grid": {
        "distance": COUNT // 30,
        "angle": COUNT % 30,
        "y": np.sin(COUNT // 30 * (COUNT % 30)),
    },
    "beside a ramp": {"distance": COUNT // 2 / 10, "angle": COUNT % 100, "y": np.sin(COUNT / 9)},
    "a product, logged": {
        "volts": DISTANCE,
        "when": STAMPS,
        "amps": HOOD,
        "y": (DISTANCE - 4.5) * HOOD,
    },
    "beside a rare flag": {"size": DISTANCE, "flag": (COUNT // 9 == 30) * 1, "y": noise()},
    "ties in their earlier order": {
        "size": COUNT // 30 / 2,
        "a": np.repeat(noise()[:20], 30) + noise(0.1),
        "y": noise(),
    },
    "a weak input": {"size": DISTANCE, "a": HOOD, "y": HOOD + noise()},
    "beside unsorted dates": {
        "size": DISTANCE,
        "sold": RANDOM.permutation(STAMPS),
        "y": noise(),
        "a": HOOD,
    },
    "batches that tie": {"cement": np.sort(BATCHES[0]), "water": BATCHES[1], "y": BATCHES.prod(0)},
    "cars by mileage": {"odometer": TRAVEL, "a": HOOD, "y": -TRAVEL + noise(150)},
    "a duration": {"cure time": DISTANCE, "hood": HOOD, "y": RPM},
    "the time in each trial": {"time": COUNT % 50 / 2, "a": HOOD, "y": COUNT % 50 + noise(9)},
    "a few settings": {"gear": COUNT // 100, "when": STAMPS, "a": HOOD, "y": walk()},
    "an angle that wraps": log(heading=COUNT * 7 % 360),
    "the only input": {"time": COUNT / 50, "y": walk()},
}


@pytest.mark.parametrize("case", DRIFTS)
def test_drifting_inputs_are_named_and_left_out(tmp_path, case):
    name = next(iter(DRIFTS[case]))
    selected = Selected(tmp_path, DRIFTS[case])
    assert name in selected.left_out
    assert repr(name) in selected.notes
    assert selected.inputs.keys() == DRIFTS[case].keys() & {"a", "current"}


@pytest.mark.parametrize("case", REAL)
def test_real_inputs_stay(tmp_path, case):
    assert next(iter(REAL[case])) in Selected(tmp_path, REAL[case]).inputs


def test_an_odometer_that_starts_again_in_each_file(tmp_path):
    columns = log(left=TRAVEL - TRAVEL[COUNT // 100 * 100])
    parts = [{name: cells[n : n + 100] for name, cells in columns.items()} for n in COUNT[::100]]
    paths = [table_file(tmp_path, part, f"{n}.csv") for n, part in enumerate(parts)]
    uses = run_json("train", *paths, "--target", "y", "--epochs", 1)["columns"]
    assert [column["use"] for column in uses] == ["left out", "number", "target"]


def test_a_few_steps_need_more_likeness(tmp_path):
    """Of many inputs, one is alike across a dozen steps by chance."""
    columns = {
        f"s{n}": cells for n, cells in enumerate(np.random.default_rng(2).normal(size=(300, 130)))
    }
    assert (
        "size"
        in Selected(tmp_path, {"size": COUNT[:130] // 10 / 2, **columns, "y": HOOD[:130]}).inputs
    )


def test_a_long_log_is_judged_by_stretches(tmp_path):
    steps = np.random.default_rng(1).normal(size=(3, 9000))
    columns = {"left": np.abs(steps[0]).cumsum(), "a": steps[1].cumsum(), "y": steps[2].cumsum()}
    assert [*Selected(tmp_path, columns).left_out] == ["left"]


@pytest.mark.parametrize("option", [("--include", "left"), ("--columns", "left,current")])
def test_options_keep_a_drifting_input(tmp_path, option):
    path = table_file(tmp_path, DRIFTS["no telling name"])
    columns = run_json("train", path, "--target", "y", "--epochs", 1, *option)["columns"]
    assert [column["use"] for column in columns] == ["number", "number", "target"]
