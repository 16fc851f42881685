"""The public functions. Each has the signature of PyTorch's, or of torchvision's."""

import operator
import warnings
from typing import Any

import torch
from torch import Tensor

from losskit import _checks
from losskit.torch import _rules
from losskit.torch._loss import Loss
from losskit.torch._routes import evaluate


def reduction_of(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    """Translate the spellings that PyTorch has deprecated, and warn as it does."""
    if size_average is None and reduce is None:
        if reduction != "elementwise_mean":
            return reduction
        deprecated, reduction = "reduction='elementwise_mean' is", "mean"
    else:
        deprecated = "size_average and reduce are"
        reduction = "mean" if size_average is None or size_average else "sum"
        reduction = reduction if reduce is None or reduce else "none"
    if not torch.compiler.is_compiling():
        warnings.warn(f"{deprecated} deprecated: use reduction='{reduction}'", stacklevel=3)
    return reduction


def _is_vector(given: Any) -> bool:
    return isinstance(given, Tensor) and given.ndim == 1


def as_normalizer(given: Any) -> Tensor | None:
    if given is None or isinstance(given, Tensor):
        return given
    if torch.compiler.is_compiling():
        # This form does not compile anew for every value.
        return torch.ones((), dtype=torch.float64, device="cpu") * given
    with _rules.raising():
        given = _checks.number("normalizer", given)
    return torch.scalar_tensor(given, dtype=torch.float64, device="cpu")


def class_loss(
    reduction: str, ignore_index: int, smoothing: float, z_loss: float, softcap: float | None
) -> Loss:
    ignore_index = ignore_index if type(ignore_index) is int else operator.index(ignore_index)
    cap = None if softcap is None else float(_rules.fixed("softcap", softcap))
    smoothing, z_loss = _rules.fixed("label_smoothing", smoothing), _rules.fixed("z_loss", z_loss)
    return Loss("cross_entropy", reduction, ignore_index, float(smoothing), float(z_loss), cap)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    *,
    z_loss: float = 0.0,
    softcap: float | None = None,
    sample_weight: Tensor | None = None,
    normalizer: float | Tensor | None = None,
) -> Tensor:
    """Cross-entropy of softmax(input) along axis 1, as `torch.nn.functional.cross_entropy`.

    `z_loss` adds that multiple of logsumexp^2. `softcap` first turns each logit into
    cap * tanh(logit / cap). `sample_weight` multiplies each sample's loss and its part in a mean's
    divisor, and 0 skips it. `normalizer` replaces that divisor.
    """
    reduction = reduction_of(size_average, reduce, reduction)
    loss = class_loss(reduction, ignore_index, label_smoothing, z_loss, softcap)
    if _is_vector(input) and _is_vector(target) and len(target) == 1 != len(input):
        # PyTorch takes the label of a sample without a batch axis in either shape.
        target = target[0]
    return evaluate(loss, (input, target, sample_weight, weight, as_normalizer(normalizer)))


def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Binary cross-entropy of probabilities. As in PyTorch, each logarithm is at least -100."""
    loss = Loss("binary_cross_entropy", reduction_of(size_average, reduce, reduction))
    return evaluate(loss, (input, target, weight, None, None))


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """Binary cross-entropy of sigmoid(input). `pos_weight` multiplies the cost of a missed yes."""
    loss = Loss("binary_cross_entropy_with_logits", reduction_of(size_average, reduce, reduction))
    return evaluate(loss, (input, target, weight, pos_weight, None))


def sigmoid_focal_loss(
    inputs: Tensor, targets: Tensor, alpha: float = 0.25, gamma: float = 2, reduction: str = "none"
) -> Tensor:
    """Binary cross-entropy of logits, times (probability of a miss)^gamma, as in torchvision.

    `alpha` weighs yes by alpha and no by 1 - alpha. -1 weighs both alike.
    """
    alpha, gamma = _rules.fixed("alpha", alpha), _rules.fixed("gamma", gamma)
    balance = None if alpha == -1 else float(alpha)
    loss = Loss("sigmoid_focal_loss", reduction, alpha=balance, gamma=float(gamma))
    return evaluate(loss, (inputs, targets, None, None, None))


def _regression(loss: Loss, input: Tensor, target: Tensor, weight: Tensor | None) -> Tensor:
    if isinstance(weight, Tensor) and weight.dtype == torch.float64 and isinstance(target, Tensor):
        # In these losses, PyTorch lets the weight's type widen the result's.
        target = target.double()
    return evaluate(loss, (input, target, weight, None, None))


def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The squared error. A weighted mean divides by the total weight."""
    loss = Loss("mse_loss", reduction_of(size_average, reduce, reduction))
    return _regression(loss, input, target, weight)


def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The absolute error. A weighted mean divides by the total weight."""
    loss = Loss("l1_loss", reduction_of(size_average, reduce, reduction))
    return _regression(loss, input, target, weight)


def huber_loss(
    input: Tensor,
    target: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: Tensor | None = None,
) -> Tensor:
    """Half the squared error within `delta` of the target, and a straight line beyond.

    As in PyTorch, a weighted mean divides by the number of elements.
    """
    loss = Loss("huber_loss", reduction_of(None, None, reduction), delta=float(delta))
    return _regression(loss, input, target, weight)
