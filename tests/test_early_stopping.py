import itertools

import numpy as np
import pytest

from losskit import nn
from losskit.nn.objectives import Objective
from losskit.nn.stopping import EarlyStopping


def epochs_until_stop(losses, **options):
    stopping = EarlyStopping(patience=3, **options)
    for epoch, loss in enumerate(losses, start=1):
        stopping.update(loss)
        if stopping.should_stop:
            return epoch
    return None


@pytest.mark.parametrize("level", [-5.0, 0.0, 5.0])
def test_training_stops_on_a_flat_loss_of_any_sign(level, monkeypatch):
    losses = itertools.chain([level + 2, level + 1], itertools.repeat(level))
    monkeypatch.setattr(Objective, "mean", lambda *_: next(losses))
    data = np.eye(4), np.arange(4.0)
    network = nn.Network([4, 1], "relu", "linear")
    history = nn.train(network, *data, nn.Settings(epochs=50, patience=4), validation=data)
    assert (history.kept_epoch, len(history.loss)) == (3, 7)


@pytest.mark.parametrize("start", [-1.0, 1.0])
def test_small_falls_add_up_unless_told_not_to(start):
    losses = start - 0.0006 * np.arange(30)
    assert epochs_until_stop(losses, relative_tolerance=1e-3) is None
    assert epochs_until_stop(losses, relative_tolerance=1e-2) == 4
    assert epochs_until_stop(losses, absolute_tolerance=1e-3, accumulates=False) == 4


def test_nan_is_neither_progress_nor_the_best():
    assert epochs_until_stop([1, np.nan, np.nan, np.nan]) == 4
    assert epochs_until_stop([np.nan, 3, np.nan, 2, 1]) is None


def test_estimators_stop_where_scikit_learn_does():
    peers = pytest.importorskip("sklearn.neural_network")
    from losskit.sklearn import MLPRegressor

    data = np.eye(4), np.arange(4.0)
    options = {"tol": 1e9, "n_iter_no_change": 3, "random_state": 0}
    ours, theirs = (kind(**options).fit(*data) for kind in (MLPRegressor, peers.MLPRegressor))
    assert ours.n_iter_ == theirs.n_iter_
