import json
from pathlib import Path

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import losskit as lk
from losskit import nn

QUADRANTS = json.loads((Path(__file__).parent / "fixtures" / "quadrants.json").read_text())
HEADS = [
    *(("softmax", loss) for loss in ("cross_entropy", "mse")),
    *(("sigmoid", loss) for loss in ("binary_cross_entropy", "focal", "mse")),
    *(("linear", loss) for loss in ("mse", "mae", "huber")),
]
ACTIVATIONS = {
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
    "sigmoid": scipy.special.expit,
    "identity": lambda x: x,
}


def train_quadrants(loss, epochs, first_bias=0):
    network = nn.Network(QUADRANTS["layers"], "sigmoid")
    for weights, name in zip(network.weights, ("hidden_weights", "output_weights"), strict=True):
        weights[...] = np.transpose(QUADRANTS[name])
    network.biases[-1][0] = first_bias
    settings = nn.Settings(
        loss=loss, optimizer="sgd", learning_rate=0.5, batch_size=1, shuffle=False, epochs=epochs
    )
    return network, nn.train(network, QUADRANTS["inputs"], QUADRANTS["classes"], settings)


def test_quadrants_loss_curve():
    network, history = train_quadrants("cross_entropy", 5000)
    for epoch, loss in QUADRANTS["cross_entropy_by_epoch"].items():
        assert history.loss[int(epoch) - 1] == pytest.approx(loss, rel=1e-3)
    assert_allclose(
        network.predict(QUADRANTS["inputs"]), QUADRANTS["final_probabilities"], rtol=5e-3
    )


@pytest.mark.parametrize(
    ("start", "bias"), [("these weights", 0), ("output bias of class 0 set to 10", 10)]
)
def test_quadrants_race(start, bias):
    for loss, epoch in QUADRANTS["first_epoch_all_correct"][start].items():
        history = train_quadrants(loss, 700, bias)[1]
        assert history.accuracy.index(1) + 1 == pytest.approx(epoch, rel=0.01)


@pytest.mark.parametrize("loss", ["binary_cross_entropy", "focal", "mse"])
def test_xor(loss):
    network, inputs = nn.Network([2, 8, 1], "tanh", "sigmoid"), [[0, 0], [0, 1], [1, 0], [1, 1]]
    nn.train(network, inputs, [0, 1, 1, 0], nn.Settings(loss=loss, learning_rate=0.05))
    assert_array_equal(network.predict(inputs).round().ravel(), [0, 1, 1, 0])


def problem(output, activation="tanh", classes=3):
    random = np.random.default_rng(0)
    network = nn.Network([3, 19, 4, classes], activation, output, dtype="float64")
    network.parameters[...] = random.normal(0, 0.5, network.parameters.size)
    targets = (
        random.integers(classes, size=37) if output == "softmax" else random.random((37, classes))
    )
    return network, random.standard_normal((37, 3)), targets


def plain_loss(network, loss, values, targets, weights=None):
    for matrix, bias in zip(network.weights, network.biases, strict=True):
        logits = values @ matrix + bias
        values = ACTIVATIONS[network.activation](logits)
    losses = {
        ("softmax", "cross_entropy"): lambda: lk.cross_entropy(logits, targets, reduction="none"),
        ("softmax", "mse"): lambda: (
            (scipy.special.softmax(logits, 1) - np.eye(logits.shape[1])[targets]) ** 2
        ).sum(1),
        ("sigmoid", "mse"): lambda: (scipy.special.expit(logits) - targets) ** 2,
    }.get((network.output, loss))
    if losses is None:
        names = {"focal": "focal_loss_with_logits", "binary_cross_entropy": f"{loss}_with_logits"}
        return getattr(lk, names.get(loss, loss))(logits, targets, weight=weights[:, None])
    return np.average(losses().reshape(len(targets), -1).mean(1), weights=weights)


def numerical_gradient(network, *arguments):
    gradient = np.zeros_like(network.parameters)
    for n in range(gradient.size):
        for sign in (1, -1):
            moved = network.copy()
            moved.parameters[n] += sign * 1e-6
            gradient[n] += sign * plain_loss(moved, *arguments) / 2e-6
    return gradient


@pytest.mark.parametrize(
    ("output", "loss", "activation", "classes"),
    [(*head, "tanh", 3) for head in HEADS]
    + [("softmax", "cross_entropy", name, 3) for name in ACTIVATIONS if name != "tanh"]
    + [
        ("softmax", loss, "tanh", classes)
        for loss in ("cross_entropy", "mse")
        for classes in (7, 40)
    ],
)
def test_a_step_follows_the_gradient(output, loss, activation, classes):
    network, inputs, targets = problem(output, activation, classes)
    weights, before = np.arange(37.0) % 4, network.copy()
    settings = nn.Settings(loss=loss, optimizer="sgd", learning_rate=1, batch_size=99, epochs=1)
    history = nn.train(network, inputs, targets, settings, weights=weights)
    gradient = numerical_gradient(before, loss, inputs, targets, weights)
    assert_allclose(before.parameters - network.parameters, gradient, atol=1e-8)
    assert history.loss == pytest.approx([plain_loss(before, loss, inputs, targets, weights)])
    assert history.gradient_size == pytest.approx([np.linalg.norm(gradient)])


@pytest.mark.parametrize(
    "options",
    [{"optimizer": "sgd", "momentum": 0.8, "nesterov": nesterov} for nesterov in (False, True)]
    + [{}],
    ids=["momentum", "nesterov", "adam"],
)
def test_optimizers_follow_their_textbook_rules(options):
    network, inputs, targets = problem("softmax")
    expected, decays, mean, square = network.copy(), network.copy(), 0, 0
    decays.parameters[...] = 0.1
    for bias in decays.biases:
        bias[...] = 0
    for step, rows in enumerate([slice(0, 20), slice(20, 37)] * 2, start=1):
        slope = numerical_gradient(expected, "cross_entropy", inputs[rows], targets[rows])
        slope += decays.parameters * expected.parameters
        if options:
            mean = 0.8 * mean + slope
            move = slope + 0.8 * mean if options["nesterov"] else mean
        else:
            mean, square = 0.9 * mean + 0.1 * slope, 0.999 * square + 0.001 * slope**2
            move = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
        expected.parameters[...] -= 0.01 * move
    fixed = {"learning_rate": 0.01, "batch_size": 20, "epochs": 2, "weight_decay": 0.1}
    nn.train(network, inputs, targets, nn.Settings(shuffle=False, **fixed, **options))
    assert_allclose(network.parameters, expected.parameters, atol=1e-7)


# Sizes around the edges of the products' blocks and panels, and large enough for threads.
@pytest.mark.parametrize(
    ("rows", "sizes"),
    [(1, [1, 1, 1]), (5, [17, 33, 2]), (9, [129, 97, 131, 15]), (131, [70, 300, 401, 65])],
)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_step_of_any_size_matches_numpy(rows, sizes, dtype, monkeypatch):
    random, start = np.random.default_rng(0), nn.Network(sizes, "tanh", "linear", dtype=dtype)
    inputs, targets = random.standard_normal((rows, sizes[0])), random.random((rows, sizes[-1]))
    results = []
    for threads in "12":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        settings = nn.Settings(optimizer="sgd", learning_rate=1, batch_size=rows, epochs=1)
        nn.train(network := start.copy(), inputs, targets, settings)
        results.append(network.parameters)
    assert_array_equal(*results)

    values, slack = [inputs], 100 * np.finfo(dtype).eps
    for matrix in start.weights:
        values.append(np.tanh(logits := values[-1] @ matrix))
    assert_allclose(start.logits(inputs), logits, atol=slack)
    assert_array_equal(start.logits(inputs[-1:]), start.logits(inputs)[-1:])
    errors = 2 * (logits - targets) / targets.size
    for n in reversed(range(len(sizes) - 1)):
        assert_allclose(start.weights[n] - network.weights[n], values[n].T @ errors, atol=slack)
        errors = errors @ start.weights[n].T * (1 - values[n] ** 2)


def test_early_stopping_keeps_the_best_epoch():
    network, inputs, targets = problem("softmax")
    settings = nn.Settings(learning_rate=0.03, epochs=1000, patience=5)
    history = nn.train(
        network, inputs[:25], targets[:25], settings, validation=(inputs[25:], targets[25:])
    )
    assert len(history.loss) <= history.kept_epoch + 5 < 1000
    loss = lk.cross_entropy(network.logits(inputs[25:]), targets[25:])
    assert loss == pytest.approx(min(history.validation_loss))


def test_seeds():
    def trained(seed):
        network, *data = problem("linear")
        nn.train(network, *data, nn.Settings(batch_size=4, epochs=2, seed=seed))
        return network.parameters.tolist()

    assert trained(1) == trained(1) != trained(2)


def test_divergence_is_an_error_that_leaves_the_network_alone():
    network, *data = problem("linear", "relu")
    before = network.parameters.copy()
    with pytest.raises(nn.DivergedError, match="learning rate"):
        nn.train(network, *data, nn.Settings(optimizer="sgd", learning_rate=1e3))
    assert_array_equal(network.parameters, before)


@pytest.mark.parametrize(
    ("inputs", "targets", "settings", "message"),
    [
        ([[1, 2, 3]], [0], {}, r"must be \(rows, 2\)"),
        ([[1, np.nan]], [0], {}, r"inputs\[0, 1\] is nan"),
        ([[1, 1e60]], [0], {}, "no finite float32"),
        ([[1, 2]], [3], {}, r"targets\[0\] is 3"),
        ([[1, 2]], [0.5], {}, r"targets\[0\] is 0.5"),
        ([[1, 2]], [0, 1], {}, "a class index"),
        (np.zeros((0, 2)), [], {}, "nothing to train on"),
        ([[1, 2]], [0], {"loss": "huber"}, "softmax output"),
        ([[1, 2]], [0], {"batch_size": 0}, "batch_size is 0"),
    ],
)
def test_bad_input(inputs, targets, settings, message):
    with pytest.raises(ValueError, match=message):
        nn.train(nn.Network([2, 3]), inputs, targets, nn.Settings(**settings))
