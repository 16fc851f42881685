"""`losskit.torch` gives PyTorch's results, apart from its stated departures."""

import inspect
import math
import re
import warnings
from functools import partial

import numpy as np
import pytest
import torch
from backends import each_backend  # noqa: F401
from reference import assert_within, losses_and_gradient
from torch import nn
from torch.nn import functional
from torch.testing import assert_close
from torch_cases import (
    CLASSES,
    PLAIN,
    each_loss,
    each_loss_and_option,
    each_reduction,
    focal,
    in_float64,
    one_of_each_family,
    ramp,
    value_and_gradient,
)

import losskit.torch as lt

SHARED = [case.name for case in PLAIN if hasattr(functional, case.name)]
MODULES = ["CrossEntropyLoss", "MSELoss", "L1Loss", "HuberLoss", "BCELoss", "BCEWithLogitsLoss"]
MODULES += ["SmoothL1Loss", "PoissonNLLLoss", "KLDivLoss", "SoftMarginLoss"]
EVERY_SHARED = [*SHARED, "smooth_l1_loss", "poisson_nll_loss", "kl_div", "soft_margin_loss"]


@each_loss_and_option
@each_reduction
def test_float64_agrees_with_pytorch(case, reduction):
    x, target = case.inputs()
    ours = value_and_gradient(case.ours, x, target, reduction)
    assert_close(
        ours, value_and_gradient(case.theirs, x, target, reduction), rtol=1e-11, atol=1e-13
    )


@pytest.mark.parametrize("name", EVERY_SHARED)
def test_pytorchs_own_samples(name):
    pytest.importorskip("expecttest")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from torch.testing._internal.common_methods_invocations import op_db

        (info,) = (op for op in op_db if op.name == f"nn.functional.{name}")
        samples = list(info.sample_inputs("cpu", torch.float64, requires_grad=True))
    assert len(samples) >= 5
    for sample in samples:
        tensors = [sample.input, *sample.args, *sample.kwargs.values()]
        sources = [t for t in tensors if isinstance(t, torch.Tensor) and t.requires_grad]
        results = []
        for loss in (getattr(lt, name), getattr(functional, name)):
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "size_average and reduce|reduction: .mean")
                value = loss(sample.input, *sample.args, **sample.kwargs)
            results.append((value, torch.autograd.grad(value.sum(), sources)))
        assert_close(*results, equal_nan=True)


@pytest.mark.parametrize("name", EVERY_SHARED + MODULES)
@pytest.mark.cpu_only
def test_signatures_are_pytorchs(name):
    def positional(owner):
        parameters = inspect.signature(getattr(owner, name)).parameters.values()
        return [(p.name, p.default) for p in parameters if p.kind != p.KEYWORD_ONLY]

    assert positional(lt) == positional(nn if name in MODULES else functional)


@pytest.mark.parametrize(
    ("name", "case", "options"),
    [
        ("CrossEntropyLoss", 0, {"weight": ramp(CLASSES).double(), "label_smoothing": 0.1}),
        ("MSELoss", 1, {}),
        ("L1Loss", 2, {}),
        ("HuberLoss", 3, {"delta": 0.5}),
        ("BCELoss", 4, {"weight": ramp(CLASSES).double()}),
        ("BCEWithLogitsLoss", 5, {"weight": ramp(6, 1), "pos_weight": ramp(CLASSES)}),
        ("SmoothL1Loss", 1, {"beta": 0.5}),
        ("PoissonNLLLoss", 4, {"log_input": False, "full": True, "eps": 0.25}),
        ("KLDivLoss", 1, {"log_target": True}),
        ("SoftMarginLoss", 1, {}),
    ],
)
def test_modules(name, case, options):
    ours, theirs = (getattr(owner, name)(reduction="sum", **options) for owner in (lt, nn))
    assert isinstance(ours, type(theirs))
    ours.load_state_dict(theirs.state_dict())
    assert_close(ours(*PLAIN[case].inputs()), theirs(*PLAIN[case].inputs()))


def test_modules_pass_on_losskits_own_options():
    x, labels = PLAIN[0].inputs()
    fixed, each_call = {"z_loss": 0.1, "softcap": 2.0}, {"sample_weight": ramp(6), "normalizer": 3}
    expected = lt.cross_entropy(x, labels, **fixed, **each_call)
    assert lt.CrossEntropyLoss(**fixed)(x, labels, **each_call) == expected
    x, target = PLAIN[6].inputs()
    assert_close(lt.SigmoidFocalLoss(0.5, 2, "sum")(x, target), focal(x, target, 0.5, 2, "sum"))


@each_loss
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
def test_narrow_types_give_a_float32_loss_and_a_gradient_rounded_once(case, dtype):
    x, target = case.inputs(dtype, (300, 41))
    before, scale = x.detach().clone(), torch.tensor(3000.0)
    value, gradient = value_and_gradient(case.ours, x, target, upstream=scale)
    exact, slope = value_and_gradient(case.theirs, *in_float64(x, target), upstream=scale)
    assert (value.dtype, gradient.dtype) == (torch.float32, dtype)
    assert_close(value.double(), exact, rtol=1e-6, atol=0)
    # Half a unit in the last place, and float32's own error, of 1 where a soft target cancels.
    half_unit = torch.finfo(dtype).eps / 2 + 1e-5
    assert_close(gradient.double(), slope, rtol=half_unit, atol=1e-7)
    assert torch.equal(x, before)


def test_every_bfloat16_survives_a_kernel():
    x = torch.arange(-(2**15), 2**15).to(torch.int16).view(torch.bfloat16)
    scale = torch.tensor(1.5)
    losses = lt.l1_loss(x, torch.zeros_like(x), reduction="none")
    assert_close(losses, x.float().abs(), rtol=0, atol=0, equal_nan=True)
    _, gradient = value_and_gradient(
        lambda x, t: lt.mse_loss(x, t, reduction="sum"), x, torch.zeros_like(x), upstream=scale
    )
    flushed = torch.finfo(torch.bfloat16).smallest_normal
    assert_close(gradient, (2 * x.float() * scale).bfloat16(), rtol=0, atol=flushed, equal_nan=True)


LAYOUTS = {
    "contiguous": lambda x: x,
    "channels-last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "reversed": lambda x: x.permute(3, 2, 1, 0).contiguous().permute(3, 2, 1, 0),
    "sliced": lambda x: torch.cat([x, x], 3)[..., : x.shape[3]],
    "expanded": lambda x: x[:1].expand(x.shape),
}


@pytest.mark.parametrize("case", [PLAIN[0], PLAIN[5]], ids=str)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_images_in_any_layout(case, layout, reduction):
    x, target = case.inputs(shape=(3, CLASSES, 7, 9))
    x = LAYOUTS[layout](x)
    upstream = ramp(*case.theirs(x, target, reduction).shape)
    ours = value_and_gradient(case.ours, x, target, reduction, upstream=upstream)
    theirs = value_and_gradient(case.theirs, x, target, reduction, upstream=upstream)
    assert_close(ours, theirs)
    assert ours[1].stride() == torch.empty_like(x).stride()


@pytest.mark.parametrize("shape", [(), (1,)])
@each_reduction
def test_one_sample_without_a_batch_axis(shape, reduction):
    x, label = ramp(CLASSES).double(), torch.full(shape, 3)
    expected = functional.cross_entropy(x, label, reduction=reduction)
    assert_close(lt.cross_entropy(x, label, reduction=reduction), expected)


@pytest.mark.parametrize("name", ["cross_entropy", "binary_cross_entropy_with_logits"])
def test_confident_predictions_keep_their_digits(name):
    margins = torch.tensor([10.0, 20, 40, 80])
    x, shares = margins, torch.ones(4)
    if name == "cross_entropy":
        x, shares = torch.stack([margins, 0 * margins], 1) + 1000, torch.eye(2)[[0] * 4]
    target = shares.argmax(1) if name == "cross_entropy" else shares
    ours = value_and_gradient(lambda x, t: getattr(lt, name)(x, t, reduction="none"), x, target)
    exact = losses_and_gradient(name, x.numpy(), shares.numpy(), {})
    for actual, expected in zip(ours, exact, strict=True):
        assert_within(actual.numpy(), expected, 1e-5)


SIZES = [1e-35, 1e-42, 1e-20, 2e-9, 1e37]


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_a_mean_depends_only_on_the_ratios_of_class_weights(size, smoothing):
    x, labels = torch.tensor([[10.0, 0], [0, 900], [60, 0]]), torch.tensor([0, 0, 0])
    for rows in (slice(0, 1), slice(1, 2), slice(2, 3)):
        for weight in (torch.full((2,), size), torch.tensor([size, size if smoothing else 1])):
            options = {"weight": weight, "label_smoothing": smoothing}
            found = value_and_gradient(partial(lt.cross_entropy, **options), x[rows], labels[rows])
            options = {"label_smoothing": smoothing}
            exact = losses_and_gradient("cross_entropy", x[rows].numpy(), np.eye(2)[:1], options)
            assert_within(found[0][None].numpy(), exact[0], 1e-5)
            assert_within(found[1].numpy(), exact[1], 1e-5)


@pytest.mark.parametrize("size", SIZES)
def test_a_mean_depends_only_on_the_ratios_of_weights_and_normalizer(size):
    x, labels, weight = torch.tensor([[10.0, 0]]), torch.tensor([0]), torch.full((2,), size)
    exact = math.log1p(math.exp(-10)), 1 / (1 + math.exp(10))
    for target, options in [
        (labels, {"sample_weight": weight[:1]}),
        (labels, {"sample_weight": weight[:1], "normalizer": weight[0]}),
        (labels, {"weight": weight, "normalizer": weight[0]}),
        (torch.eye(2)[:1], {"weight": weight, "normalizer": weight[0]}),
    ]:
        value, gradient = value_and_gradient(partial(lt.cross_entropy, **options), x, target)
        assert (value.item(), gradient[0, 1].item()) == pytest.approx(exact, rel=1e-5)
    for error in (1e-6, 1e3):
        loss, x = partial(lt.mse_loss, weight=weight), torch.full((2,), error)
        value, gradient = value_and_gradient(loss, x, 0 * x)
        found = value.item(), gradient[0].item()
        assert found == pytest.approx((error**2, error), rel=1e-5, abs=0)


@pytest.mark.parametrize("name", SHARED)
@pytest.mark.cpu_only
def test_elementwise_mean_is_a_deprecated_name_for_mean(name):
    (case,) = (case for case in PLAIN if case.name == name)
    with pytest.warns(UserWarning, match="elementwise_mean"):
        assert case.ours(*case.inputs(), "elementwise_mean") == case.ours(*case.inputs())


@pytest.mark.parametrize("size_average", [None, False, True])
@pytest.mark.parametrize("reduce", [False, True])
@pytest.mark.cpu_only
def test_size_average_and_reduce(size_average, reduce):
    with pytest.warns(UserWarning, match="size_average and reduce"):
        found = [f.mse_loss(*PLAIN[1].inputs(), size_average, reduce) for f in (lt, functional)]
    assert_close(*found)


def test_masked_classes_and_skipped_samples_add_nothing():
    x = torch.tensor([[0.0, -math.inf, 0], [math.nan] * 3], dtype=torch.float64)
    for target, options in [
        (torch.tensor([0, -100]), {}),
        (torch.eye(3, dtype=torch.float64)[:2], {"sample_weight": torch.tensor([1.0, 0])}),
    ]:
        value, gradient = value_and_gradient(
            lambda x, t, o=options: lt.cross_entropy(x, t, **o), x, target
        )
        assert value == pytest.approx(math.log(2))
        assert gradient.tolist() == [[-0.5, 0, 0.5], [0, 0, 0]]


@pytest.mark.parametrize("options", [{}, {"normalizer": 0}], ids=str)
def test_a_mean_over_nothing_is_nan_with_a_zero_gradient(options):
    x, labels = PLAIN[0].inputs()
    value, gradient = value_and_gradient(
        lambda x, t: lt.cross_entropy(x, t, **options), x, torch.full_like(labels, -100)
    )
    assert value.isnan()
    assert not gradient.any()


@each_loss
def test_empty_batches(case):
    x, target = (tensor[:0] for tensor in case.inputs())
    assert case.ours(x, target).isnan()
    assert case.ours(x, target, "sum") == 0


def test_normalizer_adds_micro_batches_up_to_the_whole():
    x, labels = PLAIN[0].inputs()
    count = (labels != -100).sum()
    parts = [lt.cross_entropy(x[n : n + 3], labels[n : n + 3], normalizer=count) for n in (0, 3)]
    whole = functional.cross_entropy(x, labels)
    assert_close(sum(parts), whole)
    assert_close(torch.autograd.grad(sum(parts), x), torch.autograd.grad(whole, x))


def test_probabilities_of_0_and_1_stay_finite_as_in_pytorch():
    p, target = torch.tensor([0.0, 0, 1, 1]).double(), torch.tensor([0.0, 1, 0, 1]).double()
    ours, theirs = (
        value_and_gradient(f, p, target, "none") for f in (PLAIN[4].ours, PLAIN[4].theirs)
    )
    assert_close(ours, theirs)
    _, gradient = value_and_gradient(PLAIN[4].ours, p * 0 + 1e-20, target, "none")
    assert gradient.tolist() == pytest.approx([1, -1e20, 1, -1e20])


@pytest.mark.parametrize("gamma", [2, 3])
def test_targets_outside_0_to_1_go_with_logits(gamma):
    x, target = PLAIN[5].inputs()
    target[0] = -1
    assert_close(PLAIN[5].ours(x, target, "none"), PLAIN[5].theirs(x, target, "none"))
    assert_close(lt.sigmoid_focal_loss(x, target, gamma=gamma), focal(x, target, gamma=gamma))


@pytest.mark.parametrize("beta", [0, math.inf, 1e-30])
def test_smooth_l1_at_the_ends_of_beta(beta):
    x, target = PLAIN[1].inputs()
    ours, theirs = (partial(f.smooth_l1_loss, beta=beta) for f in (lt, functional))
    assert_close(value_and_gradient(ours, x, target), value_and_gradient(theirs, x, target))


def test_soft_margin_neither_overflows_nor_rounds_to_0():
    loss = partial(lt.soft_margin_loss, reduction="none")
    found = value_and_gradient(loss, torch.tensor([200.0, 40]), torch.tensor([-1.0, 1]))
    tiny = math.exp(-40)
    assert_close(torch.stack(found), torch.tensor([[200, tiny], [1, -tiny]]), rtol=1e-6, atol=0)


def test_the_full_poisson_likelihood_of_a_large_count_keeps_its_digits():
    counts = torch.tensor([1e4, 1e6])
    x = (1.001 * counts).log()
    exact = functional.poisson_nll_loss(*in_float64(x, counts), full=True, reduction="none")
    found = lt.poisson_nll_loss(x, counts, full=True, reduction="none")
    assert_close(found.double(), exact, rtol=2e-4, atol=0)


@pytest.mark.parametrize("log_target", [False, True])
def test_a_class_masked_on_both_sides_adds_nothing_to_kl_div(log_target):
    logits = torch.tensor([[[0.0, 1, -math.inf]], [[2.0, 0, -math.inf]]], requires_grad=True)

    def results(owner, logits, source):
        student, teacher = logits.log_softmax(-1)
        target = teacher if log_target else teacher.exp()
        value = owner.kl_div(student, target, reduction="batchmean", log_target=log_target)
        return value, torch.autograd.grad(value, source)

    assert_close(results(lt, logits, logits), results(functional, logits[..., :2], logits))


@pytest.mark.cpu_only
def test_the_mean_of_kl_div_warns_as_pytorchs_does():
    with pytest.warns(UserWarning, match="batchmean"):
        lt.kl_div(*PLAIN[1].inputs())


@pytest.mark.parametrize(
    ("name", "reduction"),
    [("kl_div", "batchmean"), ("poisson_nll_loss", "mean"), ("soft_margin_loss", "none")],
)
def test_one_target_for_all_rows(name, reduction):
    x, target = PLAIN[1].inputs()
    ours, theirs = (partial(getattr(f, name), reduction=reduction) for f in (lt, functional))
    expected = value_and_gradient(theirs, x, target[0])
    traced = torch.fx.symbolic_trace(lambda x, target: ours(x, target))
    for loss in (ours, traced):
        assert_close(value_and_gradient(loss, x, target[0]), expected)
    with pytest.raises(ValueError, match="never broadcast"):
        ours(x[:, :1], target[:, 0])


def test_mixed_types_widen_as_in_pytorch():
    x, target = PLAIN[1].inputs(torch.float32)
    for other in (target.double(), (10 * target).long()):
        assert_close(lt.mse_loss(x, other), functional.mse_loss(x, other))
    weight = ramp(*x.shape).double()
    assert_close(
        lt.mse_loss(x, target, weight=weight), functional.mse_loss(x, target, weight=weight)
    )


def test_a_sum_beyond_float32_is_infinite():
    x = torch.full((100,), 1e19)
    assert lt.mse_loss(x, 0 * x, reduction="sum") == math.inf


@one_of_each_family
def test_tensors_without_a_kernel_run_pytorchs_operator(case):
    class Tagged(torch.Tensor):
        pass

    x, target = case.inputs()
    assert case.ours(x.to("meta"), target.to("meta")).is_meta
    tagged = case.ours(x.as_subclass(Tagged), target)
    assert type(tagged) is Tagged
    assert_close(tagged.as_subclass(torch.Tensor), case.theirs(x, target))
    lazily_negated = torch.complex(x, -x).conj().imag
    assert_close(case.ours(lazily_negated, target), case.theirs(x, target))


X, LABELS = torch.zeros(3, 4), torch.tensor([0, 1, 2])


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: lt.mse_loss(X[:, :1], X[:, 0]), ValueError, r"\(3, 1\).*\(3,\).*never broadcast"),
        (lambda: lt.l1_loss(X.to("meta"), X[0].to("meta")), ValueError, "shape"),
        (lambda: lt.cross_entropy(X, LABELS + 2), IndexError, r"target\[2\] is 4.*from 0"),
        (lambda: lt.cross_entropy(X, LABELS - 1, reduction="sum"), ValueError, "ignore_index=-1"),
        (lambda: lt.cross_entropy(X, LABELS.float()), RuntimeError, r"\.long\(\)"),
        (lambda: lt.cross_entropy(X, X.long()), RuntimeError, r"\.float\(\)"),
        (lambda: lt.cross_entropy(X[None], LABELS[None]), ValueError, "axis 1"),
        (lambda: lt.cross_entropy(X, X, ignore_index=1), ValueError, "needs class indices"),
        (lambda: lt.cross_entropy(X, LABELS, X[:, 0]), RuntimeError, "sample_weight"),
        (lambda: lt.cross_entropy(X, LABELS, label_smoothing=2), RuntimeError, "label_smoothing"),
        (lambda: lt.cross_entropy(X, LABELS, sample_weight=X[0]), ValueError, "sample_weight has"),
        (lambda: lt.cross_entropy(X, LABELS, sample_weight=LABELS - 1), ValueError, r"\[0\] is -1"),
        (lambda: lt.cross_entropy(X, LABELS, normalizer=0), ValueError, "some samples count"),
        (lambda: lt.cross_entropy(X, LABELS, normalizer=-1), ValueError, "normalizer is -1"),
        (lambda: lt.cross_entropy(X, LABELS, reduction="sum", normalizer=2), ValueError, "one of"),
        (lambda: lt.mse_loss(X, X, reduction="max"), ValueError, "reduction is 'max'"),
        (lambda: lt.huber_loss(X, X, delta=0), RuntimeError, "delta is 0"),
        (lambda: lt.smooth_l1_loss(X, X, beta=-1), RuntimeError, "beta is -1"),
        (lambda: lt.kl_div(X, X, reduction="max"), ValueError, "one of 'batchmean'"),
        (lambda: lt.binary_cross_entropy(X + 2, X), RuntimeError, r"input\[0, 0\] is 2.*logits"),
        (lambda: lt.binary_cross_entropy(X, X - 1), ValueError, r"target\[0, 0\] is -1"),
        (lambda: lt.sigmoid_focal_loss(X, X, alpha=2), ValueError, "alpha is 2"),
        (lambda: lt.mse_loss(X, np.zeros((3, 4))), TypeError, "target must be a tensor"),
        (lambda: lt.cross_entropy(X, [0, 1, 2]), TypeError, "target must be a tensor"),
    ],
)
def test_errors_name_the_cause(call, kind, words, request):
    if request.getfixturevalue("each_backend") == "triton" and re.search(
        r"\] is|ignore_index=|samples count", words
    ):
        # Reading a tensor would make the host wait.
        assert not call().isfinite()
        return
    with pytest.raises(kind, match=words):
        call()
