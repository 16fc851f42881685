"""`losskit.boosting`, against the real libraries."""

import pickle
import subprocess
import sys
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets
from sklearn.model_selection import GridSearchCV

import losskit as lk
from losskit import ops
from losskit.boosting import BoostingClassifier, BoostingRegressor, objective

xgboost, lightgbm = pytest.importorskip("xgboost"), pytest.importorskip("lightgbm")

each_library = pytest.mark.parametrize("library", ["xgboost", "lightgbm"])


def trees(library, kind="Regressor", **given):
    settings = {"n_estimators": 15, "learning_rate": 0.1, "max_depth": 3, "n_jobs": 1} | given
    if library == "xgboost":
        return getattr(xgboost, f"XGB{kind}")(**settings)
    return getattr(lightgbm, f"LGBM{kind}")(verbose=-1, **settings)


@cache
def table(name):
    inputs, target = getattr(datasets, f"load_{name}")(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(target))
    return inputs[order], target[order], np.random.default_rng(1).uniform(0.5, 2, len(target))


def generated(rows, seed):
    """The spread grows with the first column."""
    random = np.random.default_rng(seed)
    inputs = random.uniform(size=(rows, 3))
    return inputs, 4 * inputs[:, 1] + (0.5 + inputs[:, 0]) * random.standard_normal(rows)


@lk.custom_loss
def shortfall(prediction, target, *, penalty=4.0):
    error = prediction - target
    return ops.where(error < 0, penalty, 1.0) * error**2


@lk.custom_loss
def own_poisson(prediction, target):
    return ops.exp(prediction) - target * prediction


@lk.custom_loss
def own_logistic(prediction, target):
    return ops.softplus(prediction) - target * prediction


@lk.custom_loss
def cauchy(prediction, target):
    return ops.log1p(((prediction - target) / 50) ** 2)


@lk.custom_loss
def half_of_target(prediction, target):
    return abs(prediction - target / 2)


@each_library
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("loss", "options", "own"),
    [
        (lk.mse, {}, {"xgboost": "reg:squarederror", "lightgbm": "l2"}),
        (lk.poisson_loss, {}, {"xgboost": "count:poisson", "lightgbm": "poisson"}),
        (lk.tweedie_loss, {"power": 2.0}, {"xgboost": "reg:gamma", "lightgbm": "gamma"}),
    ],
)
def test_regressor_reproduces_the_librarys_own_objective(library, is_weighted, loss, options, own):
    inputs, target, weights = table("diabetes")
    arguments = inputs, target
    keywords = {"sample_weight": weights if is_weighted else None}
    ours = BoostingRegressor(trees(library), loss, options).fit(*arguments, **keywords)
    theirs = trees(library, objective=own[library]).fit(*arguments, **keywords)
    assert_allclose(ours.predict(inputs), theirs.predict(inputs), rtol=1e-5)


@each_library
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("name", "loss"),
    [
        ("breast_cancer", "cross_entropy"),
        ("breast_cancer", lk.cross_entropy),
        ("breast_cancer", own_logistic),
        ("wine", "cross_entropy"),
    ],
)
def test_classifier_reproduces_the_librarys_own_objective(library, is_weighted, name, loss):
    inputs, labels, weights = table(name)
    keywords = {"sample_weight": weights if is_weighted else None}
    names = np.array(["a", "b", "c"])
    ours = BoostingClassifier(trees(library, "Classifier"), loss)
    ours.fit(inputs, names[labels], **keywords)
    theirs = trees(library, "Classifier").fit(inputs, labels, **keywords)
    assert_allclose(ours.predict_proba(inputs), theirs.predict_proba(inputs), atol=1e-5)
    assert_array_equal(ours.predict(inputs), names[theirs.predict(inputs)])


def train_natively(library, found, inputs, labels, weights, outputs=1, rounds=15):
    """The margins for the training rows, and the metric's last value on them."""
    start = found.start(labels, weights, outputs=outputs)
    starts, log = np.broadcast_to(start, (len(labels), *start.shape)).copy(), {}
    settings = {"learning_rate": 0.1, "max_depth": 3, "nthread": 1}
    settings |= {"num_class": outputs} if outputs > 1 else {}
    if library == "xgboost":
        data = xgboost.DMatrix(inputs, labels, weight=weights, base_margin=starts)
        booster = xgboost.train(
            settings | {"disable_default_eval_metric": True}, data, rounds, obj=found,
            evals=[(data, "training")], custom_metric=found.metric, evals_result=log,
            verbose_eval=False,
        )  # fmt: skip
        margins = booster.predict(data, output_margin=True)
    else:
        data = lightgbm.Dataset(inputs, labels, weight=weights, init_score=starts)
        booster = lightgbm.train(
            settings | {"objective": found, "verbose": -1}, data, rounds, valid_sets=[data],
            feval=found.metric, callbacks=[lightgbm.record_evaluation(log)],
        )  # fmt: skip
        margins = booster.predict(inputs) + start
    return margins, log["training"][found.__name__][-1]


@each_library
@pytest.mark.parametrize(
    ("name", "loss", "outputs"),
    [("diabetes", lk.huber, 1), ("wine", lk.cross_entropy, 3), ("wine", lk.softmax_focal_loss, 3)],
)
def test_native_interfaces_agree_with_scikit_learns(library, name, loss, outputs):
    inputs, labels, weights = table(name)
    margins, metric = train_natively(library, objective(loss), inputs, labels, weights, outputs)
    if outputs == 1:
        model = BoostingRegressor(trees(library), loss).fit(inputs, labels, weights)
    else:
        model = BoostingClassifier(trees(library, "Classifier"), loss).fit(inputs, labels, weights)
    expected = model.predict(inputs) if outputs == 1 else model.decision_function(inputs)
    assert_allclose(margins, expected, rtol=1e-4, atol=1e-5)
    assert metric == pytest.approx(loss(margins, labels, weight=weights), rel=1e-5, abs=1e-6)


@each_library
def test_a_student_learns_a_teachers_logits(library):
    inputs = table("wine")[0]
    teacher = (inputs[:, :3] - inputs[:, :3].mean(0)) / inputs[:, :3].std(0)
    found = objective(lk.kl_divergence, beta=0.5)
    with pytest.raises(ValueError, match="with_targets"):
        found(np.zeros(len(teacher)), teacher)
    at_start = lk.kl_divergence(0 * teacher + found.start(teacher), teacher, beta=0.5)
    rows = np.arange(len(teacher))
    margins, _ = train_natively(library, found.with_targets(teacher), inputs, rows, None, 3, 60)
    assert lk.kl_divergence(margins, teacher, beta=0.5) < at_start / 3


@each_library
@pytest.mark.parametrize("unit", [1e-2, 1e6])
def test_quantiles_cover_held_out_rows_in_any_unit(library, unit):
    (inputs, target), (new_inputs, new_target) = generated(4000, 0), generated(4000, 1)
    own = {"objective": "reg:quantileerror", "quantile_alpha": 0.9}
    own = own if library == "xgboost" else {"objective": "quantile", "alpha": 0.9}
    theirs = trees(library, n_estimators=80, **own).fit(inputs, target).predict(new_inputs)
    model = BoostingRegressor(trees(library, n_estimators=80), "quantile", {"quantile": 0.9})
    ours = model.fit(inputs, target * unit).predict(new_inputs) / unit
    misses = [abs(np.mean(new_target <= found) - 0.9) for found in (ours, theirs)]
    assert misses[0] < misses[1] + 0.015
    losses = [lk.quantile_loss(found, new_target, quantile=0.9) for found in (ours, theirs)]
    assert losses[0] < 1.05 * losses[1]


@each_library
def test_several_quantiles_at_once(library):
    (inputs, target), (new_inputs, new_target) = generated(4000, 0), generated(4000, 1)
    quantiles = [0.1, 0.5, 0.9]
    model = BoostingRegressor(trees(library, n_estimators=80), "quantile", {"quantile": quantiles})
    model.fit(inputs, target, eval_set=(new_inputs, new_target))
    assert_allclose(model.start_, np.quantile(target, quantiles), atol=0.01)
    assert_allclose(
        (new_target[:, None] <= model.predict(new_inputs)).mean(0), quantiles, atol=0.03
    )


@each_library
def test_each_of_several_targets_gets_its_own_trees(library):
    inputs, target, weights = table("diabetes")
    both = np.stack([target, 1000 * inputs[:, 0]], 1)
    found = BoostingRegressor(trees(library)).fit(inputs, both, weights).predict(inputs)
    alone = trees(library).fit(inputs, both[:, 1], sample_weight=weights).predict(inputs)
    assert_allclose(found[:, 1], alone, atol=1e-3)


@each_library
@pytest.mark.parametrize("loss", [lk.mae, lk.huber, lk.log_cosh, cauchy, shortfall, own_poisson])
def test_losses_of_numbers_train_about_as_well_as_the_squared_error(library, loss):
    inputs, target, _ = table("diabetes")
    errors = [
        lk.mae(model.fit(inputs[:300], target[:300]).predict(inputs[300:]), target[300:])
        for model in (
            BoostingRegressor(trees(library, n_estimators=60), loss),
            trees(library, n_estimators=60),
        )
    ]
    assert errors[0] < 1.2 * errors[1]


@each_library
@pytest.mark.parametrize("name", ["breast_cancer", "wine"])
@pytest.mark.parametrize("loss", ["focal", "hinge", "mse", lk.focal_loss_with_logits])
def test_losses_of_classes_train_well(library, name, loss):
    inputs, labels, _ = table(name)
    cut = len(labels) * 2 // 3
    model = BoostingClassifier(trees(library, "Classifier", n_estimators=60), loss)
    assert model.fit(inputs[:cut], labels[:cut]).score(inputs[cut:], labels[cut:]) > 0.9
    assert hasattr(model, "predict_proba") == (loss != "hinge")
    if loss != "hinge":
        assert_allclose(model.predict_proba(inputs).sum(1), 1)


LOSSES = [getattr(lk, name) for name in lk.__all__ if isinstance(getattr(lk, name), lk.Loss)]


@pytest.mark.parametrize("loss", [*LOSSES, cauchy], ids=lambda loss: loss.__name__)
def test_every_loss_starts_at_its_best_constant_and_has_a_positive_hessian(loss):
    random, found = np.random.default_rng(0), objective(loss)
    labels, weights = (random.random(200) < 0.3).astype(float), random.random(200)
    if not (loss.definition.has_classes or loss.definition.target.is_probability):
        labels = random.gamma(2, 50, 200)
    elif loss is lk.kl_divergence:
        labels = random.standard_normal((200, 3)) + np.arange(3)
    start = found.start(labels, weights, outputs=3 if loss.definition.has_classes else 1)
    zeros = np.zeros((200, *start.shape))

    def mean(constant):
        return found.metric(labels, zeros + constant, sample_weight=weights)

    steps = np.geomspace(1e-3, 100, 30)
    assert mean(start) <= min(mean(start + s * random.standard_normal(start.shape)) for s in steps)
    hessian = found(labels, start + 8 * random.standard_normal(zeros.shape))[1]
    assert (hessian > 0).all()


def test_a_hessian_that_serves_is_left_exact():
    margins, labels = np.float32([[0, 3, -20], [1, 0, 1]])
    for loss in (shortfall, lk.tweedie_loss, own_poisson):
        assert_array_equal(objective(loss)(labels, margins), loss.grad_and_hessian(margins, labels))


def test_the_stated_stand_ins():
    errors, zeros = np.float32([0.1, -4, 4, 8, 0]), np.zeros(5)
    gradient, hessian = objective(lk.quantile_loss, quantile=0.9)(zeros, errors)
    stated = 1 / (2 * np.array([2, 4, 4, 8, 2]))
    assert_allclose(hessian, stated / stated.mean(), rtol=1e-6)
    assert_allclose(gradient, np.array([0.1, -0.9, 0.1, 0.1, 0]) / stated.mean(), rtol=1e-6)
    assert_array_equal(objective(lk.hinge_loss)(zeros, errors, sample_weight=zeros + 3)[1], 1.5)
    gradient, exact = lk.focal_loss_with_logits.grad_and_hessian(errors, zeros)
    assert exact.min() < 0
    found = objective(lk.focal_loss_with_logits)(zeros, errors)
    assert_allclose(found, [gradient, np.maximum(exact, abs(gradient) / 2)], rtol=1e-5)


def test_starts_where_the_loss_falls_for_ever_are_finite():
    assert objective(lk.poisson_loss).start([0, 0]) == -30
    assert objective(lk.binary_cross_entropy_with_logits).start([1, 1]) == 30
    assert objective(lk.mae).start([7, 7]) == 7
    start = objective(lk.cross_entropy).start([0, 0, 0, 2], outputs=3)
    assert_allclose(lk.softmax(start), [0.75, 0, 0.25], atol=1e-7)


@each_library
@pytest.mark.parametrize("unit", [1, 1e-3])
def test_early_stopping_keeps_the_round_with_the_least_loss(library, unit):
    inputs, target, weights = table("diabetes")
    target = (target - target.min()) * unit**2 * 100
    settings = {"n_estimators": 300, "early_stopping_rounds": 10}
    model = BoostingRegressor(trees(library, **settings), "tweedie", {"power": 1.01})
    held_out = inputs[300:], target[300:], weights[300:]
    model.fit(inputs[:300], target[:300], eval_set=held_out)
    results = model.estimator_.evals_result_
    ((name, history),) = next(iter(results.values())).items()
    assert len(history) == np.argmin(history) + 11 < 300
    margins = np.log(model.predict(held_out[0]))
    loss = lk.tweedie_loss(margins, held_out[1], weight=held_out[2], power=1.01)
    scale = float(name.partition("_x")[2] or 1)
    assert min(history) == pytest.approx(loss * scale, rel=1e-4)


@each_library
def test_tables_searches_and_pickles(library):
    inputs, target, _ = table("diabetes")
    frame = pd.DataFrame(inputs[:, 2:4], columns=["mass", "pressure"])
    frame["sex"] = pd.Categorical(np.where(inputs[:, 1] > 0, "one", "other"))
    settings = {"enable_categorical": True} if library == "xgboost" else {}
    model = BoostingRegressor(trees(library, **settings), shortfall, {"penalty": 2.0})
    best = GridSearchCV(model, {"estimator__n_estimators": [1, 20]}, cv=2).fit(frame, target)
    assert best.best_params_ == {"estimator__n_estimators": 20}
    assert list(best.best_estimator_.feature_names_in_) == list(frame)
    assert_array_equal(pickle.loads(pickle.dumps(best)).predict(frame), best.predict(frame))


@pytest.mark.parametrize(
    ("wrapper", "kind", "name"),
    [
        (BoostingRegressor, "Regressor", "diabetes"),
        (BoostingClassifier, "Classifier", "breast_cancer"),
        (BoostingClassifier, "Classifier", "wine"),
    ],
)
def test_dart_that_drops_no_tree_predicts_as_plain_boosting(wrapper, kind, name):
    inputs, target, _ = table(name)
    method = "predict" if kind == "Regressor" else "decision_function"
    dart, plain = (
        getattr(wrapper(trees("xgboost", kind, booster=booster)).fit(inputs, target), method)
        for booster in ("dart", "gbtree")
    )
    assert_allclose(dart(inputs), plain(inputs), rtol=1e-4, atol=1e-4)


@each_library
def test_a_loss_without_a_usual_link_has_to_name_one(library):
    inputs, target, _ = table("diabetes")
    model = BoostingRegressor(trees(library, n_estimators=60), half_of_target)
    with pytest.raises(ValueError, match='link="identity"'):
        model.fit(inputs, target)
    model.set_params(link="identity").fit(inputs, 1000 * target)
    assert model.score(inputs, 500 * target) > 0.5


@lk.custom_loss
def root_error(prediction, target):
    return (ops.sqrt(prediction) - ops.sqrt(target)) ** 2


def regress(loss="mse", **settings):
    return BoostingRegressor(trees("xgboost", **settings), loss).fit(np.eye(3), [1, -1, 2])


def classify(loss="cross_entropy", options=None, labels=(0, 1, 1), **keywords):
    model = BoostingClassifier(trees("lightgbm", "Classifier"), loss, options)
    return model.fit(np.eye(3), labels, **keywords)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: objective(np.abs), "custom_loss"),
        (lambda: objective(lk.huber, delta=-1), "delta is -1"),
        (lambda: objective(lk.cross_entropy, axis=0), "leave out axis"),
        (lambda: objective(root_error)(np.ones(2), np.array([1, -1])), "derivatives in row 1"),
        (lambda: objective(lk.hinge_loss)(np.array([0, 5]), np.zeros((2, 3))), "from 0 to 2"),
        (lambda: objective(lk.mse).with_targets(np.eye(2)).start([0, 2]), "row numbers"),
        (lambda: objective(lk.mse).start([1, np.nan]), "no finite mean"),
        (lambda: objective(lk.mse).start([]), "empty"),
        (lambda: regress("poisson"), r"target\[1\] is -1"),
        (lambda: regress(lk.cross_entropy), "the loss for numbers"),
        (lambda: regress(objective="reg:gamma"), "leave objective out"),
        (lambda: regress(eval_metric="rmse"), "margins for predictions"),
        (lambda: regress(base_score=3), "best constant"),
        (lambda: regress(scale_pos_weight=3), "sample_weight"),
        (lambda: BoostingRegressor(trees("xgboost", "Classifier")).fit([[1]], [1]), "XGBRegressor"),
        (lambda: classify(shortfall), "no loss of a logit"),
        (lambda: classify(lk.cross_entropy, {"softcap": 3}), "would not apply it"),
        (lambda: classify(init_model=object()), "a start of their own"),
        (lambda: classify(base_margin=np.zeros(3)), "leave out base_margin"),
        (lambda: classify(eval_set=[np.eye(3), [0, 1, 1]]), "must be a tuple"),
        (lambda: objective(lk.mse, reduction="sum"), "leave out reduction"),
        (lambda: BoostingRegressor(trees("lightgbm")).fit(np.eye(3), [0, 1, 2]), "3 rows are too"),
        (lambda: classify(labels=[1, 1, 1]), "1 class"),
        (lambda: classify(eval_set=(np.eye(3), [0, 1, 2])), "eval_set has the class 2"),
        (lambda: classify(sample_weight=[1, -1, 1]), r"weight\[1\] is -1"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_the_objective_imports_no_booster_and_no_scikit_learn():
    script = "import sys, losskit.boosting; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"xgboost", "lightgbm", "sklearn"}.intersection(modules)
