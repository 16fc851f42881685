"""Exported code predicts as `losskit predict` does, and knows when to be unsure."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from commands import run, run_json, saved
from exported import BUILDS, answers, category, number, untrained

from losskit import nn
from losskit.tables.encoding import Target

COLUMNS = ["weight", "colour", "count", "depth", "gear"]
TARGETS = ["piece", "is_heavy", "rpm"]


def generated_rows(count, seed):
    """Depth and gear have gaps."""
    random = np.random.default_rng(seed)
    for _ in range(count):
        piece, colour = random.integers(3), random.choice(["red", "light blue", "grün"])
        weight = round(2 * piece - 1 + random.normal(), 3)
        depth = "" if random.random() < 0.2 else round(random.normal(-40, 9), 2)
        gear, rpm = random.choice(["1", "2", ""]), round(900 * weight + 400 * (colour == "red"))
        cells = [weight, colour, random.integers(500, 4000), depth, gear]
        yield [*cells, ["Note", "Coral", "Algae"][piece], "yes" if weight > 1 else "no", rpm + 3000]


def expected_of(folder, model, rows):
    nn.save(model, folder / "model")
    table = saved(folder, [[feature.name for feature in model.features], *rows], "new.csv")
    return run_json("predict", folder / "model", table)


def check_agreement(model, found, expected):
    for answer, record in zip(found, expected["predictions"], strict=True):
        if classes := model.target.classes:
            assert answer.numbers == pytest.approx([record[f"p_{c}"] for c in classes], abs=1e-5)
            assert answer.likeliest == record["prediction"]
        else:
            error = answer.numbers[1] - record["prediction"]
            size = max(model.target.scale, abs(record["prediction"] - model.target.mean))
            assert abs(error) <= 1e-5 * size


def with_nans(model, rows):
    """A robot has no empty cells: its missing number is NaN."""
    kinds = [feature.kind for feature in model.features]
    return [
        [
            "nan" if (cell, kind) == ("", "number") else cell
            for cell, kind in zip(row, kinds, strict=True)
        ]
        for row in rows
    ]


@pytest.fixture(scope="module")
def comparisons(tmp_path_factory):
    """Models, each with some rows and what `losskit predict` says of them."""
    folder = tmp_path_factory.mktemp("trained")
    table = saved(folder, [COLUMNS + TARGETS, *generated_rows(300, seed=0)])
    rows = [row[: len(COLUMNS)] for row in generated_rows(40, seed=1)]
    rows += [[0.5, "violet", 900, -40, 7], ["", "", 900, -40, 1], [0.5, "red", 20_000, -40, 2]]
    cases = []
    for target, activation in product(TARGETS, ["relu", "tanh", "sigmoid"]):
        options = "--columns", "1-5", "--category", "gear", "--activation", activation
        # Widths that leave every remainder, when units are taken in blocks.
        options += "--hidden", "19,8,6", "--epochs", 40, "--learning-rate", 0.01
        run("train", table, "--target", target, *options, "-o", folder / "model")
        cases.append((model := nn.load(folder / "model"), rows))
    cases.append((untrained(model.features, activation="identity"), rows))
    cases.append((untrained(model.features, model.target, hidden=()), rows))
    # Under a log link, the larger amounts need doubles. Far readings reach the output's bound.
    for scale in (0.02, 1e27):
        amounts = untrained([number("x")], Target("claim", scale=scale, link="log"), hidden=())
        cases.append((amounts, [[x] for x in (-1e9, -3, 0, 0.4, 4, 1e9)]))
    # As a float32, a Unix time moves in steps of 128 seconds, and 1e-60 is 0.
    clock = [number("time", 1.7e9, 60), number("trace", 0, 1e-60)]
    times = [[1.7e9 + 0.37 * n, 1e-62 * n] for n in range(-200, 200, 23)]
    cases.append((untrained(clock, Target("arrival", None, -1.7e9, 5.0), activation="tanh"), times))
    cases.append((untrained([number("hPa", 1013, 3)]), [[1007 + 0.713 * n] for n in range(15)]))
    return [(model, rows, expected_of(folder, model, rows)) for model, rows in cases]


@pytest.mark.parametrize("build", BUILDS)
def test_every_task_and_activation_matches_predict(tmp_path, comparisons, build):
    cases = [(model, with_nans(model, rows)) for model, rows, _ in comparisons]
    results = answers(tmp_path, build, cases)
    for found, (model, _, expected) in zip(results, comparisons, strict=True):
        check_agreement(model, found, expected)
    for found in results[:9]:
        doubts = ["unseen category", "missing reading", "far reading"]
        assert [answer.status for answer in found] == ["sure"] * 40 + doubts


@pytest.mark.parametrize("build", BUILDS)
def test_reasons_to_be_unsure(tmp_path, build):
    # Training saw -2 to 2, so readings are far beyond -8 and 8.
    features = [category("side", "left", "right"), number("x"), number("y", marks_gaps=True)]
    outcomes = [
        (["left", 8, -8], "sure", ""),
        (["left", 1, "nan"], "sure", ""),
        (["left", "nan", 1], "missing reading", "x"),
        (["left", "-nan", 1], "missing reading", "x"),
        (["left", 1, "inf"], "infinite reading", "y"),
        (["left", "-inf", 1], "infinite reading", "x"),
        (["left", 8.001, 1], "far reading", "x"),
        (["left", 1, -8.001], "far reading", "y"),
        (["left", 3e38, -3e38], "far reading", "x"),
        (["", 1, 1], "missing reading", "side"),
        (["up", "inf", 1], "unseen category", "side"),
    ]
    rows = [row for row, _, _ in outcomes]
    classifier, regressor = untrained(features), untrained(features, Target("z"))
    doubles = untrained(features, Target("z", None, 1e9))
    # Scores in the thousands, whose exponentials overflow.
    certain = replace(classifier, network=classifier.network.copy())
    certain.network.weights[-1][...] *= 3000
    cases = [(model, rows) for model in (classifier, certain, regressor, doubles)]
    results = answers(tmp_path, build, cases)
    for found in results:
        assert [answer[:2] for answer in found] == [outcome[1:] for outcome in outcomes]
    for answer in results[0] + results[1]:
        assert answer.label == (answer.likeliest if answer.status == "sure" else "unsure")
        assert sum(answer.numbers) == pytest.approx(1)
    for answer in results[2] + results[3]:
        value, estimate = answer.numbers
        assert np.isfinite(estimate)
        assert value == estimate if answer.status == "sure" else np.isnan(value)
    notes = expected_of(tmp_path, classifier, [rows[0], rows[6], rows[7]])["notes"]
    assert [note.split(",")[0] for note in notes] == ["'x': 1 row(s)", "'y': 1 row(s)"]


@pytest.mark.parametrize("build", BUILDS)
def test_saturated_and_dead_sensors_are_unsure(tmp_path, build):
    # Training saw 100 to 400 counts, -90 to -30 dBm, and 0 to 400 lux.
    model = untrained([number("counts", 250, 75), number("dBm", -60, 15), number("lux", 200, 100)])
    ordinary = [[60, -20, 0], [600, -110, -1]]
    faulty = [[1023, -60, 0], [0, -60, 0], [3, -60, 0], [250, 0, 0]]
    (found,) = answers(tmp_path, build, [(model, ordinary + faulty)])
    assert [answer.status for answer in found] == ["sure"] * 2 + ["far reading"] * 4
    notes = expected_of(tmp_path, model, ordinary + faulty)["notes"]
    assert [note.split(",")[0] for note in notes] == ["'counts': 3 row(s)", "'dBm': 1 row(s)"]


@pytest.mark.parametrize("build", ["sanitized C", "Java"])
def test_confidence(tmp_path, build):
    model = untrained([number("x")], ["no", "yes"], hidden=())
    model.network.parameters[...] = 1, 0
    # The sigmoid reaches 0.9 at 2.197.
    (found,) = answers(tmp_path, build, [(model, [[-2.2], [-2.19], [2.19], [2.2]])], 0.9)
    assert [answer.label for answer in found] == ["no", "unsure", "unsure", "yes"]
    assert [answer.likeliest for answer in found] == ["no", "no", "yes", "yes"]
    assert found[1][:2] == ("low confidence", "")


@pytest.mark.parametrize("build", ["sanitized C", "Java"])
def test_text_is_matched_as_predict_matches_it(tmp_path, build):
    words = ["", "Light Blue", "etc.", "1.", "None", "Grün", "Straße", "ΟΔΟΣ", "kır", "kir", "ｶﾞｽ"]  # noqa: RUF001
    numerals = ["-1.5", "0", "1", "10", "1,234", "100000000000000000000000000000001"]
    texts = [
        *words,
        *numerals,
        *["  LIGHT \t blue. ", "light\u00a0blue", "\ufefflight blue", "lightblue", "light blue.."],
        *["ETC", "GRÜN", "gru\u0308n", "grun", "STRASSE", "οδος", "οδοσ", "KIR", "ガス", "x" * 500],
        *["NA", " n/a ", "?", "NULL", "na.", "-1,50", "\u22121.500", "-01.5", "-0", "+0.000", "00"],
        *["1.0", "1,0", "1,000", "01", "10.", "1e1", "1.234", "10.00", "+", "1.5", ".5", "1.0.0"],
        "100000000000000000000000000000002",
    ]
    models = [
        untrained([category("c", *names), number("x")], hidden=()) for names in (words, numerals)
    ]
    cases = [(model, [[text, 1] for text in texts]) for model in models]
    # Among numbers alone, these are gaps too.
    codes = untrained([category("c", "1", "2", ""), number("x")])
    cases.append((codes, [["2.0", 1], ["None", 1], ["-", 1], ["3", 1]]))
    strict = ["", "AA", "Aa", "aa", "NA", "3.1", "3.10", "É t", "é t", "m2", "m²", "other"]
    others = ["aA", " Aa\u00a0", "\ufeffAA", "Aa.", "na", "N/A", "3.100", "E\u0301  t", "OTHER"]
    cases.append(
        (untrained([category("c", *strict), number("x")]), [[t, 1] for t in strict + others])
    )
    counted = untrained([category("c", "1", "1.0", "2"), number("x")])
    cases.append((counted, [[text, 1] for text in ("1", "1.0", "01", "2.0", "none")]))
    for found, (model, rows) in zip(answers(tmp_path, build, cases), cases, strict=True):
        check_agreement(model, found, expected_of(tmp_path, model, rows))
        assert {"sure", "unseen category"} <= {answer.status for answer in found}
