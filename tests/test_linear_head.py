"""`linear_cross_entropy` against the same loss of whole logits."""

import inspect
import math
import sys
from itertools import accumulate
from types import SimpleNamespace

import pytest
import torch
from backends import each_backend  # noqa: F401
from test_processes import run
from torch import nn
from torch.autograd import grad, gradcheck, gradgradcheck
from torch.nn import functional
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch_cases import cross_entropy, each_reduction, ramp

import losskit.torch as lt
from losskit.torch import _context
from losskit.torch._head import onednn
from losskit.torch._head.gradients import can_widen_matmul

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore:`torch.jit:FutureWarning"
)
needs_pytorchs_own = pytest.mark.skipif(torch.__version__ < "2.13", reason="new in PyTorch 2.13")
CLASSES = 50


def chunks_of(tokens):
    return getattr(nn, "LinearCrossEntropyOptions", SimpleNamespace)(batch_chunk_size=tokens)


def inputs(tokens=(3, 7), width=8, classes=CLASSES, dtype=torch.float64, ignored=0.3, seed=0):
    """Input, weight and bias, and targets."""
    random = torch.Generator().manual_seed(seed)
    shapes = (*tokens, width), (classes, width), (classes,)
    layer = [torch.randn(shape, generator=random) for shape in shapes]
    layer[1] /= math.sqrt(width)
    target = torch.randint(classes, tokens, generator=random)
    target[torch.rand(tokens, generator=random) < ignored] = -100
    return [t.to(dtype).requires_grad_() for t in layer], target


def fused(layer, target, **options):
    return lt.linear_cross_entropy(*layer[:2], target, linear_bias=layer[2], **options)


def whole(layer, target, logit_scale=1, shift=False, options=None, **more):
    logits = functional.linear(*layer) * logit_scale
    logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
    if shift:
        logits, target = logits[:, :-shift], target[:, shift:]
        if "sample_weight" in more:
            more["sample_weight"] = more["sample_weight"][:, shift:]
    return cross_entropy(logits.movedim(-1, 1), target, **more)


def results(loss, layer, target, upstream=None, **options):
    value = loss(layer, target, **options)
    upstream = ramp(*value.shape) - 0.5 if upstream is None else torch.tensor(upstream)
    return value, *grad(value, [t for t in layer if t.requires_grad], upstream.to(value))


OPTIONS = {
    "weight": ramp(CLASSES).double(),
    "label_smoothing": 0.1,
    "z_loss": 0.01,
    "softcap": 3.0,
    "logit_scale": 0.7,
    "shift": True,
    "sample_weight": ramp(3, 7).double() - 0.25,
}


@each_reduction
@pytest.mark.parametrize("names", [[], *([name] for name in OPTIONS), list(OPTIONS)], ids=str)
def test_options(names, reduction):
    options = {name: OPTIONS[name] for name in names} | {"reduction": reduction}
    expected = results(whole, *inputs(), **options)
    for tokens in (1, 4, 100):
        assert_close(results(fused, *inputs(), options=chunks_of(tokens), **options), expected)


@pytest.mark.parametrize("classes", [1, 3, 20, 140_000])
def test_every_layout_of_the_row_kernel(classes):
    layer, target = inputs((1, 3), classes=classes, ignored=0)
    assert_close(results(fused, layer, target), results(whole, layer, target))
    stats, logits = lt.linear_token_stats(*layer[:2], target), layer[0] @ layer[1].T
    assert torch.equal(stats.prediction, logits.argmax(-1))


@pytest.mark.parametrize("normalizer", [5, torch.tensor(5)], ids=type)
def test_normalizer_with_weights_of_both_signs(normalizer):
    options = {"normalizer": normalizer, "sample_weight": ramp(3, 7).double() - 1}
    assert_close(results(fused, *inputs(), **options), results(whole, *inputs(), **options))


def test_a_longer_shift_with_weights_for_the_losses_alone():
    weights = ramp(3, 7).double()
    ours = results(fused, *inputs(), shift=2, sample_weight=weights[:, 2:], reduction="none")
    assert_close(ours, results(whole, *inputs(), shift=2, sample_weight=weights, reduction="none"))


@pytest.mark.parametrize("form", ["plain", "unbatched", "soft", "maps"])
@needs_pytorchs_own
def test_it_agrees_with_pytorchs_function(form):
    (x, weight, bias), target = inputs((6,))
    if form == "unbatched":
        x, target = x[0], torch.tensor(3)
    elif form == "soft":
        target = ramp(6, CLASSES).double().softmax(1)
    elif form == "maps":
        weight, bias, target = weight.view(10, 5, -1), bias.view(10, 5), (4 * ramp(6, 5)).long()
    ours, theirs = (
        f.linear_cross_entropy(x, weight, target, linear_bias=bias) for f in (lt, functional)
    )
    assert_close((ours, grad(ours, (x, weight, bias))), (theirs, grad(theirs, (x, weight, bias))))


@needs_pytorchs_own
@pytest.mark.cpu_only
def test_names_and_saved_state_are_pytorchs():
    for name, owner in (("linear_cross_entropy", functional), ("LinearCrossEntropyLoss", nn)):
        ours, theirs = (
            [
                (p.name, p.kind, p.default)
                for p in inspect.signature(getattr(o, name)).parameters.values()
            ]
            for o in (lt, owner)
        )
        assert ours[: len(theirs)] == theirs
    options = {"bias": True, "weight": ramp(CLASSES), "label_smoothing": 0.1}
    ours, theirs = (owner.LinearCrossEntropyLoss(8, CLASSES, **options) for owner in (lt, nn))
    ours.load_state_dict(theirs.state_dict())
    (x, _, _), target = inputs((9,), dtype=torch.float32)
    assert_close(ours(x, target), theirs(x, target))


def products(step):
    """Multiplications in the step's matrix products."""
    with torch.profiler.profile(record_shapes=True, acc_events=True) as profile:
        step()
    pairs = [
        event.input_shapes[event.name != "aten::mm" :][:2]
        for event in profile.events()
        if event.name in ("aten::mm", "aten::addmm", "aten::addmm_")
    ]
    return sum(math.prod(left) * right[1] for left, right in pairs)


@pytest.mark.parametrize(
    ("options", "frozen", "expected"),
    [({}, False, 3), (OPTIONS, False, 3), ({}, True, 2), ({"reduction": "none"}, False, 4)],
)
def test_products_are_taken_only_where_needed(options, frozen, expected):
    layer, target = inputs()
    layer[1].requires_grad_(not frozen)
    counts = (target != -100) & (options.get("sample_weight", 1) != 0)
    one = counts[:, options.get("shift", 0) :].sum().item() * 8 * CLASSES
    assert products(lambda: fused(layer, target, **options).sum().backward()) == expected * one
    with torch.no_grad():
        assert products(lambda: fused(layer, target, **options)) == one


@pytest.mark.parametrize("tokens", [(3, 7), (0, 7)])
def test_no_token_that_counts(tokens):
    layer, target = inputs(tokens, ignored=1)
    with torch.no_grad():
        layer[0].fill_(math.nan)
    for options, expected in (({}, math.nan), ({"normalizer": 3}, 0), ({"reduction": "sum"}, 0)):
        value, *gradients = results(fused, layer, target, **options)
        assert value.item() == pytest.approx(expected, nan_ok=True)
        assert not any(gradient.any() for gradient in gradients)


def test_confident_tokens_keep_their_loss_and_no_entry_is_dropped():
    x, weight = torch.tensor([[1.0]]), torch.tensor([[40.0], [20], [0]], requires_grad=True)
    value = lt.linear_cross_entropy(x, weight, torch.tensor([0]))
    expected = [math.exp(-20), -math.exp(-20), math.exp(-20), math.exp(-40)]
    found = [value.item(), *grad(value, weight)[0][:, 0].tolist()]
    assert found == pytest.approx(expected, rel=1e-5, abs=0)


@pytest.mark.parametrize("size", [1e-35, 1e37])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
def test_only_the_ratios_of_weights_count(size, dtype):
    layer, target = inputs(dtype=dtype)
    layer[0] = 8 * layer[0]
    tolerance = {"rtol": 1e-5 + 2 * torch.finfo(dtype).eps, "atol": 4 * torch.finfo(dtype).eps}
    ones, learned = torch.ones(CLASSES), torch.ones(3, 7, requires_grad=True)
    for options in ({}, {"label_smoothing": 0.1}, {"sample_weight": learned}):
        found = results(fused, layer, target, 1.0, weight=size * ones, **options)
        assert_close(found, results(fused, layer, target, 1.0, **options), **tolerance)
    found = results(fused, layer, target, 1 / size, weight=size * ones, reduction="sum")
    assert_close(found[1:], results(fused, layer, target, 1.0, reduction="sum")[1:], **tolerance)


def test_a_confident_token_with_tiny_class_weights():
    x, weight = torch.tensor([[1.0]]), torch.tensor([[10.0], [0]], requires_grad=True)
    value = lt.linear_cross_entropy(x, weight, torch.tensor([0]), weight=torch.full((2,), 1e-35))
    found = value.item(), grad(value, weight)[0][1, 0].item()
    assert found == pytest.approx((4.5398899e-5, 4.5397869e-5), rel=1e-5)


@pytest.mark.parametrize("skip", ["ignored", "sample_weight", "grad_output"])
def test_a_skipped_nan_token_with_create_graph(skip):
    (x, *rest), target = inputs(ignored=0)
    x.data[1, 2], counts = math.nan, torch.ones(3, 7).double()
    counts[1, 2] = 0
    target = torch.where(counts == 0, -100, target) if skip == "ignored" else target
    options = {"sample_weight": counts} if skip == "sample_weight" else {}
    losses = fused([x, *rest], target, reduction="none", **options)
    value = (losses * (counts if skip == "grad_output" else 1)).sum()
    plain, graphed = (
        grad(value, [x, *rest], retain_graph=True, create_graph=f) for f in (False, True)
    )
    assert_close(graphed, plain)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("route", ["eager", "compiled", "create_graph"])
def test_a_grad_output_of_0_skips_nan(dtype, route):
    layer, target = inputs(dtype=dtype, ignored=0)
    layer[0].data[1, 2] = math.nan
    torch.compiler.reset()
    loss = torch.compile(fused, backend="aot_eager") if route == "compiled" else fused
    gradients = grad(0 * loss(layer, target), layer, create_graph=route == "create_graph")
    assert all((gradient == 0).all() for gradient in gradients)


@pytest.mark.cpu_only
def test_elementwise_mean_is_a_deprecated_name_for_mean():
    with pytest.warns(UserWarning, match="elementwise_mean"):
        assert fused(*inputs(), reduction="elementwise_mean") == fused(*inputs())


@pytest.mark.parametrize(
    ("dtype", "capability", "accumulates_in_float16", "expected"),
    [
        (torch.bfloat16, (7, 5), False, False),
        (torch.bfloat16, (8, 0), True, True),
        (torch.float16, (7, 5), False, True),
        (torch.float16, (9, 0), True, False),
    ],
)
@pytest.mark.cpu_only
def test_out_dtype_only_where_pytorch_takes_it(
    dtype, capability, accumulates_in_float16, expected, monkeypatch
):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _device: capability)
    matmul = SimpleNamespace(allow_fp16_accumulation=accumulates_in_float16)
    monkeypatch.setattr(torch.backends.cuda, "matmul", matmul)
    assert can_widen_matmul(SimpleNamespace(is_cuda=True, dtype=dtype, device=0)) == expected


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("classes", [50, pytest.param(3000, marks=pytest.mark.cpu_only)])
@pytest.mark.parametrize("scale", [1.0, 1000.0])
def test_half_precision_is_no_worse_than_whole_logits(dtype, classes, scale):
    layer, target = inputs((1, 600), 64, classes, dtype)
    exact = results(whole, [t.detach().double().requires_grad_() for t in layer], target, scale)

    def errors(found):
        return torch.stack([(a.double() - b).norm() for a, b in zip(found, exact, strict=True)])

    unchunked = errors(results(whole, layer, target, scale))
    for tokens in (3, 100, 600):
        found = results(fused, layer, target, scale, options=chunks_of(tokens))
        assert [t.dtype for t in found] == [torch.float32, *[dtype] * 3]
        # Two equally good roundings differ by a few percent, and by more in a bias of 50 entries.
        allowed = torch.tensor([1.05, 1.05, 1.05, 1.2]) * unchunked + 1e-6 * (exact[0] > 0)
        assert (errors(found) <= allowed).all(), errors(found) / unchunked


def test_a_float16_overflow_reaches_the_loss_scaler():
    _, _, of_weight, _ = results(fused, *inputs(dtype=torch.float16), 2.0**24)
    assert of_weight.isinf().any()


def test_autocast_with_tied_embeddings():
    (_, embedding, _), target = inputs(dtype=torch.float32)

    def step(loss):
        with torch.autocast("cpu", torch.bfloat16):
            value = loss([embedding[target.clamp(0)], embedding, None], target, shift=True)
        return value, grad(value, embedding)

    assert_close(step(fused), step(whole), rtol=0, atol=2e-3)


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_other_derivatives(reduction):
    layer, target = inputs((2, 3), 2, 4)

    def loss(*layer):
        return fused(layer, target, reduction=reduction, options=chunks_of(2))

    assert gradcheck(loss, layer, check_forward_ad=True, check_batched_grad=True)
    assert gradgradcheck(loss, layer)
    expected = grad(loss(*layer).sum(), layer)
    assert_close(torch.func.grad(lambda *a: loss(*a).sum(), (0, 1, 2))(*layer), expected)
    assert_close(grad(checkpoint(loss, *layer, use_reentrant=False).sum(), layer), expected)


def test_weights_that_are_learned():
    layer, target = inputs((2, 3), 2, 4)
    weights = ramp(2, 3).double().requires_grad_()
    assert gradcheck(
        lambda x, w: fused([x, *layer[1:]], target, sample_weight=w), (layer[0], weights)
    )


@pytest.mark.parametrize(
    ("backend", "reduction"), [("inductor", "mean"), ("aot_eager", "none"), ("eager", "sum")]
)
def test_compiled_as_one_graph_with_no_further_product(backend, reduction):
    torch.compiler.reset()
    compiled, options = (
        torch.compile(fused, fullgraph=True, backend=backend),
        {"reduction": reduction},
    )
    for tokens, more in (((3, 7), OPTIONS), ((3, 9), {}), ((3, 11), {})):
        arguments = inputs(tokens)
        expected = results(whole, *arguments, **options, **more)
        assert_close(results(compiled, *arguments, **options, **more), expected)
    ours, eager = (
        products(lambda f=f: results(f, *arguments, **options)) for f in (compiled, fused)
    )
    assert ours == eager


@pytest.mark.cpu_only
def test_a_device_with_no_kernel_takes_the_same_chunks(monkeypatch):
    monkeypatch.setattr(_context, "backend_of", lambda _tensor: None)
    layer, target = inputs()
    ours = results(fused, layer, target, options=chunks_of(4), **OPTIONS)
    expected = results(whole, layer, target, **OPTIONS)
    assert_close(ours, expected)

    def checkpointed(*arguments, **options):
        return checkpoint(fused, *arguments, use_reentrant=False, **options)

    torch.compiler.reset()
    for loss in (checkpointed, torch.compile(fused, fullgraph=True, backend="aot_eager")):
        assert_close(results(loss, layer, target, working_memory=30_000, **OPTIONS), expected)
    test_token_stats(lambda function: function)


def peak_bytes(step):
    with torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
        step()
    events = (e for e in profile.kineto_results.events() if e.name() == "[memory]")
    return max(accumulate(e.nbytes() for e in sorted(events, key=lambda e: e.start_ns())))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64], ids=str)
@pytest.mark.parametrize("call", ["plain", "every option", "compiled", "statistics"])
@pytest.mark.cpu_only
def test_a_device_with_no_kernel_keeps_to_its_working_memory(dtype, call, monkeypatch):
    monkeypatch.setattr(_context, "backend_of", lambda _tensor: None)
    layer, target = inputs((2, 200), 2, 1000, dtype, ignored=0)
    options = {"working_memory": 1 << 20}
    if call == "every option":
        options |= OPTIONS | {"weight": ramp(1000), "sample_weight": ramp(2, 200)}
    torch.compiler.reset()
    loss = (
        torch.compile(fused, fullgraph=True, backend="aot_eager") if call == "compiled" else fused
    )

    def step():
        if call == "statistics":
            return lt.linear_token_stats(*layer[:2], target, softcap=3.0, **options)
        return results(loss, layer, target, **options)

    if call == "compiled":
        step()
    assert 1 << 18 < peak_bytes(step) <= 1 << 20


@pytest.mark.parametrize(
    "wrap", [lambda f: f, lambda f: torch.compile(f, fullgraph=True, backend="aot_eager")]
)
def test_token_stats(wrap):
    (x, weight, bias), target = inputs()
    with torch.no_grad():
        bias[7], weight[9], bias[9] = -math.inf, weight[4], bias[4]
    target[target == 7] = 0
    options = {"softcap": 3.0, "logit_scale": 2.0, "shift": True, "working_memory": 16_000}
    stats = wrap(lt.linear_token_stats)(x, weight, target, linear_bias=bias, **options)

    logits, labels = 2 * functional.linear(x, weight, bias).detach()[:, :-1], target[:, 1:]
    capped = torch.where(logits.isinf(), logits, 3 * torch.tanh(logits / 3))
    exact, counts = torch.distributions.Categorical(logits=capped), labels != -100
    assert_close(stats.log_probability, torch.where(counts, exact.log_prob(labels.clamp(0)), 0))
    assert_close(stats.entropy, torch.where(counts, exact.entropy(), 0))
    assert torch.equal(stats.prediction, torch.where(counts, logits.argmax(-1), -1))
    assert not stats.entropy.requires_grad


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")
@pytest.mark.cpu_only
def test_working_memory_bounds_the_peak():
    script = """
    import re, torch, losskit.torch as lt
    def size(field):
        return 1024 * int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
    x, weight = (torch.randn(n, 16, requires_grad=True) for n in (4000, 30_000))
    for tokens in (10, 4000):
        open("/proc/self/clear_refs", "w").write("5")
        before, target = size("VmRSS"), torch.zeros(tokens, dtype=torch.long)
        lt.linear_cross_entropy(x[:tokens], weight, target, working_memory=32 << 20).backward()
    print((size("VmHWM") - before - x.nbytes - weight.nbytes) >> 20)
    """
    assert int(*run(script)) <= 32


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"target": torch.tensor([0, 50])}, r"target\[1\] is 50"),
        ({"target": torch.tensor([[0, 1]])}, "one class index for each token"),
        ({"linear_weight": torch.zeros(8, 50)}, r"\(classes, width\)"),
        ({"linear_weight": torch.zeros(50, 8).double()}, "one float type"),
        ({"linear_bias": torch.zeros(8)}, "linear_bias has shape"),
        ({"weight": torch.ones(2)}, "sample_weight"),
        ({"sample_weight": torch.tensor([1, -1])}, r"sample_weight\[1\] is -1"),
        ({"working_memory": 256}, "bytes, but one token needs"),
        ({"shift": -1}, "shift is -1"),
        ({"normalizer": 0}, "some samples count"),
        ({"logit_scale": math.nan}, "logit_scale is nan"),
    ],
)
@pytest.mark.cpu_only
def test_errors_name_the_cause(change, words):
    arguments = {"input": torch.zeros(2, 8), "linear_weight": torch.zeros(50, 8)}
    with pytest.raises(ValueError, match=words):
        lt.linear_cross_entropy(**arguments | {"target": torch.tensor([0, 1])} | change)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="PyTorch has no oneDNN")
@pytest.mark.parametrize("names", [[], list(OPTIONS)], ids=str)
@pytest.mark.cpu_only
@pytest.mark.parametrize("tokens", [11, 21])
def test_products_by_onednn(names, tokens, monkeypatch):
    monkeypatch.setattr(onednn, "is_faster", lambda *_: True)
    monkeypatch.setattr(onednn, "_BLOCK_BYTES", 0)
    options = {name: OPTIONS[name] for name in names if name != "weight"}
    # Three blocks of classes, the last one short, and strided tokens in one chunk or two.
    layer, target = inputs(width=16, classes=150, dtype=torch.float32, ignored=0.3 * bool(names))
    layer[:2] = layer[0][..., ::2], layer[1][:, ::2].contiguous()
    found = results(fused, layer, target, options=chunks_of(tokens), **options)
    exact = results(whole, [t.double() for t in layer], target, **options)
    assert_close([t.double() for t in found], list(exact), rtol=1e-4, atol=1e-6)


@pytest.mark.cpu_only
def test_a_bad_label_is_named_in_the_targets_shape():
    layer, target = inputs()
    target[1, 3] = CLASSES
    with pytest.raises(IndexError, match=r"target\[1, 3\]"):
        fused(layer, target, shift=True)


@pytest.mark.parametrize("name", ["logit_scale", "softcap", "z_loss"])
def test_an_option_cannot_be_learned_in_silence(name):
    with pytest.raises(TypeError, match=f"{name} must be a fixed number"):
        fused(*inputs(), **{name: torch.tensor(2.0, requires_grad=True)})


@pytest.mark.cpu_only
def test_learned_weights_keep_the_rules_of_fixed_ones():
    (x, *rest), target = inputs(ignored=0)
    weights = OPTIONS["sample_weight"]
    layer = [torch.where(weights[..., None] == 0, math.nan, x), *rest]
    learned = fused(layer, target, sample_weight=weights.clone().requires_grad_())
    assert_close(learned, fused(layer, target, sample_weight=weights))
    with pytest.raises(ValueError, match="sample_weight"):
        fused(layer, target, sample_weight=(-weights).requires_grad_())


@pytest.mark.cpu_only
def test_changing_counts_of_tokens_make_few_shapes_of_product(monkeypatch):
    layer, target = inputs((256,), ignored=0)
    heights, addmm = set(), torch.addmm
    monkeypatch.setattr(torch, "addmm", lambda *a, **k: heights.add(len(a[1])) or addmm(*a, **k))
    for ignored in range(1, 128, 3):
        target[:ignored] = -100
        assert_close(results(fused, layer, target), results(whole, layer, target))
    assert len(heights) == 8
