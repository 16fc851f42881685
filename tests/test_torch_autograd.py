"""Every way of asking PyTorch for a derivative gives the right one."""

import weakref

import numpy as np
import pytest
import torch
from backends import each_backend  # noqa: F401
from torch import func
from torch.autograd import forward_ad, grad, gradcheck, gradgradcheck
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch_cases import (
    PLAIN,
    WITH_OPTIONS,
    cross_entropy,
    each_loss,
    each_loss_and_option,
    in_float64,
    one_of_each_family,
    ramp,
    value_and_gradient,
)

import losskit.torch as lt
from losskit._call import Call
from losskit.torch import _definitions, _operators, _revision
from losskit.torch._flat import flat

# PyTorch's compilers and forward mode use parts of it that it has deprecated.
pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore:`torch.jit:FutureWarning"
)


def assert_same(case, derive, *inputs):
    inputs = inputs or case.inputs()
    assert_close(derive(case.ours, *inputs), derive(case.theirs, *inputs))


@each_loss_and_option
@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_first_and_second_derivatives_by_finite_differences(case, reduction, request):
    # A launch in Triton's interpreter is slow, so there one random direction stands for all.
    fast = {"fast_mode": request.getfixturevalue("each_backend") == "triton"}
    x, target = case.inputs(shape=(3, 3))
    inputs = x, target.requires_grad_(target.is_floating_point())

    def loss(x, target):
        return case.ours(x, target, reduction)

    assert gradcheck(loss, inputs, check_forward_ad=True, check_batched_grad=True, **fast)
    # PyTorch's own operators for these two fail forward-over-reverse.
    forward_too = case.name not in ("mse_loss", "huber_loss")
    assert gradgradcheck(loss, inputs, check_fwd_over_rev=forward_too, **fast)


@pytest.mark.parametrize("case", [PLAIN[0], PLAIN[1], WITH_OPTIONS[1], WITH_OPTIONS[5]], ids=str)
@pytest.mark.parametrize("kind", ["dense", "signed", "stride-0", "rows", "transposed"])
def test_any_upstream_gradient(case, kind):
    x, target = case.inputs(shape=(4, 5, 3))
    shape = case.theirs(x, target, "none").shape
    upstream = {
        "dense": ramp(*shape).double(),
        "signed": ramp(*shape).double() - 1,
        "stride-0": torch.tensor(-0.3).double().expand(shape),
        "rows": ramp(shape[-1]).double().expand(shape),
        "transposed": ramp(*shape[::-1]).double().transpose(0, -1),
    }[kind]
    assert_same(case, lambda f, *a: value_and_gradient(f, *a, "none", upstream=upstream), x, target)


@one_of_each_family
def test_a_gradient_does_not_depend_on_earlier_upstream_gradients(case):
    x, target = case.inputs(torch.float32)
    seen = {}
    for scale in [1, 0.3, 0.3, 1, 0, 0.3, 7, 7, float("inf"), 1]:
        _, gradient = value_and_gradient(case.ours, x, target, upstream=torch.tensor(scale))
        assert_close(seen.setdefault(scale, gradient), gradient, rtol=0, atol=0, equal_nan=True)
    assert_close(seen[7], 7 * seen[1])
    assert not seen[0].any()


@each_loss_and_option
@pytest.mark.parametrize("shape", [(33, 5), (2, 5, 33)], ids=str)
@pytest.mark.cpu_only
def test_a_large_gradient_is_revised_in_parts_with_the_same_bits(case, shape, monkeypatch):
    monkeypatch.setattr(_revision, "_SMALLEST_PART", 100)
    x, target = case.inputs(shape=shape)
    found = [
        value_and_gradient(case.ours, x, target, upstream=torch.tensor(scale))[1]
        for scale in (1.0, 0.3, 0.3)
    ]
    assert torch.equal(found[1], found[2])
    value = case.ours(overwritten := x * 1, target)
    overwritten.data[-1].fill_(0.5)
    assert_close(grad(7 * value, x)[0], 7 * found[0])


@one_of_each_family
def test_backward_again(case):
    x, target = case.inputs()
    loss, (expected,) = case.ours(x, target), grad(case.theirs(x, target), x)
    for scale in (1, 1, 2):
        (gradient,) = grad(scale * loss, x, retain_graph=True)
        assert_close(gradient, scale * expected)
        gradient.zero_()
    loss.backward()
    with pytest.raises(RuntimeError, match="second time"):
        loss.backward()


@pytest.mark.parametrize("scale", [1, 0.37])
def test_logits_may_be_overwritten_before_backward(scale):
    def derive(loss, x, target):
        logits = x * 1
        value = loss(logits, target)
        logits.detach().zero_()
        return grad(scale * value, x)

    inputs = PLAIN[0].inputs()
    assert_close(derive(lt.cross_entropy, *inputs), derive(functional.cross_entropy, *inputs))


def expect(case, scale, *inputs):
    """Make `scale` the `grad_output` that the next call expects."""
    value_and_gradient(case.ours, *inputs, upstream=torch.tensor(scale))


OVERWRITES = {
    "input": lambda x, target: x.data.zero_(),
    "one entry": lambda x, target: x.data[2, 3].add_(1),
    "NaN": lambda x, target: x.data.fill_(torch.nan),
    "target": lambda x, target: target.data.copy_(target.flip(0)),
    "bad target": lambda x, target: target.data.fill_(77),
    # The mean stays as it was.
    "order": lambda *tensors: [t.data.copy_(t.flip(0)) for t in tensors],
}


@pytest.mark.parametrize("case", [PLAIN[0], PLAIN[1], WITH_OPTIONS[2]], ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
def test_writes_that_autograd_cannot_see_change_no_gradient(case, dtype):
    _, exact = value_and_gradient(case.theirs, *in_float64(*case.inputs(dtype)))
    for name, overwrite in OVERWRITES.items():
        x, target = case.inputs(dtype)
        expect(case, 1.0, x, target)
        value = case.ours(x, target)
        overwrite(x, target)
        (gradient,) = grad(value / 7, x)
        rtol = 1e-5 + 2 * torch.finfo(dtype).eps
        assert_close(gradient.double(), exact / 7, rtol=rtol, atol=1e-7, msg=name)


def test_a_reused_numpy_buffer_of_labels_for_equal_logits():
    """As at the start of training, when the loss is the same for any labels."""
    x, buffer = torch.zeros(1, 2, requires_grad=True), np.zeros(1, np.int64)
    for scale in (1, 1 / 7, 1 / 7, 3):
        buffer[0] = 0
        value = lt.cross_entropy(x, torch.from_numpy(buffer))
        buffer[0] = 1
        assert grad(scale * value, x)[0][0].tolist() == pytest.approx([-scale / 2, scale / 2])


def test_a_float16_gradient_is_never_scaled_up_from_an_underflow(request):
    x, labels = PLAIN[0].inputs(torch.float16)
    expect(PLAIN[0], 1.0, x, labels)
    value = lt.cross_entropy(x, labels)
    x.data.zero_()
    if request.getfixturevalue("each_backend") == "triton":
        assert grad(1024 * value, x)[0].isnan().any()
        return
    with pytest.raises(RuntimeError, match="modified"):
        grad(1024 * value, x)


@pytest.mark.parametrize("case", [PLAIN[0], PLAIN[5], *WITH_OPTIONS[1:4]], ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
def test_intact_inputs_never_get_a_rescaled_gradient(case, dtype):
    """Wide logits give gradients that underflow, and the large scale some that overflow."""
    x, target = case.inputs(dtype, (9, 70))
    x = 15 * x
    for earlier, scale in ((1.0, 3e7), (3e7, 0.3)):
        expect(case, earlier, x, target)
        unexpected, expected = (
            value_and_gradient(case.ours, x, target, upstream=torch.tensor(scale)) for _ in range(2)
        )
        assert_close(unexpected, expected, rtol=0, atol=0)


@pytest.mark.parametrize("case", [PLAIN[0], PLAIN[5], *WITH_OPTIONS[1:4]], ids=str)
@pytest.mark.parametrize("route", ["saved", "overwritten", "unreduced", "create_graph", "compiled"])
def test_a_grad_output_of_0_skips_nan(case, route):
    x, target = case.inputs(torch.float32)
    x.data[2] = torch.nan
    loss, logits = (compiled(case.ours), x) if route == "compiled" else (case.ours, x * 1)
    value = loss(logits, target, "none" if route == "unreduced" else "mean")
    if route == "overwritten":
        logits.detach().zero_()
    (gradient,) = grad(0 * value.sum(), x, create_graph=route == "create_graph")
    assert (gradient == 0).all()


def test_freed_storage_is_never_read():
    x, labels = PLAIN[0].inputs()
    logits = torch.cat([x, x])[6:]
    value = lt.cross_entropy(logits, labels)
    logits.untyped_storage().resize_(0)
    assert_close(grad(3.3 * value, x), grad(3.3 * functional.cross_entropy(x, labels), x))
    with pytest.raises(RuntimeError, match="freed"):
        lt.cross_entropy(logits, labels)


def test_a_target_made_in_inference_mode():
    x, _ = PLAIN[2].inputs()
    with torch.inference_mode():
        target = torch.ones_like(x)
    assert_close(*(grad(2 * f.l1_loss(x, target), x) for f in (lt, functional)))


def test_a_weight_of_0_skips_a_sample_on_every_route():
    x, weight = torch.ones(2, requires_grad=True), torch.tensor([1.0, 0])

    def loss(x, reduction="mean"):
        return lt.mse_loss(x, torch.tensor([0, torch.nan]), weight=weight, reduction=reduction)

    (slope,) = grad(loss(x), x, create_graph=True)
    assert (
        slope.tolist() == grad(slope.sum(), x)[0].tolist() == func.grad(loss)(x).tolist() == [2, 0]
    )
    assert grad(loss(x, "none").sqrt().sum(), x)[0].tolist() == [1, 0]
    labels = torch.tensor([0, -1])
    slopes = func.grad(lambda x: lt.cross_entropy(x, labels, sample_weight=weight))(
        torch.ones(2, 2)
    )
    assert slopes.tolist() == [[-0.5, 0.5], [0, 0]]


@each_loss
def test_gradient_penalty(case):
    def derive(loss, x, target):
        value = loss(x.square().clamp(0.1, 0.9), target)
        (gradient,) = grad(value, x, create_graph=True)
        return grad(value + gradient.square().sum(), x)

    assert_same(case, derive)


def test_a_differentiable_gradient_is_still_exact():
    x = torch.tensor([[20.0, 0]], requires_grad=True)
    (gradient,) = grad(lt.cross_entropy(x, torch.tensor([0])), x, create_graph=True)
    assert gradient[0].tolist() == pytest.approx([-2.0611536e-9, 2.0611536e-9], rel=1e-5, abs=0)


@pytest.mark.parametrize("case", [PLAIN[1], WITH_OPTIONS[0]], ids=str)
def test_a_target_made_from_the_input(case):
    assert_same(case, lambda loss, x, _: grad(loss(x, x.sigmoid()) + loss(x, x), x))


def test_gradients_of_weights_and_normalizer():
    x, labels = PLAIN[0].inputs()
    weight, normalizer = (ramp(6).double() - 0.25).requires_grad_(), torch.tensor(3.0).double()

    def loss(x, weight, normalizer):
        return lt.cross_entropy(x, labels, sample_weight=weight, normalizer=normalizer)

    assert gradcheck(loss, (x, weight, normalizer.requires_grad_()))


TRANSFORMS = {
    "grad": lambda loss, x, t: func.grad(loss)(x, t),
    "vmap": lambda loss, x, t: func.vmap(loss)(torch.stack([x, x / 2]), torch.stack([t, t])),
    "per-sample": lambda loss, x, t: func.vmap(
        func.grad(lambda x, t: loss(x[None], t[None], "sum"))
    )(x, t),
    "jvp": lambda loss, x, t: func.jvp(lambda x: loss(x, t), (x,), (x.cos(),)),
    "hessian": lambda loss, x, t: func.hessian(loss)(x, t),
    "traced early": lambda loss, x, t: make_fx(lambda x: loss(x, t), pre_dispatch=True)(x)(x / 2),
    "traced": lambda loss, x, t: make_fx(lambda x, t: loss(x, t))(x, t)(x / 2, t),
}


@pytest.mark.parametrize("case", [*PLAIN, WITH_OPTIONS[1]], ids=str)
@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.cpu_only
def test_transforms(case, transform):
    assert_same(case, TRANSFORMS[transform])


@one_of_each_family
@pytest.mark.cpu_only
def test_forward_mode(case):
    def derive(loss, x, target):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(loss(forward_ad.make_dual(x, x.cos()), target)).tangent

    assert_same(case, derive)


@one_of_each_family
@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.cpu_only
def test_recorded_programs_hold_pytorchs_operators(case):
    class Model(torch.nn.Module):
        def forward(self, x, target):
            return case.ours(x, target)

    x, target = case.inputs()
    exported = torch.export.export(Model(), (x.detach(), target))
    assert "losskit" not in exported.graph_module.code
    traced = [torch.fx.symbolic_trace(Model())]
    if hasattr(torch.jit, "trace"):
        traced.append(torch.jit.trace(Model(), (x, target)))
    for program in (exported.module(), *traced):
        assert_close(program(x.detach() / 2, target), case.theirs(x.detach() / 2, target))


@one_of_each_family
def test_inference_mode(case):
    with torch.inference_mode():
        x, target = case.inputs()
        assert_close(case.ours(x, target), case.theirs(x, target))


@one_of_each_family
@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_frees_the_logits(case, reentrant):
    x, target = case.inputs()
    logits = []

    def head(x):
        logits.append(weakref.ref(hidden := 2 * x))
        return case.ours(hidden, target)

    value = checkpoint(head, x, use_reentrant=reentrant)
    assert logits[0]() is None
    assert getattr(value.grad_fn, "saved_gradient", None) is None
    (3 * value).backward()
    assert_close(x.grad, grad(3 * case.theirs(2 * x, target), x)[0])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_autocast_with_a_loss_scaler(dtype):
    def train(loss):
        torch.manual_seed(0)
        model, x, labels = torch.nn.Linear(8, 41), torch.randn(64, 8), torch.arange(64) % 41
        optimizer = torch.optim.SGD(model.parameters(), 0.5)
        # The first scales overflow float16, and the scaler has to notice.
        scaler = torch.amp.GradScaler("cpu", init_scale=2.0**24)
        for _ in range(8):
            with torch.autocast("cpu", dtype):
                value = loss(model(x), labels)
            optimizer.zero_grad()
            scaler.scale(value).backward()
            scaler.step(optimizer)
            scaler.update()
        return value, model.weight, scaler.get_scale()

    assert_close(train(lt.cross_entropy), train(functional.cross_entropy), rtol=0, atol=2e-3)


@pytest.mark.parametrize("name", ["cross_entropy", "mse_loss"])
@pytest.mark.parametrize("reduction", ["mean", "none"])
@pytest.mark.filterwarnings("ignore:The .grad attribute")
def test_opcheck(name, reduction):
    (case,) = (case for case in PLAIN if case.name == name)
    x, target = case.inputs(shape=(3, 5, 2, 4))
    x = x.detach().contiguous(memory_format=torch.channels_last)
    loss = _definitions.MSE if name == "mse_loss" else _definitions.CROSS_ENTROPY
    rest = target, None, None, None, *flat(Call(loss, loss.defaults.options, reduction, 1, -100))
    upstream = torch.ones_like(_operators.value(x, *rest))
    results = torch.library.opcheck(_operators.gradient, (upstream, x, *rest))
    results |= torch.library.opcheck(_operators.value, (x.requires_grad_(), *rest))
    assert set(results.values()) == {"SUCCESS"}


def compiled(function, **options):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, **{"backend": "aot_eager", **options})


@each_loss_and_option
def test_compiled_as_one_graph(case):
    x, target = case.inputs()
    target.requires_grad_(case.soft)
    for reduction in ("mean", "none"):
        value, expected = (
            compiled(case.ours)(x, target, reduction),
            case.theirs(x, target, reduction),
        )
        sources = (x, target) if case.soft else x
        assert_close((value, grad(value.sum(), sources)), (expected, grad(expected.sum(), sources)))


def test_compiled_with_masked_rows_and_a_changing_normalizer():
    def masked(loss, x, labels, count):
        return loss(x[labels >= 0], labels[labels >= 0], normalizer=count)

    loss, (x, labels) = compiled(masked), PLAIN[0].inputs()
    for step in range(12):
        arguments = x, labels - step, 1.5 + step
        ours, theirs = loss(lt.cross_entropy, *arguments), masked(cross_entropy, *arguments)
        assert_close((ours, grad(ours, x)), (theirs, grad(theirs, x)))


def test_inductor_with_changing_shapes_stays_exact():
    loss = compiled(
        lambda x, t, n: 2 * lt.cross_entropy(x * 20, t, normalizer=n),
        backend="inductor",
        dynamic=True,
    )
    for rows in (2, 3):
        x, labels = torch.eye(2)[[0] * rows], torch.zeros(rows, dtype=torch.long)
        value, gradient = value_and_gradient(loss, x, labels, 2 * rows)
        assert value.item() == pytest.approx(2.0611536e-9, rel=1e-5, abs=0)
        assert gradient[0, 0].item() == pytest.approx(-20 * 2.0611536e-9 / rows, rel=1e-5, abs=0)


@one_of_each_family
@pytest.mark.parametrize("transform", ["grad", "jvp", "per-sample"])
@pytest.mark.cpu_only
def test_transforms_inside_compile(case, transform):
    x, target = case.inputs()
    derive, x = TRANSFORMS[transform], x.detach()
    assert_close(compiled(derive)(case.ours, x, target), derive(case.theirs, x, target))


@one_of_each_family
def test_second_derivative_of_the_operator(case):
    def derive(loss, x, target):
        (gradient,) = grad(compiled(loss, backend="eager")(x, target), x, create_graph=True)
        return grad(gradient.square().sum(), x)

    assert_same(case, derive)
