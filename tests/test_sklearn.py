import pickle

import numpy as np
import pytest
from sklearn import neural_network
from sklearn.datasets import load_digits, make_multilabel_classification, make_regression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from losskit.sklearn import MLPClassifier, MLPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
PIXELS, DIGITS = load_digits(return_X_y=True)


@parametrize_with_checks([MLPClassifier(), MLPRegressor()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_parameters_and_defaults_are_scikit_learns():
    theirs = neural_network.MLPClassifier().get_params() | {"loss": None, "loss_options": None}
    del theirs["max_fun"]
    assert MLPClassifier().get_params() == theirs


@pytest.mark.parametrize("solver", ["sgd", "adam"])
@pytest.mark.parametrize("kind", ["MLPClassifier", "MLPRegressor"])
def test_from_equal_weights_training_matches_scikit_learns(kind, solver):
    options = {"hidden_layer_sizes": 7, "solver": solver, "alpha": 0.5, "shuffle": False}
    options |= {"max_iter": 1, "warm_start": True, "batch_size": 50, "epsilon": 1e-14}
    data = PIXELS[:200] / 16, DIGITS[:200]
    ours, theirs = (
        globals()[kind](**options).fit(*data),
        getattr(neural_network, kind)(**options).fit(*data),
    )
    for mine, other in zip(
        ours.coefs_ + ours.intercepts_, theirs.coefs_ + theirs.intercepts_, strict=True
    ):
        mine[...] = other
    np.testing.assert_allclose(ours.fit(*data).coefs_[0], theirs.fit(*data).coefs_[0], atol=1e-6)


def test_parallel_grid_search_over_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), MLPClassifier(32, max_iter=60, random_state=0))
    grid = {"mlpclassifier__loss": ["cross_entropy", "mse"]}
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise").fit(PIXELS, DIGITS)
    assert search.best_score_ > 0.85


def test_partial_fit_goes_on_after_pickling():
    original = MLPClassifier(random_state=0).partial_fit(PIXELS, DIGITS, classes=range(10))
    twin = pickle.loads(pickle.dumps(original))
    results = [
        model.partial_fit(PIXELS, DIGITS).predict_proba(PIXELS) for model in (original, twin)
    ]
    np.testing.assert_array_equal(*results)
    assert twin.loss_curve_[1] < twin.loss_curve_[0]


def test_several_labels_a_sample():
    inputs, labels = make_multilabel_classification(random_state=0)
    assert (
        MLPClassifier(loss="focal", max_iter=500, random_state=0)
        .fit(inputs, labels)
        .score(inputs, labels)
        > 0.9
    )


@pytest.mark.parametrize("loss", ["mae", "huber"])
def test_robust_losses_shrug_off_outliers(loss):
    inputs, clean = make_regression(400, 3, random_state=0)
    clean /= clean.std()
    noisy = clean + 100 * (np.arange(400) % 20 == 0)
    options = {"early_stopping": True, "learning_rate_init": 0.01, "random_state": 0}
    scores = [
        MLPRegressor(8, loss=name, **options).fit(inputs, noisy).score(inputs, clean)
        for name in (loss, "mse")
    ]
    assert scores[0] > 0.95 > 0 > scores[1]


def test_a_small_first_batch_does_not_fix_the_penalty():
    model = MLPClassifier(alpha=1, random_state=0).partial_fit(
        PIXELS[:1], DIGITS[:1], classes=range(10)
    )
    for _ in range(300):
        model.partial_fit(PIXELS[:200] / 16, DIGITS[:200])
    assert model.score(PIXELS[:200] / 16, DIGITS[:200]) > 0.95
