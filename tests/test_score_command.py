"""`losskit score`, on files as people save them."""

import gzip
import math
import re

import duckdb
import numpy as np
import pytest
from commands import as_csv, error_of, readings, run, run_json, saved
from pytest import approx  # noqa: PT013
from scipy import special
from test_score import PIECES, generated

import losskit as lk
from losskit.tables import pieces, sources

ROWS = [["Note", 0.7, 0.2, 0.1], ["Coral", 0.6, 0.3, 0.1], ["Note", 0.9, 0.05, 0.05]]
LOG_LOSS = -math.log(0.7 * 0.3 * 0.9) / 3


def scored(folder, table, *options, target="piece"):
    return run_json("score", saved(folder, table), "--target", target, *options)


@pytest.mark.parametrize("form", ["{}", "p_{}", "P({})", "{} prob", "mine.{}", "prob{}"])
def test_columns_are_matched_by_name(tmp_path, form):
    header = ["id", "piece", *map(form.format, PIECES), "red"]
    scores = scored(tmp_path, [header, *([n, *row, 0.4] for n, row in enumerate(ROWS))])
    assert scores["log_loss"] == approx(LOG_LOSS)
    assert [own["rows"] for own in scores["classes"].values()] == [2, 1, 0]
    assert list(scores["classes"]) == PIECES
    assert [row["place"] for row in scores["worst_rows"]] == [3]


@pytest.mark.parametrize(
    "text",
    [
        "piece,Note,Coral,Algae\nNote,70%,20%,10%\nCoral,60%,30%,10%\nNote,90%,5%,5%\n",
        "piece,Note,Coral,Algae\nNote,70,20,10\nCoral,60,30,10\nNote,90,5,5",
        "My run\r\n\r\nPIECE;algae;coral;note\r\nNote;0,1;0,2;0,7\r\n;;;\r\n"
        "coral ;0,1;0,3;0,6\r\n;0,1;0,3;0,6\r\nNOTE;0,05;0,05;0,9\r\n",
        "piece,x1,x2,p_2,p_1,p_0\n2.0,0.5,0.6,0.7,0.2,0.1\n1,0.1,0.2,0.6,0.3,0.1\n2,1,1,.9,.05,.05\n",
        "piece,age,probability,prediction\n1,30,0.7,1\n0,40,0.7,1\n1,50,0.9,1\n",
        "piece,p_spam\nspam,0.7\nham,0.7\nspam,0.9\n",
        "piece,p_0\n0,0.7\n1,0.7\n0,0.9\n",
        "piece,prob_negative\n0,0.7\n1,0.7\n0,0.9\n",
        "piece,prob_2\n1,0.3\n1,0.7\n1,0.1\n",
        "piece,p_0,p_1\nTrue,.3,.7\nFalse,.3,.7\nTrue,.1,.9\n",
        "piece,sex_0,sex_1,churn_probability\n1,1,0,0.7\n0,0,1,0.7\n1,1,0,0.9\n",
        "piece,y_cat,y_dog,prob_dog\ndog,0,1,0.7\ncat,1,0,0.7\ndog,0,1,0.9\n",
        "piece,credit_score,p_value,y_pred\n1,80,.1,0.7\n0,70,.2,0.7\n1,60,.3,0.9\n",
        "piece,big.cat,big_dog,x\nbig-cat,.7,.2,.1\nBig dog,.6,.3,.1\nbig cat,.9,.05,.05\n",
        "piece,win,draw,loss\nwin,.7,.2,.1\ndraw,.6,.3,.1\nwin,.9,.05,.05\n",
    ],
)
def test_other_forms_of_the_same_predictions(tmp_path, text):
    assert scored(tmp_path, text)["log_loss"] == approx(LOG_LOSS)


def test_logits(tmp_path):
    logits = [[row[0], *(np.log(row[1:]) + 500), "-inf", 7] for row in ROWS]
    named = ["piece", *(f"logit_{name}" for name in [*PIECES, "Cube"]), "batch"]
    scores = scored(tmp_path, [named, *logits], "--logits")
    assert scores["log_loss"] == approx(LOG_LOSS)
    assert list(scores["classes"]) == [*PIECES, "Cube"]
    header = ["piece", *(f"{kind}_{name}" for kind in ("p", "logit") for name in PIECES)]
    both = [header, *([*row, *np.log(row[1:])] for row in ROWS)]
    for options in ([], ["--logits"], ["--columns", "2-4"], ["--drop", "2-4", "--logits"]):
        assert scored(tmp_path, both, *options)["log_loss"] == approx(LOG_LOSS)


@pytest.mark.parametrize(("target", "key"), [("piece", "log_loss"), ("weight", "rmse")])
def test_the_output_of_predict_scores_as_it_is(tmp_path, target, key):
    table = [[cell.replace("Algae", "=A1") for cell in row] for row in readings()]
    data, model, output = saved(tmp_path, table), tmp_path / "model", tmp_path / "out.csv"
    run("train", data, "--target", target, "-o", model)
    run("predict", model, data, "--keep", "count", "-o", output)
    rows = run_json("predict", model, data)["predictions"]
    expected = (
        np.mean([-math.log(row[f"p_{row['piece']}"]) for row in rows])
        if target == "piece"
        else np.mean([(row["prediction"] - float(row["weight"])) ** 2 for row in rows]) ** 0.5
    )
    assert run_json("score", output, "--target", target)[key] == approx(expected)


def test_targets_by_place_in_the_output_of_predict(tmp_path):
    path = saved(tmp_path, "column 24,prediction,p_1,p_2\n1,1,.7,.3\n2,1,.7,.3\n1,1,.9,.1\n")
    assert run_json("score", path, "--target", "24")["log_loss"] == approx(LOG_LOSS)
    assert "'p_2', which holds predictions" in error_of("score", path, "--target", "last")


def test_an_infinite_loss(tmp_path):
    table = [["piece", *PIECES], *ROWS, [], ["Algae", 1, 0, 0]]
    scores = scored(tmp_path, table)
    assert (scores["log_loss"], scores["impossible_places"]) == (None, [6])
    assert scores["floored_log_loss"] == approx((3 * LOG_LOSS - math.log(1e-15)) / 4)
    shown = run("score", saved(tmp_path, table), "--target", "piece").stdout
    assert re.search(r"Log loss +infinite.*floored +9\.05.*probability of 0: line 6", shown, re.S)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("piece,Note,Coral\nNote,.5,.5\n\nCube,.5,.5\n", "line 4: the label 'Cube' has no column"),
        ("piece,a,b,c\nNote,.5,.4,.1\nCube,.5,.4,.1\n", "'Cube' has no column"),
        ("piece,Note,Coral\nNote,.5,.5\nCoral,.5,.3\n", "line 3: the probabilities add up to 0.8"),
        ("piece,Note,Coral\nNote,2.5,-1\nCoral,.5,.3\n", "line 2: -1 .*--logits"),
        ("piece,Note,Coral\nNote,.5,.5\nCoral,,.3\n", "line 3: there is no prediction for 'Note'"),
        ("piece,Note,Coral\nNote,.5,.5\nCoral,oops,.3\n", "line 3, column 'Note': 'oops'"),
        ("piece,tree,xgb\n1,1,0.9\n0,1,0.6\n", "--columns"),
        ("piece,pred_std,mean\n1.5,1,0.9\n2.5,2,0.6\n", "--columns"),
        ("piece,label,score\n" + "1,1,0.9\n0,0,0.6\n" * 5, "never below 0.5"),
        ("piece,prediction\n1.5,2\n2.5,3\noops,3\n", "line 4, column 'piece'"),
        ("piece,score\nham,.5\nspam,.4\n", "--positive"),
        ("piece,a,b\n1.5,2,3\n2.5,3,4\n", "--columns"),
        ("piece,A_x,A_y,B_x,B_y\nx,.5,.5,.4,.6\ny,.5,.5,.4,.6\n", "'A_x'.* or 'B_x'.*--columns"),
        ("piece,Note,Coral\n,.5,.5\n", "no value for 'piece'"),
    ],
)
def test_refusals(tmp_path, text, message):
    assert re.search(message, error_of("score", saved(tmp_path, text), "--target", "piece"))


@pytest.fixture
def small_pieces(monkeypatch):
    """Counts the pieces that were read as bare numbers."""
    monkeypatch.setattr(sources, "_SAMPLE_CHARACTERS", 2000)
    for name, size in [("_RUN_CHARACTERS", 2000), ("_RUNS_IN_PIECE", 4), ("_PIECE_CELLS", 1000)]:
        monkeypatch.setattr(pieces, name, size)
    monkeypatch.setattr(pieces, "_END_CELLS", 1)
    bare, outcomes = pieces.Piece.bare, []
    monkeypatch.setattr(
        pieces.Piece, "bare", lambda *given: outcomes.append(found := bare(*given)) or found
    )
    return lambda: sum(found is not None for found in outcomes)


def long_table():
    logits, numbers = generated(1000)
    order = np.argsort(numbers, kind="stable")
    chances, labels = special.softmax(logits, axis=1)[order], np.array(PIECES)[numbers[order]]
    rows = [["", label, *row] for label, row in zip(labels, chances.tolist(), strict=True)]
    return [["remark", "piece", *PIECES], *rows], lk.score(chances, labels, classes=PIECES)


@pytest.mark.parametrize("form", ["clean", "untidy", "decimal commas", "blanks", "parquet"])
def test_a_file_of_many_pieces(tmp_path, small_pieces, form):
    table, expected = long_table()
    places = np.arange(1000) + (1 if form == "parquet" else 2)
    if form == "untidy":
        for row in range(100, 200):
            table[row][0] = 'two\n"lines"'
            places[row:] += 1
        table[500][1] = table[500][1].lower()
        table[701:701] = [[], table[0]]
        places[700:] += 2
    text = as_csv([row[1:] for row in table], delimiter=" ") if form == "blanks" else as_csv(table)
    text = text.replace(",", ";").replace(".", ",") if form == "decimal commas" else text
    path = saved(tmp_path, text)
    if form == "parquet":
        duckdb.read_csv(str(path)).to_parquet(str(path := tmp_path / "table.parquet"))
    scores = run_json("score", path, "--target", "piece")
    assert small_pieces() >= 3
    for key in ("rows", "log_loss", "accuracy", "temperature"):
        assert scores[key] == approx(getattr(expected, key))
    worst = [row.place for row in expected.worst_rows]
    assert [row["place"] for row in scores["worst_rows"]] == places[worst].tolist()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (["", "Cube", 0.5, 0.4, 0.1], "line 501: the label 'Cube'"),
        (["", "Note", 0.5, 0.4, 0.4], "line 501: the probabilities"),
        (["", "Note", 0.5, 0.4, "inf"], "line 501, column 'Algae'"),
        (["", "Note", 0.5, 0.4, 0.1, 7], "line 501 has 6 cells"),
        (["", "Note", 0.5, 0.5], "line 501 has 4 cells"),
    ],
)
def test_a_fault_deep_in_a_file(tmp_path, small_pieces, row, message):
    table, _ = long_table()
    table[500] = row
    assert message in error_of("score", saved(tmp_path, table), "--target", "piece")


def test_a_file_that_starts_with_one_label(tmp_path, small_pieces):
    rows = [["ham", 0.2]] * 3000 + [["spam", 0.8]] * 100
    assert scored(tmp_path, [["piece", "spam"], *rows])["log_loss"] == approx(-math.log(0.8))
    path = saved(tmp_path, [["piece", "prob"], *[[2, 0.2]] * 3000, [4, 0.8]])
    assert "--positive" in error_of("score", path, "--target", "piece")


@pytest.mark.parametrize("word", ["", "Total"])
def test_totals_among_many_pieces_of_numbers(tmp_path, small_pieces, word):
    rows = [["a", n + 0.25, n + 0.75] for n in range(3000)]
    total = [word, *np.sum([row[1:] for row in rows], axis=0)]
    rows.insert(1500, ["Subtotal", 1e6, 2e6])
    scores = scored(tmp_path, [["site", "rpm", "prediction"], *rows, total], target="rpm")
    assert small_pieces()
    assert (scores["rows"], scores["mae"]) == (3000, 0.5)


@pytest.mark.parametrize("is_numbers", [False, True])
def test_report_keeps_names_as_text(tmp_path, is_numbers):
    name = "</script><script>alert(1)</script>"
    classes = [["piece", name, "b"], [name, 0.2, 0.8], ["b", 0, 1], [name, 0, 1]]
    table = [["piece", name], [1.5, 2], [2.5, 2], [4, 2]] if is_numbers else classes
    run("score", saved(tmp_path, table), "--target", "piece", "--report", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "<script>alert" not in page
    assert "&lt;script&gt;alert" in page
    titles = ["Largest misses"] if is_numbers else ["Reliability", "Losses", "Confusion matrix"]
    assert [title for title in titles if title not in page] == []


def test_several_files_and_the_options_of_reading(tmp_path):
    first = saved(tmp_path, "piece,p_b\na,.2\na,1,7\na,.6\n", "a.csv")
    second = saved(tmp_path, gzip.compress(b"p_b;piece\n0,9;b\n0;b\n"), "b.csv.gz")
    arguments = "score", first, second, "--target", "piece"
    assert "--skip-bad-rows" in error_of(*arguments)
    scores = run_json(*arguments, "--skip-bad-rows")
    assert (scores["rows"], scores["roc_auc"]) == (4, 0.5)
    worst = [(row["file"], row["place"]) for row in scores["worst_rows"]]
    assert worst == [(str(second), 3), (str(first), 4)]
    assert (scores["impossible_files"], scores["impossible_places"]) == ([str(second)], [3])
    assert f"line 3 of {second}" in run(*arguments, "--skip-bad-rows").stdout
