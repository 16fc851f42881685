"""`losskit`'s own losses on tensors: exact on every route, against mpmath and not PyTorch."""

import math
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import reference
import torch
from losses import (
    PLAIN,
    check_hessian,
    each_loss,
    each_loss_and_option,
    each_precision,
    hard_inputs,
)
from numpy.testing import assert_allclose
from reference import BOUND, assert_within
from routes import FIRST_ORDER, SECOND_ORDER
from test_accuracy import check_against_mpmath
from torch import func
from torch.testing import assert_close

import losskit as lk
import losskit.torch as lt
from losskit import ops

# PyTorch's compilers and forward mode use parts of it that it has deprecated.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
each_route = pytest.mark.parametrize("route", FIRST_ORDER.values(), ids=list(FIRST_ORDER))


def sample_losses(loss, target):
    target, options = torch.from_numpy(target), loss.options
    options = {k: torch.tensor(v) if isinstance(v, list) else v for k, v in options.items()}
    return lambda x: getattr(lk, loss.name)(x, target, reduction="none", **options)


@each_loss_and_option
@each_precision
def test_values_and_gradients(loss, dtype, monkeypatch):
    prediction, target = hard_inputs(loss, dtype)
    known, compute = [], reference.losses_and_gradient

    def once(*arguments):
        known.extend([] if known else [compute(*arguments)])
        return known[0]

    monkeypatch.setattr(reference, "losses_and_gradient", once)
    losses, x = sample_losses(loss, target), torch.from_numpy(prediction)
    for name, route in FIRST_ORDER.items():
        # Recording takes most of this test's time, and does not depend on the type.
        if name != "export" or dtype == "float32":
            results = [result.detach().numpy() for result in route(losses, x)]
            monkeypatch.setattr(loss, "value_and_grad", lambda *_, r=results, **__: r, False)
            check_against_mpmath(loss, prediction, target, BOUND[dtype])


@each_loss_and_option
@each_precision
def test_second_derivatives(loss, dtype):
    def by(route, x, target):
        return route(sample_losses(loss, target), torch.from_numpy(x)).detach().numpy()

    check_hessian(loss, dtype, [partial(by, route) for route in SECOND_ORDER.values()])


@each_route
def test_the_drop_ins_where_pytorchs_formulas_fail(route):
    def check(losses, x, expected, expected_gradient):
        value, gradient = route(losses, torch.tensor(x))
        assert_within(value.detach().numpy(), expected, 1e-5)
        assert_within(gradient.detach().numpy(), expected_gradient, 1e-5)

    tiny, labels = 2.0611536e-9, torch.tensor([0, -100])
    check(
        lambda x: lt.cross_entropy(x, labels, reduction="none"),
        [[20.0, 0], [math.nan, 0]],
        [tiny, 0],
        [[-tiny, tiny], [0, 0]],
    )
    ones = torch.ones(3)
    check(
        lambda x: lt.sigmoid_focal_loss(x, ones, alpha=-1, gamma=0.25),
        [95.0, math.inf, -math.inf],
        [0, 0, math.inf],
        [0, 0, -1],
    )
    check(
        lambda x: lt.binary_cross_entropy(x, ones, reduction="none"),
        [0.0, 1, 1e-20],
        [100, 0, 20 * math.log(10)],
        [-1e12, 0, -1e20],
    )


@each_route
def test_special_values(route):
    target = torch.tensor([[1.0, 0, 0]] * 3)
    x = torch.tensor([[0, -math.inf, 0], [0, math.nan, 0], [0, math.inf, 0]])
    value, gradient = route(lambda x: lk.cross_entropy(x, target, reduction="none"), x)
    assert_close(value, torch.tensor([math.log(2), math.nan, math.nan]), equal_nan=True)
    assert_close(gradient, torch.tensor([[-0.5, 0, 0.5], *[[math.nan] * 3] * 2]), equal_nan=True)
    x, zeros = torch.tensor([math.nan, 0.0]), torch.zeros(2)
    for loss in (lk.mae, lk.huber):
        gradient = route(lambda x, loss=loss: loss(x, zeros, reduction="none"), x)[1]
        assert_close(gradient, x, equal_nan=True)


@pytest.mark.parametrize("name", ["eager", "create_graph", "subclass", "no kernel", "func.grad"])
def test_a_nan_sample_that_nothing_uses_has_no_gradient(name):
    x, labels = torch.tensor([[0.0, 0], [math.nan, 0]]), torch.tensor([0, 0])
    gradient = FIRST_ORDER[name](lambda x: lt.cross_entropy(x, labels, reduction="none")[:1], x)[1]
    assert gradient.tolist() == [[-0.5, 0.5], [0, 0]]


@pytest.mark.parametrize("name", ["no kernel", "func.grad"])
@pytest.mark.parametrize("size", [1e-42, 1e37])
def test_extreme_class_weights(name, size):
    weight, x = torch.full((2,), size), torch.tensor([[10.0, 0]])
    value, gradient = FIRST_ORDER[name](lambda x: lt.cross_entropy(x, torch.tensor([0]), weight), x)
    assert [value.item(), gradient[0, 1].item()] == pytest.approx([4.53989e-5, 4.53979e-5], 1e-5)


def test_mixed_derivatives_at_a_target_or_weight_of_0():
    x, zeros = torch.tensor([1.0, -2]).double(), torch.zeros(2).double()

    def mixed(loss):
        return func.grad(lambda given: func.grad(loss)(x, given).sum())(zeros)

    binary = partial(lk.binary_cross_entropy_with_logits, reduction="sum")
    assert_close(mixed(binary), -torch.ones(2).double())
    assert_close(mixed(lambda x, weight: binary(x, zeros, weight=weight)), x.sigmoid())


@each_loss
@pytest.mark.parametrize("name", ["eager", "func.grad"])
def test_tensors_follow_losskits_conventions(loss, name):
    prediction, target = loss.inputs((4, 3))
    weight = np.array([0.0, 2, 1])
    more = [{"weight": weight}, {"weight": weight, "normalizer": 7}, {"reduction": "sum"}]
    if loss.name == "cross_entropy":
        more += [{"class_weight": [1, 2, 0, 4, 5]}, *[{"ignore_index": 1}] * (not loss.soft)]
    for options in more:
        expected = loss.value_and_grad(prediction, target, **options)
        results = FIRST_ORDER[name](
            lambda x, o=options: loss(x, target, **o), torch.tensor(prediction)
        )
        for result, wanted in zip(results, expected, strict=True):
            assert_allclose(result.detach(), wanted, rtol=1e-12, atol=1e-15)


@each_loss
@pytest.mark.parametrize("requires_grad", [False, True])
def test_the_fused_forms_give_tensors(loss, requires_grad):
    prediction, target = loss.inputs(6, "float32")
    x, function = torch.tensor(prediction, requires_grad=requires_grad), getattr(lk, loss.name)
    for form in (function.value_and_grad, function.grad_and_hessian):
        expected = form(prediction, target, **loss.options)
        results = form(x, torch.tensor(target), **loss.options)
        for result, wanted in zip(results, expected, strict=True):
            assert result.dtype == torch.float32
            assert_allclose(result.detach(), wanted, rtol=1e-5, atol=1e-7)
    assert function.value_and_grad(x, target, **loss.options)[0].requires_grad == requires_grad


def test_any_axis_and_layout():
    x, labels = torch.randn(5, 3, 4, dtype=torch.float64), torch.tensor([[0, 4, 1, 2]] * 3)
    expected = lk.cross_entropy.value_and_grad(x.numpy(), labels.numpy(), axis=0)
    for name in ("eager", "no kernel"):
        results = FIRST_ORDER[name](lambda x: lk.cross_entropy(x, labels.float(), axis=0), x)
        assert_close([*results], [torch.as_tensor(e, dtype=x.dtype) for e in expected])


@pytest.mark.parametrize("name", ["eager", "subclass"])
@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: lk.binary_cross_entropy_with_logits(x, [[0, 2]]), r"target\[0, 1\] is 2"),
        (lambda x: lk.cross_entropy(x, [2]), r"target\[0\] is 2"),
        (lambda x: lk.cross_entropy(x, [[0.5, 0.2]]), "adds up to 0.7"),
        (lambda x: lk.mse(x, [[0, 0]], weight=[1, -1]), r"weight\[1\] is -1"),
        (lambda x: lk.mse(x, [0, 0]), "never broadcast"),
    ],
)
def test_bad_tensors_get_the_usual_errors(name, call, words):
    with pytest.raises(ValueError, match=words):
        FIRST_ORDER[name](call, torch.zeros(1, 2))


def test_under_a_transform_a_bad_value_gives_nan():
    x = torch.zeros(2, 2)
    gradient = func.grad(lambda x: lk.cross_entropy(x, torch.tensor([0, 5]), reduction="sum"))(x)
    assert_close(gradient, torch.tensor([[-0.5, 0.5], [math.nan] * 2]), equal_nan=True)


@pytest.mark.parametrize("name", ["sigmoid", "softmax", "log_softmax", "logsumexp"])
def test_activations(name):
    activation, x = getattr(lk, name), torch.tensor([[30.0, 0, -math.inf], [1, 1, 1]])
    for given in (x, x.clone().requires_grad_()):
        assert_within(activation(given).detach().numpy(), activation(x.double().numpy()), 1e-6)
    assert activation(x.bfloat16()).dtype == torch.bfloat16
    # The derivative of the first output in the first logit, where the usual formulas give 0.
    tiny = math.exp(-30)
    for route in ("eager", "func.grad"):
        gradient = FIRST_ORDER[route](lambda x: activation(x).flatten()[0], x)[1]
        assert gradient[0, 0].item() == pytest.approx(1 if name == "logsumexp" else tiny, 1e-5, 0)
    transposed = torch.arange(12.0).double().sin().reshape(3, 4).T.requires_grad_()
    assert torch.autograd.gradcheck(activation, transposed, check_batched_grad=True)
    with torch.inference_mode():
        assert_close(activation(x.clone()), activation(x))
    assert torch.autograd.gradgradcheck(activation, torch.ones(2, 3).double().requires_grad_())


@pytest.mark.parametrize("loss", [PLAIN[2], PLAIN[6]], ids=str)
def test_compiled_as_one_graph(loss):
    x, target = map(torch.from_numpy, loss.inputs(7))
    option = "label_smoothing" if loss.has_classes else "delta"

    def step(x, value):
        return loss(x, target, weight=torch.arange(7.0), **{option: value}) + lk.sigmoid(x).sum()

    torch.compiler.reset()
    compiled = torch.compile(step, fullgraph=True, backend="aot_eager")
    for value in (0.25, 0.5, 0.75):
        results = (FIRST_ORDER["eager"](partial(f, value=value), x) for f in (compiled, step))
        assert_close(*results)


def test_an_exported_program_takes_any_size_and_needs_no_losskit(tmp_path):
    class Model(torch.nn.Module):
        def forward(self, x, labels):
            return lt.cross_entropy(x, labels) + 0 * lt.mse_loss(x, x / 2)

    rows, classes = torch.export.Dim("rows"), torch.export.Dim("classes")
    inputs = torch.zeros(3, 4), torch.zeros(3, dtype=torch.long)
    program = torch.export.export(
        Model(), inputs, dynamic_shapes=({0: rows, 1: classes}, {0: rows})
    )
    torch.export.save(program, tmp_path / "loss.pt2")
    code = (
        "import sys, torch; sys.modules['losskit'] = None; loss = torch.export.load(sys.argv[1]);"
        "print(loss.module()(torch.tensor([[20.0, 0]] * 2), torch.tensor([0, 0])).item())"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", code, tmp_path / "loss.pt2"], text=True
    )
    assert float(printed) == pytest.approx(2.0611536e-9, rel=1e-5)


@each_route
def test_a_custom_loss_whose_other_branches_are_infinite(route):
    @lk.custom_loss
    def loss(x, t, *, scale=1.0):
        root = ops.sqrt(ops.maximum(x - t, 0)) + abs(x - t) ** 0.5
        return scale * root + ops.where(x > 0, ops.log(x), 0)

    x, t = torch.tensor([0.0, 4]), torch.tensor([4.0, 0])
    value, gradient = route(lambda x: loss(x, t, scale=2.0, reduction="none"), x)
    assert_close(
        [value, gradient], [torch.tensor([4, 8 + math.log(4)]), torch.tensor([-0.5, 1.25])]
    )
    root = lk.custom_loss(lambda x, t: abs(x - t) ** 0.5)
    assert not route(lambda x: root(x, t, reduction="none"), t)[1].any()


SCALE = 1.0


@lk.custom_loss
def scaled(prediction, target):
    return SCALE * ops.softplus(prediction - target)


def test_a_backward_pass_keeps_to_the_formula_of_its_forward_pass(monkeypatch):
    x = torch.zeros(2, requires_grad=True)
    losses = scaled(x, torch.zeros(2), reduction="none")
    monkeypatch.setitem(globals(), "SCALE", 10.0)
    assert torch.autograd.grad(losses.sum(), x)[0].tolist() == [0.5, 0.5]


def test_a_compiled_program_follows_an_edit(monkeypatch):
    torch.compiler.reset()
    step = torch.compile(scaled.value_and_grad, fullgraph=True, backend="aot_eager")
    transformed = torch.compile(
        func.grad(lambda x: scaled(x, 0 * x)), fullgraph=True, backend="aot_eager"
    )
    for scale in (1.0, 2.0, 4.0):
        monkeypatch.setitem(globals(), "SCALE", scale)
        value, gradient = step(torch.zeros(1), torch.zeros(1))
        assert [value.item(), gradient.item()] == pytest.approx([scale * math.log(2), scale / 2])
        assert transformed(torch.zeros(1)) == scale / 2


def test_a_compiled_program_takes_new_values_of_an_option():
    loss, x = lk.custom_loss(lambda x, t, *, scale=1.0: scale * (x - t) ** 2), torch.ones(2)
    torch.compiler.reset()
    step = torch.compile(
        lambda scale: loss(x, 0 * x, scale=scale), fullgraph=True, backend="aot_eager"
    )
    assert [step(scale) for scale in (2.0, 3.0, torch.tensor(4.0))] == [2, 3, 4]
    assert func.jvp(lambda scale: loss(x, 0 * x, scale=scale), (x[0],), (x[0],))[1] == 1


def test_compilers_caches_tell_versions_of_a_formula_apart(monkeypatch):
    before = scaled.definition.snapshot(()).key
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    assert scaled.definition.snapshot(()).key.partition("#")[0] != before.partition("#")[0]


def test_the_mean_of_a_nested_tensor():
    x = torch.nested.nested_tensor([torch.ones(2, 3), torch.ones(4, 3)], layout=torch.jagged)
    assert lt.mse_loss(x, 3 * x) == lk.mse(x, 3 * x) == 4
    assert lt.l1_loss(x, 3 * x, reduction="none").values().unique() == 2


def test_targets_and_integers_keep_their_digits():
    assert_close(lk.mae(torch.tensor([1e8]), [1e8 + 1]), torch.tensor(1.0))
    times = torch.tensor([2**62 + 100, 2**62, -(2**62) - 2048])
    assert lk.mae(times[:2], times[1:], reduction="none").tolist() == [100, 2**63 + 2048]
