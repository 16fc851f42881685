"""Calls of `losskit.torch` beside the same in PyTorch, for tests that run over all of them."""

from dataclasses import dataclass, field

import pytest
import torch
from torch.nn import functional

import losskit.torch as lt

CLASSES = 5


def focal(x, t, alpha=0.25, gamma=2, reduction="none"):
    p = torch.sigmoid(x)
    entropy = functional.binary_cross_entropy_with_logits(x, t, reduction="none")
    losses = (1 - p * t - (1 - p) * (1 - t)) ** gamma * entropy
    losses = losses if alpha < 0 else (alpha * t + (1 - alpha) * (1 - t)) * losses
    return {"none": losses, "sum": losses.sum(), "mean": losses.mean()}[reduction]


def cross_entropy(x, t, weight=None, reduction="mean", **options):
    """PyTorch's, with losskit's own options written out."""
    z_loss, cap = options.pop("z_loss", 0), options.pop("softcap", None)
    sample_weight, normalizer = options.pop("sample_weight", 1), options.pop("normalizer", None)
    x = x if cap is None else cap * torch.tanh(x / cap)
    losses = functional.cross_entropy(x, t, weight, reduction="none", **options)
    weights = torch.ones(x.shape[1], dtype=x.dtype) if weight is None else weight
    if t.is_floating_point():
        portion = torch.ones_like(losses)
        own = portion if weight is None else t.movedim(1, -1) @ weights
    else:
        own = portion = (t != options.get("ignore_index", -100)) * weights[t.clamp(0)]
    losses = (losses + z_loss * own * x.logsumexp(1) ** 2) * sample_weight
    divisor = (portion * sample_weight).sum() if normalizer is None else normalizer
    return {"none": losses, "sum": losses.sum(), "mean": losses.sum() / divisor}[reduction]


@dataclass
class Case:
    name: str
    options: dict = field(default_factory=dict)
    soft: bool = False

    def __str__(self):
        return "-".join([self.name, *self.options, *["soft"] * self.soft])

    def ours(self, x, t, reduction="mean"):
        reduction = self._reduction(reduction)
        return getattr(lt, self.name)(x, t, reduction=reduction, **self._options(x, torch.float32))

    def theirs(self, x, t, reduction="mean"):
        own = {"sigmoid_focal_loss": focal, "cross_entropy": cross_entropy}
        loss = own.get(self.name) or getattr(functional, self.name)
        return loss(x, t, reduction=self._reduction(reduction), **self._options(x, x.dtype))

    def _reduction(self, reduction):
        """The other mean of `kl_div` warns."""
        return "batchmean" if (self.name, reduction) == ("kl_div", "mean") else reduction

    def _options(self, x, dtype):
        return {
            name: option(x).to(x.device, dtype) if callable(option) else option
            for name, option in self.options.items()
        }

    def inputs(self, dtype=torch.float64, shape=(6, CLASSES), seed=0):
        random = torch.Generator().manual_seed(seed)
        x = 2 * torch.randn(shape, generator=random)
        target = torch.rand(shape, generator=random).to(dtype)
        if self.name == "cross_entropy" and not self.soft:
            target = torch.randint(shape[1], (shape[0], *shape[2:]), generator=random)
            target[1] = self.options.get("ignore_index", -100)
        if self.name == "poisson_nll_loss":
            target = 5 * target
        if self.name == "soft_margin_loss":
            target = 2 * target.round() - 1
        x = 0.05 + 0.9 * x.sigmoid() if self.name == "binary_cross_entropy" else x
        return x.to(dtype).requires_grad_(), target


def ramp(*shape):
    """Weights that every float type holds exactly."""
    return (torch.arange(torch.Size(shape).numel()) % 7 + 1).reshape(shape) / 4


EVERYTHING = {
    "weight": lambda x: ramp(x.shape[1]),
    "label_smoothing": 0.125,
    "z_loss": 0.01,
    "softcap": 4.0,
    "sample_weight": lambda x: ramp(x.shape[0], *x.shape[2:]) - 0.25,
}
PLAIN = [
    *map(Case, ["cross_entropy", "mse_loss", "l1_loss", "huber_loss", "binary_cross_entropy"]),
    *map(Case, ["binary_cross_entropy_with_logits", "sigmoid_focal_loss"]),
]
WITH_OPTIONS = [
    Case("cross_entropy", soft=True),
    Case("cross_entropy", EVERYTHING | {"ignore_index": 2}),
    Case("cross_entropy", EVERYTHING, soft=True),
    Case("mse_loss", {"weight": lambda x: ramp(*x.shape)}),
    Case("huber_loss", {"weight": lambda x: ramp(*x.shape), "delta": 0.5}),
    Case(
        "binary_cross_entropy_with_logits",
        {"weight": lambda x: ramp(*x.shape[:-1], 1), "pos_weight": lambda x: ramp(x.shape[-1])},
    ),
    Case("sigmoid_focal_loss", {"alpha": -1, "gamma": 1.5}),
    Case("smooth_l1_loss", {"beta": 0.5}),
    Case("poisson_nll_loss", {"full": True}),
    Case("kl_div", {"log_target": True}),
    Case("soft_margin_loss"),
]
each_loss = pytest.mark.parametrize("case", PLAIN, ids=str)
each_loss_and_option = pytest.mark.parametrize("case", PLAIN + WITH_OPTIONS, ids=str)
each_reduction = pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
one_of_each_family = pytest.mark.parametrize("case", [PLAIN[0], PLAIN[5]], ids=str)


def value_and_gradient(loss, x, target, *more, upstream=None):
    x = x.detach().requires_grad_()
    value = loss(x, target, *more)
    upstream = torch.ones_like(value) if upstream is None else upstream.to(value)
    return value.detach(), torch.autograd.grad(value, x, upstream)[0]


def in_float64(*tensors):
    return [t.detach().cpu().double() if t.is_floating_point() else t.cpu() for t in tensors]
