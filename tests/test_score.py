"""`lk.score` against scikit-learn, SciPy, mpmath and simulation."""

import json
import math
from dataclasses import replace

import mpmath
import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx  # noqa: PT013
from scipy import optimize, special, stats
from sklearn import metrics

import losskit as lk

PIECES = ["Note", "Coral", "Algae"]


def generated(rows=500, classes=3, temperature=1.0, seed=0):
    """Logits that are calibrated once divided by `temperature`, and their labels."""
    random = np.random.default_rng(seed)
    logits = 2 * random.normal(size=(rows, classes))
    return logits * temperature, (logits + random.gumbel(size=logits.shape)).argmax(axis=1)


def tempered_loss(logits, labels, temperature):
    return -special.log_softmax(logits / temperature, axis=1)[np.arange(len(labels)), labels].mean()


def test_one_prediction():
    scores = lk.score({"Note": 0.85, "Coral": 0.10, "Algae": 0.05}, "Note")
    assert scores.log_loss == approx(-math.log(0.85), rel=1e-14)
    assert (scores.rows, scores.accuracy, scores.log_loss_interval) == (1, 1, None)
    assert lk.score([0.85, 0.10, 0.05], "Coral", classes=PIECES).log_loss == approx(math.log(10))


# Few classes, many, and rows enough for several blocks and a second pass.
@pytest.mark.parametrize(("rows", "classes"), [(500, 2), (500, 3), (300, 70), (150_000, 4)])
@pytest.mark.parametrize("as_logits", [False, True])
def test_figures_match_their_references(rows, classes, as_logits):
    logits, labels = generated(rows, classes, temperature=1.7)
    chances, every = special.softmax(logits, axis=1), range(classes)
    scores = lk.score(logits if as_logits else chances, labels, logits=as_logits)
    losses = -np.log(chances[np.arange(rows), labels])
    top, is_right = chances.max(axis=1), chances.argmax(axis=1) == labels

    assert scores.log_loss == approx(metrics.log_loss(labels, chances, labels=every), rel=1e-9)
    assert scores.log_loss_interval == approx(stats.ttest_1samp(losses, 0).confidence_interval())
    assert scores.baseline_log_loss == approx(stats.entropy(np.bincount(labels)))
    assert scores.perplexity == approx(math.exp(losses.mean()))
    squares = ((chances - np.eye(classes)[labels]) ** 2).sum(axis=1)
    assert scores.brier_score == approx(squares.mean() / (2 if classes == 2 else 1))
    assert scores.accuracy == approx(is_right.mean())
    confusion = metrics.confusion_matrix(labels, chances.argmax(axis=1), labels=every)
    assert np.array_equal(scores.confusion, confusion)
    own = scores.classes["1"]
    assert (own.accuracy, own.log_loss) == approx(
        [a[labels == 1].mean() for a in (is_right, losses)]
    )
    gaps = np.bincount(np.minimum(top * 10, 9).astype(int), is_right - top)
    assert scores.calibration_error == approx(np.abs(gaps).sum() / rows)
    assert scores.loss_histogram[:20].sum() == (losses < 1).sum()
    worst = np.argsort(-np.where(is_right, 0, losses))[:10]
    assert [row.place for row in scores.worst_rows] == worst.tolist()
    json.dumps(scores.as_dict(), allow_nan=False)


@pytest.mark.parametrize("rows", [200, 100_000])
@pytest.mark.parametrize("temperature", [1e-4, 0.3, 1, 4, 1e5])
def test_temperature_is_the_minimum(rows, temperature):
    logits, labels = generated(rows, temperature=temperature)
    # Sorted rows must not mislead the sample from which the search starts.
    order = np.argsort(labels, kind="stable")
    scores = lk.score(logits[order], labels[order], logits=True)
    best = optimize.minimize_scalar(
        lambda u: tempered_loss(logits, labels, temperature * np.exp(u))
    )
    assert scores.temperature == approx(temperature * math.exp(best.x), rel=1e-4)
    assert scores.tempered_log_loss == approx(best.fun, rel=1e-6)


def test_temperature_at_its_limits():
    right = lk.score([[0.6, 0.4], [0.3, 0.7]], [0, 1])
    assert (right.temperature, right.tempered_log_loss) == (0, 0)
    wrong = lk.score([[0.6, 0.4], [0.3, 0.7]], [1, 0])
    assert (wrong.temperature, wrong.tempered_log_loss) == (math.inf, approx(math.log(2)))
    assert lk.score([[0.5, 0.5]], [1]).temperature == 1
    # One wrong row, which the sample misses: 1 / (1 + e^(1/T)) is its share.
    labels = np.arange(100_000) == 77_777
    rare = lk.score(np.full(100_000, -1.0), labels, logits=True)
    assert rare.temperature == approx(1 / math.log(99_999), rel=1e-4)


@pytest.mark.parametrize("rows", [20, 2000])
def test_chance_calibration_error_matches_simulation(rows):
    logits, labels = generated(rows)
    top, random = special.softmax(logits, axis=1).max(axis=1), np.random.default_rng(1)
    in_bin = np.eye(10)[np.minimum(top * 10, 9).astype(int)]
    errors = np.abs(((random.random((3000, rows)) < top) - top) @ in_bin).sum(axis=1) / rows
    found = lk.score(logits, labels, logits=True).chance_calibration_error
    assert found == approx(errors.mean(), rel=0.04)


def test_confident_rows_keep_their_digits():
    exact = float(mpmath.log1p(mpmath.exp(-60)))
    assert lk.score([[560.0, 500.0]], [0], logits=True).log_loss == approx(exact, rel=1e-12, abs=0)
    assert lk.score([60.0], [1], logits=True).log_loss == approx(exact, rel=1e-12, abs=0)
    assert lk.score([1e-30], [0]).log_loss == approx(1e-30, rel=1e-12, abs=0)
    assert lk.score([math.inf, -math.inf], [1, 0], logits=True).log_loss == 0
    assert lk.score([[0, -math.inf, 0]], [0], logits=True).log_loss == approx(math.log(2))


def test_every_container_gives_the_same_scores():
    logits, numbers = generated()
    chances, labels = special.softmax(logits, axis=1), np.array(PIECES)[numbers]
    expected = lk.score(chances, labels, classes=PIECES)
    named = dict(zip(PIECES, chances.T, strict=True))
    with_others = {"id": range(500), "text": labels, "weight": np.ones(500), **named}
    for table, truth in [
        (named, labels.tolist()),
        (pd.DataFrame(with_others), pd.Series(labels, dtype="category")),
        (pl.DataFrame(named).rename(lambda name: f"P({name})"), pl.Series(labels)),
        (pd.DataFrame(named).add_suffix("_model"), np.char.upper(labels)[:, None]),
    ]:
        assert replace(lk.score(table, truth), notes=[]) == expected
    assert lk.score(chances[:, ::-1], labels, classes=PIECES[::-1]).log_loss == approx(
        expected.log_loss
    )


def test_classes_by_name():
    row = [[0.7, 0.2, 0.1]]
    assert lk.score(row, [20.0], classes=[30, 20, 10]).log_loss == approx(-math.log(0.2))
    assert lk.score(row, ["A"], classes=["a", "A", "NA"]).log_loss == approx(-math.log(0.2))
    assert lk.score(row, ["NA"], classes=["a", "A", "NA"]).log_loss == approx(-math.log(0.1))
    assert lk.score([[0.7, 0.3]], [True]).log_loss == approx(-math.log(0.3))
    absent = lk.score(row, ["Note"], classes=PIECES).classes["Algae"]
    assert (absent.rows, absent.log_loss) == (0, None)


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        ([1, 0, 1], {}),
        ([1.0, -1.0, 1.0], {}),
        ([True, False, True], {}),
        (["Yes", "no", "YES"], {}),
        (["ham", "spam", "ham"], {"positive": "ham"}),
        ([0, 1, 0], {"positive": 0}),
        (["ham", "spam", "ham"], {"classes": ["spam", "ham"]}),
    ],
)
def test_one_column_for_yes_or_no(labels, options):
    chances = [0.9, 0.2, 0.4]
    scores = lk.score(chances, labels, **options)
    assert scores.log_loss == approx(metrics.log_loss([1, 0, 1], chances))
    assert scores.brier_score == approx(metrics.brier_score_loss([1, 0, 1], chances))
    assert lk.score([90, 20, 40], labels, **options).log_loss == approx(scores.log_loss)


def test_series_and_frames_say_what_they_hold():
    assert lk.score(pd.Series({1: 0.8, 0: 0.2}), 1).log_loss == approx(-math.log(0.8))
    assert lk.score(pd.Series([0.8, 0.2], name="p_0"), [0, 1]).log_loss == approx(-math.log(0.8))
    assert lk.score(pd.DataFrame([[0.2, 0.8], [0.8, 0.2]]), [True, False]).accuracy == 1
    frame = pd.DataFrame({"score": [1.5, 2.5, 4], "xgb": [2, 2, 3.5]})
    assert lk.score(frame, frame["score"]).mae == 0.5


@pytest.mark.parametrize("row", [0, 1])
def test_a_gap_in_a_nullable_column_of_labels(row):
    labels = pd.Series(["yes", "no"] * 1500, dtype="string")
    labels[row] = pd.NA
    with pytest.raises(ValueError, match=f"row {row}: the label is missing"):
        lk.score(np.full(3000, 0.4), labels)


def test_labels_that_a_sample_of_rows_misses():
    with pytest.raises(ValueError, match="positive="):
        lk.score(np.tile([0.1, 0.9], 500), np.tile([1, 2], 500))
    assert lk.score(np.full(10_000, 0.5), 7.5 * (np.arange(10_000) == 77)).task == "regression"


@pytest.mark.parametrize("answer", [0, 1, "no", "yes", False, True])
def test_one_column_with_one_label(answer):
    chance = 0.8 if answer in (1, "yes") else 0.2
    assert lk.score([0.8, 0.8], [answer] * 2).log_loss == approx(-math.log(chance))


@pytest.mark.parametrize("classes", [3, 40])
@pytest.mark.parametrize(("unit", "decimals"), [(1, 2), (1, 3), (100, 0), (100, 5)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounded_rows_are_renormalised(classes, unit, decimals, dtype):
    rounded = np.round(special.softmax(generated(300, classes)[0], axis=1) * unit, decimals)
    labels, expected = rounded.argmax(axis=1), -np.log(rounded.max(axis=1) / rounded.sum(axis=1))
    assert lk.score(rounded.astype(dtype), labels).log_loss == approx(expected.mean())


def test_probability_zero():
    scores = lk.score([[0.6, 0.4], [1, 0], [0.6, 0.4], [0.6, 0.4]], [0, 1, 0, 1])
    assert (scores.log_loss, scores.log_loss_interval) == (math.inf, None)
    assert (scores.impossible_rows, scores.impossible_places) == (1, [1])
    assert scores.floored_log_loss == approx(-math.log(0.6 * 1e-15 * 0.6 * 0.4) / 4)
    assert scores.temperature == approx(math.log(1.5) / math.log(2))


@pytest.mark.parametrize("rows", [30, 300_000])
def test_numbers(rows):
    random = np.random.default_rng(0)
    true = 1e9 + np.sort(random.normal(size=rows))
    predicted = true + random.standard_t(3, size=rows)
    scores = lk.score(pd.Series(predicted), true)
    assert scores.mse == approx(metrics.mean_squared_error(true, predicted))
    assert scores.rmse == approx(metrics.root_mean_squared_error(true, predicted))
    assert scores.mae == approx(metrics.mean_absolute_error(true, predicted))
    assert scores.baseline_rmse == approx(true.std())
    worst = np.argsort(-np.abs(predicted - true))[:10]
    assert [miss.place for miss in scores.worst_rows] == worst.tolist()
    assert np.array_equal(scores.sample[1], true[:: 1 if rows == 30 else 256])
    assert lk.score([0.5, 1.5], [0, 1], task="regression").mae == 0.5


@pytest.mark.parametrize(
    ("predictions", "labels", "options", "message"),
    [
        (
            [[0.5, 0.5]] * 2,
            ["a", "Cube"],
            {"classes": "ab"},
            "row 1: the label 'Cube' has no column",
        ),
        ([[0.5, 0.5]] * 2, [0, 2], {}, "row 1: the label '2' has no column"),
        ([[0.5, 0.5]] * 2, [0, math.nan], {}, "row 1: the label is missing"),
        ([[0.5, 0.5]], ["a"], {}, "classes="),
        ([[0.5, 0.5]], ["a"], {"classes": "aa"}, "more than one column for the class 'a'"),
        ([[0.5, 0.5]], ["a"], {"classes": "abc"}, "3 name.*2 column"),
        ([[0.5, 0.5], [0.5, 0.4]], [0, 0], {}, "row 1: the probabilities add up to 0.9"),
        ([[0.5, 0.5], [0.5012, 0.5071]], [0, 0], {}, "row 1: the probabilities add up to 1.008"),
        ([[0.0, 0.0]], [0], {}, "add up to 0"),
        ([[1.5, -0.5]], [0], {}, "-0.5 for '1' is no probability.*logits=True"),
        ([[0.5, math.nan]], [0], {}, "no prediction for '1'"),
        ([[0.5, math.inf]], [0], {"logits": True}, r"\+inf"),
        ([0.5, 1.5], [0, 1], {}, "row 1: 1.5 .*task='regression'"),
        ([0.5, 0.6], ["ham", "spam"], {}, "positive="),
        ([0.5, 0.6], [1, 2], {}, "positive="),
        ([0.5] * 3, PIECES, {"positive": "Note"}, "row 2: the label 'Algae' has no column"),
        ({"Note": 0.9, "Coral": 0.1}, "Cube", {}, "'Cube' has no column"),
        ([1.0, math.nan], [1.5, 2.5], {}, "row 1: the prediction is missing"),
        ([[0.5, 0.5]] * 3, [0, 1], {}, "3 row.*has 2"),
        ([[0.5, 0.5]] * 2, np.eye(2), {}, "argmax"),
        ([], [], {}, "no rows"),
    ],
)
def test_refusals(predictions, labels, options, message):
    with pytest.raises(ValueError, match=message):
        lk.score(predictions, labels, **options)


def test_the_interval_where_a_series_takes_over():
    chances = np.linspace(0.1, 0.9, 1001)
    expected = stats.ttest_1samp(-np.log(chances), 0).confidence_interval()
    assert lk.score(chances, [1] * 1001).log_loss_interval == approx(expected, rel=1e-12)
