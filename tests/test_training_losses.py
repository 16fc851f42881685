"""Losses with options, and users' own, in `losskit.nn`, the estimators and `train`."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from commands import error_of, run, run_json, saved
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.model_selection import GridSearchCV

import losskit as lk
from losskit import nn, ops
from losskit._cpu.network import stages
from losskit._loss import pointwise_loss
from losskit._trainable import losses_for
from losskit.sklearn import MLPClassifier, MLPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
RANDOM = np.random.default_rng(0)
INPUTS, FRACTIONS = RANDOM.normal(size=(70, 3)), RANDOM.random((70, 3))
NUMBERS = INPUTS[:, 0] + RANDOM.normal(size=70)


@lk.custom_loss
def shortfall(prediction, target, *, penalty=4.0):
    error = prediction - target
    return ops.where(error < 0, penalty, 1.0) * error**2


def step(output, loss, options, targets):
    """The logits before one step of plain SGD, and the network and history after it."""
    network = nn.Network([3, 3], output=output, dtype="float64")
    logits = network.logits(INPUTS)
    plain = {"optimizer": "sgd", "learning_rate": 1, "batch_size": 70, "epochs": 1}
    settings = nn.Settings(loss=loss, loss_options=options, **plain)
    history = nn.train(network, INPUTS, targets, settings, validation=(INPUTS, targets))
    return logits, network, history


@pytest.mark.parametrize(
    ("output", "loss", "options"),
    [
        ("linear", lk.huber, {"delta": 0.2}),
        ("linear", shortfall, {"penalty": 9}),
        ("sigmoid", lk.focal_loss_with_logits, {"gamma": 0.5, "alpha": 0.25}),
        ("sigmoid", lk.binary_cross_entropy_with_logits, {"pos_weight": [1, 5, 0.5]}),
        ("softmax", lk.cross_entropy, {"label_smoothing": 0.2, "z_loss": 0.1}),
        ("softmax", lk.softmax_focal_loss, {"gamma": 1.5}),
        ("exp", lk.tweedie_loss, {"power": 1.2}),
    ],
)
def test_options_reach_the_step_and_the_validation_loss(output, loss, options):
    targets = FRACTIONS.argmax(axis=1) if output == "softmax" else FRACTIONS
    logits, network, history = step(output, loss, options, targets)
    value, gradient = loss.value_and_grad(logits, targets, **options)
    assert_allclose(-network.biases[0], gradient.sum(axis=0), atol=1e-12)
    assert history.loss == pytest.approx([value])
    after = loss(network.logits(INPUTS), targets, **options)
    assert history.validation_loss == pytest.approx([after])


def test_a_new_value_of_an_option_compiles_nothing():
    step("linear", "huber", {"delta": 0.3}, FRACTIONS)
    compiled = stages.pointwise_stage.cache_info().misses
    step("linear", "huber", {"delta": 0.4}, FRACTIONS)
    assert stages.pointwise_stage.cache_info().misses == compiled


@pytest.mark.parametrize(
    ("output", "loss", "options", "message"),
    [
        ("linear", "huber", {"delta": "2"}, "delta must be a single number"),
        ("linear", "huber", {"delta": 0}, "delta is 0"),
        ("linear", "huber", {"delt": 2}, "write delta="),
        ("linear", "huber", [2], "must be a dict"),
        ("linear", lambda x, t: x - t, None, "custom_loss"),
        ("linear", lk.cross_entropy, None, "linear output"),
        ("sigmoid", None, {"pos_weight": [1, 2]}, "does not broadcast"),
        ("softmax", shortfall, None, "cannot train a softmax"),
        ("softmax", None, {"softcap": 3}, "predictions would not apply it"),
        ("softmax", None, {"class_weight": [1, 2, 3]}, "weigh each row"),
    ],
)
def test_bad_choices(output, loss, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        step(output, loss, options, FRACTIONS)


def test_an_exported_loss_is_offered_with_no_other_change(monkeypatch):
    @pointwise_loss()
    def squared_loss(prediction, target):
        return (prediction - target) ** 2

    monkeypatch.setattr(lk, "squared_loss", squared_loss, raising=False)
    monkeypatch.setattr(lk, "__all__", [*lk.__all__, "squared_loss"])
    new, old = (step("linear", name, None, FRACTIONS)[1] for name in ("squared", "mse"))
    assert_array_equal(new.parameters, old.parameters)


def test_help_lists_every_loss_that_train_takes():
    words = run("train", "--help").stdout.replace(",", " ").replace(".", " ").split()
    assert {*losses_for("linear", "exp", "sigmoid"), "cross_entropy", "delta"} <= {*words}


def regressor(loss, **more):
    return MLPRegressor(4, loss=loss, max_iter=150, learning_rate_init=0.03, random_state=0, **more)


def test_an_edited_formula_is_trained_on():
    @lk.custom_loss
    def shifted(prediction, target):
        return (prediction - target - shift) ** 2

    model = regressor(shifted, warm_start=True)
    for shift in (0.0, 5.0):
        error = model.fit(INPUTS, NUMBERS).predict(INPUTS) - NUMBERS
        assert error.mean() == pytest.approx(shift, abs=0.2)


def test_a_local_loss_survives_cloning_pickling_and_a_search():
    local = lk.custom_loss(lambda x, t, *, penalty=1.0: shortfall.formula(x, t, penalty=penalty))
    model = regressor(local, loss_options={"penalty": 9}).fit(INPUTS, NUMBERS)
    assert (model.predict(INPUTS) > NUMBERS).mean() > 0.7
    assert_array_equal(clone(model).fit(INPUTS, NUMBERS).predict(INPUTS), model.predict(INPUTS))
    twin = pickle.loads(pickle.dumps(model))
    assert_array_equal(*(m.partial_fit(INPUTS, NUMBERS).predict(INPUTS) for m in (model, twin)))
    grid = {"loss_options": [{"penalty": 100}, {"penalty": 1.5}]}
    search = GridSearchCV(model, grid, cv=2, error_score="raise").fit(INPUTS, NUMBERS)
    assert search.best_params_ == {"loss_options": {"penalty": 1.5}}


@pytest.mark.parametrize("classes", [2, 3])
def test_a_custom_loss_of_a_logit_classifies(classes):
    logistic = lk.custom_loss(lambda x, t: ops.softplus(x) - t * x)
    points, labels = make_blobs(90, centers=classes, cluster_std=0.3, random_state=0)
    model = MLPClassifier(8, loss=logistic, learning_rate_init=0.03, random_state=0)
    probabilities = model.fit(points, labels).predict_proba(points)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert probabilities[np.arange(90), labels].min() > 0.8


def test_a_built_in_loss_stands_for_its_name():
    pair = (MLPClassifier(4, loss=loss, max_iter=3, random_state=0) for loss in (lk.mse, "mse"))
    assert_array_equal(*(model.fit(INPUTS, NUMBERS > 0).coefs_[0] for model in pair))


def test_train_takes_delta_in_the_targets_unit(tmp_path):
    skewed = INPUTS[:, 0] + np.random.default_rng(1).exponential(size=70) ** 2

    def trained(unit, *options):
        table = saved(tmp_path, [["x", "y"], *zip(INPUTS[:, 0], unit * skewed, strict=True)])
        plain = "--target", "y", "--keep-outliers", "y", "--loss", "huber", "--epochs", 20
        result = run_json("train", table, *plain, *options)
        return result["holdout"]["mae"] / unit, result["settings"]["loss_options"]["delta"] / unit

    small = trained(1, "--loss-option", "delta=0.1")
    assert trained(1024, "--loss-option", "delta=102.4") == pytest.approx(small)
    mae, delta = trained(1024)
    assert delta == pytest.approx(skewed.std())
    assert mae != pytest.approx(small[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["delta=-1"], "delta is -1.0"),
        (["delta=true"], "single number"),
        (["delta"], "a name and one number"),
        (["gamma=2"], "its own options are delta"),
        (["delta=1", "delta=2"], "twice"),
    ],
)
def test_train_refuses_bad_options(options, message):
    flags = [word for option in options for word in ("--loss-option", option)]
    assert message in error_of("train", "--example", "flywheel", "--loss", "huber", *flags)


def test_the_import_can_be_repeated_after_ctrl_c():
    script = """if True:
        import signal, sys
        signal.signal(signal.SIGINT, signal.default_int_handler)
        class Interrupt:
            def find_spec(self, name, *_):
                if name == "numba.core.decorators":
                    sys.meta_path.remove(self)
                    signal.raise_signal(signal.SIGINT)
        sys.meta_path.insert(0, Interrupt())
        try:
            import losskit.nn
        except KeyboardInterrupt:
            print("numba" in sys.modules)
        from losskit import nn
        print(nn.Network([2, 3]).logits([[0, 0]]).sum())
    """
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"True", b"0.0"]
