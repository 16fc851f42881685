"""Every loss and kind of option, with generated inputs, for the tests that run over all of them."""

from dataclasses import dataclass, field

import numpy as np
import pytest
import reference

import losskit as lk

CLASSES = 5


@dataclass
class Loss:
    name: str
    options: dict = field(default_factory=dict)
    soft: bool = False

    def __str__(self):
        return "-".join([self.name, *self.options, *["soft"] * self.soft])

    def __call__(self, *arguments, **more):
        return getattr(lk, self.name)(*arguments, **self.options, **more)

    def value_and_grad(self, *arguments, **more):
        return getattr(lk, self.name).value_and_grad(*arguments, **self.options, **more)

    @property
    def has_classes(self):
        return getattr(lk, self.name).definition.has_classes

    @property
    def has_teacher(self):
        """Whether the target holds logits."""
        return self.has_classes and not getattr(lk, self.name).definition.target.is_distribution

    @property
    def extra_rounding(self):
        """These options may cost one more digit."""
        return 10 if self.options.keys() & {"softcap", "temperature"} else 1

    @property
    def is_regression(self):
        return self.name in ("mse", "mae", "huber", "quantile_loss", "log_cosh")

    @property
    def takes_probabilities(self):
        return self.name in ("binary_cross_entropy", "cross_entropy_with_probs")

    def inputs(self, samples, dtype="float64", spread=2.0, seed=0):
        random = np.random.default_rng(seed)
        shape = (*np.atleast_1d(samples), *[CLASSES] * self.has_classes)
        prediction = spread * random.standard_normal(shape)
        if self.has_classes:
            target = random.integers(CLASSES, size=shape[:-1])
            if self.soft:
                target = random.dirichlet(np.ones(CLASSES), shape[:-1]).astype(dtype)
            if self.has_teacher:
                target = (prediction / 2 + spread * random.standard_normal(shape)).astype(dtype)
            if self.takes_probabilities:
                prediction = np.exp(prediction - prediction.max(-1, keepdims=True, initial=-np.inf))
                prediction /= prediction.sum(-1, keepdims=True)
            return prediction.astype(dtype), target
        target = random.random(shape)
        if self.name in ("poisson_loss", "tweedie_loss"):
            target = self._amounts(prediction, np.floor(6 * target))
        if not (self.soft or self.is_regression):
            target = target.round()
        if self.takes_probabilities:
            prediction = np.minimum(1 / (1 + np.exp(-prediction)), 1 - np.finfo(dtype).eps)
        return prediction.astype(dtype), target.astype(dtype)

    def _amounts(self, prediction, counts):
        """Near a perfect prediction, only a target of 1 has a logarithm that is not rounded."""
        counts = counts + (self.options.get("power") == 2)
        is_near = np.abs(prediction - np.log(np.maximum(counts, 1e-9))) < 1
        return np.where(prediction == 0, 3, np.where(is_near, 1, counts))


CLASS_WEIGHT = [0.5, 1, 2, 4, 0.25]
EVERYTHING = {"class_weight": CLASS_WEIGHT, "label_smoothing": 0.1, "z_loss": 1e-2, "softcap": 30.0}
PLAIN = [
    *map(Loss, ["mse", "mae", "huber", "binary_cross_entropy", "binary_cross_entropy_with_logits"]),
    *map(Loss, ["focal_loss_with_logits", "cross_entropy", "cross_entropy_with_probs"]),
    Loss("cross_entropy", soft=True),
    Loss("cross_entropy_with_probs", soft=True),
    *map(Loss, ["softmax_focal_loss", "kl_divergence"]),
    *map(Loss, ["quantile_loss", "log_cosh", "poisson_loss", "tweedie_loss", "hinge_loss"]),
]
WITH_OPTIONS = [
    Loss("huber", {"delta": 0.3}),
    Loss("binary_cross_entropy", soft=True),
    Loss("binary_cross_entropy_with_logits", soft=True),
    Loss("binary_cross_entropy_with_logits", {"pos_weight": 3.0, "label_smoothing": 0.1}),
    Loss("focal_loss_with_logits", {"gamma": 0.5, "alpha": 0.25}),
    *(Loss("cross_entropy", {name: value}) for name, value in EVERYTHING.items()),
    Loss("cross_entropy", EVERYTHING),
    Loss("cross_entropy", EVERYTHING, soft=True),
    Loss("softmax_focal_loss", {"gamma": 0.5, "class_weight": CLASS_WEIGHT}),
    Loss("softmax_focal_loss", soft=True),
    Loss("kl_divergence", {"beta": 1.0}),
    Loss("kl_divergence", {"beta": 0.3}),
    Loss("kl_divergence", {"beta": 0.5, "temperature": 0.7}),
    Loss("quantile_loss", {"quantile": 0.9}),
    Loss("tweedie_loss", {"power": 1.2}),
    Loss("tweedie_loss", {"power": 2.0}),
    Loss("hinge_loss", {"squared": True}),
]

each_loss = pytest.mark.parametrize("loss", PLAIN, ids=str)
each_loss_and_option = pytest.mark.parametrize("loss", PLAIN + WITH_OPTIONS, ids=str)
each_precision = pytest.mark.parametrize("dtype", ["float32", "float64"])


def hard_inputs(loss, dtype):
    """Ordinary samples, confident ones, and the logits of 0 with which training starts."""
    spread = {"float32": 25, "float64": 150}[dtype] / (2 if loss.takes_probabilities else 1)
    parts = [loss.inputs(n, dtype, size, n) for n, size in ((6, 2), (8, spread), (2, 0))]
    if loss.name in ("mae", "quantile_loss", "hinge_loss"):
        parts.pop()
    return [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]


def term_sizes(loss, prediction, target):
    """The sizes of the terms that the derivatives of a divergence or soft focal loss subtract."""
    if not (loss.has_teacher or (loss.name == "softmax_focal_loss" and loss.soft)):
        return 0.0
    temperature, beta = loss.options.get("temperature", 1), loss.options.get("beta", 0)
    log_p = lk.log_softmax(prediction.astype(float) / temperature)
    p, terms = np.exp(log_p), target.astype(float)
    if loss.has_teacher:
        log_t = lk.log_softmax(terms / temperature)
        terms = np.exp(log_t)
    if beta:
        log_m = log_t if beta == 1 else np.logaddexp(np.log(beta) + log_t, np.log1p(-beta) + log_p)
        terms = p * (1 if beta == 1 else 1 - beta) * (beta + np.abs(log_p - log_m))
    sizes = (terms + p * terms.sum(1, keepdims=True)) / temperature
    # A row's derivatives add up to 0, so none needs terms larger than all the others'.
    return np.minimum(sizes, sizes @ (1 - np.eye(p.shape[1])))


def check_hessian(loss, dtype, hessians):
    """Each of `hessians` takes a prediction and a target, and gives the diagonal."""
    prediction, target = hard_inputs(loss, dtype)
    shares = np.eye(CLASSES)[target] if target.ndim < prediction.ndim else target
    _, gradient, expected = reference.derivatives(loss.name, prediction, shares, loss.options)
    expected[np.abs(expected) > np.finfo(dtype).max] *= np.inf
    # Where the Hessian's terms have both signs, the bound is relative to the gradient too.
    has_both_signs = "focal" in loss.name or loss.options.keys() & {"softcap", "z_loss", "beta"}
    scale = np.abs(gradient) if has_both_signs else 0.0
    scale += term_sizes(loss, prediction, target)
    bound = reference.BOUND[dtype] * loss.extra_rounding
    for hessian in hessians:
        reference.assert_within(hessian(prediction, target), expected, bound, scale)
