"""Predicted labels, and the spelling of labels, in `lk.score` and `losskit score`."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from commands import error_of, run, run_json, saved
from pytest import approx  # noqa: PT013
from sklearn import metrics
from test_score import PIECES, generated
from test_score_command import scored, small_pieces  # noqa: F401

import losskit as lk


def labelled(names, rows=300):
    logits, numbers = generated(rows, len(names))
    return np.array(names)[numbers], np.array(names)[logits.argmax(axis=1)]


def check(scores, truth, predicted):
    assert scores["accuracy"] == approx(metrics.accuracy_score(truth, predicted))
    names = sorted({*truth, *predicted})
    found = [
        [scores["classes"][str(name)][key] for name in names] for key in ("precision", "recall")
    ]
    expected = metrics.precision_recall_fscore_support(truth, predicted, zero_division=np.nan)
    np.testing.assert_allclose(np.array(found, float), expected[:2])
    assert (scores["rows"], scores["log_loss"], scores["roc_auc"]) == (len(truth), None, None)


@pytest.mark.parametrize("names", [[0, 1], [-1, 1], [False, True], [0, 1, 2], [10, 20, 35], PIECES])
def test_labels_match_scikit_learn(tmp_path, names):
    truth, predicted = labelled(names)
    table = [["id", "piece", "prediction"], *zip(range(300), truth, predicted, strict=True)]
    check(scored(tmp_path, table), truth, predicted)
    frame = pd.DataFrame({"age": np.arange(300) / 7, "copy": truth, "y_pred": predicted})
    for given in (predicted, predicted.tolist(), frame, pl.Series("tree", predicted)):
        scores = lk.score(given, truth)
        check(scores.as_dict(), truth, predicted)
    assert scores.classes.keys() == {*map(str, names)}
    labels = [name for key in scores.classes for name in names if str(name) == key]
    assert np.array_equal(
        scores.confusion, metrics.confusion_matrix(truth, predicted, labels=labels)
    )


def test_what_the_command_shows(tmp_path):
    path = saved(tmp_path, "y,prediction\n0,0\n1,1\n1,0\n0,1\n1,1\n0,0\n")
    shown = run("score", path, "--target", "y", "--report", tmp_path / "page.html").stdout
    assert re.search(r"Accuracy +66.7%.*labels, which have no log loss.*0 +1 +1", shown, re.S)
    assert "wrong" not in shown
    assert "Confusion matrix" in (tmp_path / "page.html").read_text("utf-8")
    assert "right but those" in run("score", path, "--target", "y", "--positive", "1").stdout


def test_labels_have_the_keys_of_probabilities():
    assert lk.score([0, 1], [0, 1]).as_dict().keys() == lk.score([0.2, 1], [0, 1]).as_dict().keys()


def test_predictions_spelled_unlike_the_labels():
    assert lk.score([1, 0, 1], [True, True, True]).accuracy == 2 / 3
    assert lk.score([1.0, 0.0, 1.0], ["yes", "no", "no"]).accuracy == 2 / 3
    assert lk.score([">50K", "<=50K"] * 9, [">50K.", "<=50K."] * 9).accuracy == 1
    scores = lk.score(["a", "b", "c"], ["a", "b", "b"])
    assert (scores.classes["c"].rows, scores.classes["c"].precision) == (0, 0)
    assert "No row has the label 'c'" in scores.notes[-1]
    # The model tells a from A, though the labels hold only one.
    assert lk.score(["a", "A"] * 9, ["a"] * 18, spellings="keep").accuracy == 0.5


def test_a_probability_that_the_sample_misses():
    chances = np.zeros(10_000)
    chances[77] = 0.5
    assert lk.score(chances, np.zeros(10_000, int)).log_loss == approx(np.log(2) / 10_000)


@pytest.mark.parametrize(
    ("predicted", "truth", "message"),
    [
        (["a", None], ["a", "b"], "row 1: the prediction is missing"),
        (["a", "?"], ["a", "b"], "row 1: the prediction is missing"),
        ([1, np.nan], [1, 0], "row 1: the prediction is missing"),
        (["a", "b", "b"], ["a", "b", "?"], "row 2: the label is missing"),
        (["x", "y"], ["a", "b"], "no prediction is one of the labels"),
        (["a"] * 20, ["a", "A"] * 10, "spellings='keep'.*spellings='merge'"),
        ([*map("n{}".format, range(5001))], ["n0"] * 5001, "more than 5,000 different labels"),
    ],
)
def test_refusals(predicted, truth, message):
    with pytest.raises(ValueError, match=message):
        lk.score(predicted, truth)


@pytest.mark.parametrize("names", [["a", "A", "b"], ["3.1", "3.10", "3.2"], ["NA", "EU", "AS"]])
def test_common_spellings_are_asked_about(tmp_path, names):
    truth, predicted = labelled(names)
    table = [["piece", "prediction"], *zip(truth, predicted, strict=True)]
    message = error_of("score", saved(tmp_path, table), "--target", "piece")
    assert "--keep-labels piece" in message
    assert ("--missing NA" if "NA" in names else "--merge-labels piece") in message
    check(scored(tmp_path, table, "--keep-labels", "piece"), truth, predicted)
    if "a" in names:
        merged = scored(tmp_path, table, "--merge-labels", "piece")
        assert merged["accuracy"] == np.mean((truth == "b") == (predicted == "b"))


@pytest.mark.parametrize("names", [["a", "A", "b"], ["3.1", "3.10", "3.2"], ["NA", "EU", "AS"]])
def test_the_columns_of_a_model_say_which_spellings_are_classes(tmp_path, names):
    logits, numbers = generated(60)
    rows = ([names[n], *row] for n, row in zip(numbers, lk.softmax(logits), strict=True))
    scores = scored(tmp_path, [["piece", *(f"p_{name}" for name in names)], *rows])
    assert scores["log_loss"] == approx(lk.cross_entropy(logits, numbers))


def test_one_column_asks_about_spellings_too(tmp_path):
    for first, other in [("a", "A"), ("EU", "NA")]:
        table = [["piece", f"p_{first}"], *[[first, 0.8], [other, 0.2]] * 10]
        assert "--keep-labels" in error_of("score", saved(tmp_path, table), "--target", "piece")
        scores = scored(tmp_path, table, "--keep-labels", "piece")
        assert (scores["rows"], scores["accuracy"]) == (20, 1)


def test_stray_spellings_and_missing_labels_are_noted(tmp_path):
    odd = [["CAT", "cat"], ["?", "cat"], ["", ""], ["none yet", "dog"]]
    table = [["piece", "pred"], *[["cat", "cat"], ["dog", "cat"]] * 20, *odd]
    scores = scored(tmp_path, table, "--missing", "none yet")
    assert (scores["rows"], scores["accuracy"]) == (41, 21 / 41)
    assert "Read 'CAT' as 'cat' in 1 row(s)." in scores["notes"]
    assert "the first at line 43" in scores["notes"][-1]
    scores = scored(tmp_path, "piece,p_cat,p_dog\ncat,.6,.4\nDOG,.6,.4\n")
    assert "Read 'DOG' as 'dog'." in scores["notes"]


@pytest.mark.parametrize("names", [[0, 1, 2], PIECES])
def test_a_sorted_file_of_many_pieces(tmp_path, small_pieces, names):  # noqa: F811
    rows = sorted(zip(*labelled(names, 12_000), strict=True))
    check(scored(tmp_path, [["piece", "prediction"], *rows]), *zip(*rows, strict=True))
    assert small_pieces() >= 2


def test_a_late_fraction_among_whole_numbers(tmp_path, small_pieces):  # noqa: F811
    path = saved(tmp_path, [["y", "pred"], *[[0, 0], [1, 1]] * 4000, [1, 0.5]])
    assert re.search("line 8002: '0.5'.*--positive", error_of("score", path, "--target", "y"))
    assert run_json("score", path, "--target", "y", "--positive", "1")["log_loss"] > 0
