"""A user's own loss is a loss like ours."""

import inspect
import math
import pickle
import pkgutil
import pydoc
import subprocess
import sys
from importlib import import_module

import numpy as np
import pytest
import reference
from losses import CLASSES, PLAIN, Loss, hard_inputs
from numpy.testing import assert_allclose, assert_array_equal

import losskit as lk
from losskit import losses, ops

X, T = np.array([1.0, 3.0]), np.array([2.0, 2.0])


@lk.custom_loss
def shortfall(prediction, target, *, penalty=4.0):
    """Falling short costs more."""
    error = prediction - target
    return ops.where(error < 0, penalty, 1.0) * error**2


def test_weights_reductions_types_and_out():
    assert shortfall(X, T) == 2.5
    assert shortfall(X, T, penalty=9, weight=[2, 1], reduction="sum") == 19
    assert_array_equal(shortfall(X, T, penalty=[2, 7], reduction="none"), [2, 1])
    assert_array_equal(shortfall.grad_and_hessian(X, T), [[-8, 2], [8, 2]])
    halves = X.astype("f2")
    assert shortfall.value_and_grad(halves, T, normalizer=4, out=halves)[1] is halves
    assert_array_equal(halves, [-2, 0.5])


def test_threads_give_the_same_bits(monkeypatch):
    x, t = np.random.default_rng(0).standard_normal((2, 2_000_000))
    value, gradient = shortfall.value_and_grad(x, t)
    assert value == pytest.approx(np.mean(np.where(x < t, 4, 1) * (x - t) ** 2), rel=1e-12)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    alone = shortfall.value_and_grad(x, t)
    assert alone[0] == value
    assert_array_equal(alone[1], gradient)


@pytest.mark.parametrize(
    "formula",
    [
        lambda x, t: t * ops.softplus(-x) + (1 - t) * ops.softplus(x),
        lambda x, t: ops.maximum(x, 0) - x * t + ops.log1p(ops.exp(-abs(x))),
    ],
)
def test_the_binary_loss_as_users_write_it_is_right_at_0(formula):
    found = lk.custom_loss(formula).grad_and_hessian([0.0, 0.0], [1.0, 0.0])
    assert_array_equal(found, [[-0.5, 0.5], [0.25, 0.25]])


SCALE = 1.0


def helper(error):
    return error**2


def test_an_edit_never_meets_a_stale_kernel(monkeypatch):
    settings = {"offset": 0.0}
    loss = lk.custom_loss(lambda x, t: SCALE * helper(x - t) + settings["offset"])
    assert loss(X, 0 * X) == loss(X, 0 * X) == 5
    monkeypatch.setitem(globals(), "SCALE", 2.0)
    assert loss(X, 0 * X) == 10
    monkeypatch.setitem(globals(), "helper", abs)
    assert loss(X, 0 * X) == 4
    settings["offset"] = 1.0
    assert loss(X, 0 * X) == 5


def run_python(code, *arguments):
    return subprocess.check_output([sys.executable, "-c", code, *map(str, arguments)], text=True)


def test_a_loss_with_no_source_file_is_cached_and_pickled(tmp_path):
    """As in a notebook. Another process that has never seen the code can load it."""
    path = tmp_path / "loss.pickle"
    run_python(
        "import pickle, sys, losskit as lk\n"
        "def square(e): return e * e\n"
        "@lk.custom_loss\n"
        "def mine(prediction, target, *, scale=3.0): return scale * square(prediction - target)\n"
        "mine([1.0], [3.0]); open(sys.argv[1], 'wb').write(pickle.dumps(mine))",
        path,
    )
    printed = run_python(
        "import pickle, sys, numba\n"
        "loss = pickle.load(open(sys.argv[1], 'rb'))\n"
        "with numba.core.event.install_recorder('numba:compile') as compiled:\n"
        "    value = loss([1.0], [3.0])\n"
        "print(loss.__name__, value, len(compiled.buffer))",
        path,
    )
    assert printed.split() == ["mine", "12.0", "0"]


def test_pickling_by_name_and_by_value():
    assert pickle.loads(pickle.dumps(shortfall)) is shortfall
    local = lk.custom_loss(lambda x, t: (x - t) ** 2)
    assert pickle.loads(pickle.dumps(local.value_and_grad))(X, T)[0] == 1


def test_python_may_look_at_an_option():
    @lk.custom_loss
    def loss(prediction, target, *, power=2, squared=False, kind="plain"):
        error = abs(prediction - target) * (math.log(power) if kind == "scaled" else 1)
        return error * error if squared or power == 4 else error

    assert [loss([3.0], [0.0], **o) for o in ({}, {"squared": True}, {"power": 4})] == [3, 9, 9]
    assert loss([3.0], [0.0], power=math.e, kind="scaled") == 3


@pytest.mark.parametrize(
    "scale", [lambda n: 2 if n in {3, 4} else 1, lambda n: 1 + n % 2, lambda n: 1 + np.isscalar(n)]
)
def test_a_look_at_an_option_never_goes_unnoticed(scale):
    loss = lk.custom_loss(lambda x, t, *, order=0: scale(order) * (x - t) ** 2)
    orders = [*range(6, 10, 2), 3]
    assert [loss(X, T, order=order) for order in orders] == [*map(scale, orders)]


def test_a_new_value_of_an_option_needs_no_new_kernel():
    programs = {
        shortfall.definition.bind((value,)).program for value in np.arange(5.0, 99).tolist()
    }
    assert len(programs) == 1


def test_guards_that_float32_would_round_away():
    one = np.ones(1, "f4")
    tiny = lk.custom_loss(lambda x, t: ops.log((x - t) ** 2 + 1e-50))
    clipped = lk.custom_loss(lambda x, _: ops.log(1 - ops.clip(x, 0, 1 - 1e-12)))
    assert [tiny(one, one), clipped(one, one)] == pytest.approx(np.log([1e-50, 1e-12]), rel=1e-5)


def test_64_bit_integers_are_compared_exactly():
    loss = lk.custom_loss(lambda x, t: ops.where(x > t, x - t, 9 * (t - x)))
    times = 1_700_000_000_000_000_000 + np.array([100, 0])
    assert_array_equal(loss(times, times[::-1], reduction="none"), [100, 900])


def test_one_loss_in_the_formula_of_another():
    loss = lk.custom_loss(lambda x, t: lk.mse.formula(x, t) + shortfall.formula(x, t))
    assert loss(X, T) == 3.5
    with pytest.raises(TypeError, match=r"mse\.formula"):
        lk.custom_loss(lambda x, t: lk.mse(x, t))(X, T)


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        (lambda x, t: x if x > t else t, r"ops\.where\(condition"),
        (lambda x, t: max(x, t), r"ops\.maximum"),
        (lambda x, t: np.exp(x), r"np\.exp cannot .* write ops\.exp"),
        (lambda x, t: np.where(x > 0, x, t), r"write ops\.where"),
        (lambda x, t: np.cosh(x), r"np\.cosh cannot .*softplus"),
        (lambda x, t: np.mean(x), "one element"),
        (lambda x, t: (x - t).mean(), "one element"),
        (lambda x, t: x[0], "one element"),
        (lambda x, t: math.exp(x), r"ops\.exp"),
        (lambda x, t: x * np.ones(2), "pass an array as an option"),
        (lambda x, t: x % 2, "have the operators"),
        (lambda x, t: x.abs(), "no methods"),
        (lambda x, t, *, k=2.0: ops.where(~(k > 1), x, t), "write not"),
        (lambda x, t: lk.huber.formula(x, t, delta="2"), "delta must be a single number"),
        (lambda x, t: None, "must return the loss"),
        (lambda x: x, "the prediction and the target first"),
        (lambda x, t, weight=1: x, "another name"),
        (lambda x, t, *, size: x, "needs size="),
    ],
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_an_error_says_what_to_write(formula, words):
    with pytest.raises(TypeError, match=words):
        lk.custom_loss(formula)(X, T)


def test_numpys_numbers_are_constants():
    assert lk.custom_loss(lambda x, t: np.float32(2) * x + (np.pi > t) * np.log(1))(X, T) == 4


def test_unknown_and_misplaced_options():
    with pytest.raises(TypeError, match="no option 'penality': write penalty="):
        shortfall(X, T, penality=2)
    with pytest.raises(TypeError, match="its own options are delta"):
        lk.huber(X, T, gamma=2)
    with pytest.raises(TypeError, match="penalty must be a single number"):
        shortfall(X, T, penalty="2")
    with pytest.raises(TypeError, match="by name"):
        lk.huber(X, T, 2.0)


def test_help_shows_the_real_signature():
    assert list(inspect.signature(shortfall).parameters)[2:] == [
        "weight", "reduction", "normalizer", "penalty"
    ]  # fmt: skip
    text = pydoc.render_doc(lk.huber, renderer=pydoc.plaintext)
    assert "delta: float = 1.0)" in text
    assert "normalizer: Replaces" in text


BUILT_IN = {
    module.name: getattr(import_module(f"losskit.losses.{module.name}"), module.name)
    for module in pkgutil.iter_modules(losses.__path__)
    if not module.name.startswith("_")
}


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_built_in_loss_has_a_reference_and_documents_its_arguments(name):
    loss = BUILT_IN[name]
    assert callable(getattr(reference, name, None)), f"add {name} to tests/reference.py"
    for argument in inspect.signature(loss).parameters:
        assert f"\n    {argument}: " in loss.__doc__
    if name in lk.__all__:
        assert name in [case.name for case in PLAIN], f"add {name} to tests/losses.py"


@pytest.mark.parametrize(
    ("name", "like"),
    [
        ("brier", "cross_entropy"),
        ("sigmoid_mse", "binary_cross_entropy_with_logits"),
        ("bounded_binary_cross_entropy", "binary_cross_entropy"),
        *((name, "mse") for name in ("smooth_l1", "soft_margin", "poisson_nll", "kl_term")),
    ],
)
def test_the_losses_that_only_other_front_ends_use(name, like):
    prediction, target = (array[:6] for array in hard_inputs(Loss(like), "float64"))
    shares = np.eye(CLASSES)[target] if prediction.ndim == 2 else target
    loss = BUILT_IN[name]
    found = loss(prediction, target, reduction="none"), *loss.grad_and_hessian(prediction, target)
    for result, exact in zip(
        found, reference.derivatives(name, prediction, shares, {}), strict=True
    ):
        assert_allclose(result, exact, rtol=1e-11, atol=1e-15)
