"""The divergences and the softmax focal loss where their textbook formulas fail."""

import math

import numpy as np
import pytest
import reference
import scipy.special
import torch
from backends import needs_triton, triton_for_cpu_tensors
from losses import Loss, each_precision, term_sizes
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal
from reference import BOUND, assert_within
from routes import FIRST_ORDER, SECOND_ORDER
from test_class_layouts import LAYOUTS, each_layout

import losskit as lk

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
each_beta = pytest.mark.parametrize("beta", [0.0, 1.0, 0.3])
# The same number of classes as in `losses.py`, so that its kernels serve.
SHAPE = 12, 5


def on_numpy(loss, x, target, **options):
    return loss.value_and_grad(x, target, reduction="none", **options)


def on_tensors(loss, x, target, route="no kernel", **options):
    def losses(x):
        return loss(x, torch.from_numpy(np.asarray(target)), reduction="none", **options)

    return [result.detach().numpy() for result in FIRST_ORDER[route](losses, torch.from_numpy(x))]


def on_triton(loss, x, target, **options):
    with triton_for_cpu_tensors():
        return on_tensors(loss, x, target, "eager", **options)


each_backend = pytest.mark.parametrize(
    "run", [on_numpy, on_tensors, pytest.param(on_triton, marks=needs_triton)]
)


def normal(seed, shape=SHAPE):
    return np.random.default_rng(seed).standard_normal(shape)


def exact(student, teacher, **options):
    return reference.losses_and_gradient("kl_divergence", student, teacher, options)


def check(run, student, teacher, **options):
    losses, gradient = run(lk.kl_divergence, student, teacher, **options)
    expected, bound = exact(student, teacher, **options), BOUND[student.dtype.name]
    sizes = term_sizes(Loss("kl_divergence", options), student, teacher)
    assert_within(losses, expected[0], bound)
    assert_within(gradient, expected[1], bound, sizes)


@each_backend
@each_beta
@pytest.mark.parametrize("temperature", [1.0, 0.7])
def test_close_logits_keep_their_digits(run, beta, temperature):
    # Rows have offsets on both sides, on one side, or none. Every other one is confident.
    offsets = np.repeat([[0, 0], [1000, 1000], [0, -500]], 4, axis=0)
    logits = normal(0) * np.tile([2, 15], 6)[:, None]
    distance = np.tile([1e-3, 1e-3, 1e-5, 0.1], 3)[:, None]
    student = (logits + offsets[:, :1]).astype("f4")
    teacher = (logits + offsets[:, 1:] + distance * normal(1)).astype("f4")
    options = {"beta": beta, "temperature": temperature}
    losses, gradient = run(lk.kl_divergence, student, teacher, **options)
    expected = exact(student, teacher, **options)
    # Where rounding has left the two sides equal, the reference has only its own noise.
    assert_within(losses, expected[0], 1e-5, 1e-37)
    assert_within(gradient, expected[1], 1e-5, np.abs(expected[1]).max(1, keepdims=True))


@each_backend
@each_beta
def test_never_negative(run, beta):
    student = (3 * normal(2, (200, 5))).astype("f4")
    student[:20] = student[:20].round()
    teacher = np.nextafter(student, student + normal(3, student.shape).round(), dtype="f4")
    teacher[:10], teacher[10:20] = student[:10], student[10:20] + 100
    losses, gradient = run(lk.kl_divergence, student, teacher, beta=beta)
    assert not losses[:20].any()
    assert not gradient[:10].any()
    assert np.abs(gradient[10:20]).max() < 1e-12
    assert np.all((losses >= 0) & (losses < 1e-11))


@each_backend
@each_beta
@each_precision
def test_logits_hundreds_apart(run, beta, dtype):
    student, teacher = (normal(seed) * np.tile([2, 100], 6)[:, None] for seed in (4, 5))
    teacher[:4] = teacher[:4][::-1]
    check(run, student.astype(dtype), teacher.astype(dtype), beta=beta)


@pytest.mark.parametrize("beta", [1e-6, 0.999999])
def test_a_beta_near_its_ends(beta):
    student, teacher = (normal(seed) * np.tile([1, 10], 6)[:, None] for seed in (6, 7))
    check(on_numpy, student.astype("f4"), teacher.astype("f4"), beta=beta)


@each_backend
@each_beta
@pytest.mark.parametrize("mask", [-inf, np.finfo("f4").min])
def test_masked_classes(run, beta, mask):
    student, teacher = (normal(seed, (4, 5)).astype("f4") for seed in (8, 9))
    # Both sides, the student alone, the teacher alone, and each the other's top class.
    student[0, :2] = teacher[0, :2] = student[1, 2] = teacher[2, 3] = mask
    student[3], teacher[3] = [mask, 1, 0, 0, 0], [1, mask, 0, 0, 0]
    losses, gradient = run(lk.kl_divergence, student, teacher, beta=beta)
    expected = exact(*(np.maximum(side, -500) for side in (student, teacher)), beta=beta)
    is_unbounded = np.isin(np.arange(4), {0: [1, 3], 1: [2, 3]}.get(beta, []))
    assert np.all(losses[is_unbounded] >= (inf if mask == -inf else 1e36))
    assert_within(losses[~is_unbounded], expected[0][~is_unbounded], 1e-6)
    has_limit = ~is_unbounded | (beta == 0)
    assert_within(gradient[has_limit], expected[1][has_limit], 1e-6, 0.1)
    assert not gradient[0, :2].any()


@each_beta
def test_second_derivatives_beside_a_masked_class(beta):
    student, teacher = normal(10, (2, 5)), normal(11, (2, 5))
    student[:, 0] = teacher[:, 0] = -inf
    (student if beta == 1 else teacher)[1, 1] = -inf
    finite = (np.maximum(side, -900) for side in (student, teacher))
    expected = reference.derivatives("kl_divergence", *finite, {"beta": beta})[2]
    assert_within(
        lk.kl_divergence.grad_and_hessian(student, teacher, beta=beta)[1], expected, 1e-12
    )
    for route in SECOND_ORDER.values():
        hessian = route(
            lambda x: lk.kl_divergence(x, teacher, beta=beta, reduction="none"),
            torch.tensor(student),
        )
        assert_within(hessian.detach().numpy(), expected, 1e-12)


@each_backend
def test_a_masked_class_costs_infinity_however_unlikely_it_is(run):
    masked, unlikely = np.float32([[0, 0, 0, 0, -inf]]), np.float32([[0, 0, 0, 0, -1e4]])
    assert run(lk.kl_divergence, masked, unlikely)[0] == inf
    assert run(lk.kl_divergence, unlikely, masked, beta=1)[0] == inf


@each_backend
@each_beta
def test_a_row_that_is_no_distribution_is_nan(run, beta):
    bad = np.float32([[0, 0, 0, 0, nan], [0, 0, 0, 0, inf], [-inf] * 5])
    for pair in ((bad, np.zeros_like(bad)), (np.zeros_like(bad), bad), (bad, bad)):
        for result in run(lk.kl_divergence, *pair, beta=beta):
            assert np.isnan(result).all()
        assert np.isnan(lk.kl_divergence.grad_and_hessian(*pair, beta=beta)).all()


@each_beta
@pytest.mark.parametrize("route", ["eager", "forward mode"])
def test_the_gradient_in_the_teacher(beta, route):
    student = (normal(12) * np.tile([2, 15], 6)[:, None]).astype("f4")
    teacher = (student + normal(13) * np.repeat([1e-3, 1, 10], 4)[:, None]).astype("f4")
    student[:2] = teacher[0] = 0
    student[2, 0] = teacher[2, 0] = -inf
    options = {"beta": beta, "temperature": 2.0}
    gradient = FIRST_ORDER[route](
        lambda t: lk.kl_divergence(torch.tensor(student), t, reduction="none", **options),
        torch.tensor(teacher),
    )[1]
    # Swapping the sides and beta's weights gives the same divergence.
    finite = (np.maximum(side, -900) for side in (teacher, student))
    expected = exact(*finite, beta=1 - beta, temperature=2.0)[1]
    assert_within(gradient.numpy(), expected, 1e-5, np.abs(expected).max(1, keepdims=True))


def test_a_float64_teacher_is_not_rounded():
    value = lk.kl_divergence(np.float32([[1, 0]]), [[1 + 2**-30, 0]])
    assert value == pytest.approx(math.e / (1 + math.e) ** 2 * 2**-61, rel=1e-8, abs=0)


@each_layout
def test_every_layout(layout):
    for shape, axis in LAYOUTS[layout][:: 1 + len(LAYOUTS[layout]) // 6]:
        student = normal(14, shape).astype("f4")
        teacher = (student + normal(15, shape) * 1e-3).astype("f4")
        log_s, log_t = (
            scipy.special.log_softmax(x.astype(float), axis) for x in (student, teacher)
        )
        s, t = np.exp(log_s), np.exp(log_t)
        losses, _ = on_numpy(lk.kl_divergence, student, teacher, axis=axis, out=student)
        # The absolute parts are for the float64 reference's own cancellation.
        assert_allclose(losses, (t * (log_t - log_s)).sum(axis), rtol=1e-5, atol=1e-14)
        assert_within(student, s - t, 1e-5, 1e-3 * s)


@pytest.mark.parametrize("layout", ["rows", "copied", "split_rows"])
def test_jensen_shannon_with_and_without_room_to_keep_values(layout):
    shape, axis = LAYOUTS[layout][-1]
    student, teacher = (normal(seed, shape).astype("f4") for seed in (18, 19))
    s, t = (scipy.special.softmax(x.astype(float), axis) for x in (student, teacher))
    own, other = s * np.log(2 * s / (s + t)) / 2, t * np.log(2 * t / (s + t)) / 2
    losses, _ = on_numpy(lk.kl_divergence, student, teacher, beta=0.5, axis=axis, out=student)
    assert_within(losses, (own + other).sum(axis), 1e-6)
    assert_within(student, own - s * own.sum(axis, keepdims=True), 1e-6, s)


def test_errors():
    with pytest.raises(ValueError, match=r"beta is 1\.5, but must be from 0 to 1"):
        lk.kl_divergence([[0, 0]], [[0, 0]], beta=1.5)
    with pytest.raises(ValueError, match=r"temperature is 0\.0"):
        lk.kl_divergence([[0, 0]], [[0, 0]], temperature=0)
    for student in ([[0.0, 0]], torch.zeros(1, 2)):
        with pytest.raises(ValueError, match="shape"):
            lk.kl_divergence(student, [1])


@each_backend
@pytest.mark.parametrize("gamma", [2.0, 0.5])
@pytest.mark.parametrize("soft", [False, True])
def test_focal_loss_at_certain_and_masked_classes(run, gamma, soft):
    logits = np.float32(
        [[0, *[-inf] * 4], [200, 0, 0, 0, 0], [-inf, 0, 0, 0, 0], [0, 0, *[-inf] * 3]]
    )
    target = np.eye(5, dtype="f4")[[0] * 4] if soft else np.zeros(4, int)
    losses, gradient = run(lk.softmax_focal_loss, logits, target, gamma=gamma)
    assert_allclose(losses, [0, 0, inf, 0.5**gamma * math.log(2)], rtol=1e-6)
    tied = 0.5 ** (gamma + 1) * (1 + gamma * math.log(2))
    expected = [[0] * 5, [0] * 5, [-1, *[0.25] * 4], [-tied, tied, 0, 0, 0]]
    assert_allclose(gradient, expected, rtol=1e-6)
    hessian = lk.softmax_focal_loss.grad_and_hessian(logits, target, gamma=gamma)[1]
    assert_allclose(hessian[:3], [[0] * 5, [0] * 5, [0, *[3 / 16] * 4]], rtol=1e-6)


def test_focal_loss_without_focus_is_cross_entropy():
    logits, labels = 3 * normal(16), np.arange(12) % 5
    logits[labels < 2] = nan
    options = {"class_weight": [0, 1, 2, 3, 4], "ignore_index": 1}
    focal = lk.softmax_focal_loss.value_and_grad(logits, labels, gamma=0, **options)
    plain = lk.cross_entropy.value_and_grad(logits, labels, **options)
    for result, expected in zip(focal, plain, strict=True):
        assert_allclose(result, expected, rtol=1e-13, equal_nan=False)


def test_two_class_focal_loss_is_the_binary_one():
    logits, labels = np.zeros((12, 5)), np.arange(12) % 2
    logits[:, 1], logits[:, 2:] = 9 * normal(17, 12), -inf
    losses, gradient = on_numpy(lk.softmax_focal_loss, logits, labels)
    expected = on_numpy(lk.focal_loss_with_logits, logits[:, 1], labels)
    assert_allclose([losses, gradient[:, 1]], expected, rtol=1e-12)
    assert_array_equal(gradient[:, 2:], 0)
