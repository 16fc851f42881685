"""Training on counts, amounts, quantiles and margins, against generated data with known answers."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors
import scipy.stats
from commands import error_of, run, run_json, saved
from numpy.testing import assert_allclose
from sklearn import metrics, neural_network
from sklearn.datasets import make_blobs
from sklearn.linear_model import PoissonRegressor
from sklearn.model_selection import cross_val_score

import losskit as lk
from losskit import nn
from losskit.nn.objectives import Objective
from losskit.nn.start import best_constant
from losskit.sklearn import MLPClassifier, MLPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(-1, 1, 1500).round(4)
MEAN = np.exp(X - 0.5)
COUNTS = RANDOM.poisson(MEAN)
# Sums of that many claims: over half of them are 0.
AMOUNTS = RANDOM.gamma(2 * COUNTS, 500).round(2)
SPREAD = 50 * (1.2 + X)
DELAYS = (1000 + 30 * X + SPREAD * RANDOM.normal(size=len(X))).round(2)
TRAINING, TEST = slice(1000), slice(1000, None)


def table(folder, targets, rows=slice(None), name="table.csv"):
    return saved(folder, [["x", "y"], *zip(X[rows], targets[rows], strict=True)], name)


def trained(folder, targets, *options):
    """`train`'s result, and `predict`'s answers for the test rows."""
    data, test = table(folder, targets, TRAINING), table(folder, targets, TEST, "test.csv")
    files = data, "--test", test, "-o", folder / "model"
    result = run_json("train", *files, "--target", "y", "--hidden", 16, *options)
    rows = run_json("predict", folder / "model", test)["predictions"]
    return result, np.array([row["prediction"] for row in rows])


@pytest.mark.parametrize(
    ("loss", "targets", "unit", "power"),
    [("poisson", COUNTS, 1, 1), ("tweedie", AMOUNTS, 1000, 1.5)],
)
def test_a_log_link_predicts_the_mean_and_reports_the_deviance(
    tmp_path, loss, targets, unit, power
):
    result, predicted = trained(tmp_path, targets, "--loss", loss)
    assert result["task"] == "regression"
    assert predicted.mean() == pytest.approx(unit * MEAN[TEST].mean(), rel=0.1)
    constant = np.full(500, targets[TRAINING].mean())
    for name, answers in (("holdout", predicted), ("constant", constant)):
        expected = metrics.mean_tweedie_deviance(targets[TEST], answers, power=power)
        assert result[name]["deviance"] == pytest.approx(expected, rel=1e-4)
    best = metrics.mean_tweedie_deviance(targets[TEST], unit * MEAN[TEST], power=power)
    assert result["holdout"]["deviance"] < 1.05 * best < result["constant"]["deviance"]
    with safetensors.safe_open(tmp_path / "model", "numpy") as file:
        description = json.loads(file.metadata()["losskit"])
    assert (description["version"], description["target"]["link"]) == (1.2, "log")
    if loss == "poisson":
        peer = PoissonRegressor(alpha=0).fit(X[TRAINING, None], targets[TRAINING])
        expected = metrics.mean_poisson_deviance(targets[TEST], peer.predict(X[TEST, None]))
        assert result["linear"]["deviance"] == pytest.approx(expected, rel=1e-2)


def test_a_quantile_is_judged_by_pinball_loss_and_coverage(tmp_path):
    options = "--loss", "quantile", "--loss-option", "quantile=0.9"
    result, predicted = trained(tmp_path, DELAYS, *options)
    ours, truth = result["holdout"], DELAYS[TEST]
    right = (1000 + 30 * X + SPREAD * scipy.stats.norm.ppf(0.9))[TEST]
    constant = np.full(500, np.quantile(DELAYS[TRAINING], 0.9))
    own, best, flat = (
        metrics.mean_pinball_loss(truth, each, alpha=0.9) for each in (predicted, right, constant)
    )
    assert ours["pinball_loss"] == pytest.approx(own, rel=1e-4)
    assert result["constant"]["pinball_loss"] == pytest.approx(flat, rel=5e-3)
    assert max(own, result["linear"]["pinball_loss"]) < 1.05 * best
    assert ours["coverage"] == (truth <= predicted).mean()
    assert ours["coverage_interval"][0] < 0.9 < ours["coverage_interval"][1]

    text = run("train", table(tmp_path, DELAYS), "--target", "y", "--hidden", 4, *options).stdout
    assert "pinball loss" in text
    assert not any(word in text for word in ("RMSE", "no better", "chance"))


def test_a_quantile_that_falls_short_is_called_so(tmp_path):
    test = table(tmp_path, DELAYS + 100, TEST, "test.csv")
    options = "--target", "y", "--test", test, "--loss", "quantile", "--epochs", 3
    text = run("train", table(tmp_path, DELAYS, TRAINING), *options).stdout
    assert "falls short" in " ".join(text.split())


def test_targets_outside_the_domain_are_named_by_line(tmp_path):
    wrong = np.where(np.arange(len(X)) == 7, -1, COUNTS)
    good, bad = table(tmp_path, COUNTS), table(tmp_path, wrong, name="bad.csv")
    for files in ([bad], [good, "--test", bad]):
        error = error_of("train", *files, "--target", "y", "--loss", "poisson")
        assert "bad.csv, line 9, column 'y' is -1" in error
    gamma = "--loss", "tweedie", "--loss-option", "power=2"
    error = error_of("train", good, "--target", "y", *gamma)
    assert f"line {COUNTS.argmin() + 2}, column 'y' is 0" in error
    with pytest.raises(ValueError, match=r"targets\[7, 0\] is -1"):
        MLPRegressor(loss="poisson").fit(X[:, None], wrong)


def test_version_1_2_predicts_as_its_format_is_documented(tmp_path):
    # With set weights. It must open, unchanged, in every later release.
    model = Path(__file__).parent / "fixtures" / "model-version-1.2.safetensors"
    rows = run_json("predict", model, saved(tmp_path, "x\n1\n5\n1e9\n-1e9\n"))["predictions"]
    expected = 40 * np.exp([0.25, 0.5 * (5 - 1) / 2 + 0.25, 30, -30])
    assert_allclose([row["prediction"] for row in rows], expected, rtol=1e-6)


def test_the_best_constant_is_the_weighted_mean_or_quantile():
    targets, weights = np.column_stack([AMOUNTS, COUNTS, 0 * COUNTS]), 1 + X
    means = np.average(targets[:, :2], axis=0, weights=weights)
    found = best_constant(Objective(lk.tweedie_loss, {}), targets, weights)
    assert_allclose(np.exp(found), [*means, 1])
    found = best_constant(Objective(lk.quantile_loss, {"quantile": 0.8}), targets, weights)
    expected = np.quantile(targets, 0.8, axis=0, weights=weights, method="inverted_cdf")
    assert_allclose(found, expected, atol=1e-6)


def test_a_network_with_an_exponential_output():
    network = nn.Network([1, 1], output="exp")
    history = nn.train(network, X[:, None], COUNTS, nn.Settings(learning_rate=0.003, epochs=30))
    assert_allclose(network.predict(X[:, None]).ravel(), MEAN, rtol=0.15)
    assert not history.accuracy


def test_poisson_training_matches_scikit_learns():
    if "loss" not in neural_network.MLPRegressor().get_params():
        pytest.skip("this scikit-learn has no Poisson loss")
    options = {"loss": "poisson", "solver": "sgd", "alpha": 0.5, "shuffle": False}
    options |= {"hidden_layer_sizes": 7, "max_iter": 1, "warm_start": True, "batch_size": 100}
    data = X[:, None], COUNTS
    ours, theirs = (
        kind(**options).fit(*data) for kind in (MLPRegressor, neural_network.MLPRegressor)
    )
    for mine, other in zip(
        ours.coefs_ + ours.intercepts_, theirs.coefs_ + theirs.intercepts_, strict=True
    ):
        mine[...] = other
    assert_allclose(*(model.fit(*data).predict(data[0]) for model in (ours, theirs)), rtol=1e-6)


def test_the_regressor_needs_no_scaled_targets():
    model = MLPRegressor(loss="tweedie", random_state=0).fit(X[:, None], 1e4 * AMOUNTS)
    assert np.abs(model.predict(X[:, None]) / (1e7 * MEAN) - 1).mean() < 0.15
    with pytest.raises(ValueError, match="fit a clone"):
        model.set_params(loss="mse").partial_fit(X[:, None], AMOUNTS)


def test_a_quantile_for_each_output():
    quantiles, targets = [0.1, 0.5, 0.9], np.column_stack([DELAYS] * 3)
    model = MLPRegressor(loss="quantile", loss_options={"quantile": quantiles}, random_state=0)
    predicted = model.fit(X[:, None], targets).predict(X[:, None])
    assert_allclose((targets <= predicted).mean(axis=0), quantiles, atol=0.03)


@pytest.mark.parametrize(("classes", "loss"), [(2, "hinge"), (3, lk.hinge_loss)])
def test_hinge_gives_scores_and_no_probabilities(classes, loss):
    points, labels = make_blobs(90, centers=classes, cluster_std=0.3, random_state=0)
    model = MLPClassifier(8, loss=loss, learning_rate_init=0.03, random_state=0)
    assert not hasattr(model, "predict_proba")
    assert model.fit(points, labels).score(points, labels) == 1
    assert not hasattr(model, "predict_proba")
    if classes == 2:
        assert cross_val_score(model, points, labels, cv=2, scoring="roc_auc").min() == 1
    with pytest.raises(ValueError, match="the loss for numbers"):
        MLPRegressor(loss=loss).fit(points, labels > 0)
