"""Precision, recall, ROC AUC and average precision against scikit-learn."""

import re

import numpy as np
import pytest
from commands import run, run_json, saved
from pytest import approx  # noqa: PT013
from scipy import special
from sklearn import metrics
from test_score import generated

import losskit as lk
from losskit._summary import percent, proportion
from losskit.scoring import ranking
from losskit.scoring.confusion import precision_and_recall


def expected(labels, scores):
    pair = metrics.roc_auc_score(labels, scores), metrics.average_precision_score(labels, scores)
    return approx(pair, rel=1e-12)


def yes_or_no(rows=3000, offset=0.0):
    random = np.random.default_rng(0)
    logits = 2 * random.normal(size=rows) + offset
    return logits, (logits + random.logistic(size=rows) > 0).astype(int)


CHANCES = {
    "all different": special.expit,
    "many ties": lambda logits: special.expit(logits).round(1),
    "a few ties": lambda logits: special.expit(logits).round(4),
    "one value": lambda logits: np.full_like(logits, 0.3),
    "confident": lambda logits: special.expit(100 * logits),
    "a bit apart": lambda logits: 0.5 + np.rint(logits) * 2.0**-53,
    "float32": lambda logits: special.expit(8 * logits).astype(np.float32),
}


@pytest.fixture(params=["in memory", "in files"])
def _storage(request, monkeypatch):
    """The small sizes split 3,000 rows three levels deep."""
    if request.param == "in files":
        for name, size in [("_KEYS_IN_MEMORY", 100), ("_PARTS", 4), ("_CHUNK", 16)]:
            monkeypatch.setattr(ranking, name, size)


@pytest.mark.usefixtures("_storage")
@pytest.mark.parametrize("kind", CHANCES)
@pytest.mark.parametrize("offset", [0, -7])
def test_probabilities(kind, offset):
    logits, labels = yes_or_no(offset=offset)
    chances = CHANCES[kind](logits)
    for predictions in (chances, np.column_stack([1 - chances, chances])):
        scores = lk.score(predictions, labels)
        assert (scores.roc_auc, scores.average_precision) == expected(labels, chances)


@pytest.mark.usefixtures("_storage")
@pytest.mark.parametrize("scale", [1e-100, 1, 1e100])
def test_logits_rank_where_their_probabilities_would_tie(scale):
    logits, labels = yes_or_no()
    order = np.argsort(logits)
    logits, labels = logits[order].round(2) * scale, labels[order]
    assert ranking.ranking_scores(logits, labels == 1) == expected(labels, logits)
    for predictions in (logits, np.column_stack([-logits, logits])):
        scores = lk.score(predictions, labels, logits=True)
        assert (scores.roc_auc, scores.average_precision) == expected(labels, logits)


def test_infinite_logits_and_absent_classes():
    assert lk.score([-np.inf, 3, np.inf, np.inf], [0, 0, 0, 1], logits=True).roc_auc == 2.5 / 3
    for label, precision in [(0, None), (1, 1)]:
        scores = lk.score([0.2, 0.7], [label] * 2)
        assert (scores.roc_auc, scores.average_precision) == (None, precision)
    scores = lk.score(*generated(), logits=True)
    assert (scores.positive, scores.roc_auc, scores.average_precision) == (None, None, None)


def test_the_positive_class_of_two_columns():
    logits, labels = yes_or_no(300)
    yes, names = special.expit(logits), np.where(labels, "yes", "no")
    table = {"yes": 100 * yes, "no": 100 - 100 * yes}
    scores = lk.score(table, names)
    assert scores.positive == "yes"
    assert (scores.roc_auc, scores.average_precision) == expected(labels, yes)
    scores = lk.score(table, names, positive="no")
    assert (scores.roc_auc, scores.average_precision) == expected(1 - labels, -yes)
    with pytest.raises(ValueError, match="'maybe' must be one of two"):
        lk.score(table, names, positive="maybe")


# Past 1,000 classes there is no confusion matrix to count from.
@pytest.mark.parametrize("classes", [2, 70, 1001])
def test_precision_and_recall(classes):
    logits, labels = generated(300, classes)
    scores = lk.score(logits, labels, logits=True)
    reference = metrics.precision_recall_fscore_support(
        labels, logits.argmax(axis=1), labels=range(classes), zero_division=np.nan
    )[:2]
    found = np.array([(own.precision, own.recall) for own in scores.classes.values()], float).T
    np.testing.assert_allclose(found, reference)
    if scores.confusion is not None:
        np.testing.assert_allclose(np.array(precision_and_recall(scores.confusion), float), found)


def test_the_command_shows_a_rare_class(tmp_path):
    logits, labels = yes_or_no(offset=-4)
    chances = special.expit(logits)
    path = saved(tmp_path, [["y", "prob"], *zip(labels, chances, strict=True)])
    scores = run_json("score", path, "--target", "y")
    assert (scores["roc_auc"], scores["average_precision"]) == expected(labels, chances)
    figures = (f(labels, chances > 0.5) for f in (metrics.precision_score, metrics.recall_score))
    shown = run("score", path, "--target", "y").stdout
    assert re.search(r"1 +\d+ +{:.1%} +{:.1%}".format(*figures), shown)
    assert re.search(rf"ROC AUC +{scores['roc_auc']:.4f}", shown)


def test_nothing_rounds_to_all_or_none():
    fractions = [0, 1e-7, 0.0004, 0.5, 0.9994, 0.9996, 1 - 1e-7, 1, None]
    assert " ".join(map(percent, fractions)) == (
        "0.0% 0.00001% 0.04% 50.0% 99.9% 99.96% 99.99999% 100.0% -"
    )
    assert percent(1 - 2.0**-53).startswith("99.9")
    assert [*map(proportion, [0.5, 0.99996, 1])] == ["0.5000", "0.99996", "1.0000"]
