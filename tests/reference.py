"""The losses as a textbook writes them, in mpmath, with gradients by central differences.

With 1,600 bits, plain formulas survive any cancellation that float64 inputs can cause.
"""

import mpmath
import numpy as np

mp = mpmath.MPContext()
mp.prec = 1600
STEP = mp.mpf(2) ** -200
BOUND = {"float32": 1e-5, "float64": 1e-12}


def mse(x, t):
    return (x - t) ** 2


def mae(x, t):
    return abs(x - t)


def huber(x, t, delta=1.0):
    return (x - t) ** 2 / 2 if abs(x - t) <= delta else delta * (abs(x - t) - delta / 2)


def quantile_loss(x, t, quantile=0.5):
    return max(quantile * (t - x), (quantile - 1) * (t - x))


def log_cosh(x, t):
    return mp.log(mp.cosh(x - t))


def poisson_loss(x, t):
    return (t * (mp.log(t) - x) if t else 0) - t + mp.exp(x)


def tweedie_loss(x, t, power=1.5):
    mean, p = mp.exp(x), power
    if p == 1:
        return poisson_loss(x, t)
    if p == 2:
        return mp.log(mean / t) + t / mean - 1
    return (
        t ** (2 - p) / (1 - p) / (2 - p) - t * mean ** (1 - p) / (1 - p) + mean ** (2 - p) / (2 - p)
    )


def hinge_loss(x, t, squared=False):
    return max(0, 1 - (2 * t - 1) * x) ** (2 if squared else 1)


def binary_cross_entropy(p, t):
    return -t * mp.log(p) - (1 - t) * mp.log(1 - p)


def binary_cross_entropy_with_logits(x, t, pos_weight=1, label_smoothing=0):
    t = t * (1 - label_smoothing) + label_smoothing / 2
    p = 1 / (1 + mp.exp(-x))
    return -pos_weight * t * mp.log(p) - (1 - t) * mp.log(1 - p)


def focal_loss_with_logits(x, t, gamma=2, alpha=None):
    p = 1 / (1 + mp.exp(-x))
    balance = 1 if alpha is None else alpha * t + (1 - alpha) * (1 - t)
    return balance * (1 - p * t - (1 - p) * (1 - t)) ** gamma * binary_cross_entropy(p, t)


def sigmoid_mse(x, t):
    return (1 / (1 + mp.exp(-x)) - t) ** 2


def bounded_binary_cross_entropy(p, t):
    return -t * max(mp.log(p), -100) - (1 - t) * max(mp.log(1 - p), -100)


def smooth_l1(x, t, beta=1):
    return (x - t) ** 2 / (2 * beta) if abs(x - t) < beta else abs(x - t) - beta / 2


def soft_margin(x, t):
    return mp.log(1 + mp.exp(-t * x))


def poisson_nll(x, t):
    return mp.exp(x) - t * x


def kl_term(x, t):
    return t * (mp.log(t) - x) if t else mp.mpf(0)


def brier(row, shares):
    return sum((p - t) ** 2 for p, t in zip(softmax(row), shares, strict=True))


def cross_entropy(row, shares, class_weight=None, label_smoothing=0, z_loss=0, softcap=None):
    weights = [1] * len(row) if class_weight is None else class_weight
    if softcap is not None:
        row = [softcap * mp.tanh(x / softcap) for x in row]
    logsumexp = mp.log(sum(map(mp.exp, row)))
    smoothed = [t * (1 - label_smoothing) + label_smoothing / len(row) for t in shares]
    loss = sum(w * t * (logsumexp - x) for w, t, x in zip(weights, smoothed, row, strict=True))
    weight = 1 if class_weight is None else mp.fdot(weights, shares)
    return loss + z_loss * weight * logsumexp**2


def cross_entropy_with_probs(row, shares):
    return -sum(t * mp.log(p) for t, p in zip(shares, row, strict=True))


def softmax(row):
    total = sum(map(mp.exp, row))
    return [mp.exp(x) / total for x in row]


def softmax_focal_loss(row, shares, gamma=2, class_weight=None):
    terms = zip(class_weight or [1] * len(row), shares, softmax(row), strict=True)
    return -sum(w * t * (1 - p) ** gamma * mp.log(p) for w, t, p in terms)


def kl_divergence(student, teacher, beta=0, temperature=1):
    def kl(p, q):
        return sum(a * mp.log(a / b) for a, b in zip(p, q, strict=True))

    s, t = (softmax([x / temperature for x in row]) for row in (student, teacher))
    if beta in (0, 1):
        return kl(s, t) if beta else kl(t, s)
    m = [beta * a + (1 - beta) * b for a, b in zip(t, s, strict=True)]
    return beta * kl(t, m) + (1 - beta) * kl(s, m)


def exact(numbers):
    return [mp.mpf(float(number)) for number in numbers]


def losses_and_gradient(name, prediction, target, options):
    return derivatives(name, prediction, target, options)[:2]


def derivatives(name, prediction, target, options):
    """The losses, the gradient and the Hessian's diagonal.

    For vectors of pointwise inputs, or for matrices with one sample's classes in each row.
    """
    options = {k: exact(v) if np.ndim(v) else mp.mpf(v) for k, v in options.items()}
    formula = globals()[name]

    def loss(row, shares):
        arguments = (row, shares) if prediction.ndim == 2 else (*row, *shares)
        return formula(*arguments, **options)

    losses, gradient, hessian = [], [], []
    for row, shares in zip(prediction, target, strict=True):
        row, shares = exact(np.atleast_1d(row)), exact(np.atleast_1d(shares))
        losses.append(loss(row, shares))
        for n, x in enumerate(row):
            step = STEP * (min(abs(x), 1) or 1)
            up, down = (loss([*row[:n], x + h, *row[n + 1 :]], shares) for h in (step, -step))
            gradient.append((up - down) / (2 * step))
            hessian.append((up - 2 * losses[-1] + down) / step**2)
    return np.array(losses, float), *np.array([gradient, hessian], float).reshape(
        2, *prediction.shape
    )


def assert_within(actual, expected, bound, scale=0.0):
    """Relative to the expected value, or to `scale` if larger. Near-subnormal results may be 0."""
    actual, expected = np.asarray(actual), np.asarray(expected, float)
    assert actual.shape == expected.shape
    flush = 100 * float(np.finfo(actual.dtype).smallest_normal)
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~finite], expected[~finite])
    allowed = (bound * np.maximum(np.abs(expected), scale) + flush)[finite]
    excess = np.abs(actual[finite] - expected[finite]) / allowed
    assert np.all(excess <= 1), f"{excess.max():.3g} times the bound, at {excess.argmax()}"
